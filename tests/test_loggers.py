"""Lightning's extension points: every logger, stock callbacks, optimizers and `ckpt_path`."""

import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
import yaml
from helpers import TINY, use_model
from matplotlib.image import imread
from pytest import approx
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.context import RequestContext
from tensorboard.plugins.hparams import backend_context, metadata

import varicast
from varicast.inference import plot

SMALL = [*TINY, "model.d_model=8", "model.d_ff=8", "trainer.max_steps=1", "jobs=0"]


def hparams_tab(folder):
    """The columns of the tab, and each run's values, as TensorBoard's own plugin finds them."""
    runs = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(folder).Reload()
    provider = data_provider.MultiplexerDataProvider(runs, folder)
    tab, request = (
        backend_context.Context(SimpleNamespace(data_provider=provider)),
        RequestContext(),
    )
    stored = tab.hparams_metadata(request, "")
    experiment = tab.experiment_from_metadata(
        request, "", True, stored, tab.hparams_from_data_provider(request, "", None)
    )
    starts = (tags[metadata.SESSION_START_INFO_TAG] for tags in stored.values())
    values = [
        {
            key: getattr(x, x.WhichOneof("kind"))
            for key, x in metadata.parse_session_start_info_plugin_data(start).hparams.items()
        }
        for start in starts
    ]
    assert "score/test_mse" in {info.name.tag for info in experiment.metric_infos}
    return {info.name for info in experiment.hparam_infos}, values


@pytest.mark.slow
def test_every_run_and_swept_key_is_in_the_hparams_tab():
    grid = {
        "dataset": ["demo", "synthetic"],
        "pred_len": [4, 8],
        "seq_len": [16, 24],
        "attention": ["full", "flow"],
        "inverted": [True, False],
    }
    words = [f"{key}={','.join(map(str, values))}" for key, values in grid.items()]
    first = varicast.sweep([*SMALL, "dataset.variates=2", *words])
    second = varicast.sweep([*SMALL, "ablation=glob(*)"])
    assert (len(first), len(second)) == (32, 6)
    columns, runs = hparams_tab("multirun_outputs")
    assert (len(runs), {*grid, "ablation"} <= columns) == (38, True)
    whole = [run for run in runs if run["ablation"] in ("-", "baseline")]
    swept = {tuple(run[key] for key in grid) for run in whole}
    assert swept == set(itertools.product(*grid.values()))
    assert {run["ablation"] for run in runs} == {"-", *(record["ablation"] for record in second)}


def test_a_key_that_the_first_run_lacks_is_a_column_too():
    varicast.sweep([*TINY, "model=naive,dlinear", "model.moving_avg=5", "jobs=0"])
    varicast.train([*SMALL, "attention.dropout=0.3"])
    assert {"model.moving_avg", "attention.dropout"} <= hparams_tab("multirun_outputs")[0]


def test_a_runs_plot_owes_nothing_to_earlier_runs_and_reaches_tensorboard(train_on, frame_r):
    def plot_of(frame, name):
        folder = Path(train_on(frame, f"name={name}")["folder"])
        [event] = EventAccumulator(str(folder)).Reload().Images("forecast")
        assert event.encoded_image_string == (folder / "forecast.png").read_bytes()
        assert (event.height, event.width) == imread(folder / "forecast.png").shape[:2]
        return event.encoded_image_string

    plot._kept_figure.cache_clear()
    other = frame_r.assign(date=pd.date_range("1990", periods=200), b=-1e9 * frame_r.b)
    first, between, again = map(plot_of, (frame_r, other, frame_r), "abc")
    assert first == again != between


def test_csv():
    record = varicast.train([*TINY, "logger=[csv,tensorboard]", "optimizer.lr=0.002"])
    folder = Path(record["folder"])
    metrics = pd.read_csv(folder / "csv/version_0/metrics.csv")
    assert metrics[["train/loss", "val/mse"]].count().tolist() == [2, 2]
    assert metrics["score/test_mse"].dropna().tolist() == approx([record["test"]["mse"]])
    assert (
        yaml.safe_load((folder / "csv/version_0/hparams.yaml").read_bytes())["optimizer.lr"]
        == 0.002
    )
    assert list(folder.glob("events.*"))


