import errno
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TINY, Zero, use_model
from pytest import approx

import varicast
from varicast import Forecaster, UserError
from varicast.evaluation.backtest import backtest
from varicast.inference.intervals import Intervals

SMALL = ["model=itransformer", "model.d_model=32", "model.d_ff=32", "optimizer.lr=0.003"]
SPLIT = "dataset.split=[0.7,0.1,0.2]"


def load(record):
    return Forecaster.load(record["folder"])


def test_the_future_starts_where_the_file_ends(train_on, frame_r, cli):
    run = train_on(frame_r)["folder"]
    code, _, notes = cli("forecast", run, "--out", "next.csv", "--level", "80")
    assert (code, notes) == (0, "Intervals from 9 validation windows.\n")
    forecast = pd.read_csv("next.csv", parse_dates=["date"])
    assert list(forecast)[:5] == ["date", "a", "a_lo80", "a_hi80", "b"]
    assert list(forecast.date) == list(
        pd.date_range("2024-01-09 08:00", "2024-01-09 19:00", freq="h")
    )
    assert forecast[["a", "b", "c"]].to_numpy() == approx(np.tile([199, 2990, -398], (12, 1)))
    assert (forecast.a_hi80 - 199).tolist() == approx(
        range(1, 13), abs=1e-3
    )  # the error is the step
    assert Path("next.csv.png").stat().st_size > 0

    for name, reader in (("back.csv", pd.read_csv), ("back.parquet", pd.read_parquet)):
        assert cli("evaluate", run, "--out", name)[0] == 0
        back = reader(name)
        assert (len(back), str(back.date.min()), str(back.date.max())) == (
            348,
            "2024-01-07 16:00:00",
            "2024-01-09 07:00:00",
        )
        assert (back.a_true - back.a).tolist() == approx(back.steps_ahead.tolist(), abs=1e-3)


def test_the_scaler_travels_with_the_checkpoint(train_on, frame_r):
    shutil.move(Path(train_on(frame_r, *use_model("Zero"))["folder"], "best.ckpt"), "moved.ckpt")
    shutil.rmtree("multirun_outputs")
    Path("data.csv").unlink()
    shutil.copy(Path(__file__).with_name("helpers.py"), ".")
    new = frame_r[:24].assign(a=range(1000, 1024))
    new.to_csv("new.csv", index=False)
    command = [
        sys.executable,
        "-m",
        "varicast",
        "forecast",
        "moved.ckpt",
        "--data",
        "new.csv",
        "--out",
        "f.csv",
    ]
    subprocess.run(command, check=True, capture_output=True)
    assert pd.read_csv("f.csv").iloc[0, 1:].tolist() == approx([69.5, 1695, -139])
    assert len(Forecaster.load("moved.ckpt").predict()) == 12
    with pytest.raises(UserError, match="24 needed, 23 found"):
        Forecaster.load("moved.ckpt").predict(new[:23])


def test_columns_are_matched_by_name(train_on, frame_r):
    frame_r[["a", "b", "c"]] += np.random.default_rng(0).normal(0, 20, (200, 3))
    forecaster = load(train_on(frame_r, "model=transformer", *SMALL[1:], "trainer.max_epochs=1"))
    shuffled = frame_r[["c", "date", "a", "b"]].rename(columns=str.upper).assign(extra=1)
    expected = forecaster.predict().iloc[:, 1:]
    pd.testing.assert_frame_equal(forecaster.predict(shuffled).iloc[:, 1:], expected)
    with pytest.raises(UserError, match="no column b"):
        forecaster.predict(frame_r.drop(columns="b"))
    with pytest.raises(UserError, match="step of 2h, and the model's is h"):
        forecaster.predict(frame_r[::2])
    with pytest.raises(UserError, match="no time column"):
        forecaster.predict(frame_r.drop(columns="date"))


def test_a_target_alone_comes_out(train_on, frame_r):
    forecast = load(train_on(frame_r, "dataset.target=[b]")).predict()
    assert (list(forecast), forecast.b[0]) == (["date", "b"], approx(2990))


