"""An exported model gives `Forecaster`'s numbers from raw windows, without torch."""

import json
import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import ROOT, Zero, settings
from numpy.testing import assert_allclose, assert_array_equal
from test_every_model import MODELS

import varicast
from varicast.data import calendar
from varicast.inference.export import clock
from varicast.inference.export.convert import to_onnx
from varicast.io.steps import Step

STORED = ROOT / "tests/stored/format1_models"
L, T = 24, 8
ENDS = ("", "_lo80", "_lo95", "_hi80", "_hi95")
REFUSED = {
    "model=timesnet": "sizes of its tensors",
    "model=fedformer": "fft_rfft",
}
QUICK = ("model=itransformer", "model=itransformer_plus", "model=jtft")


def shop(rows=130):
    """Hourly counts near zero, a large level that fp32 would lose, and two known columns."""
    random, dates = np.random.default_rng(0), pd.date_range("2024-02-25", periods=rows, freq="h")
    season, noise = np.sin(np.arange(rows) * np.pi / 3), random.normal(size=(4, rows))
    columns = {
        "sales": (2 + 3 * season + noise[0]).clip(0),
        "meter": 1e8 + season + noise[1],
        "balance": 5 * noise[2],
        "price": 10 + noise[3],
        "weather": random.choice(["rain", "snow", "sun"], rows),
    }
    return pd.DataFrame({"date": dates, **columns})


def trained(frame, *overrides):
    """After one step, with weights shaken so that no layer is still at zero."""
    brief = [f"seq_len={L}", f"pred_len={T}", "trainer.max_steps=1", "batch_size=4", "logger=none"]
    run = varicast.train([*brief, "dataset.period=6", "refit=false", *overrides], data=frame)
    forecaster, generator = varicast.Forecaster.load(run["folder"]), torch.manual_seed(0)
    for weight in forecaster.checkpoint.model.parameters():
        weight.data += 0.02 * torch.randn(weight.shape, generator=generator)
    return forecaster


class Served:
    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model, options)
        self.about = json.loads(self.session.get_modelmeta().custom_metadata_map["varicast"])

    @classmethod
    def of(cls, forecaster):
        export = to_onnx(forecaster.checkpoint, [95, 80])
        assert export.batched
        return cls(export.contents)

    def inputs(self, window):
        """From the rows of a look-back and its horizon."""
        about = self.about
        inputs = {"values": window[about["columns"]].to_numpy(float)[: about["seq_len"]]}
        times = pd.Index(window.get("date", window.index))
        if isinstance(times, pd.DatetimeIndex):
            times = times.tz_localize(None).as_unit("us")
        inputs["times"] = times.astype("int64")
        if about["known"]:
            codes = {k: pd.Index(x).get_indexer(window[k]) for k, x in about["labels"].items()}
            codes = {name: np.where(x < 0, np.nan, x) for name, x in codes.items()}
            inputs["known"] = window.assign(**codes)[about["known"]].to_numpy(float)
        return inputs

    def __call__(self, windows, **more):
        """[B, ENDS, T, targets]."""
        each = [self.inputs(window) for window in windows]
        inputs = {name: np.stack([x[name] for x in each]) for name in each[0]}
        forecast, lower, upper = self.session.run(None, inputs | more)
        return np.concatenate([forecast[:, None], lower, upper], 1)

    def expected(self, forecaster, frame):
        table = forecaster.predict(frame, level=[80, 95])
        return np.stack([table[[x + end for x in self.about["targets"]]] for end in ENDS])


def with_gaps(window, measured):
    """No target is known in the horizon, and the look-back has gaps and a spike."""
    window = window.copy()
    window.loc[window.index[L:], measured] = np.nan
    window.loc[window.index[[3, 4, 11]], window.columns != "date"] = np.nan
    window.loc[window.index[[9, L - 1]], measured[-1]] = np.nan
    window.loc[window.index[15], measured[-1]] += 200
    return window


def assert_same(found, expected, scale):
    assert found.shape == np.shape(expected)
    assert_allclose((found - expected) / np.asarray(scale), 0, atol=1e-4)


