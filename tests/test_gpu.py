"""What only a CUDA device can show. `python -m pytest -m gpu` runs these and their kin."""

import gc
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from helpers import TINY, make_model, random_batch, settings
from test_every_model import MODELS
from test_memory import train_two_steps
from test_resume import RUN, interrupted
from torch.testing import assert_close

import varicast
from varicast.batch import Batch, DataShape
from varicast.devices.memory import memory_need
from varicast.evaluation.backtest import backtest
from varicast.inference.model import build_model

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
    # torch's weight average reads its count back at each step.
    watched = [NEVER_WAIT, "trainer.log_every_n_steps=2", "optimizer.averaging=0"]
    record = varicast.train([*options.split(), *TINY, *watched])
    assert record["epochs"] == 2


@pytest.mark.parametrize("precision", ["bf16", 32])
@pytest.mark.parametrize("options", [*CAPTURABLE, "model=timesnet", "features=MS drop_last=false"])
def test_graphs_give_the_same_score(options, precision):
    run = [*options.split(), *TINY, f"precision={precision}"]
    eager, graphed = (varicast.train([*run, f"cuda_graphs={on}"]) for on in (False, True))
    assert graphed["test"]["mse"] == pytest.approx(eager["test"]["mse"], rel=0.05)


@pytest.mark.parametrize("graphs", [False, True])
def test_an_interrupted_run_goes_on(graphs):
    overrides = [*RUN, "trainer.accelerator=gpu", f"cuda_graphs={graphs}"]
    whole = varicast.train([*overrides, "name=whole"])
    interrupted(overrides, epoch=2)
    assert varicast.train(overrides)["test"]["mse"] == pytest.approx(whole["test"]["mse"], rel=1e-3)


@pytest.mark.parametrize(
    ("options", "graphed"),
    [
        ("model=itransformer", True),
        ("model=itransformer_plus", True),
        ("model=timesnet", False),
        ("cuda_graphs=false", False),
        (NEVER_WAIT, False),  # a user's code
        (f"{NEVER_WAIT} cuda_graphs=true", True),
        ("dataset.variates=2000 model.d_model=1024 model.d_ff=1024 batch_size=64", False),
    ],
)
def test_graphs_are_on_by_default_where_they_are_safe_and_win(options, graphed, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    varicast.train([*TINY, *options.split(), "trainer.max_steps=2"])
    assert bool(replays) == graphed


def test_graphs_accumulate_gradients():
    run = [*TINY, "model.dropout=0", "precision=32", "trainer.accumulate_grad_batches=3"]
    eager, graphed = (varicast.train([*run, f"cuda_graphs={on}"]) for on in (False, True))
    assert graphed["test"]["mse"] == pytest.approx(eager["test"]["mse"], rel=1e-4)


@pytest.mark.parametrize("precision", ["bf16", 32])
@pytest.mark.parametrize(
    "options",
    [
        "model=patchtst",
        "model=jtft",
        "model=crossformer",
        "model=ci_transformer",
        "model=ci_transformer attention=flash",
    ],
)
def test_more_than_65535_sequences_in_a_batch(options, precision):
    shape = DataShape(variates=1100, seq_len=24, pred_len=8)
    sizes = ["model.d_model=16", "model.d_ff=16", "model.n_heads=2"]
    model = make_model(shape, *options.split(), *sizes).cuda()
    batch = random_batch(shape, windows=64, device="cuda")
    with torch.no_grad():
        last = model(Batch(*(field[-1:] for field in batch)))
        assert_close(model(batch)[-1:], last, atol=1e-3, rtol=1e-3)
    with torch.autocast("cuda", torch.bfloat16, enabled=precision == "bf16"):
        loss = model.train()(batch).square().mean()
    assert all(g.isfinite().all() for g in torch.autograd.grad(loss, list(model.parameters())))


@pytest.mark.parametrize("precision", ["bf16", "32"])
@pytest.mark.parametrize("options", MODELS)
def test_the_memory_estimate_is_near_the_allocators_peak(options, precision, monkeypatch):
    config = settings(*options.split()).model
    shape = DataShape(variates=40, seq_len=96, pred_len=48, calendar=("a", "b", "c", "d"), period=6)
    build = partial(build_model, config)
    if re.search("scinet|timesnet", options):  # cuDNN takes what workspace it finds free
        monkeypatch.setattr(torch.backends.cudnn, "enabled", False)
    for _ in range(2):  # the first time, cuBLAS takes its workspace
        gc.collect()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        train_two_steps(build(shape).cuda(), shape, 64, precision, "cuda")
    measured = torch.cuda.max_memory_allocated() - before
    estimate = memory_need(build, shape, 64, precision, device_type="cuda")
    assert estimate == pytest.approx(measured, rel=0.25, abs=5e6)


def test_planning_and_cpu_runs_create_no_context():
    code = f"""
import torch, varicast
from varicast.devices.free import usable_cards
varicast.train({[*TINY, "trainer.accelerator=cpu", "trainer.num_sanity_val_steps=1"]})
assert not torch.cuda.is_initialized()
assert 0 < usable_cards()[0].free_memory <= torch.cuda.get_device_properties(0).total_memory
assert not torch._C._cuda_hasPrimaryContext(0)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_several_runs_share_a_card():
    records = varicast.sweep([*TINY, "seed=1,2,3,4", "jobs=4"])
    assert [record["environment"]["device"] for record in records] == ["cuda:0"] * 4


def test_the_traffic_preset_fits_six_gigabytes():
    shape = "dataset=synthetic dataset.variates=862 dataset.rows=2000 pred_len=96"
    record = varicast.train(f"{shape} preset=itransformer/traffic trainer.max_steps=3")
    assert record["peak_memory_mb"] < 5000  # CUDA's own context takes the rest