@pytest.mark.parametrize(("whole_row", "values"), [(False, 338 + 2 * 348), (True, 3 * 338)])
def test_a_missing_cell(train_on, frame_r, whole_row, values, cli):
    frame = (
        frame_r.drop(index=190)
        if whole_row
        else frame_r.assign(b=frame_r.b.where(frame_r.a != 190))
    )
    record = train_on(frame)
    assert (record["test"]["windows"], record["test"]["values"]) == (29, values)
    assert load(record).predict(frame.assign(b=frame.b.where(frame.a < 190))).b[0] == approx(2890)
    alone = train_on(frame, "dataset.target=b")["test"]
    assert (alone["values"], alone["original"]["mae"]) == (338, approx((29 * 780 - 750) / 338))
    assert (
        "never scored: " + ("a 1, b 1" if whole_row else "b 1.")
        in cli("data", "inspect", "data.csv")[1]
    )


def test_missing_values_take_no_part_in_training(train_on, frame_r):
    frame_r["b"] = frame_r.b.where((frame_r.a % 3 > 0) & (frame_r.a > 40))
    record = train_on(frame_r, *SMALL, "trainer.max_epochs=2")
    assert record["val"]["loss"] == approx(record["val"]["mse"], rel=1e-5)


def test_a_sentinel_that_training_never_saw_is_not_forecast_from(train_on, frame_r):
    forecaster = load(train_on(frame_r))
    frame_r.loc[199, "a"] = -9999
    assert forecaster.predict(frame_r).a[0] == approx(198)


def test_new_data_is_read_on_the_training_clock(train_on, frame_r):
    frame = frame_r.assign(date=frame_r.date.dt.tz_localize("America/New_York"))
    forecaster = load(train_on(frame, *SMALL, "trainer.max_epochs=1"))
    in_utc = forecaster.predict(frame.assign(date=frame.date.dt.tz_convert("UTC")))
    pd.testing.assert_frame_equal(in_utc, forecaster.predict(), check_dtype=False)


def test_a_column_that_has_gone_silent(train_on, frame_r):
    forecaster = load(train_on(frame_r.assign(b=frame_r.b.mask(frame_r.a.between(138, 161)))))
    assert forecaster.predict(level=80).notna().all(axis=None)
    with pytest.warns(UserWarning, match="older one stands in: b"):
        assert forecaster.predict(frame_r.assign(b=frame_r.b[:30])).b[0] == approx(1290)
    with pytest.raises(UserError, match="b has no value"):
        backtest(forecaster.checkpoint, frame_r.assign(b=np.nan))


def test_no_date_column(train_on, frame_r):
    record = train_on(frame_r.drop(columns="date"))
    assert (record["val"]["windows"], record["test"]["windows"]) == (9, 29)
    assert load(record).checkpoint.shape.calendar == ()
    assert load(record).predict()["row"].tolist() == list(range(200, 212))


@pytest.mark.parametrize(
    ("freq", "given", "edge", "following"),
    [
        ("15min", "null", {"start": "2024"}, ["2024-01-03 02:00", "2024-01-03 02:15"]),
        ("15min", "15min", {"start": "2024"}, ["2024-01-03 02:00", "2024-01-03 02:15"]),
        ("3h", "3h", {"start": "2024"}, ["2024-01-26 00:00", "2024-01-26 03:00"]),
        ("MS", "null", {"end": "2023-12-01"}, ["2024-01-01", "2024-02-01", "2024-03-01"]),
        ("ME", "null", {"end": "2023-12-31"}, ["2024-01-31", "2024-02-29", "2024-03-31"]),
        ("W-MON", "null", {"end": "2024-01-29"}, ["2024-02-05", "2024-02-12", "2024-02-19"]),
        ("B", "null", {"end": "2024-03-01"}, ["2024-03-04", "2024-03-05", "2024-03-06"]),
        ("YE", "null", {"end": "2023-12-31"}, ["2024-12-31", "2025-12-31"]),
    ],
)
def test_steps_continue(train_on, frame_r, freq, given, edge, following):
    frame = frame_r.assign(date=pd.date_range(periods=200, freq=freq, **edge))
    options = ["model=transformer", *SMALL[1:], "trainer.max_epochs=1", "pred_len=3"]
    record = train_on(frame, *options, f"dataset.freq={given}")
    assert (record["rows"], record["test"]["windows"]) == (200, 38)
    for forecast in (load(record).predict(), load(record).predict(frame[-24:])):
        assert list(forecast.date[: len(following)]) == list(map(pd.Timestamp, following))