@pytest.mark.parametrize(
    "model", [pytest.param(x, marks=[pytest.mark.slow] * (x not in QUICK)) for x in MODELS]
)
def test_every_model_forecasts_as_the_forecaster_does(model):
    frame, measured, words = shop(), ["sales", "meter", "balance"], model.split()
    sizes = settings(*words).model
    words += [f"model.{size}=16" for size in ("d_model", "d_ff") if sizes.get(size)]
    try:
        forecaster = trained(frame, *words, "dataset.future=[price,weather]")
    except varicast.UserError as error:
        assert "cannot use known-future columns" in str(error)
        frame = frame[["date", *measured]]
        forecaster = trained(frame, *words)
    if model in REFUSED:
        with pytest.raises(varicast.UserError, match=f"cannot be exported: .*{REFUSED[model]}"):
            Served.of(forecaster)
        return
    served = Served.of(forecaster)
    windows = [with_gaps(frame[first : first + L + T], measured) for first in (7, 50, 81, 98)]
    expected = [served.expected(forecaster, window) for window in windows]
    assert_same(served(windows), expected, frame[measured].std())
    assert_same(served(windows[:1]), expected[:1], frame[measured].std())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_panel_with_attributes_holidays_new_series_and_short_histories(cli):
    levels = {"Zurich-7": 1, "Aarhus-2": 50, "Closed-0": 0, "Debts-9": -3}
    base = shop()[["date", "sales", "balance", "weather"]]
    base["date"] = pd.date_range("2024-09-01", periods=len(base))
    series = {
        name: base.assign(store=name, owner=f"{name} Ltd", area=level, sales=level * base.sales)
        for name, level in levels.items()
    }
    options = ["dataset.id_column=store", "dataset.target=sales", "dataset.future=[weather]"]
    options += ["dataset.static=[owner,area]", "dataset.holidays=DK", "model=itransformer_plus"]
    forecaster = trained(pd.concat(series.values()), *options)
    forecaster.checkpoint.save(forecaster.checkpoint.path)
    code, out, err = cli("export", forecaster.checkpoint.path, "--out", "m.onnx")
    assert (code, "takes values, times, known, series, static" in out) == (0, True)
    assert "m.onnx.series.csv" in err
    assert not [name for name in levels if name.encode() in Path("m.onnx").read_bytes()]

    series["New-1"] = base.assign(store="New-1", owner="Nobody", area=7, sales=9 + base.sales)
    series["Flat-4"] = series["New-1"].assign(store="Flat-4", sales=0.1)
    windows, rows = [], []
    for (name, frame), absent in zip(series.items(), (0, 13, 0, 0, 20, 2), strict=True):
        window = frame[-L - T :].reset_index(drop=True)
        window.loc[[absent + 1, *range(absent), *range(L, L + T)], ["sales", "balance"]] = np.nan
        rows.append(window[absent:])
        days = window.date.dt.strftime("%m-%d")
        windows.append(window.assign(**{"holidays of DK": days.isin(["12-25", "12-26", "01-01"])}))
        assert (window.store == name).all()
    served = Served("m.onnx")
    table = pd.read_csv("m.onnx.series.csv", index_col="store").reindex(series)
    table["area"] = [window.area[0] for window in windows]
    found = served(
        windows,
        series=table.series_number.fillna(-1).to_numpy("int64"),
        static=table[["owner_code", "area"]].to_numpy(float),
    )
    forecasts = forecaster.predict(pd.concat(rows), level=[80, 95]).set_index("store")
    expected = [[forecasts.loc[x, [f"sales{end}"]] for end in ENDS] for x in series]
    assert_same(found, expected, np.reshape([2, 100, 2, 6, 2, 0.1], (-1, 1, 1, 1)))
    assert found[0].min() == 0 > found[3].min()