@pytest.mark.slow
def test_mlflow(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    mlflow = pytest.importorskip("mlflow")
    records = varicast.sweep([*TINY, "logger=mlflow", "optimizer.lr=0.002,0.003", "jobs=2"])
    client = mlflow.MlflowClient(
        f"sqlite:///{Path('multirun_outputs/default/mlflow.db').absolute()}"
    )
    runs = client.search_runs(client.get_experiment_by_name("default").experiment_id)
    runs.sort(key=lambda run: run.data.params["optimizer.lr"])
    for run, record in zip(runs, records, strict=True):
        assert (run.info.status, run.info.run_name) == ("FINISHED", Path(record["folder"]).name)
        assert run.data.metrics["score/test_mse"] == approx(record["test"]["mse"])
        assert len(client.get_metric_history(run.info.run_id, "val/mse")) == 2
        assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["forecast.png"]


@pytest.mark.slow
def test_wandb(monkeypatch, tmp_path):
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    wandb = pytest.importorskip("wandb")
    words = [
        *TINY,
        "logger=wandb",
        "logger.wandb.offline=true",
        "optimizer.lr=0.002,0.003",
        "jobs=0",
    ]
    records = varicast.sweep(words)
    wandb.teardown()
    for record in records:
        [run] = Path(record["folder"]).glob("wandb/offline-run-*")
        logged = next(run.glob("*.wandb")).read_bytes()
        wanted = ["optimizer.lr", "train/loss", "val/mse", json.dumps(record["test"]["mse"])]
        assert [text for text in wanted if text.encode() not in logged] == []
        assert list(run.glob("files/media/images/forecast*.png"))


def test_stock_callbacks_see_the_metrics():
    record = varicast.train([*TINY, "trainer.max_epochs=4", "callbacks=[checkpoints,timer]"])
    assert len(list(Path(record["folder"], "checkpoints").iterdir())) == 3
    stop = (
        "{_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:val/mae,stopping_threshold:9}"
    )
    assert varicast.train([*TINY, f"trainer.callbacks=[{stop}]"])["epochs"] == 1


def test_runs_that_write_into_their_folders_are_still_seeds_of_one_setting():
    first, second = varicast.sweep([*SMALL, "callbacks=checkpoints", "seed=1,2"])
    assert first["config"] | {"seed": 2} == second["config"]


def test_another_optimizer_takes_the_step_that_it_should(train_on, frame_r):
    flat = frame_r.assign(a=1, b=2, c=3)
    one_step = [*use_model("Offset"), "batch_size=1000", "trainer.max_epochs=1", "precision=32"]
    record = train_on(flat, *one_step, "optimizer=sgd", "optimizer.lr=0.1")
    assert record["test"]["mae"] == approx(1 - 0.1 * 2)  # the gradient of an error of 1, squared


def test_quantiles_and_an_auxiliary_loss_are_trained(train_on, frame_r):
    flat = frame_r.assign(a=1, b=2, c=3)
    one_step = [*use_model("Bands"), "batch_size=1000", "trainer.max_epochs=1", "precision=32"]
    record = train_on(flat, *one_step, "optimizer=sgd", "optimizer.lr=0.1")
    weights = torch.load(Path(record["folder"], "best.ckpt"), weights_only=True)["weights"]
    # Twice the mean pinball loss of two quantiles moves each by 1 - level, or by the level.
    assert weights["bounds"].tolist() == approx([1 - 0.1 * 0.9, -1 + 0.1 * 0.9])
    assert weights["spare"].item() == approx(-0.1 * 3)


def test_a_run_starts_from_the_weights_of_another(cli):
    jtft = [*TINY, "model=jtft", "early_stopping.hold_off=0"]
    first = varicast.train(jtft)
    start = f"ckpt_path='{first['folder']}'"
    again = varicast.train([*jtft, start, "trainer.max_epochs=0"])
    assert again["test"]["mse"] == approx(first["test"]["mse"])
    assert varicast.train([*jtft, start])["val"]["mse"] < first["val"]["mse"]
    code, _, err = cli("train", *jtft, start, "pred_len=9")
    assert (code, err.count("\n"), "do not fit this model" in err) == (2, 1, True)
