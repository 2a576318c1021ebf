"""Scores on small inputs whose right values are known."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import use_model
from pytest import approx

import varicast
from varicast.data.scaler import Scaler
from varicast.evaluation.metrics import ForecastErrors, Truth


def dated(freq="h", **columns):
    frame = pd.DataFrame(columns)
    return frame.assign(date=pd.date_range("2002-01-01", periods=len(frame), freq=freq))


def saved_forecasts(record):
    """The test forecasts in original units, by way of the checkpoint's scaler."""
    stored = torch.load(Path(record["folder"], "best.ckpt"), weights_only=True)
    scored = [stored["columns"].index(name) for name in stored["targets"]]
    mean, deviation = (stored["scaler"][key][scored].numpy() for key in ("mean", "deviation"))
    return np.load(Path(record["folder"], "pred.npy")) * deviation + mean


@pytest.mark.parametrize(
    ("name", "batch_size", "mse", "mae"),
    [
        ("ETTh1", 1, 1.294371, 0.713181),
        ("ETTh1", 32, 1.294371, 0.713181),
        ("ETTh1", 5000, 1.294371, 0.713181),
        ("ETTh2", 32, 0.431657, 0.421621),
    ],
)
def test_naive_forecast_of_ett(real_file, name, batch_size, mse, mae):
    real_file(f"ETT-small/{name}.csv")
    test = varicast.train(f"model=naive dataset={name.lower()} batch_size={batch_size}")["test"]
    assert (round(test["mse"], 6), round(test["mae"], 6), test["windows"]) == (mse, mae, 2785)


def test_every_test_window_counts(train_on):
    frame = dated("W", y=np.random.default_rng(0).normal(size=966).cumsum())
    untrained = ["model=itransformer", "model.d_model=64", "trainer.max_epochs=0"]
    scores = [
        train_on(frame, *untrained, "seq_len=36", "pred_len=24", f"batch_size={size}")
        for size in (1, 16, 32, 256)
    ]
    assert {(s["val"]["windows"], s["test"]["windows"]) for s in scores} == {(74, 170)}
    assert [s["test"]["mse"] for s in scores] == approx([scores[0]["test"]["mse"]] * 4, rel=1e-6)


def test_a_short_last_batch_has_its_true_weight(train_on):
    test = train_on(dated(y=[0, 1] * 50 + [0] * 64 + [1]), "pred_len=1")["test"]
    assert test["windows"] == 33
    assert (test["original"]["mse"], test["original"]["mae"]) == approx((1 / 33, 1 / 33))


def test_validation_smaller_than_a_batch(train_on, frame_r):
    record = train_on(frame_r)
    for split, windows in (("val", 9), ("test", 29)):
        scores = record[split]
        assert (scores["mse"], scores["mae"]) == approx((0.033165, 0.160837), abs=1e-6)
        assert scores["windows"] == windows
    alone = train_on(frame_r, "features=S", "dataset.target=a")["test"]["original"]
    assert (alone["mse"], alone["mae"], alone["rmse"]) == approx((650 / 12, 6.5, (650 / 12) ** 0.5))


@pytest.mark.slow
def test_scoring_does_not_hoard_forecasts():
    script = """
import json, varicast
common = "model=naive dataset=synthetic dataset.variates=300 pred_len=720"
small = varicast.train(common + " dataset.rows=2400 dataset.split=[900,750,750]")
large = varicast.train(common + " dataset.rows=3950 dataset.split=[900,750,2300]")
print(json.dumps([large["test"]["windows"], large["peak_memory_mb"] - small["peak_memory_mb"]]))
"""
    windows, growth_mb = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert windows == 1581
    assert growth_mb < 1366 / 5  # all the forecasts would fill 1,366 MB


def test_one_target_from_many_inputs(train_on, frame_r):
    common = ["features=MS", "dataset.target=b", "save_predictions=true"]
    repeat = train_on(frame_r, *common)
    original = repeat["test"]["original"]
    assert (original["mae"], original["mse"]) == approx((65, 5416.6667))
    assert saved_forecasts(repeat).shape == (29, 12, 1)
    assert saved_forecasts(repeat)[-1] == approx(2870)  # row 187 is the last input
    assert saved_forecasts(train_on(frame_r, *common, *use_model("Zero"))) == approx(1695)


@pytest.mark.parametrize(("before", "after"), [(7, 7), (7, 8), (0.1, 0.1)])
def test_constant_column(train_on, frame_r, before, after):
    frame = frame_r.assign(d=[before] * 140 + [after] * 60)
    repeat = train_on(frame, "save_predictions=true")
    assert (np.load(Path(repeat["folder"], "true.npy"))[..., 3] == after - before).all()
    assert saved_forecasts(repeat)[..., 3] == approx(after)
    zero = train_on(frame, "save_predictions=true", *use_model("Zero"))
    assert saved_forecasts(zero)[..., 3] == approx(before)
    trained = train_on(frame, "model=itransformer", "model.d_model=16", "trainer.max_epochs=1")
    assert np.isfinite([trained["val"]["loss"], trained["test"]["mse"]]).all()


def test_too_few_rows():
    common = "model=naive dataset.rows=5000 "
    with pytest.raises(varicast.UserError, match="validation split has 500 rows and needs 549"):
        varicast.train(common + "pred_len=549")
    assert not Path("multirun_outputs").exists()
    record = varicast.train(common + "pred_len=500")
    assert (record["val"]["windows"], record["test"]["windows"]) == (1, 501)


def test_seasonal_naive_repeats_the_last_cycle(train_on):
    frame = dated(y=np.arange(200) % 5 * 10 + np.arange(200))
    record = train_on(frame, "model=seasonal_naive", "dataset.period=5")
    assert record["test"]["original"]["mae"] == approx((5 * 5 + 5 * 10 + 2 * 15) / 12)


def test_metrics_equal_their_definitions_and_skip_zero_truths():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 5, size=(50, 7, 3)).astype(float)
    forecast = truth + rng.normal(size=truth.shape)
    scaler = Scaler(mean=np.array([2.0, 0.7, 1 / 3]), deviation=np.array([1.0, 0.3, 9.0]))
    errors = ForecastErrors(scaler.deviation, relative=True)
    zero = torch.from_numpy(scaler.apply(np.zeros((1, 1, 3))))
    for part in (slice(0, 32), slice(32, None)):
        guess, actual = (torch.from_numpy(scaler.apply(x[part])) for x in (forecast, truth))
        scales, series = torch.ones(len(guess), 3), torch.zeros(len(guess), dtype=int)
        errors.update(guess, Truth.of(actual, zero, scales, series, masked=False))
    found = errors.compute()

    standardised = [(x - scaler.mean) / scaler.deviation for x in (forecast, truth)]
    for scores, (guess, actual) in ((found["original"], (forecast, truth)), (found, standardised)):
        error = np.abs(guess - actual)
        ratio = error[actual != 0] / np.abs(actual[actual != 0])
        expected = {"mse": (error**2).mean(), "mae": error.mean(), "mape": ratio.mean()}
        expected |= {"rmse": expected["mse"] ** 0.5, "mspe": (ratio**2).mean()}
        assert {name: scores[name] for name in expected} == approx(expected, rel=1e-5)


def test_a_forecast_of_the_wrong_shape_is_not_broadcast(train_on, frame_r):
    with pytest.raises(varicast.UserError, match=r"returned \(9, 1, 3\), not \(9, 12, 3\)"):
        train_on(frame_r, *use_model("OneStepOnly"))