def test_rows_without_times_are_placed_in_the_season_by_their_numbers():
    forecaster = varicast.Forecaster.load(STORED / "undated")
    served, frame = Served.of(forecaster), pd.read_csv(STORED / "undated.csv")
    rows = pd.RangeIndex(-served.about["seq_len"], served.about["pred_len"]) + len(frame)
    expected = served.expected(forecaster, frame)
    assert_same(served([frame.reindex(rows)]), [expected], frame[served.about["targets"]].std())


def test_a_window_that_cannot_be_forecast_is_nan_and_spoils_no_other():
    served = Served.of(varicast.Forecaster.load(STORED / "covariates_itransformer"))
    steps = served.about["seq_len"] + served.about["pred_len"]
    window = pd.read_csv(STORED / "shop.csv", parse_dates=["date"])[:steps]
    no_future = window.assign(promo=window.promo.shift(-1))
    found = served([window, no_future, window.assign(sales=np.nan, visits=np.nan)])
    assert np.isfinite(found[0]).all() and np.isnan(found[1:]).all()


def test_calendar_features_are_those_of_pandas():
    times = pd.date_range("1699-12-25", "2101-01-10", freq="86311s", unit="us")
    names = [*calendar._SHARES, *calendar._FIELDS]
    found = clock.calendar_features(torch.tensor(times.to_numpy().view("int64"))[None], names)
    assert_allclose(found[0], calendar.features(times, names), atol=1e-6)


@pytest.mark.parametrize(
    "name",
    ["250ms", "15min", "W-SUN", "ME", "QS", "SME", "B", "2B", "h Mon-Fri 09:30-15:30", "5", "0.1"],
)
def test_ticks_are_those_of_the_step(name):
    step = Step(name)
    start = np.datetime64("1969-12-01T09:30", "us") if step.calendar else -50
    times = step.shift(np.array([start]), np.arange(400))
    given = torch.tensor(times.astype("datetime64[us]").view("int64") if step.calendar else times)
    assert_array_equal(clock.ticks(given, step), step.ticks(pd.Index(times)))


def test_the_lines_of_the_docs_serve_it_with_numpy_alone(cli, tmp_path):
    frame = shop()[["date", "sales", "balance"]].assign(kw=lambda x: x.sales.mask(x.index == 120))
    frame.to_csv("load.csv", index=False)
    options = f"dataset=csv dataset.path=load.csv seq_len={L} pred_len={T} trainer.max_steps=4"
    run = varicast.train(f"{options} model=dlinear")["folder"]
    assert cli("export", run, "--out", "model.onnx")[0] == 0
    contents = Path("model.onnx").read_bytes()
    private = (tmp_path.name, "load.csv", ".py", ROOT.as_posix(), sys.prefix)
    assert [text for text in private if text.encode() in contents] == []
    row = frame.iloc[-1, 1:].to_numpy(float)
    assert [x for x in (*row, *row.astype("float32")) if x and x.tobytes() in contents] == []
    onnx.checker.check_model(contents, full_check=True)

    Path("site").mkdir()
    for package in map(distribution, ("numpy", "onnxruntime")):
        for folder in {file.parts[0] for file in package.files} - {".."}:
            Path("site", folder).symlink_to(package.locate_file(folder))
    [lines] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text("utf-8"), re.S)
    assert len([line for line in lines.splitlines() if line]) == 10
    script = (
        "import importlib.util, sys; sys.path.append('site')\n"
        "assert not any(map(importlib.util.find_spec, ['torch', 'pandas', 'varicast']))\n"
        f"{lines}np.save('found.npy', [forecast[0], *lower[0], *upper[0]])"
    )
    subprocess.run([sys.executable, "-I", "-S", "-c", script], check=True)
    expected = Served("model.onnx").expected(varicast.Forecaster.load(run), "load.csv")
    assert_same(np.load("found.npy"), expected, frame.iloc[:, 1:].std())


