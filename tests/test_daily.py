"""Updates, back-tests, drift, transfer, and the Python interface."""

import json
import shutil
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT
from scipy.signal import lfilter

import varicast
from varicast import Forecaster, UserError
from varicast.batch import DataShape
from varicast.evaluation.drift import FALSE_ALARMS, drift_verdict
from varicast.inference.intervals import LEVELS, Intervals
from varicast.runs.windows import ErrorHistory

TASK = {"seq_len": 24, "pred_len": 12, "logger": "none", "output_dir": "out"}
LEARNS = TASK | {"model": "dlinear", "optimizer": {"lr": 0.01}, "trainer": {"max_epochs": 2}}


@pytest.fixture
def load():
    """A daily season with noise."""
    hours = np.arange(900)
    values = 50 + 10 * np.sin(hours * np.pi / 12) + np.random.default_rng(0).normal(size=900)
    return pd.DataFrame({"time": pd.date_range("2024", periods=900, freq="h"), "kw": values})


def test_days_of_updating_and_forecasting_survive_a_kill(load, cli, monkeypatch):
    def morning(rows):
        load[:rows].to_csv("load.csv", index=False)
        return varicast.train(update="out", logger="none")

    load[:600].to_csv("load.csv", index=False)
    whole = {"dataset": "csv", "dataset.path": "load.csv", "update": "out", **LEARNS}
    first = varicast.train(**whole)
    assert varicast.train(**whole) == first
    yesterday = Forecaster.load("out").predict(level=80)

    # Killed just before each file of the run takes its name.
    replace, left = Path.replace, [0]

    def dying(scratch, path):
        left[0] -= 1
        if left[0] < 0:
            raise SystemExit(137)
        return replace(scratch, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying)
        for files in (1, 2, 4):
            left[0] = files
            with pytest.raises(SystemExit):
                morning(612)
            assert Forecaster.load("out").predict(load[:600], level=80).equals(yesterday)

    second = morning(612)
    assert (second["update"]["from"], second["update"]["new_rows"]) == (first["id"], 12)
    assert 0 < second["update"]["steps"] < first["train_steps"] / 5
    # Its score is that of yesterday's forecast, which never saw these rows.
    actual = load.kw[600:612].to_numpy()
    assert second["test"]["original"]["mae"] == pytest.approx(abs(yesterday.kw - actual).mean())
    inside = (yesterday.kw_lo80 <= actual) & (actual <= yesterday.kw_hi80)
    assert second["test"]["coverage"]["80"] == inside.mean()
    for data in (None, load[:612]):
        assert varicast.evaluate("out", data)["test"] == second["test"]
    assert not Forecaster.load("out").predict(load[:600]).kw.equals(yesterday.kw)

    load[:617].to_csv("load.csv", index=False)  # less than a horizon
    code, out, _ = cli("train", "update=out", "logger=none")
    assert (code, "5 new rows" in out) == (0, True)
    assert json.loads(cli("forecast", "out", "--json")[1])[0]["time"] == load.time[617].isoformat()
    assert "load.csv, 5 new rows" in cli("report", "out")[1]
    code, _, err = cli("train", "update=out", "pred_len=6")
    assert (code, "pred_len=6 differs" in err) == (2, True)


def test_a_file_that_has_not_merely_grown_is_trained_afresh(load):
    varicast.train(model="naive", data=load[:600], **TASK)
    in_watts = load.assign(kw=1000 * load.kw)
    record = varicast.train(update="out", data=in_watts[:612], logger="none")
    assert record["notes"][0].startswith("Trained afresh, because the last rows")
    assert record["test"]["windows"] > 100
    assert Forecaster.load("out").predict().kw[0] == in_watts.kw[611]


def test_a_panel_updates_with_a_new_series_that_sorts_first(load):
    def shops(rows, names):
        parts = (load[first:rows].assign(shop=n, kw=load.kw * x) for n, (x, first) in names.items())
        return pd.concat(parts)

    old = {"m": (1, 0), "z": (100, 0)}
    keys = {"model": "naive", "dataset": {"id_column": "shop"}, **TASK}
    varicast.train(data=shops(200, old), **keys)
    record = varicast.train(update="out", data=shops(212, {"a": (7, 205), **old}), logger="none")
    assert record["update"]["new_rows"] == 31
    scores = varicast.evaluate("out")["by_series"].set_index("shop")
    by_hand = abs(load.kw[200:212] - load.kw[199]).mean()
    assert list(scores.original_mae[["m", "z"]]) == pytest.approx([by_hand, 100 * by_hand], 1e-5)
    assert scores.mae["m"] == pytest.approx(scores.mae["z"], 1e-4)
    assert list(Forecaster.load("out").predict().shop.unique()) == ["a", "m", "z"]