def test_daylight_saving_time(train_on, frame_r):
    frame = frame_r.assign(
        date=pd.date_range("2024-10-20", periods=200, freq="h", tz="Europe/Berlin")
    )
    in_python = varicast.train("model=naive seq_len=24 pred_len=12", data=frame)
    for record in (train_on(frame), in_python):
        assert (record["rows"], record["val"]["windows"], record["test"]["values"]) == (
            200,
            9,
            1044,
        )
        assert str(load(record).predict().date[0]) == "2024-10-28 07:00:00+01:00"
        assert list(load(record).read(Path("data.csv"))[0].series.clock.hour[169:173]) == [
            1,
            2,
            2,
            3,
        ]
    days = frame_r.assign(date=pd.date_range(end="2024-10-26", periods=200, tz="Europe/Berlin"))
    forecast = load(train_on(days, "dataset.timezone=Europe/Berlin")).predict()
    assert [str(time) for time in forecast.date[:2]] == [
        "2024-10-27 00:00:00+02:00",
        "2024-10-28 00:00:00+01:00",
    ]


def test_a_short_file_is_told_what_would_fit(train_on, frame_r):
    with pytest.raises(UserError, match="seq_len=60 pred_len=10"):
        train_on(frame_r[:100], SPLIT, "seq_len=96", "pred_len=96")
    assert train_on(frame_r[:100], SPLIT, "seq_len=60", "pred_len=10")["val"]["windows"] == 1


def test_a_long_table_can_be_pivoted(train_on, frame_r):
    long = frame_r.melt("date", var_name="site")
    forecaster = load(train_on(long, "dataset.layout=wide"))
    assert forecaster.predict(long[::-1]).iloc[0, 1:].to_dict() == approx(
        {"a": 199, "b": 2990, "c": -398}
    )
    with pytest.raises(UserError, match="no column c"):
        forecaster.predict(long[long.site != "c"])


def test_known_future_columns(train_on):
    price = np.random.default_rng(0).normal(size=1508)
    frame = pd.DataFrame({"date": pd.date_range("2024", periods=1508, freq="h"), "price": price})
    frame["load"] = (50 - 5 * frame.price)[:1500]
    options = ["dataset.future=price", "seq_len=24", "pred_len=8", "optimizer.schedule=constant"]
    record = train_on(frame, *SMALL, *options)
    assert (record["rows"], record["variates"]) == (1500, 1)
    assert record["test"]["mse"] < 0.3  # without the prices, no model gets below 1
    forecast = load(record).predict()
    assert list(forecast.date) == list(frame.date[1500:])
    assert np.corrcoef(forecast.load, price[1500:])[0, 1] < -0.8
    with pytest.raises(UserError, match="price for 8 rows past the last target value, and 5 are"):
        load(record).predict(frame[:-3])
    with pytest.raises(UserError, match="cannot use known-future columns"):
        train_on(frame, *options)


def test_quantiles_by_hand():
    ratios = torch.tensor([[float(n), 10.0 * n if n < 5 else torch.nan] for n in range(1, 10)])
    intervals = Intervals.fit([ratios[:, None]], len(ratios))
    assert [intervals.radius(level)[0].tolist() for level in (50, 80, 85)] == [
        [5, 30],
        [8, 40],
        [8.5, 40],
    ]
    with pytest.raises(UserError, match="such as 80"):
        intervals.radius(0.8)


def test_intervals_follow_a_change_in_volatility(train_on):
    steps = (
        np.random.default_rng(0).normal(size=(6000, 3))
        * np.where(np.arange(6000) < 4800, 1, 2)[:, None]
    )
    coverage = train_on(pd.DataFrame(steps, columns=list("abc")))["test"]["coverage"]
    assert coverage == approx({"50": 0.5, "80": 0.8, "95": 0.95}, abs=0.05)


def test_evaluate_repeats_the_run_and_scores_other_data(train_on, frame_r, cli):
    record = varicast.train(TINY)
    assert backtest(load(record).checkpoint)["test"] == record["test"]
    run = train_on(frame_r)["folder"]
    frame_r.assign(a=2 * frame_r.a).to_csv("other.csv", sep=";", index=False)
    assert (
        cli(
            "evaluate",
            run,
            "--data",
            "other.csv",
            "--out",
            "arrays",
            "--all-windows",
            "dataset.max_gap=0",
        )[0]
        == 0
    )
    error = np.load("arrays/true.npy") - np.load("arrays/pred.npy")
    assert (error.shape, error[..., 0].mean()) == ((165, 12, 3), approx(13 / 40.4135, rel=1e-4))
    again = "evaluate", run, "--out", "arrays"
    assert cli(*again)[0] == 0
    np.save("arrays/true.npy", mine := np.ones_like(np.load("arrays/true.npy")))
    assert (cli(*again)[0], np.array_equal(np.load("arrays/true.npy"), mine)) == (2, True)
    assert (cli(*again, "--force")[0], cli(*again)[0]) == (0, 0)
    frame_r[:-1].to_csv("data.csv", index=False)
    assert "has changed" in cli("evaluate", run)[2]


