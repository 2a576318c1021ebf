"""What only a CUDA device can show. `python -m pytest -m gpu` runs these and their kin."""

import re

import numpy as np
import pytest
from helpers import TINY
from test_every_model import MODELS
from test_resume import RUN, interrupted

import varicast
from varicast.evaluation.backtest import backtest

pytestmark = pytest.mark.gpu
CAPTURABLE = [name for name in MODELS if not re.search("naive|arima|timesnet", name)]
NEVER_WAIT = "trainer.callbacks=[{_target_:helpers.NeverWait}]"


@pytest.mark.parametrize("precision", ["bf16", 32])
@pytest.mark.parametrize("options", MODELS)
def test_every_model_trains_and_then_forecasts_on_the_cpu(options, precision):
    record = varicast.train([*options.split(), *TINY, f"precision={precision}"])
    assert record["environment"]["device"] == "cuda:0"
    forecaster = varicast.Forecaster.load(record["folder"])
    assert backtest(forecaster.checkpoint)["test"]["mse"] == pytest.approx(
        record["test"]["mse"], rel=1e-3
    )
    assert np.isfinite(forecaster.predict(level=80).iloc[:, 1:]).all(axis=None)


@pytest.mark.parametrize("options", [*CAPTURABLE, "features=MS", "sampling.batch_variates=0.5"])
def test_the_host_never_waits_within_an_epoch(options):
    record = varicast.train([*options.split(), *TINY, NEVER_WAIT, "trainer.log_every_n_steps=2"])
    assert record["epochs"] == 2


@pytest.mark.parametrize("precision", ["bf16", 32])
@pytest.mark.parametrize("options", [*CAPTURABLE, "model=timesnet", "features=MS drop_last=false"])
def test_graphs_give_the_same_score(options, precision):
    run = [*options.split(), *TINY, f"precision={precision}"]
    eager, graphed = (varicast.train([*run, f"cuda_graphs={on}"]) for on in (False, True))
    assert graphed["test"]["mse"] == pytest.approx(eager["test"]["mse"], rel=0.05)  # other masks


@pytest.mark.parametrize("graphs", [False, True])
def test_an_interrupted_run_goes_on(graphs):
    overrides = [*RUN, "trainer.accelerator=gpu", f"cuda_graphs={graphs}"]
    whole = varicast.train([*overrides, "name=whole"])
    interrupted(overrides, epoch=2)
    assert varicast.train(overrides)["test"]["mse"] == pytest.approx(whole["test"]["mse"], rel=1e-3)


def test_several_runs_share_a_card():
    records = varicast.sweep([*TINY, "seed=1,2,3,4", "jobs=4"])
    assert [record["environment"]["device"] for record in records] == ["cuda:0"] * 4


def test_the_traffic_preset_fits_six_gigabytes():
    shape = "dataset=synthetic dataset.variates=862 dataset.rows=2000 pred_len=96"
    record = varicast.train(f"{shape} preset=itransformer/traffic trainer.max_steps=3")
    assert record["peak_memory_mb"] < 5000  # CUDA's own context takes the rest
