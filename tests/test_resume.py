"""No finished run is lost, and no stale one is served."""

import json
import os
import sys
import types
from pathlib import Path

import pytest
from helpers import PAUSABLE, TINY, Zero, snapshot
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import varicast

RUN = [*TINY, "trainer.max_epochs=4", PAUSABLE]


def outcome(record):
    return {key: record[key] for key in ("val", "test", "epochs", "best_epoch", "train_steps")}


def interrupted(overrides, epoch):
    Path(f"pause-1-{epoch}").write_text("interrupt")
    with pytest.raises(KeyboardInterrupt):
        varicast.train(overrides)
    [folder] = Path("multirun_outputs/default").glob("*_seed1-*")
    assert not (folder / "result.json").exists()
    return folder


@pytest.mark.parametrize(
    "options",
    [
        "model=itransformer",
        "model=jtft optimizer.schedule=one_cycle",
        "model=itransformer_plus model.d_model=8 min_epoch_steps=1",
        "attention=lsh optimizer.lr=0.3 early_stopping.patience=2 trainer.max_epochs=9",
    ],
)
def test_an_interrupted_run_goes_on_to_the_same_result(options):
    overrides = [*RUN, *options.split()]
    whole = varicast.train([*overrides, "name=whole"])
    folder = interrupted(overrides, epoch=2)
    assert outcome(varicast.train(overrides)) == outcome(whole)
    log = (folder / "run.log").read_text()
    assert ("resuming after epoch 2" in log, log.count("epoch 1:")) == (True, 1)
    assert not (folder / "last.ckpt").exists()

    def curve(path):
        return [
            (e.step, e.value) for e in EventAccumulator(str(path)).Reload().Scalars("train/loss")
        ]

    assert curve(folder) == curve(whole["folder"])


def test_a_truncated_last_epoch_starts_the_run_again():
    state = interrupted(RUN, epoch=2) / "last.ckpt"
    state.write_bytes(state.read_bytes()[:5000])
    assert outcome(varicast.train(RUN)) == outcome(varicast.train([*RUN, "name=whole"]))


def test_a_truncated_best_checkpoint_is_made_again():
    record = varicast.train(TINY)
    best = Path(record["folder"], "best.ckpt")
    size = best.stat().st_size
    best.write_bytes(best.read_bytes()[:5000])
    assert outcome(varicast.train(TINY)) == outcome(record)
    assert best.stat().st_size == size


def test_a_finished_run_is_reused_whatever_is_inert():
    record = varicast.train(TINY)
    before = snapshot(record["folder"])
    same = ["batch_size=32", "jobs=3", "trainer.enable_progress_bar=false"]
    assert varicast.train([*same, *TINY]) == record
    assert snapshot(record["folder"]) == before
    assert varicast.train([*TINY, "optimizer.lr=0.002"])["folder"] != record["folder"]


def test_an_edited_file_is_scored_anew(train_on, frame_r, cli):
    old = train_on(frame_r)
    before, stamp = snapshot(old["folder"]), Path("data.csv").stat()
    frame_r.loc[199, "a"] = 999  # the file keeps its size
    new = train_on(frame_r)
    assert Path("data.csv").stat().st_size == stamp.st_size
    assert new["test"]["mse"] > 2 * old["test"]["mse"]
    assert snapshot(old["folder"]) == before
    out = cli("report", "multirun_outputs")[1]
    assert (f"{new['test']['mse']:.3f}" in out, f"{old['test']['mse']:.3f}" in out) == (True, False)


def test_a_restored_file_brings_its_run_back_into_the_tables(train_on, frame_r, cli):
    first = train_on(frame_r)
    edited = train_on(frame_r.assign(a=frame_r.a**2))
    assert train_on(frame_r) == first
    out = cli("report", "multirun_outputs")[1]
    assert [f"{r['test']['mse']:.3f}" in out for r in (first, edited)] == [True, False]


def test_a_model_without_a_file_is_never_reused(monkeypatch):
    notebook = types.ModuleType("notebook")
    notebook.Net = type("Net", (Zero,), {"__module__": "notebook"})
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    run = [*TINY, "model=naive", "model._target_=notebook.Net"]
    assert varicast.train(run)["id"] != varicast.train(run)["id"]


