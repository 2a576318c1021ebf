"""itransformer_plus, and the options that came with it."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TINY, data_module, make_model, settings
from torch.testing import assert_close

import varicast
from varicast.batch import Batch, DataShape
from varicast.inference.checkpoint import Checkpoint
from varicast.io.steps import Step
from varicast.layers.drift import walks_at_random
from varicast.layers.reverting import RevertingLinear
from varicast.layers.seasons import SeasonalProfile, over_window
from varicast.training.components import instantiate
from varicast.training.losses import SpectralLoss

BRIEF = ["model=itransformer_plus", "model.d_model=16", "model.d_ff=16", "trainer.max_epochs=1"]
# As on the benchmarks.
BRIEF += ["model.step_heads=0", "model.linear=true", "model.views=[normalised,anchored,raw]"]


@pytest.mark.parametrize(
    ("loss", "error", "expected"),
    [
        ("mae", [3, -1, 0, 0], 1),
        ("spectral", [1, 1, 1, 1], 1 + 2 / 3),  # bins 2, 0 and 0
        ("spectral", [2, 0, 0, 0], 0.5 + 1),  # bins 1, 1 and 1
    ],
)
def test_losses(loss, error, expected):
    objective = instantiate("loss", settings(f"loss={loss}").loss)
    found = objective(torch.tensor([[error]]).float(), torch.zeros(1, 1, 4))
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("steps", [1, 2, 7, 8])
def test_the_spectral_gradient_matches_finite_differences(steps):
    loss = SpectralLoss()
    torch.manual_seed(0)
    forecast, truth = torch.randn(2, 2, 3, steps, dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda x: 3 * loss(x, truth), forecast.requires_grad_())


@pytest.mark.parametrize("restore", [True, False])
def test_averaging_scores_and_keeps_the_mean_without_disturbing_training(restore):
    def weights(steps, decay):
        run = [
            "model=dlinear",
            *TINY,
            "optimizer.schedule=constant",
            "trainer.limit_train_batches=1",
        ]
        run += [f"trainer.max_epochs={steps}", f"optimizer.averaging={decay}", "optimizer.lr=1e-4"]
        record = varicast.train([*run, f"early_stopping.restore_best={restore}"])
        assert record["best_epoch"] in (None, steps)
        return Checkpoint.load(Path(record["folder"], "best.ckpt")).model.trend.weight

    first, second, third = (weights(steps, 0) for steps in (1, 2, 3))
    assert_close(weights(3, 0.6), 0.6 * (first + second) / 2 + 0.4 * third, atol=1e-7, rtol=0)


def test_batches_and_epochs_follow_the_data():
    data = data_module(*TINY, "max_batch_series=50", "min_epoch_steps=40")
    origins = torch.stack([batch.position for batch, _ in data.train_dataloader()])
    assert origins.shape == (2 * 249 // 8, 50 // 6)
    assert origins.flatten().bincount().max() == 2


@pytest.mark.parametrize(
    ("step", "times", "period", "places"),
    [
        ("h", ["2024-03-04 00:00", "2031-07-09 05:00"], 24, [0, 5]),
        ("D", ["1901-01-07", "2024-03-06"], 7, [0, 2]),
        ("B", ["2024-03-04", "2024-03-15"], 5, [0, 4]),
        ("ME", ["2020-01-31", "2023-11-30"], 12, [0, 10]),
    ],
)
def test_ticks_follow_the_calendar(step, times, period, places):
    assert (Step(step).ticks(pd.DatetimeIndex(times)) % period).tolist() == places


def test_a_cycle_over_windows():
    found = over_window(torch.tensor([[10, 11, 12]]), torch.tensor([-1, 4]), 5)
    assert found[:, 0].tolist() == [[12, 10, 11, 12, 10], [11, 12, 10, 11, 12]]


def test_the_profile_finds_day_and_week_through_drift_and_gaps_but_not_in_noise():
    torch.manual_seed(0)
    ticks = torch.arange(5, 8405)
    season = torch.sin(2 * math.pi * ticks / 24) + 0.5 * torch.cos(2 * math.pi * ticks / 168)
    rows = torch.stack([season + ticks / 500, 0 * season, 0 * season], 1)
    rows[:, :2] += 0.2 * torch.randn(8400, 2)
    rows[torch.rand(8400) < 0.1] = torch.nan
    profile = SeasonalProfile(3, 24)
    profile.estimate(rows, ticks)
    seasonal, noise, flat = profile(ticks[:1], 200)[0]
    assert_close(seasonal, season[:200], atol=0.12, rtol=0)
    assert noise.square().mean().sqrt() < 0.015  # unshrunk means would have 0.03
    assert not flat.any()


def test_only_series_that_return_lean_on_the_raw_view():
    torch.manual_seed(0)
    noise, ticks = torch.randn(12_000), torch.arange(12_000)
    rows = torch.stack([noise, noise.cumsum(0), ticks / 1000, 0 * noise, noise], 1)
    rows[:9000, -1] = torch.nan
    model = make_model(DataShape(5, 20, 4), "model=itransformer_plus")
    model.estimate(rows, ticks)
    # Means of 1,000 draws have a fiftieth of the variance of means of 20.
    assert model.shares[2].tolist() == pytest.approx([0.98**4, 0, 0, 0, 0.98**4], abs=0.07)
    assert_close(model.shares.sum(0), torch.ones(5))


def test_the_pull_toward_the_training_mean_is_bounded():
    net = RevertingLinear(3, 2)
    net.pull.data = torch.tensor([0, -0.5])
    levels = torch.tensor([[[0.4], [10], [-10]]]).expand(-1, -1, 3)
    assert_close(net(levels, torch.ones(3)), torch.tensor([[[0.4, 0.2], [10, 9.5], [-10, -9.5]]]))


@pytest.mark.parametrize(("seq_len", "rows", "gain"), [(20, 160, 0), (8, 160, 1), (20, 320, 1)])
def test_the_linear_model_takes_over_where_examples_are_few(seq_len, rows, gain):
    model = make_model(DataShape(1, seq_len, 4, period=10), "model=itransformer_plus")
    model.estimate(torch.randn(rows, 1), torch.arange(rows))
    assert model.linear.shares[rows // 80 - 1] == 0.5
    assert (model.linear.shares.diff() > 0).all()
    assert model.linear.profile_gain == gain


def test_a_random_walk_is_repeated_unless_another_series_foretells_it(train_on):
    walk = np.random.default_rng(0).normal(size=3004).cumsum()
    frame = pd.DataFrame({"y": walk[:-4], "leader": walk[4:]})
    run = [*BRIEF, "pred_len=4", "dataset.target=y", "optimizer.lr=0.01"]
    alone = train_on(frame, *run, "features=S")
    assert alone["test"]["mse"] == pytest.approx(alone["naive"]["mse"], rel=1e-3)
    led = train_on(frame, *run, "min_epoch_steps=200", "model.views=[anchored]")
    assert led["test"]["mse"] < 0.5 * led["naive"]["mse"]


def test_a_forecast_keeps_the_season_whatever_row_its_file_starts_at(train_on):
    dates = pd.date_range("2024-01-01", periods=1000, freq="h")
    noise = np.random.default_rng(0).normal(0, 0.1, 1000)
    frame = pd.DataFrame({"date": dates, "y": 10.0 * (dates.hour == 20) + noise})
    forecaster = varicast.Forecaster.load(train_on(frame, *BRIEF, "seq_len=6")["folder"])
    own = forecaster.predict()  # a look-back of six hours holds no sign of the peak
    assert own["y"].tolist() == pytest.approx(10.0 * (own["date"].dt.hour == 20), abs=0.3)
    pd.testing.assert_frame_equal(forecaster.predict(frame[-13:]), own)


def test_known_future_columns_and_gaps(train_on):
    driver = np.random.default_rng(0).normal(size=1500)
    frame = pd.DataFrame({"driver": driver, "y": 3 * driver})
    frame.loc[::11, "y"] = np.nan
    known = ["dataset.target=y", "dataset.future=driver", "pred_len=4", "optimizer.lr=0.01"]
    assert train_on(frame, *BRIEF, *known, "min_epoch_steps=150")["test"]["mse"] < 0.4  # or 1


@pytest.mark.parametrize(("echo", "expected"), [(5, 8), (150, 192)])
def test_an_automatic_look_back_just_reaches_what_matters(echo, expected, train_on):
    values = np.random.default_rng(0).normal(size=(6000, 3))
    for row in range(echo, 6000):
        values[row] += 0.9 * values[row - echo]
    frame = pd.DataFrame(values, columns=list("abc"))
    record = train_on(frame, "seq_len=auto", "pred_len=2")
    assert record["seq_len"] == expected
    assert train_on(frame, f"seq_len={expected}", "pred_len=2")["folder"] == record["folder"]
    frame.iloc[4800:] = 0  # the test rows have no say
    assert train_on(frame, "seq_len=auto", "pred_len=2")["seq_len"] == expected


def test_an_odd_validation_split_does_not_decide_the_look_back(train_on):
    values = np.random.default_rng(0).normal(size=(6000, 3))
    for row in range(150, 4200):  # the echo ends with the training split
        values[row] += 0.9 * values[row - 150]
    frame = pd.DataFrame(values, columns=list("abc"))
    assert train_on(frame, "seq_len=auto", "pred_len=2")["seq_len"] == 192


@pytest.mark.parametrize(("horizons", "share"), [(4, 1), (100, 0.5), (10_000, 0.05)])
def test_a_gain_over_a_random_walk_counts_only_beyond_chance(horizons, share):
    torch.manual_seed(0)
    model = make_model(DataShape(1, 8, 1), "model=itransformer_plus")
    model.estimate(torch.randn(3000, 1).cumsum(0), torch.arange(3000))
    past, rows = torch.zeros(horizons, 8, 1), torch.arange(horizons)
    batch, truth = Batch(past, past, past, past, rows, rows, series=0 * rows), 1 + past[:, :1]
    model.calibrate([(batch, truth - 0.8**0.5, truth)])  # a fifth less than the naive error
    assert model.naive_share.item() == pytest.approx(share, abs=1e-3)


def test_an_automatic_look_back_fits_five_times_into_the_training_rows(train_on):
    values = np.tile(np.random.default_rng(0).normal(size=(150, 3)), (8, 1))
    frame = pd.DataFrame(values, columns=list("abc"))
    run = ["seq_len=auto", "pred_len=2", "dataset.period=1"]
    assert train_on(frame, *run, "dataset.split=[960,120,120]")["seq_len"] == 192
    assert train_on(frame, *run, "dataset.split=[900,150,150]")["seq_len"] <= 96


def test_too_few_rows_for_an_automatic_look_back(train_on, frame_r):
    with pytest.raises(varicast.UserError, match="needs 10"):
        train_on(frame_r[:14], "seq_len=auto", "pred_len=2", "dataset.split=[9,2,3]")


def test_without_a_period_no_cycle_is_fitted():
    ticks, profile = torch.arange(700), SeasonalProfile(1, 1)
    profile.estimate((ticks % 7 == 0).float()[:, None], ticks)
    assert not profile.table.any()


def test_what_counts_as_a_random_walk():
    torch.manual_seed(0)
    noise = torch.randn(3000)
    sparse = noise.cumsum(0).masked_fill(torch.arange(3000) % 3 > 0, torch.nan)
    series = [noise.cumsum(0), noise, noise.cumsum(0).cumsum(0), 0 * noise, sparse]
    assert walks_at_random(torch.stack(series)).tolist() == [True, False, False, False, False]


def test_two_spikes_in_a_short_file_are_no_season():
    torch.manual_seed(0)
    ticks = torch.arange(8 * 168)
    season = torch.sin(2 * math.pi * ticks / 24)
    rows = season + 0.1 * torch.randn(len(ticks))
    rows[[400, 400 + 168]] = 30  # plain means would put 7 at their hour of the week
    profile = SeasonalProfile(1, 24)
    profile.estimate(rows[:, None], ticks)
    assert_close(profile.at(ticks)[0], season, atol=0.5, rtol=0)