def test_an_ensembles_members_are_updated_and_not_trained_again(load):
    left_out = {name: {"prior": 0} for name in ("lightgbm", "ets", "theta")}
    task = {"pred_len": 12, "dataset.max_windows": 4, "trainer.max_steps": 4, "jobs": 0}
    keys = {"model": {"candidates": left_out}, "logger": "none", "output_dir": "out", **task}
    varicast.train("model=auto_local", data=load[:200], **keys)
    before = Forecaster.load("out").predict(load[:200]).kw
    record = varicast.train(update="out", data=load[:212], logger="none")
    by_hand = abs(before - load.kw[200:212].to_numpy()).mean()
    assert record["test"]["original"]["mae"] == pytest.approx(by_hand, 1e-5)
    assert len(list(Path("out/members").glob("*/result.json"))) == 1
    assert not Forecaster.load("out").predict(load[:200]).kw.equals(before)


def test_a_run_of_format_1_is_refitted_in_a_back_test():
    shutil.copytree(ROOT / "tests/stored/format1", "old")
    fixed, refitted = (varicast.evaluate("old", origins=1, refit=x)["test"] for x in (False, True))
    assert fixed["windows"] == refitted["windows"] == 1
    assert fixed["mse"] != refitted["mse"]


def test_repeated_rescaling_keeps_the_coverage_where_a_windows_errors_move_together():
    rng = np.random.default_rng(0)
    exact = np.quantile(abs(rng.normal(size=100_000)), np.array(LEVELS) / 100)
    intervals, covered = Intervals(torch.tensor(exact).float().view(-1, 1, 1), 1000), []
    for error in abs(rng.normal(scale=2, size=700)):  # twice as large as calibrated
        covered.append(error <= intervals.radius(80).item())
        intervals = intervals.rescaled(torch.full((1, 1, 1), error), 1 / 21)
    assert np.mean(covered[100:]) == pytest.approx(0.8, abs=0.03)


def test_a_back_test_sees_no_later_row(load, cli):
    varicast.train(data=load[:600], **LEARNS)

    def back_test(data, **flags):
        scores = varicast.evaluate("out", data, origins=3, out="all.csv", **flags)
        return scores, pd.read_csv("all.csv")

    scores, refitted = back_test(load[:660], refit=True)
    assert list(scores["by_origin"].origin) == list(load.time[[624, 636, 648]])
    errors = abs(refitted.kw - refitted.kw_true).to_numpy().reshape(3, 12)
    assert list(scores["by_origin"].original_mae) == pytest.approx(errors.mean(1), 1e-4)
    assert list(scores["by_step"].original_mae) == pytest.approx(errors.mean(0), 1e-4)
    assert scores["test"]["original"]["mae"] == pytest.approx(errors.mean(), 1e-4)
    changed = load[:660].copy()
    changed.loc[636:, "kw"] += 5
    later = back_test(changed, refit=True)[1]
    assert list(later.kw == refitted.kw) == [True] * 24 + [False] * 12

    code, out, _ = cli("evaluate", "out", "--stride", "50", "--json")
    fixed = json.loads(out)
    assert (code, len(fixed["by_origin"]), Path(fixed["plot"]).is_file()) == (0, 3, True)
    Path("mine").mkdir()
    into_mine = "evaluate", "out", "--stride", "50", "--out", "mine"
    assert (cli(*into_mine)[0], cli(*into_mine)[0]) == (0, 0)
    Path("mine/backtest.png").write_text("mine")
    assert (cli(*into_mine)[0], Path("mine/backtest.png").read_text()) == (2, "mine")


def test_drift_has_its_own_exit_code(load, cli):
    load[:700].to_csv("load.csv", index=False)
    varicast.train("dataset=csv dataset.path=load.csv", model="seasonal_naive", **TASK)
    assert cli("evaluate", "out", "--drift")[0] == 2
    load.to_csv("load.csv", index=False)
    code, out, _ = cli("evaluate", "out", "--drift")
    assert (code, "No drift" in out) == (0, True)
    load.loc[700:, "kw"] += np.random.default_rng(1).normal(scale=3, size=200)
    load.to_csv("load.csv", index=False)
    code, out, _ = cli("evaluate", "out", "--drift", "--json")
    drift = json.loads(out)["drift"]
    assert (code, drift["mae"]["drifted"], drift["coverage"]["drifted"]) == (3, True, True)


