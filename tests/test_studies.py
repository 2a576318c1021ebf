import base64
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    COMPOSER,
    ROOT,
    TINY,
    data_module,
    make_model,
    random_batch,
    split_dataset,
    use_model,
    write_run,
)
from matplotlib.figure import Figure
from torch.testing import assert_close

import varicast
from varicast.batch import DataShape
from varicast.config.experiments import StudyView
from varicast.errors import UserError
from varicast.inference.checkpoint import Checkpoint
from varicast.reporting.files import write_reports
from varicast.reporting.runs import Runs
from varicast.reporting.studies import Study
from varicast.reporting.study_figures import study_figure

TOY = [
    *("dataset=demo", "dataset.rows=400", "seq_len=32", "pred_len=8", "jobs=0"),
    *("trainer.max_epochs=1", "trainer.limit_train_batches=2"),
]
SMALL = "model.d_model=8 model.d_ff=8"
# How each study is narrowed, its number of runs, and the number of cells in its first table.
NARROWED = {
    "benchmark": ("model=itransformer,dlinear,naive", 3, 3),
    "promotion": (f"attention=full,flow {SMALL}", 6, 4),
    "lookback": (f"seq_len=16,32 attention=lsh {SMALL}", 4, 4),
    "unseen_variates": (f"sampling.fold=0,4,9 {SMALL}", 6, 4),
    "sampled_variates": ("sampling.batch_variates=1,0.4", 2, 2),
    "few_samples": (SMALL, 2, 2),
    "ablation": (SMALL, 6, 6),
    "jtft_benchmark": ("model=jtft,patchtst_authors", 2, 2),
    "jtft_ablation": ("model=jtft,patchtst_authors", 5, 5),
    "frequencies": ("model.n_freq=4 seed=1", 3, 3),
    "efficiency": ("model=dlinear dataset.variates=2,3", 3, 1),
}


def jobs(command):
    return COMPOSER.jobs(command.split(), multirun=True)


@pytest.mark.parametrize("name", COMPOSER.options("experiment"))
@pytest.mark.slow
def test_each_study_runs_to_its_table_and_figure(name, cli):
    narrowing, runs, cells = NARROWED[name]
    words = {word.partition("=")[0]: word for word in [*TOY, *narrowing.split()]}.values()
    code, out, _ = cli("train", "-m", f"experiment={name}", *words)
    assert (code, f"{runs} finished, 0 failed" in out) == (0, True), out
    folder = Path("multirun_outputs", name)
    numbers = pd.read_csv(folder / f"{name}.csv")
    assert (numbers["measure"] == "mse").sum() == cells
    assert (numbers["mean"] > 0).all()
    assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert "incomplete" not in (folder / f"{name}.md").read_text(encoding="utf-8")


def test_the_parts_of_a_study_get_their_own_data_keys():
    found = jobs(
        "experiment=efficiency model=naive dataset=csv dataset.path=x dataset.variates=4 seq_len=24"
    )
    described = [(job.view.name, job.settings.choices.dataset) for job in found]
    assert described == [
        ("efficiency", "csv"),
        ("efficiency_lookback", "synthetic"),
        ("efficiency_variates", "synthetic"),
    ]
    assert found[2].settings.dataset.variates == 4
    alone = jobs("experiment=efficiency.efficiency_variates model=naive")
    assert [job.settings.dataset.variates for job in alone] == [7, 21, 81, 321]


@pytest.mark.parametrize("name", ["benchmark", "jtft_benchmark", "efficiency"])
@pytest.mark.slow
def test_the_long_lists_name_real_models(name):
    found = jobs(
        f"experiment={name} dataset=ili pred_len=24 seq_len=96"
        + " dataset.variates=7" * (name == "efficiency")
    )
    assert len({job.settings.choices.model for job in found}) >= 12


