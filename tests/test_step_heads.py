"""itransformer_plus on users' files: its simple forecasts, its step heads, and whole cases."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import make_model, random_batch, settings
from torch.testing import assert_close

import varicast
from varicast.batch import DataShape
from varicast.layers.baselines import BaselineForecasts
from varicast.layers.regression import known_effect

PLUS = "model=itransformer_plus"
OWN = [PLUS, "dataset=csv", "dataset.path=data.csv"]
SMALL = ["model.d_model=16", "model.d_ff=16", "trainer.max_epochs=1", "min_epoch_steps=40"]
# A small network must pass in every run of the suite, and the defaults when slow tests are run.
SIZES = pytest.mark.parametrize("size", [SMALL, pytest.param([], marks=pytest.mark.slow)])


def fitted(frame, *options):
    return varicast.Forecaster.load(varicast.train([PLUS, *options], data=frame)["folder"])


def disturbed(shape):
    """A model whose zeroed layers have been moved, as by training."""
    model = make_model(shape, *OWN, *SMALL)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return model


def test_only_users_files_get_step_heads():
    assert settings(*OWN).model["step_heads"] == 2
    benchmark = settings(PLUS, "dataset=etth1")
    assert (benchmark.model["step_heads"], benchmark.seq_len) == (0, 96)


@pytest.mark.parametrize(
    ("step", "rows", "expected"),
    [("h", 3000, 4 * 168 + 48), ("h", 400, 168 + 48), ("D", 900, 364 + 35), ("MS", 30, 36)],
)
def test_a_look_back_of_whole_seasons(step, rows, expected, train_on):
    frame = pd.DataFrame({"time": pd.date_range("2020", periods=rows, freq=step), "y": range(rows)})
    assert train_on(frame, "seq_len=seasons", "pred_len=3")["seq_len"] == expected


def test_the_regression_separates_correlated_columns_from_season_trend_and_gaps():
    torch.manual_seed(0)
    steps, first = torch.arange(1010), torch.randn(1010)
    known = torch.stack([first, first + torch.randn(1010)])
    effect = 2 * known[0].abs() - known[1]
    observed = (torch.rand(1000) > 0.1).float()
    series = (effect + steps % 7 + steps / 50)[:1000] * observed
    found = known_effect(series[None, None], observed[None, None], known[None], 7)
    assert_close(found[0, 0], effect, atol=0.05, rtol=0.1)


def test_baselines_by_hand():
    series = torch.tensor([[[1.0, 2, 3, 11, 12, 13, 21, 22, 23, 31, 32, 0]]])
    observed = (series > 0).float()
    found = BaselineForecasts(DataShape(1, 12, 4, period=3))(series, observed)
    last, before, mean = found.forecasts[0, 0, :3]
    assert last.tolist() == pytest.approx([31, 32, 0, 31])
    assert found.coverage[0, 0, 0].tolist() == pytest.approx([1, 1, 0, 1], abs=0.01)
    assert before.tolist() == pytest.approx([21, 22, 23, 21])
    assert mean.tolist() == pytest.approx([26, 27, 23, 26], abs=0.05)
    assert found.shifts[0, 0, :2, -1].tolist() == pytest.approx([10, 20], abs=0.1)


@pytest.mark.parametrize(
    ("seq_len", "pred_len", "period"),
    [(1, 1, 1), (2, 30, 24), (24, 5, 24), (30, 60, 24), (800, 400, 7), (400, 3, 7), (720, 2, 24)],
)
def test_quantiles_rise_and_ignore_the_batch(seq_len, pred_len, period):
    shape = DataShape(3, seq_len, pred_len, period=period, targets=(0, 2), covariates=2)
    model, batch = disturbed(shape), random_batch(shape)
    batch.past[0], batch.observed[1] = 0, False
    found = model(batch)
    assert found.quantiles.shape == (5, 4, pred_len, 2)
    assert (found.quantiles.diff(dim=0) >= 0).all()
    assert_close(found.quantiles[2], found.point)
    assert_close(model(batch.split(2)[1]).point, found.point[2:], atol=1e-3, rtol=1e-3)


def test_a_head_follows_the_level_and_scale_of_its_window():
    shape = DataShape(2, 60, 9, period=12, covariates=1)
    model, batch = disturbed(shape), random_batch(shape)
    batch = batch._replace(floor=torch.full((4, 1, 2), -5.0))
    moved = batch._replace(past=3 * batch.past + 7, floor=3 * batch.floor + 7)
    before, after = (model.members(x)[-1].quantiles for x in (batch, moved))
    assert_close(after, 3 * before + 7, atol=0.1, rtol=0.01)


def test_validation_finds_the_member_that_is_right():
    shape = DataShape(1, 30, 5, period=7)
    model, batch = disturbed(shape), random_batch(shape, windows=200)
    truth = model.members(batch)[2].point
    model.calibrate([(batch, truth, truth)])
    model.estimate(torch.randn(100, 1), torch.arange(100))  # as a refit does
    assert model.shares[2] > 0.9
    assert model.shares.sum() == pytest.approx(1)


@SIZES
def test_a_yearly_peak_comes_in_its_weeks(size):
    weeks, steps = pd.date_range("2021-11-21", periods=163, freq="W"), np.arange(163)
    peak = np.isin(steps % 52, range(2, 6))
    sales = 1000 + 2 * steps + 100 * np.sin(2 * np.pi * steps / 52) + 700 * peak
    noisy = sales + np.random.default_rng(0).normal(0, 25, 163)
    frame = pd.DataFrame({"week": weeks, "sales": noisy})[:150]
    forecast = fitted(frame, "pred_len=13", *size).predict()
    assert np.abs(forecast["sales"] - sales[150:]).mean() < 70  # seasonal naive has 104


@SIZES
def test_a_promotion_acts_on_its_own_day(size):
    rng, days = np.random.default_rng(0), pd.date_range("2023", periods=314)
    frame = pd.DataFrame({"date": np.tile(days, 6), "id": np.repeat(list("ABCDEF"), 314)})
    frame["promo"] = (rng.random(len(frame)) < 0.15) * (ahead := frame["date"] > days[299]).eq(0)
    usual = 100 + 30 * np.sin(frame["date"].dt.day_of_week) + rng.normal(0, 10, len(frame))
    frame = frame.assign(sales=(usual + 150 * frame["promo"]).mask(ahead)).astype({"promo": int})
    columns = ["dataset.target=sales", "dataset.future=promo", "pred_len=14"]
    forecaster = fitted(frame, *columns, *size)
    planned = frame.assign(promo=frame["promo"].mask(frame["date"] == days[305], 1))
    without, found = (forecaster.predict(x) for x in (frame, planned))
    expected = 150 * (found["date"] == days[305])
    assert (found["sales"] - without["sales"] - expected).abs().max() < 15


@SIZES
def test_a_new_daily_shape_replaces_the_old(size):
    hours = pd.date_range("2024", periods=121 * 24, freq="h")
    noon = 30 * np.exp(-(((hours.hour.to_numpy() - 12) / 3) ** 2))
    load = 100 + np.where(hours < hours[90 * 24], noon, -noon)
    noisy = load + np.random.default_rng(0).normal(0, 2, len(hours))
    forecast = fitted(pd.DataFrame({"time": hours, "load": noisy})[:-24], "pred_len=24", *size)
    assert np.abs(forecast.predict()["load"] - load[-24:]).mean() < 3


@SIZES
def test_a_season_grows_with_its_trend(size):
    months = np.arange(132)
    values = 100 * 1.01**months * (1 + 0.25 * np.sin(2 * np.pi * months / 12))
    frame = pd.DataFrame({"month": pd.date_range("2010", periods=132, freq="MS"), "y": values})
    forecast = fitted(frame[:120], "pred_len=12", *size).predict()
    assert np.abs(forecast["y"] / values[120:] - 1).mean() < 0.04  # seasonal naive has 0.11


@SIZES
def test_closed_days_stay_at_zero(size):
    days = pd.date_range("2023-01-02", periods=420)
    units = np.random.default_rng(0).poisson(40, 420) * (days.day_of_week < 5)
    found = fitted(pd.DataFrame({"day": days, "y": units}), "pred_len=7", *size).predict(level=80)
    assert found["y"].tolist() == pytest.approx([40] * 5 + [0] * 2, abs=1, rel=0.15)
    assert found["y_lo80"].min() == 0
    assert found["y_hi80"][5:].max() < 10


@SIZES
def test_a_promotion_multiplies_the_sales_of_old_and_young_series(size):
    rng, days = np.random.default_rng(0), pd.date_range("2023", periods=214)
    frame = pd.DataFrame({"date": np.tile(days, 10), "id": np.repeat(list("ABCDEFGHIJ"), 214)})
    ahead, promo = frame["date"] > days[199], rng.random(len(frame)) < 0.15
    sales = rng.poisson(np.repeat(np.geomspace(20, 500, 10), 214) * (1 + 1.5 * promo))
    frame["promo"] = np.where(ahead, frame["date"] == days[205], promo).astype(int)
    frame["sales"] = np.where(ahead, np.nan, sales)
    frame = frame[(frame["id"] != "J") | (frame["date"] >= days[140])]
    columns = ["dataset.target=sales", "dataset.future=promo", "pred_len=14"]
    found = fitted(frame, *columns, *size).predict().pivot(index="date", columns="id")["sales"]
    assert (found.loc[days[205]] / found.median()).tolist() == pytest.approx([2.5] * 10, abs=0.4)
