"""Hydra's own features work as its manual says."""

import gc
import json
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import hydra
import pytest
import torch
from helpers import COMPOSER, ROOT, TINY, settings, use_model
from hydra.experimental.callback import Callback

import varicast
from varicast.config.hydra_state import VERSION_BASE
from varicast.runs.folder import read_records

NAIVE = [*TINY, "model=naive"]


def write(name, text):
    path = Path("own", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("word", ["experiment=mine", "+experiment=mine"])
def test_an_ordinary_experiment_file(word):
    write(
        "experiment/mine",
        "# @package _global_\ndefaults:\n  - override /model: dlinear\n  - override /loss: mae\n"
        "width: 5\nmodel:\n  moving_avg: ${width}\noptimizer:\n  lr: 0.02\n",
    )
    config = varicast.train([word, *TINY], config_dir="own")["config"]
    assert (config["model"]["moving_avg"], config["optimizer"]["lr"]) == (5, 0.02)
    assert (config["choices"]["model"], config["loss"]["_target_"]) == (
        "dlinear",
        "torch.nn.L1Loss",
    )


def test_a_typo_in_an_experiment_file_is_refused(cli):
    write("experiment/mine", "# @package _global_\npred_lem: 3\n")
    assert "Did you mean pred_len?" in cli("train", "-cd", "own", "experiment=mine")[2]


def test_sweeper_params_and_mode_from_a_file(cli):
    sweep = (
        "hydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      seed: 1,2\n      seq_len: 8,9\n"
    )
    write("main", f"defaults:\n  - config\n  - _self_\njobs: 0\n{sweep}")
    words = ["model=naive", "dataset.rows=400", "seq_len=24"]
    assert cli("train", "--config-dir", "own", "--config-name", "main", *words)[0] == 0
    found = [
        (record["seed"], record["seq_len"]) for record in read_records(Path("multirun_outputs"))
    ]
    assert found == [(1, 24), (2, 24)]


def test_sweeper_params_from_an_experiment_file():
    write(
        "experiment/seeds",
        "# @package _global_\nhydra:\n  sweeper:\n    params:\n      seed: range(3,5)\n",
    )
    records = varicast.sweep([*NAIVE, "experiment=seeds", "jobs=0"], config_dir="own")
    assert [record["seed"] for record in records] == [3, 4]


def test_a_named_run_folder_is_used_reused_and_never_overwritten(cli):
    record = varicast.train([*NAIVE, "hydra.run.dir=here"])
    assert (record["folder"], Path("here/best.ckpt").exists()) == ("here", True)
    assert varicast.train([*NAIVE, "hydra.run.dir=here"]) == record
    code, _, err = cli("train", *NAIVE, "seed=2", "hydra.run.dir=here")
    assert (code, "holds another run" in err) == (2, True)
    assert json.loads(Path("here/result.json").read_bytes())["seed"] == 1
    assert not Path("multirun_outputs").exists()


def test_sweep_folders_and_the_hydra_resolver():
    folders = ["hydra.sweep.dir=there", "hydra.sweep.subdir=${hydra.job.num}"]
    words = [*NAIVE, *folders, "seq_len=8,9", "seed=${hydra:job.num}", "jobs=0"]
    found = [(Path(record["folder"]), record["seed"]) for record in varicast.sweep(words)]
    assert found == [(Path("there/0"), 0), (Path("there/1"), 1)]
    assert Path("there/results.csv").exists()
    assert settings("model=dlinear", "name=${hydra:runtime.choices.model}").name == "dlinear"


def test_changing_to_the_runs_folder_keeps_relative_paths(train_on, frame_r):
    record = train_on(frame_r, *use_model("TellsItsProcess"), "hydra.job.chdir=true")
    assert Path(record["folder"], f"process-{os.getpid()}").exists()
    assert train_on(frame_r, *use_model("TellsItsProcess"))["id"] == record["id"]


class KeepsTheScore(Callback):
    def on_job_end(self, config, job_return, **_):
        with Path("scores").open("a") as file:
            print(job_return.return_value, file=file)


@pytest.mark.parametrize(
    "words", [[], ["-m", "seq_len=8,9"], ["-m", "seq_len=8,9", "hydra/sweeper=basic"]]
)
def test_the_task_returns_the_validation_score(cli, words, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    callback = "+hydra.callbacks.keep._target_=test_hydra.KeepsTheScore"
    assert cli("train", *NAIVE, *words, "jobs=0", callback)[0] == 0
    scores = [record["val"]["mse"] for record in read_records(Path("multirun_outputs"))]
    assert list(map(float, Path("scores").read_text().split())) == scores


@pytest.mark.parametrize(
    ("line", "offer"), [("atten", "attention="), ("attention=flo", "attention=flow")]
)
def test_tab_completion(line, offer):
    environment = os.environ | {"COMP_LINE": f"python train.py {line}"}
    command = [sys.executable, ROOT / "train.py", "-sc", "query=bash"]
    assert offer in subprocess.check_output(command, env=environment, text=True)


def test_a_glob_sweeps_every_attention_and_every_ablation_that_applies():
    assert len(COMPOSER.jobs(["attention=glob(*)"], multirun=True)) == 5
    words = [*TINY, "model=jtft", "ablation=glob(*)", "trainer.max_steps=1", "jobs=0"]
    assert [r["ablation"] for r in varicast.sweep(words)] == ["baseline", "fdr", "jtfr", "tdr"]


def test_updating_a_shared_config_equals_composing_each():
    sweep = "dataset=etth1,ili pred_len=96,336 model=itransformer,jtft model.dropout=0,0.3"
    for job in COMPOSER.jobs(sweep.split(), multirun=True)[::3]:
        assert job.settings == type(COMPOSER).open().jobs(job.overrides)[0].settings


def test_a_models_loss_yields_to_the_command_line():
    assert settings("model=jtft").loss == {"_target_": "torch.nn.HuberLoss", "delta": 1.0}
    assert settings("model=jtft", "loss=mae").loss == {"_target_": "torch.nn.L1Loss"}


def test_a_library_call_leaves_the_process_as_it_was():
    def state():
        return (
            (list(sys.path), list(sys.argv), dict(os.environ), Path.cwd()),
            (gc.get_threshold(), gc.isenabled(), signal.getsignal(signal.SIGINT)),
            (list(logging.root.handlers), logging.root.level),
            (torch.get_rng_state().tolist(), torch.are_deterministic_algorithms_enabled()),
        )

    varicast.train([*NAIVE, "name=imports"])
    write("host", "answer: 42")
    with hydra.initialize_config_dir(str(Path("own").absolute()), **VERSION_BASE):
        before = state()
        varicast.sweep([*TINY, "seed=1,2", "jobs=0", "trainer.deterministic=true"])
        assert state() == before
        assert hydra.compose("host").answer == 42


def test_no_private_part_of_hydra_is_used():
    sources = [ROOT / "train.py", *ROOT.glob("src/**/*.py")]
    assert [path for path in sources if "hydra._internal" in path.read_text(encoding="utf-8")] == []


@pytest.mark.slow
def test_the_stock_optuna_sweeper(cli, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper", reason="see `make test-hydra`")
    monkeypatch.setattr(logging.root, "handlers", [])
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "hydra.sweeper.n_jobs=1"]
    assert cli("train", "-m", *TINY, *search, "optimizer.lr=interval(1e-4,1e-2)")[0] == 0
    best = min(record["val"]["mse"] for record in read_records(Path("multirun_outputs")))
    assert (
        f"best_value: {best}"
        in Path("multirun_outputs/default/optimization_results.yaml").read_text()
    )