def test_all_horizons_are_the_datasets_own():
    found = jobs("experiment=jtft_ablation model=jtft dataset=ili,exchange ablation=tdr")
    assert [job.settings.pred_len for job in found] == [24, 36, 48, 60, 96, 192, 336, 720]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("-m experiment=lookbak", "Did you mean lookback"),
        ("experiment=few_samples", "Add -m"),
        ("-m experiment=few_samples model.d_modle=8", "model.d_model"),
        ("sampling.fold=1", "needs sampling.variates"),
        ("sampling.variates=0.5 sampling.fold=2", "The last fold is 1"),
        ("sampling.variates=0.5 features=MS", "needs features=M"),
        ("sampling.variates=0.5 model=rlinear", "tied to its variates"),
        ("sampling.batch_variates=0.5 ablation=replace_both_ffn", "tied to its variates"),
        ("sampling.windows=0", "greater than 0"),
    ],
)
def test_mistakes(command, message, cli):
    code, _, error = cli("train", *command.split())
    assert (code, message in error) == (2, True), error


def test_narrowed_commands_add_up_and_the_report_rebuilds_them(cli):
    for model in ("naive", "seasonal_naive"):
        assert cli("train", "-m", "experiment=benchmark", f"model={model}", *TOY)[0] == 0
    assert cli("train", "-m", "name=benchmark", "model=dlinear", *TOY)[0] == 0  # not of the study
    Path("multirun_outputs/benchmark/benchmark.csv").unlink()
    assert cli("report", "multirun_outputs/benchmark")[0] == 0
    assert set(pd.read_csv("multirun_outputs/benchmark/benchmark.csv")["variant"]) == {
        "naive",
        "seasonal_naive",
    }


def test_a_table_averages_horizons_chooses_on_validation_and_gives_the_gain():
    records = [
        write_run("inverted=false pred_len=8", 0.4),
        write_run("inverted=false pred_len=16", 0.6),
        write_run("pred_len=8", 0.1),
        write_run("pred_len=16", 0.3, val=0.2),
        write_run("pred_len=16 model.d_model=8", 0.01, val=0.9),
        write_run("attention=flow pred_len=8", 0.05),
    ]
    view = StudyView(
        title="",
        rows="attention",
        columns="inverted",
        values=["mse"],
        figure="bars",
        gain_over="false",
    )
    [rows] = Study(Path(), view, Runs(records)).table.sections
    assert [[cell.text for cell in row] for row in rows] == [
        ["demo", "flow", "", "incomplete", ""],
        ["demo", "full", "0.500", "0.200", "60.0%"],
    ]


@pytest.mark.parametrize("model", ["itransformer", "ci_transformer", "jtft ablation=jtfr"])
def test_held_out_variates_never_reach_training(model, train_on):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 10)).cumsum(0), columns=list("abcdefghij"))
    poisoned = pd.DataFrame(rng.normal(size=(200, 10)) * 99, columns=frame.columns)
    poisoned[["c", "d"]], poisoned.loc[5:9, "a"] = frame[["c", "d"]], np.nan
    run = f"model={model} model.d_model=8 model.d_ff=8 trainer.max_epochs=2 batch_size=32"
    run += " sampling.variates=0.2 sampling.fold=1"
    first, second = (train_on(data, *run.split()) for data in (frame, poisoned))
    weights = (
        Checkpoint.load(Path(r["folder"], "best.ckpt")).model.state_dict() for r in (first, second)
    )
    assert_close(*weights, rtol=0, atol=0)
    assert first["val"] == second["val"]
    assert (first["val"]["values"], first["test"]["values"]) == (9 * 12 * 2, 29 * 12 * 10)
    assert first["test"]["mse"] != second["test"]["mse"]


def test_each_batch_draws_its_variates_for_input_and_truth_alike():
    data = data_module(*TINY, "dataset.variates=10", "sampling.batch_variates=0.39", "batch_size=4")
    drawn = set()
    for batch, truth in data.train_dataloader():
        whole, whole_truth = data.dataset.store.gather(batch.position)
        kept = (batch.past[0, 0, :, None] == whole.past[0, 0]).nonzero()[:, 1]
        assert len(set(kept.tolist())) == 3
        assert_close((batch.past, truth), (whole.past[..., kept], whole_truth[..., kept]))
        drawn.add(tuple(kept.tolist()))
    assert len(drawn) > 30
    assert {variate for kept in drawn for variate in kept} == set(range(10))
    assert next(iter(data.val_dataloader()))[1].shape[-1] == 10