def drift_rate(recorded, new, horizon, memory, growth=1, trials=400):
    """Of the last value as the forecast of an AR(1) series, with that many windows."""
    rng, shape, alarms = np.random.default_rng(0), DataShape(1, 1, horizon), 0

    def history(windows, scale):
        series = lfilter([scale], [1, -memory], rng.normal(size=100 + windows + horizon))[100:]
        rows = np.lib.stride_tricks.sliding_window_view(series, horizon + 1)
        errors = abs(rows[:, 1:] - rows[:, :1])
        steps = np.arange(1, horizon + 1)
        variance = 2 * (1 - memory**steps) / (1 - memory**2)
        missed = errors > 1.2816 * np.sqrt(variance)
        return ErrorHistory(np.arange(windows), errors.mean(1), missed.mean(1))

    for _ in range(trials):
        alarms += drift_verdict(history(recorded, 1), history(new, growth), shape)["drifted"]
    return alarms / trials


def test_drift_keeps_its_false_alarm_rate():
    cases = [(500, 1, 24, 0.9), (500, 100, 24, 0.999), (100, 300, 12, 0.5), (2000, 300, 1, 0)]
    assert np.mean([drift_rate(*case) for case in cases]) <= FALSE_ALARMS
    assert drift_rate(2000, 300, 24, 0.9, growth=2, trials=50) > 0.9


def test_transfer_takes_the_other_datasets_test_split_and_scaler(cli):
    task = TASK | {"dataset.rows": 400, "trainer.max_steps": 1}
    other = {"rows": 500, "variates": 3, "seed": 9}
    naive = varicast.train(**task, model="naive")["folder"]
    direct = varicast.train("dataset=synthetic", model="naive", dataset=other, **TASK)["test"]
    scores = varicast.evaluate(naive, dataset="synthetic", **other)["test"]
    assert (scores["mse"], scores["windows"]) == (direct["mse"], direct["windows"])
    tied = varicast.train(**task, model="rlinear")["folder"]
    assert cli("evaluate", tied, "dataset=demo", "dataset.rows=500", "dataset.seed=9")[0] == 0
    code, out, err = cli("evaluate", tied, "dataset=synthetic", "dataset.variates=3")
    assert (code, out, err.count("\n"), "tied to its own variates" in err) == (2, "", 1, True)


def test_keywords_are_overrides_and_a_record_shows_in_a_notebook(load):
    odd = load[:200].rename(columns={"kw": "<b>, 'null'"}).assign(**{"007": 1.0 * load.index[:200]})
    targets = {"target": list(odd)[1:], "split": (0.6, 0.2, 0.2), "day_first": None}
    record = varicast.train(
        data=odd,
        model="naive",
        dataset=targets,
        seed=np.int64(3),
        output_dir=Path("a<b>,c"),
        seq_len=24,
        pred_len=12,
        logger="none",
    )
    assert (list(record["test"]["by_target"]), record["seed"]) == (list(odd)[1:], 3)
    assert json.loads(json.dumps(record)) == record
    page = record._repr_html_()
    assert (f"{record['test']['mse']:.6f}" in page, "<b>" in page) == (True, False)
    grid = {"dataset.rows": 400, "jobs": 0, "dry_run": True}
    assert varicast.sweep(model=["naive", "dlinear"], seed=range(2), **grid) == []
    with pytest.raises(UserError, match="Did you mean pred_len"):
        varicast.train(pred_length=3)


def test_threads_share_a_forecaster_whose_model_samples(load):
    tiny = {"model": {"d_model": 8, "d_ff": 8, "e_layers": 1}, "trainer": {"max_steps": 1}}
    wide = load[:200].assign(**{f"v{n}": load.kw.shift(-n)[:200] for n in range(1, 40)})
    varicast.train(attention="lsh", refit=False, data=wide, **tiny, **TASK)
    forecaster, ends = Forecaster.load("out"), range(100, 112)
    alone = [forecaster.predict(wide[:end], level=80) for end in ends]
    state, filters, path = torch.get_rng_state(), list(warnings.filters), sys.path[:]
    with ThreadPoolExecutor(6) as pool:
        shared = list(pool.map(lambda end: forecaster.predict(wide[:end], level=80), ends))
    assert all(map(pd.DataFrame.equals, alone, shared))
    assert torch.equal(state, torch.get_rng_state())
    assert (warnings.filters, sys.path) == (filters, path)
