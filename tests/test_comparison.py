"""The leaderboard and the paired test."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import write_run
from report_helpers import OUT, edit, tables

import varicast
from varicast.reporting.comparison import bootstrap
from varicast.reporting.significance import diebold_mariano
from varicast.runs.windows import WindowErrors, WindowSample, write_windows


def test_rank_win_rate_and_skill_by_hand(cli):
    scores = {"dlinear": (0.1, 0.4), "rlinear": (0.2, 0.4), "lstm": (0.8, 0.2)}
    for model, own in scores.items():
        for horizon, mse in zip((8, 16), own, strict=True):
            edit(write_run(f"model={model} pred_len={horizon}", mse), naive={"mse": 0.4, "mae": 1})
    assert tables()["Leaderboard"] == [
        ["model", "average rank", "win rate", "skill", "rows"],
        ["dlinear", "1.75", "62%", "50.0%", "2 of 2"],  # ranks 1 and 2.5; 1 - sqrt(1/4 * 1)
        ["lstm", "2.00", "50%", "0.0%", "2 of 2"],
        ["rlinear", "2.25", "38%", "29.3%", "2 of 2"],
    ]
    assert cli("report", OUT, "--baseline=dlinear", "--models=lstm")[0] == 0
    assert [row[3] for row in tables(rebuild=False)["Leaderboard"][1:]] == ["0.0%", "-100.0%"]


def test_one_lucky_row_does_not_lead():
    for horizon in (8, 16, 24):
        write_run(f"model=naive pred_len={horizon}", 0.9)
        write_run(f"model=dlinear pred_len={horizon}", 0.5)
    write_run("model=lstm pred_len=8", 0.1)
    board = tables()["Leaderboard"][1:]
    assert [(row[0], row[-1]) for row in board][::2] == [("dlinear", "3 of 3"), ("lstm", "1 of 3")]


def test_the_bootstrap_draws_a_datasets_rows_together():
    values = np.random.default_rng(0).normal(size=100)
    found = bootstrap(pd.DataFrame({"a": values.repeat(4)}), np.arange(100).repeat(4))
    margin = 1.96 * values.std() / 10
    expected = [values.mean(), values.mean() - margin, values.mean() + margin]
    assert [part["a"] for part in found] == pytest.approx(expected, abs=0.02)


def overlapping_errors(rng, windows, horizon):
    """Two forecasters that each miss the series' own shocks, and add equally large ones."""
    walks = rng.normal(size=(3, windows + horizon)).cumsum(axis=1)
    shared, *own = walks[:, horizon:] - walks[:, :-horizon]
    return (shared + own) ** 2


# The test splits of ETTh1, Exchange and ILI, and one without overlap.
@pytest.mark.parametrize(
    ("windows", "horizon"), [(2785, 96), (2161, 720), (1422, 96), (170, 24), (500, 1)]
)
def test_the_test_keeps_its_level(windows, horizon):
    rng = np.random.default_rng(0)
    pairs = (overlapping_errors(rng, windows, horizon) for _ in range(1000))
    rejected = np.mean([diebold_mariano(a - b, horizon) < 0.05 for a, b in pairs])
    assert 0.025 < rejected < 0.07  # three standard errors about 0.05


def test_the_test_finds_a_worse_forecast_and_knows_its_limits():
    rng = np.random.default_rng(0)
    pairs = [overlapping_errors(rng, 2785, 24) for _ in range(100)]
    assert np.mean([diebold_mariano(2 * a - b, 24) < 0.05 for a, b in pairs]) > 0.9
    assert diebold_mariano(np.zeros(500), 24) == 1
    assert diebold_mariano(rng.normal(size=71), 24) is None


def test_the_report_tests_the_runs_that_kept_their_errors():
    base = 1 + np.random.default_rng(0).random(600)
    noise = np.cos(np.arange(600) / 30)
    noise -= noise.mean()
    errors = {"dlinear": base, "rlinear": 1.5 * base, "lstm": 1.001 * base + noise, "tcn": 2 * base}
    for model, mse in errors.items():
        folder = Path(write_run(f"model={model}", mse.mean())["folder"])
        write_windows(folder, WindowErrors(mse, 2 * mse), None)
    (folder / "windows.npz").write_bytes(b"PK\x03\x04 damaged")
    header, row = tables()["Paired"]
    assert header[2::2] == ["lstm MSE", "rlinear MSE"]
    assert row[2::2] == ["+0.1% (p=1.00)", "**+50.0% (p\\<0.001)**"]


def test_a_run_keeps_each_windows_error_and_a_sample(frame_r, train_on):
    frame = frame_r.assign(c=frame_r["a"] ** 2)
    run = train_on(frame, "batch_size=2")
    errors, sample = (kind.read(Path(run["folder"])) for kind in (WindowErrors, WindowSample))
    values = frame[["a", "b", "c"]].to_numpy(float)
    misses = [(values[o : o + 12] - values[o - 1]) / values[:140].std(0) for o in range(160, 189)]
    assert errors.mse == pytest.approx(np.square(misses).mean((1, 2)), rel=1e-4)
    assert errors.mae == pytest.approx(np.abs(misses).mean((1, 2)), rel=1e-4)

    origins = np.arange(160, 189, 4)
    assert sample.starts.tolist() == frame["date"][origins].astype(str).tolist()
    assert (sample.truth[:, 0] == values[origins]).all()
    assert (sample.past[:, -1] == values[origins - 1]).all()
    assert sample.forecast[:, -1] == pytest.approx(values[origins - 1], rel=1e-5)
    other = train_on(frame, "model=seasonal_naive", "seq_len=48")
    assert (WindowSample.read(Path(other["folder"])).truth == sample.truth).all()


def test_the_sample_is_bounded_and_missing_values_leave_the_mean_true(train_on):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 20))).add_prefix("x")
    frame.loc[3300:3305, "x3"] = np.nan
    run = train_on(frame, "pred_len=360")
    folder = Path(run["folder"])
    assert WindowErrors.read(folder).mse.mean() == pytest.approx(run["test"]["mse"], rel=1e-5)
    assert WindowSample.read(folder).forecast.shape == (3, 360, 7)
    assert WindowSample.read(folder).variates[-1] == "x19"


def test_the_latex_notes_name_the_baseline_and_a_naive_win_once():
    varicast.sweep("model=naive,seasonal_naive pred_len=12,24 jobs=0 logger=none output_dir=out")
    assert Path("out/results.tex").read_text().count("Repeating the last season") == 1
    assert "than that of seasonal" in Path("out/results_tests.tex").read_text()