def test_odd_names_stay_text_and_data_is_not_overwritten(train_on, frame_r, cli):
    run = train_on(frame_r.rename(columns={"a": "=1+1", "b": "[red]$\\x$<b>"}))["folder"]
    for command in ("forecast", "evaluate"):
        assert cli(command, run, "--out", "f.csv", "--force")[::2] == (0, "")
        assert ",'=1+1," in Path("f.csv").read_text()
        assert "would overwrite the data" in cli(command, run, "--out", "data.csv", "--force")[2]
    assert "[red]$\\x$<b>" in cli("data", "inspect", "data.csv")[1]
    assert "is not a checkpoint" in cli("forecast", "data.csv")[2]


@pytest.mark.parametrize(
    "words",
    [
        "AirQualityUCI.csv dataset.missing=-200",
        "AirQualityUCI.xlsx dataset.missing=-200 dataset.target=T",
        "beijing_pm25.csv dataset.target=pm2.5",
        "epf_long_format.csv dataset.ids=[BE,FR] dataset.target=y dataset.layout=wide",
        "mpi_roof.csv",
    ],
)
@pytest.mark.filterwarnings("ignore:No recent value.*NMHC")
@pytest.mark.slow
def test_wild_files_train_and_forecast(real_file, words):
    name, *options = words.split()
    path = real_file(f"wild/{name}")
    short = [
        "trainer.max_epochs=1",
        "trainer.limit_train_batches=5",
        "batch_size=256",
        "pred_len=24",
    ]
    forecaster = load(
        varicast.train(["dataset=csv", f"dataset.path='{path}'", *options, *SMALL, *short])
    )
    forecast = forecaster.predict()
    assert np.isfinite(forecast.iloc[:, 1:].to_numpy()).all()
    pd.testing.assert_frame_equal(forecaster.predict(path), forecast, check_dtype=False)


def test_a_frame_is_never_passed_over_for_another_dataset(frame_r):
    with pytest.raises(UserError, match="Drop dataset="):
        varicast.train("dataset=csv dataset.path=other.csv", data=frame_r)


@pytest.mark.parametrize("dated", [True, False])
def test_a_grown_file_is_scored_on_unseen_windows_alone(train_on, frame_r, dated):
    frame = frame_r if dated else frame_r.drop(columns="date")
    forecaster = load(train_on(frame[:150]))  # its test split starts at row 120
    assert backtest(forecaster.checkpoint, frame)["test"]["windows"] == 200 - 120 - 11
    assert (
        backtest(forecaster.checkpoint, frame, all_windows=True)["test"]["windows"] == 200 - 24 - 11
    )
    if dated:  # the same, however it is exported
        revised = frame.assign(a=frame.a + 0.25)[50:]
        assert backtest(forecaster.checkpoint, revised)["test"]["windows"] == 200 - 120 - 11
    with pytest.raises(UserError, match="add --all-windows"):
        backtest(forecaster.checkpoint, frame[:100])
    frame.to_csv("data.csv", index=False)
    assert forecaster.predict().a[0] == 199
    Path("data.csv").unlink()
    assert forecaster.predict().a[0] == 149


def test_a_code_that_training_found_stays_missing_in_new_data(train_on, frame_r):
    frame_r.loc[[20, 30], "a"] = 9999
    forecaster = load(train_on(frame_r))
    frame_r.loc[170:, "a"] = 9999
    with pytest.warns(UserWarning, match="No recent value"):
        assert forecaster.predict(frame_r[169:])["a"].tolist() == approx([169] * 12, abs=1e-3)


def test_training_leaves_the_callers_random_numbers_alone(train_on, frame_r):
    np.random.seed(5)
    train_on(frame_r)
    assert np.random.rand() == np.random.RandomState(5).rand()


@pytest.fixture
def wavy():
    rows = np.arange(600)
    noise = np.random.default_rng(0).normal(0, 0.5, 600)
    times = pd.date_range("2024", periods=600, freq="h")
    return pd.DataFrame({"date": times, "y": (14 + 5 * np.sin(rows * np.pi / 12) + noise).round(2)})