def test_it_replaces_only_an_earlier_export(cli):
    command = ("export", STORED / "naive", "--out")
    Path("mine.onnx").write_text("precious")
    code, _, err = cli(*command, "mine.onnx")
    assert (code, "--force" in err, Path("mine.onnx").read_text()) == (2, True, "precious")
    assert cli(*command, "mine.onnx", "--force")[0] == 0
    assert cli(*command, "mine.onnx", "--level", "50")[0] == 0
    assert Served("mine.onnx").about["levels"] == [50]
    Path("link.onnx").symlink_to(STORED / "naive/best.ckpt")
    for words in (["link.onnx", "--force"], ["table.csv"], ["new.onnx", "--level", "100"]):
        code, out, err = cli(*command, *words)
        assert (code, out, err.count("\n")) == (2, "", 1)
    assert sorted(path.name for path in Path().iterdir()) == ["link.onnx", "mine.onnx"]


@pytest.mark.parametrize("name", ["fedformer", "timesnet", "reconstruction"])
def test_a_refusal_is_one_line(cli, name):
    code, out, err = cli("export", STORED / name, "--out", "model.onnx")
    assert (code, out, err.count("\n"), list(Path().iterdir())) == (2, "", 1, [])
    assert f"model={name} cannot be exported: " in err


def test_a_model_of_another_library_is_refused_before_it_runs(cli, train_on, frame_r):
    code, _, err = cli("export", train_on(frame_r, "model=theta")["folder"], "--out", "model.onnx")
    assert (code, "model=theta cannot be exported: statsmodels" in err) == (2, True)


class CountsWindows(Zero):
    def forward(self, batch):
        rows = batch.position.view(len(batch.past), 1, 1)
        return super().forward(batch) + batch.past[:, -1:] + rows / 100


class Branches(Zero):
    def forward(self, batch):
        return super().forward(batch) + (1 if batch.past.max() > 1e6 else 0)


class TracesOtherwise(Zero):
    def forward(self, batch):
        return super().forward(batch) + 0.001 * torch.jit.is_tracing()


class ReadsTheClock(Zero):
    def forward(self, batch):
        dates = batch.future_calendar.sum(2) + batch.past_calendar.mean(1).sum(1, keepdim=True)
        return (dates + batch.tick[:, None] % 11)[..., None]


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-03-27 14:00", periods=108, freq="h", tz="Europe/Berlin"),
        pd.date_range("1962", periods=108, freq="ME"),
        pd.date_range("2024", periods=108, freq="B"),
        pd.Index(1000 + 5 * np.arange(108)),
    ],
    ids=["a clock change", "months", "business days", "numbers"],
)
def test_the_model_reads_the_same_clock(train_on, times):
    frame = pd.DataFrame({"date": times, "y": np.sin(np.arange(108))})
    run = train_on(
        frame[:96], f"model._target_={__name__}.ReadsTheClock", "dataset.time_column=date"
    )
    forecaster = varicast.Forecaster.load(run["folder"])
    served = Served.of(forecaster)
    assert_same(served([frame[-36:]]), [served.expected(forecaster, None)], 1)


def test_a_model_that_fixes_the_batch_size_still_takes_any(cli, train_on, frame_r):
    run = train_on(frame_r, f"model._target_={__name__}.CountsWindows")["folder"]
    code, _, err = cli("export", run, "--out", "model.onnx")
    assert (code, "one window after another" in err) == (0, True)
    stops, served = np.arange(100, 105), Served("model.onnx")
    found = served([frame_r[stop - 24 : stop + 12] for stop in stops], position=stops)
    expected = [served.expected(varicast.Forecaster.load(run), frame_r[:stop]) for stop in stops]
    assert_same(found, expected, frame_r.iloc[:, 1:].std())


@pytest.mark.parametrize(
    ("name", "reason"), [("Branches", "branches on the data"), ("TracesOtherwise", "by 0.001")]
)
def test_a_model_that_a_trace_would_change_is_refused(cli, train_on, frame_r, name, reason):
    run = train_on(frame_r, f"model._target_={__name__}.{name}")["folder"]
    code, _, err = cli("export", run, "--out", "model.onnx")
    assert (code, reason in err, Path("model.onnx").exists()) == (2, True, False)