def test_predictions_that_cannot_be_written_fail_the_command_but_keep_the_score(cli):
    record = varicast.train([*TINY, "model=naive"])
    Path(record["folder"], "pred.npy").mkdir()
    code, _, err = cli("train", *TINY, "model=naive", "save_predictions=true")
    assert (code, "Cannot write" in err) == (1, True)
    assert varicast.train([*TINY, "model=naive"]) == record


def test_a_users_model_is_trained_anew_when_its_code_changes(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("own/model").mkdir(parents=True)
    Path("own/model/mine.yaml").write_text("_target_: ownnet.Net")
    Path("ownnet.py").write_text(
        "from helpers import Zero\nfrom mylevel import LEVEL\n"
        "class Net(Zero):\n    def forward(self, batch):\n"
        "        return super().forward(batch) + LEVEL\n"
    )

    def reimported(source):
        Path("mylevel.py").write_text(source)
        for name in ("ownnet", "mylevel"):
            sys.modules.pop(name, None)
        return varicast.train([*TINY, "model=mine"], config_dir="own")

    first = reimported("LEVEL = 1")
    assert reimported('"""Words."""\nLEVEL  =  1  # more words') == first
    assert reimported("LEVEL = 2")["test"]["mse"] > first["test"]["mse"]
    Path("mylevel.py").write_text("LEVEL = 3")
    with pytest.raises(varicast.UserError, match="ownnet has changed since it was imported"):
        varicast.train([*TINY, "model=mine"], config_dir="own")


def test_a_class_of_the_script_itself_can_be_swept(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", script := types.ModuleType("__main__"))
    script.Net = type("Net", (Zero,), {"__module__": "__main__"})
    records = varicast.sweep(
        [*TINY, "model=naive", "model._target_=__main__.Net", "seed=1,2"], jobs=2
    )
    assert [record["status"] for record in records] == ["ok", "ok"]


def test_the_code_checksum_covers_the_path_of_a_run():
    from varicast.runs import code

    trees = {}
    code._collect("varicast.pipeline", Path(code.__file__).parents[2], None, trees)
    needed = {"data.splits", "io.benchmarks", "evaluation.metrics", "training.schedules"}
    assert {f"varicast.{name}" for name in needed} <= trees.keys()
    assert not any("reporting" in name or "jtft" in name for name in trees if trees[name])


@pytest.mark.parametrize("kind", ["file", "read-only"])
def test_an_unwritable_output_folder(cli, kind):
    if kind == "file":
        Path("out").touch()
    else:
        Path("out").mkdir(mode=0o555)
        if os.access("out", os.W_OK):
            pytest.skip("permissions do not bind this user")
    code, _, err = cli("train", "-m", "seed=1,2", "output_dir=out")
    assert (code, "Cannot write to out" in err.splitlines()[-1]) == (2, True)


def test_a_damaged_record_is_not_served():
    record = varicast.train([*TINY, "model=naive"])
    result = Path(record["folder"], "result.json")
    result.write_text(result.read_text()[:100])
    varicast.train([*TINY, "model=naive"])
    assert json.loads(result.read_text())["test"] == record["test"]


@pytest.mark.parametrize(
    ("file", "old", "new", "same"),
    [
        ("data/splits.py", "change dataset.split", "alter dataset.split", True),
        ("training/callbacks.py", "Training stopped", "It ended", True),
        ("training/callbacks.py", "resuming after", "going on after", True),
        ("inference/plot.py", "linewidth=1", "linewidth=2", True),
        ("training/schedules.py", "0.5 **", "0.4 **", False),
        ("training/module.py", "val/{name}", "other/{name}", False),
    ],
)
def test_rewording_a_message_or_a_plot_keeps_runs_valid(file, old, new, same):
    from varicast.runs import code

    path = Path(varicast.__file__).parent / file
    module, source = f"varicast.{file[:-3].replace('/', '.')}", path.read_text(encoding="utf-8")
    assert old in source
    before, after = (
        code._parse(path, module, x.encode()) for x in (source, source.replace(old, new))
    )
    assert (before == after) == same