def with_value(frame, row, value):
    return frame.assign(y=frame.y.mask(frame.index == row, value))


LINEAR = ["model=rlinear", "trainer.max_epochs=3", "batch_size=16", "precision=32"]


@pytest.mark.parametrize("value", [4294967295, -1e20, 1e300, 3000])
def test_no_lone_value_in_training_sets_the_scale(train_on, wavy, value):
    clean, odd = (train_on(frame, *LINEAR) for frame in (wavy, with_value(wavy, 100, value)))
    assert odd["test"]["mse"] == approx(clean["test"]["mse"], rel=0.25)
    assert load(odd).predict().y.tolist() == approx(load(clean).predict(wavy).y, abs=0.5)


def test_a_glitch_in_later_rows_is_missing_and_a_spike_is_data(train_on, wavy):
    learned, naive = (load(train_on(wavy, *options)) for options in (LINEAR, []))
    expected = learned.predict(level=80)
    for data in (with_value(wavy, 590, 1e20), with_value(wavy, 590, 4294967295)[-24:]):
        with pytest.warns(UserWarning, match="Read as missing.* in y at 2024-01-25 14:00"):
            assert learned.predict(data).y.tolist() == approx(expected.y, abs=0.5)
    spiked = learned.predict(with_value(wavy, 590, 3000), level=80)
    assert spiked.iloc[:, 1:].to_numpy() == approx(expected.iloc[:, 1:].to_numpy(), abs=10)
    with pytest.warns(UserWarning, match="Read as missing"):
        first = naive.predict(with_value(wavy, 599, 1e20)).iloc[0]
    assert (first.date, first.y) == (expected.date[0], wavy.y[598])
    assert naive.predict(with_value(wavy, 599, 3000)).y[0] == 3000
    assert naive.predict(with_value(wavy, 599, 1e20), missing=[]).y[0] == 1e20

    whole = backtest(naive.checkpoint)["test"]
    spike, glitch = (train_on(with_value(wavy, 550, x))["test"] for x in (3000, 1e20))
    assert (spike["values"], glitch["values"]) == (whole["values"], whole["values"] - 12)
    assert spike["mse"] > 100 * whole["mse"]
    assert glitch["mse"] == approx(whole["mse"], rel=0.05)


def test_a_rare_large_order_is_no_glitch(train_on, wavy):
    orders = wavy.assign(y=np.select([wavy.index == 50, wavy.index == 599], [1, 80_000]))
    assert load(train_on(orders)).predict().y[0] == 80_000


@pytest.mark.parametrize("model", ["naive", "seasonal_naive"])
def test_large_values_keep_their_digits(train_on, wavy, cli, model):
    frame = wavy.assign(y=(wavy.y * 412345678.9).round(2))
    run = train_on(frame, f"model={model}")["folder"]
    expected = frame.y[599 if model == "naive" else 576]
    assert Forecaster.load(run).predict().y[0] == expected
    assert f" {expected}\n" in cli("forecast", run)[1]
    assert cli("forecast", run, "--out", "f.csv")[0] == cli("evaluate", run, "--out", "b.csv")[0]
    assert f",{expected}\n" in Path("f.csv").read_text()
    assert set(pd.read_csv("b.csv").y) < set(frame.y)


class ByPhase(Zero):
    """Knows the course of `wavy` by heart."""

    def forward(self, batch):
        return (2**0.5 * torch.sin((batch.tick[:, None] + torch.arange(12)) * np.pi / 12))[
            ..., None
        ]


def test_undated_rows_get_their_place_in_the_season(train_on, wavy):
    frame = wavy[["y"]]
    options = ["model._target_=test_forecast.ByPhase", "dataset.period=24"]
    forecaster = load(train_on(frame[:500], *options))
    for start, stop in ((0, 530), (463, 511), (533, 563), (7, 100)):
        found = forecaster.predict(frame[start:stop])
        assert found.y.tolist() == approx(frame.y[stop : stop + 12], abs=1.8)
        assert found.row[0] == stop - start
    assert backtest(forecaster.checkpoint, frame[505:], all_windows=True)["test"]["mse"] < 0.05


