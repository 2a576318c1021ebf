"""What is served after scoring: refitted weights, a floor at zero, holidays and several levels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TINY, MeanOfRows, settings, split_dataset, use_model
from pytest import approx

import varicast
from varicast.data.holidays import holiday_counts
from varicast.evaluation.backtest import backtest
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.predictor import Predictor
from varicast.io.steps import Step
from varicast.training.refit import refit


def forecast(record, *data, **options):
    return varicast.Forecaster.load(record["folder"]).predict(*data, **options)


@pytest.fixture
def stepped(frame_r):
    """0 in the training rows, and 10 in the 60 after them."""
    return frame_r[["date"]].assign(y=[0.0] * 140 + [10.0] * 60)


def test_an_estimate_is_made_again_on_all_rows_but_never_scored(train_on, stepped):
    record = train_on(stepped, *use_model("MeanOfRows"), "dataset.split=[140,20,40]")
    assert record["test"]["original"]["mae"] == approx(10)
    assert backtest(Checkpoint.load(record["folder"]))["test"] == record["test"]
    assert forecast(record).y.tolist() == approx([3] * 12)
    plain = train_on(stepped, *use_model("MeanOfRows"), "dataset.split=[140,20,40]", "refit=false")
    assert (plain["test"], forecast(plain).y.tolist()) == (record["test"], [0] * 12)


def test_a_network_learns_from_the_newest_rows_in_half_the_steps(train_on, stepped):
    words = [*use_model("Counting"), "optimizer.lr=0.1", "trainer.max_epochs=4", "batch_size=8"]
    record = train_on(
        stepped,
        *words,
        "dataset.split=[140,20,40]",
        "early_stopping.restore_best=false",
        "early_stopping.patience=null",
    )
    stored = torch.load(Path(record["folder"], "best.ckpt"), weights_only=True)
    scored, served = stored["weights"], stored["refitted_weights"]
    assert (scored["steps"], served["steps"]) == (
        record["train_steps"],
        record["train_steps"] * 3 // 2,
    )
    assert abs(scored["offset"]) < 0.2
    assert forecast(record).y[0] == approx(served["offset"].item(), rel=1e-5)
    assert served["offset"] > 0.4


def test_benchmarks_are_neither_refitted_nor_floored():
    record = varicast.train([*TINY, *use_model("MeanOfRows")])
    stored = Checkpoint.load(record["folder"])
    assert (stored.refitted, stored.non_negative) == (None, None)


def test_a_series_that_was_never_negative_stays_so(train_on, frame_r):
    frame = frame_r[["date"]].assign(count=np.arange(200) % 3 * 1.1, balance=np.arange(200) % 3.0)
    frame.loc[5, "balance"] = -1
    record = train_on(frame, *use_model("FarBelow"))
    found = forecast(record, level=[80, 95])
    assert list(found)[1:6] == ["count", "count_lo80", "count_hi80", "count_lo95", "count_hi95"]
    assert (found[["count", "count_lo80", "count_lo95"]] == 0).all(axis=None)
    assert (found.balance < 0).all()
    assert record["test"]["by_target"]["count"]["original_mae"] == approx(1.1, rel=0.01)
    assert (forecast(record, frame[100:]).balance < 0).all()  # it was negative in training
    frame.loc[7, "count"] = -1  # long before the look-back
    assert (forecast(record, frame)["count"] < 0).all()
    free = train_on(
        frame.assign(count=frame["count"].abs()),
        *use_model("FarBelow"),
        "dataset.non_negative=false",
    )
    assert (forecast(free)["count"] < 0).all()


def test_each_series_of_a_panel_has_its_own_floor(train_on, frame_r):
    parts = [
        frame_r[["date"]].assign(id=name, y=np.arange(200) % 3 + low)
        for name, low in (("a", 0.0), ("b", -1.0))
    ]
    found = forecast(train_on(pd.concat(parts), *use_model("FarBelow"))).groupby("id").y.max()
    assert (found["a"], found["b"] < -1) == (0, True)


@pytest.mark.parametrize(
    ("region", "step", "start", "expected"),
    [
        ("ES", "D", "2024-01-05", [0, 1, 0]),  # Epiphany
        ("es", "12h", "2024-01-05 12:00", [0, 1, 1]),
        ("DE", "D", "2024-01-05", [0, 0, 0]),
        ("DE-BY", "D", "2024-01-05", [0, 1, 0]),
        ("DE", "7D", "2024-12-16", [0, 2, 1]),
        ("DE", "MS", "2024-10-01", [1, 0, 2]),
        ("DE", "QE", "2024-03-31", [2, 4, 0]),
    ],
)
def test_holidays_are_counted_in_each_step(region, step, start, expected):
    clock = pd.date_range(start, periods=3, freq=step)
    assert holiday_counts(region, clock, Step(step)).tolist() == expected


def test_holidays_reach_the_model_without_rows_for_the_future(train_on):
    days = pd.date_range("2023-06-01", "2023-12-20")
    frame = pd.DataFrame({"date": days, "y": np.resize([1.0, -1.0], len(days))})
    found = forecast(train_on(frame, *use_model("LastCovariate"), "dataset.holidays=DE"))
    assert found.date[found.y > 0.5].dt.strftime("%m-%d").tolist() == ["12-25", "12-26", "01-01"]
    with pytest.raises(varicast.UserError, match="no ISO 3166 code"):
        train_on(frame, *use_model("LastCovariate"), "dataset.holidays=Spain")


def test_a_run_says_when_the_seasonal_naive_forecast_wins(train_on, frame_r):
    frame = frame_r[["date"]].assign(y=np.arange(200) % 24 + np.arange(200) / 100)
    [note] = train_on(frame)["notes"]
    assert note.startswith("Repeating the last season beats this model: its MASE is 1.000")
    assert train_on(frame, "model=seasonal_naive")["notes"] == []


def test_a_refit_calls_the_hooks_on_the_cpu_and_returns_to_the_runs_device():
    class Placed(MeanOfRows):
        """Pretends to move, so that no second device is needed."""

        def to(self, device):
            self.place = device.type
            return self

        def estimate(self, rows, ticks):
            self.estimated_on = self.place

    dataset = split_dataset(*TINY)
    predictor = Predictor(Placed(dataset.shape), {}, dataset.shape, dataset.scaler, seed=1)
    refitted = refit(predictor.to(torch.device("cuda")), dataset, settings(*TINY), steps=0)
    assert refitted.model.estimated_on == "cpu"
    assert (predictor.model.place, refitted.model.place, refitted.device.type) == ("cuda",) * 3