def test_a_share_of_the_windows_leaves_the_rest_alone():
    whole, first, again, other = (
        split_dataset(*TINY, f"sampling.windows={share}", f"seed={seed}")
        for share, seed in ((1, 1), (0.2, 1), (0.2, 1), (0.2, 2))
    )
    kept = [set(data.splits["train"].origins) for data in (whole, first, again, other)]
    assert list(map(len, kept)) == [249, 49, 49, 49]
    assert kept[0] > kept[1] == kept[2] != kept[3]
    assert (first.scaler.mean == whole.scaler.mean).all()
    assert len(first.splits["test"].origins) == len(whole.splits["test"].origins)


def test_channel_independence():
    shape = DataShape(3, 24, 12, ("a", "b"))
    model, batch = make_model(shape, "model=ci_transformer"), random_batch(shape)
    assert_close(model(batch)[..., 1:2], model(batch._replace(past=batch.past[..., 1:2])))


def test_all_frequencies_reconstruct_exactly_and_one_keeps_nothing():
    run = ["model=reconstruction", "model.frequencies=low", "dataset.rows=400", "seq_len=24"]
    assert varicast.train([*run, "model.n_freq=24"])["test"]["mse"] < 1e-9
    record = varicast.train([*run, "model.n_freq=1"])
    assert record["test"]["mse"] == pytest.approx(1, abs=1e-3)
    with pytest.raises(UserError, match="does not forecast"):
        varicast.Forecaster.load(record["folder"])


def test_learned_frequencies_find_one_between_the_grids_and_may_keep_their_start(train_on):
    frame = pd.DataFrame({"x": np.sin(0.4 * np.arange(800))})
    run = ["model=reconstruction", "model.n_freq=3", "pred_len=24", "trainer.max_epochs=3"]
    start = train_on(frame, *run, "optimizer.lr=10")
    assert start["best_epoch"] == 0
    assert train_on(frame, *run)["val"]["mse"] < 0.8 * start["val"]["mse"]


@pytest.mark.slow
def test_isolated_runs_each_get_a_process():
    command = [*use_model("TellsItsProcess"), "seed=1,2", "jobs=1", "isolate=true"]
    records = varicast.sweep([*command, *TINY])
    assert [record["status"] for record in records] == ["ok"] * 2
    assert len(list(Path().glob("process-*"))) == 2


def test_models_never_share_a_cell_and_a_mean_needs_every_fold():
    records = [
        *(write_run(f"model=naive sampling.variates=0.5 sampling.fold={n}", 1 + n) for n in (0, 1)),
        write_run("model=naive", 0.5),
        write_run("model=dlinear sampling.variates=0.5", 0.1),
    ]
    view = StudyView(
        title="", rows="pred_len", columns="sampling.variates", values=["mse"], figure="bars"
    )
    found = [
        [cell.text for cell in row] for [row] in Study(Path(), view, Runs(records)).table.sections
    ]
    assert found == [
        ["demo model=dlinear", "24", "0.100", ""],
        ["demo model=naive", "24", "1.500", "0.500"],
    ]
    by_model = view.model_copy(update={"rows": "variant"})
    assert Study(Path(), by_model, Runs(records)).table.sections[0][0][2].text == "incomplete"


@pytest.mark.slow
def test_a_study_of_ones_own_as_the_docs_say(cli):
    text = (ROOT / "docs/studies.md").read_text(encoding="utf-8")
    [yaml] = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    (file := Path("my_conf/experiment/mine.yaml")).parent.mkdir(parents=True)
    command = ("train", "-m", "--config-dir", "my_conf", "experiment=mine", *TOY)
    for slip in (
        yaml.replace("model.e_layers=", "model.elayers="),
        yaml.replace("rows: model.", "rows: "),
    ):
        file.write_text(slip)
        code, _, error = cli(*command)
        assert (code, "model.e_layers" in error) == (2, True)
    file.write_text(yaml)
    assert cli(*command)[0] == 0
    assert len(pd.read_csv("multirun_outputs/mine/depth.csv")) == 6