def test_out_replaces_only_an_earlier_forecast(train_on, frame_r, cli, monkeypatch):
    run = train_on(frame_r)["folder"]
    frame_r[:50].to_csv("history.csv", index=False)
    Path("notes.csv").write_text("keep,me\n1,2\n")
    Path("picture.csv.png").write_text("mine")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("USERPROFILE", str(Path.cwd()))
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    for words in (
        ["--out", "~/data.csv", "--force"],
        ["--out", "sub/../data.csv", "--force"],
        ["--data", "~/history.csv", "--out", "history.csv", "--force"],
        *(["--out", name] for name in ("history.csv", "notes.csv", "picture.csv")),
    ):
        code, _, err = cli("forecast", run, *words)
        assert (code, err.splitlines()[-1][:6]) == (2, "error:")
    assert cli("evaluate", run, "--out", "notes.csv")[0] == 2
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before
    for name in ("next.csv", "next.parquet"):
        assert cli("forecast", run, "--out", name)[0] == 0
        assert cli("forecast", run, "--out", name, "--level", "80")[0] == 0
    assert cli("forecast", run, "--out", "notes.csv", "--force")[0] == 0


def test_a_moved_project_keeps_its_data(train_on, frame_r, cli, monkeypatch):
    Path("old").mkdir()
    monkeypatch.chdir("old")
    run = train_on(frame_r[:150])["folder"]
    monkeypatch.chdir("..")
    Path("old").rename("new")
    assert cli("evaluate", Path("new", run))[0] == 0
    frame_r.to_csv("new/data.csv", index=False)
    assert Forecaster.load(Path("new", run)).predict().a[0] == 199
    assert cli("forecast", Path("new", run), "--out", "new/data.csv", "--force")[0] == 2


def test_a_full_disk_is_one_line_and_keeps_the_last_forecast(train_on, frame_r, cli, monkeypatch):
    run = train_on(frame_r)["folder"]
    cli("forecast", run, "--out", "f.csv")
    before = Path("f.csv").read_bytes()

    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    for words in (["forecast", "f.csv"], ["evaluate", "b.parquet"], ["evaluate", "arrays"]):
        code, _, err = cli(words[0], run, "--out", words[1])
        assert (code, err.count("\n"), "No space left" in err) == (2, 1, True)
    assert Path("f.csv").read_bytes() == before


def test_a_forecast_goes_on_past_an_old_outage(train_on, wavy):
    forecaster = load(train_on(wavy, "model=seasonal_naive", "seq_len=96", "dataset.period=72"))
    with pytest.warns(UserWarning, match="long gap before 2024-01-23 22:00"):
        found = forecaster.predict(wavy.drop(index=range(532, 550)))
    assert found.y.tolist() == [*wavy.y[528:532], *[wavy.y[531]] * 8]
    assert found.date[0] == pd.Timestamp("2024-01-26")
    with pytest.raises(UserError, match="after the long gap"):
        forecaster.predict(wavy.drop(index=range(400, 598)))


def test_a_few_empty_known_cells_are_interpolated_but_flags_are_not(train_on, wavy):
    frame = wavy.assign(y=wavy.y[:588], heat=wavy.index / 2, open=wavy.index % 2)
    options = [*SMALL, "dataset.future=[heat,open]", "trainer.max_steps=1"]
    forecaster = load(train_on(frame, *options))
    with pytest.warns(UserWarning, match="Interpolated 2 empty cell"):
        found = forecaster.predict(frame.assign(heat=frame.heat.drop([590, 591])))
    pd.testing.assert_frame_equal(found, forecaster.predict(), check_dtype=False)
    with pytest.raises(UserError, match="needs open for 12 rows"):
        forecaster.predict(frame.assign(open=frame.open.drop(590)))


@pytest.mark.parametrize(("rows", "seq_len"), [(24, 16), (106, 24), (600, 96)])
def test_the_defaults_fit_short_files(rows, seq_len):
    months = pd.date_range("1970", periods=rows, freq="MS")
    frame = pd.DataFrame({"date": months, "y": 10.0 * months.month + np.arange(rows)})
    record = varicast.train("model=seasonal_naive pred_len=12", data=frame)
    assert (record["seq_len"], record["test"]["mase"]) == (seq_len, approx(1))
    assert record["val"]["windows"] >= 4
    assert record["seasonal_naive"]["mse"] == record["test"]["mse"]
    found = load(record).predict(level=80)
    assert found.y.tolist() == frame.y[-12:].tolist()
    assert (found.y_hi80 - found.y).between(11, 15).all()  # every error is 12
    assert backtest(load(record).checkpoint)["test"] == record["test"]