BY_MODEL = StudyView(name="mine", title="Mine", rows="variant", values=["mse"], figure="bars")


def texts(study):
    return [[cell.text for cell in row] for rows in study.table.sections for row in rows]


def test_promotion_also_compares_with_normalisation_on_both_sides():
    found = jobs("experiment=promotion dataset=demo pred_len=24 attention=full")
    forms = [(job.settings.model["inverted"], job.settings.model["use_norm"]) for job in found]
    assert forms == [(False, False), (True, True), (False, True), (True, True)]
    assert [job.view.name for job in found] == ["promotion"] * 2 + ["promotion_like_for_like"] * 2


def test_look_backs_stand_apart_unless_the_label_shows_them():
    runs = Runs([write_run("model=naive", 0.5), write_run("model=dlinear seq_len=336", 0.4)])
    apart = Study(Path(), BY_MODEL, runs)
    assert [row[0] for row in texts(apart)] == ["demo seq_len=96", "demo seq_len=336"]
    assert not any(row[2].rank for [row] in apart.table.sections)
    own = Study(Path(), BY_MODEL.model_copy(update={"own_lookback": True}), runs)
    assert texts(own) == [["demo", "dlinear (L=336)", "0.400"], ["demo", "naive (L=96)", "0.500"]]
    assert jobs("experiment=jtft_benchmark model=naive dataset=ili")[0].view.own_lookback


def test_a_run_outside_the_study_shows_that_its_code_is_old():
    member = write_run("model=dlinear", 0.1, code="old")
    write_run("model=dlinear pred_len=48", 0.5, code="new")
    [study] = write_reports(Path("out"), [(BY_MODEL, member["id"])])[1]
    assert texts(study) == []
    assert "code has changed" in Path("out/mine.md").read_text(encoding="utf-8")
    write_reports(Path("out"))  # the empty table's files are still known as ours


def test_bars_are_ranked():
    scores = {"dlinear": 0.5, "naive": 0.9, "rlinear": 0.2}
    runs = Runs([write_run(f"model={model}", mse) for model, mse in scores.items()])
    [axes] = study_figure(Study(Path(), BY_MODEL, runs)).axes
    assert [text.get_text() for text in axes.get_yticklabels()] == ["RLinear", "DLinear", "Naive"]
    assert [bar.get_width() for bar in sorted(axes.patches, key=lambda bar: bar.get_y())] == [
        0.2,
        0.5,
        0.9,
    ]


def test_a_users_files_of_a_studys_names_are_kept(cli):
    members = [(BY_MODEL, write_run("model=naive", 0.5)["id"])]
    Figure().savefig(picture := io.BytesIO(), format="png")
    mine = {"csv": b"dataset,load\n1,2\n", "png": picture.getvalue(), "pdf": b"%PDF-1.4"}
    for suffix, content in mine.items():
        Path(f"out/mine.{suffix}").write_bytes(content)
    with pytest.raises(UserError, match=r"mine\.png, .*mine\.pdf, .*mine\.csv"):
        write_reports(Path("out"), members)
    assert {suffix: Path(f"out/mine.{suffix}").read_bytes() for suffix in mine} == mine

    # As version 0.1.0 left a folder: the figure is unsigned, and the report has a copy of it.
    Path("out/mine.csv").write_bytes(b"dataset,variant,measure,mean,deviation\r\n")
    Path("out/mine.pdf").unlink()
    with Path("out/report.html").open("ab") as report:
        report.write(base64.b64encode(mine["png"]))
    assert cli("report", "out")[0] == cli("report", "out")[0] == 0
    assert Path("out/mine.pdf").read_bytes().startswith(b"%PDF")
    assert Path("out/mine.csv").read_bytes().endswith(b"demo,naive,mse,0.5,\r\n")

    Path("out/studies.json").write_text('["mine"]')
    code, _, error = cli("report", "out")
    assert (code, "studies.json" in error) == (2, True)
