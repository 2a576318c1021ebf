"""A table as people save it reads as the clean one does, or is refused with the cause."""

import gzip
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from varicast import UserError
from varicast.config.tables import table_options
from varicast.data.splits import window_origins
from varicast.io import compression
from varicast.io.steps import Step
from varicast.io.tables import load


def read(source, **given):
    options = table_options(given)
    if isinstance(source, str):
        Path("t.csv").write_text(source, encoding="utf-8")
        source = Path("t.csv")
    series, notes = load(source, options)
    return series, " ".join(notes)


DATES = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M",
    "%Y/%m/%d %H:%M",
    "%d.%m.%Y %H:%M:%S",
    "%d/%m/%Y %H.%M.%S",
    "%m/%d/%Y %I:%M %p",
    "%d-%m-%y %H:%M",
    "%d %b %Y %H:%M",
    "%B %d %Y %H:%M",
    "%Y%m%d%H%M",
    "%d.%m.%Y|%H:%M",
    "%Y-%m-%d|%H:%M:%S",
]


@pytest.mark.parametrize("seed", range(150))
def test_any_dialect_reads_back_the_same(seed):
    dice, rng = random.Random(seed), np.random.default_rng(seed)
    rows = dice.choice([120, 400])
    step = dice.choice(["h", "3h", "30min"] if rows == 400 else ["h", "3h"])
    times = pd.date_range(
        f"2024-{dice.randint(1, 11)}-{dice.randint(1, 28)}", periods=rows, freq=step
    )
    names = dice.sample(["Größe", "load (kW)", "T °C", "b"], dice.randint(1, 4))
    values = rng.normal(0, 10.0 ** rng.integers(0, 5, len(names)), (rows, len(names))).round(2)
    values[rng.choice(np.arange(1, rows - 1), 5), rng.integers(len(names), size=5)] = np.nan

    separator = dice.choice(",;\t|")
    comma, grouped = dice.random() < 0.4, dice.choice(["", ","])
    form, absent = dice.choice(DATES), dice.choice(["", "NA", "n/a", "-", "?", "NULL"])

    def number(value):
        text = f"{value:{grouped}.2f}"
        return (
            absent
            if np.isnan(value)
            else text.translate(str.maketrans(".,", ",."))
            if comma
            else text
        )

    time_names = ["Day", "Clock"] if "|" in form else [dice.choice(["date", "Timestamp", " DATE"])]
    table = [
        [*t.strftime(form).split("|"), *map(number, row)]
        for t, row in zip(times, values, strict=True)
    ]
    if dice.random() < 0.3:
        dice.shuffle(table)
    table.insert(0, [*time_names, *names])
    if dice.random() < 0.3:
        table = [
            ["No" if i == 0 else str(i), *row, "remark" if i == 0 else "ok"]
            for i, row in enumerate(table)
        ]
    if dice.random() < 0.3:
        table = [[*row, ""] for row in table]
    if dice.random() < 0.3:
        table.insert(dice.randrange(2, rows), [""] * len(table[0]))
    quote_all = dice.random() < 0.2
    lines = [
        separator.join(f'"{c}"' if quote_all or separator in c else c for c in row) for row in table
    ]
    lines = dice.choice([[], [], ["Report 2024", ""], ["# exported 2024-12-01"]]) + lines
    lines += dice.choice([[], [""], ["End of report"]])
    contents = (
        dice.choice(["\n", "\r\n"])
        .join(lines)
        .encode(dice.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"]))
    )
    path = Path(dice.choice(["t.csv", "t.txt", "t.csv.gz"]))
    path.write_bytes(gzip.compress(contents) if path.suffix == ".gz" else contents)

    series, _ = read(path)
    assert series.columns == tuple(names)
    assert list(series.times) == list(times)
    np.testing.assert_allclose(series.values, values)


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "zip", "indexed frame", "spaces"])
def test_other_containers(frame_r, kind):
    source = Path(f"t.{kind}")
    if kind == "xlsx":
        frame_r.to_excel(source, index=False, startrow=2, startcol=1)
    elif kind == "parquet":
        frame_r.set_index("date").to_parquet(source)
    elif kind == "zip":
        frame_r.to_csv(source)  # with pandas' own row counter
    elif kind == "spaces":
        source.write_text(
            frame_r.assign(date=frame_r.date.dt.strftime("%Y-%m-%dT%H:%M")).to_string(index=False)
        )
    else:
        source = frame_r.set_index("date").rename_axis(None)
    series, _ = read(source)
    assert (series.columns, list(series.times)) == (("a", "b", "c"), list(frame_r.date))
    assert (series.values == frame_r[["a", "b", "c"]].to_numpy()).all()


@pytest.mark.parametrize(
    ("name", "options", "column", "count", "mean", "last"),
    [
        ("AirQualityUCI.csv", {"missing": -200}, "T", 8991, 18.317829, "2005-04-04 14:00"),
        ("AirQualityUCI.csv", {"missing": -200}, "CO(GT)", 7674, 2.152750, "2005-04-04 14:00"),
        ("AirQualityUCI.xlsx", {"missing": -200}, "T", 8991, 18.316054, "2005-04-04 14:00"),
        ("beijing_pm25.csv", {}, "pm2.5", 41757, 98.613215, "2014-12-31 23:00"),
        ("epf_long_format.csv", {"ids": ["BE", "FR"]}, "FR/y", 1680, 61.738345, "2016-12-30 23:00"),
        ("epf_long_format.csv", {"ids": "DE"}, "DE/y", 1680, 33.956637, "2017-12-30 23:00"),
        ("mpi_roof.csv", {}, "T (degC)", 18720, 17.936343, "2024-10-17 11:30"),
        ("mpi_roof.csv", {}, "max. PAR (µmol/m²/s)", 18720 - 18, None, "2024-10-17 11:30"),
    ],
)
def test_wild_files(real_file, name, options, column, count, mean, last):
    series, _ = read(real_file(f"wild/{name}"), layout="wide", **options)
    values = pd.Series(series.values[:, series.columns.index(column)])
    assert (values.count(), series.times[-1]) == (count, pd.Timestamp(last))
    assert mean is None or values.mean() == approx(mean, abs=1e-6)
    assert not {"No", "cbwd", "year"} & set(series.columns)


def test_a_header_of_sensor_numbers_is_not_data(real_file):
    series, _ = read(real_file("los_loop/los_speed.csv"))
    assert (series.values.shape, series.values.mean()) == ((2016, 207), approx(58.891443))


def daily(*cells, separator=","):
    return f"day{separator}x\n" + "".join(
        f"2024-01-{n + 1:02}{separator}{c}\n" for n, c in enumerate(cells)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("date,a\n", "no rows of numbers"),
        ("d,x\n01/01/2024,1\n01/02/2024,2\n01/03/2024,3\n", "dataset.day_first"),
        (daily("1,234", "2,345", "3,456", separator=";"), "dataset.decimal"),
        (daily(1, 2, "about 3", 4), "Data row 3 of column x is 'about 3'"),
        (daily(1, 2, 3, 4, "5,6", 7), "does not have the 2 cells"),
        (daily("1,5", "2,5", "3,5"), "decimal commas"),
        (daily(*range(9)).replace("2024-01-05", "2024-01-55"), "'2024-01-55' is not a time"),
        (daily(*range(20), -200, -200), "dataset.missing=-200"),
        (daily(199, 249, 999, 299, 999), "dataset.missing=999"),
        (daily(*range(9)) + daily(*range(9))[6:], "dataset.id_column"),
        (daily(998, 999, "1.000", separator=";"), "dataset.decimal"),
        (daily(*range(9)).replace("2024-01-03", ""), "Data row 3 has values"),
        (daily(*range(9)).replace("2024-01-01", ""), "Data row 1 has values"),
        (
            "d,a,b\n2024-01-01,1,2\n2024-01-02,1,2\n2024-01-03,1,2\nd,b,a\n2024-01-04,2,1\n",
            "another order",
        ),
        ("date,x\nfirst,1\nsecond,2\n", "Cannot read 'first'"),
        ("date,x\nJan 30,1\nJan 31,2\nFeb 01,3\nFeb 02,3\n", "Cannot read 'Jan 30'"),
        (daily("a", "b", "c"), "no column of numbers"),
        (
            "t,x\n"
            + "".join(f"2024-01-01 00:{n**2 // 17:02}:{n * 37 % 60:02},1\n" for n in range(30)),
            "dataset.freq",
        ),
    ],
)
def test_what_is_unclear_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (daily("1,234", "2,345", separator=";"), {"decimal": "comma"}, [1.234, 2.345]),
        (daily("1,234", "2,5", separator=";"), {}, [1.234, 2.5]),
        (daily("1.234", "2.345,5", separator=";"), {}, [1234, 2345.5]),
        (daily('"1,234"', "5"), {}, [1234, 5]),
        (daily("(1.5)", "2.5-", "\u22123", "$4", "5"), {}, [-1.5, -2.5, -3, 4, 5]),
        (daily(1, "#DIV/0!", "inf", "off", 2), {"missing": "off"}, [1, np.nan, np.nan, np.nan, 2]),
        (daily(*range(12), -9999, 1), {}, [*range(12), np.nan, 1]),
        (daily(*range(12), -200, -200), {"missing": []}, [*range(12), -200, -200]),
        (daily(0, 0, 0, 50, 0, 50), {}, [0, 0, 0, 50, 0, 50]),
        (daily(1, 2, 3) + "2024-01-03,5\nTotal,11\n", {}, [1, 2, 4]),
        (daily(1, 2, 3, 4), {"freq": "2D"}, [1.5, 3.5]),
        ("1\n2\n\n3\n", {}, [1, 2, np.nan, 3]),
        ("name,x\np,1\nq,2\nTotal,3\n", {}, [1, 2]),
        (daily(998, "1.000", separator=";"), {"decimal": "comma"}, [998, 1000]),
        (daily(0, 4130, -9999, 9, -999), {}, [0, 4130, np.nan, 9]),
        (daily(1, 2, 9999, -9999, 3), {}, [1, 2, np.nan, np.nan, 3]),
        (daily(4999, 5999, 9999, 4999), {}, [4999, 5999, 9999, 4999]),
        (daily(998, 999, 1003), {}, [998, 999, 1003]),
        (daily("true", "", "False"), {}, [1, np.nan, 0]),
        (daily(1, 2, 3) + "Source: ECB, Frankfurt, 2024\n", {}, [1, 2, 3]),
        ("market 1,market 2\n1,2\n3,4\n", {}, [1, 3]),
        ("date a b\n2024-01-01 00:00 1 3\n2024-01-01 01:00 2 4\n", {}, [1, 2]),
    ],
)
def test_values(text, options, expected):
    np.testing.assert_allclose(read(text, **options)[0].values[:, 0], expected)


def test_a_file_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(compression, "LIMIT", 1000)
    Path("t.csv.gz").write_bytes(gzip.compress(daily(*range(9)).encode() * 99))
    for source in (Path("t.csv.gz"), "\0" * 1001):
        with pytest.raises(UserError, match="the most that varicast reads"):
            read(source)


def test_no_window_spans_a_long_gap():
    times = pd.date_range("2024-01-01", periods=200, freq="h").append(
        pd.date_range("2024-02-01", periods=200, freq="h")
    )
    series, notes = read(pd.DataFrame({"date": times, "a": range(400)}))
    assert len(window_origins(range(len(series)), 24, 12, series.breaks)) == 330
    assert "1 gap(s)" in notes


def test_jitter_is_rounded_to_the_step():
    clean = pd.date_range("2024", periods=300, freq="10min")
    shaken = clean + pd.to_timedelta(np.random.default_rng(0).choice([-3, 0, 0, 0, 4], 300), "s")
    series, _ = read(pd.DataFrame({"t": shaken, "x": range(300)}))
    assert (series.schema.freq, list(series.times)) == ("10min", list(clean))


@pytest.mark.parametrize(
    ("freq", "form", "step", "period"),
    [
        ("s", "%Y-%m-%d %H:%M:%S", "s", 60),
        ("15min", "unix", "15min", 96),
        ("6h", "serial", "6h", 4),
        ("D", "%Y%m%d", "D", 7),
        ("B", "%m/%d/%Y", "B", 5),
        ("W-MON", "%G-W%V", "7D", 52),
        ("28D", "%Y-%m-%d", "28D", 13),
        ("MS", "%Y-%m", "MS", 12),
        ("MS", "%b-%y", "MS", 12),
        ("MS", "%m/%d/%Y", "MS", 12),
        ("MS", "%d/%m/%Y", "MS", 12),
        ("ME", "%d.%m.%Y", "ME", 12),
        ("QS", "%Y-%m-%d", "3MS", 4),
        ("YS", "%Y", "12MS", 1),
        ("YS", "%m/%d/%y", "12MS", 1),
        ("D", "%a %d/%m/%Y", "D", 7),
        ("D", "%y-%m-%d", "D", 7),
        ("D", "%d%b%Y", "D", 7),
        ("D", "%d-%b-%y", "D", 7),
        ("30D", "%Y-%m-%d", "30D", 1),
        ("12h", "%d/%m/%Y %I %p", "12h", 2),
        ("12h", "%d.%m.%Y - %H:%M Uhr", "12h", 2),
        ("h", "%Y%m%dT%H%M", "h", 24),
        ("MS", "%m/%Y", "MS", 12),
        ("MS", "%Y/%m", "MS", 12),
        ("MS", "%Y %b", "MS", 12),
        ("MS", "%YM%m", "MS", 12),
        ("BMS", "%Y-%m-%d", "BMS", 12),
    ],
)
def test_steps_and_their_seasons(freq, form, step, period):
    times = pd.date_range("2001-01-01", periods=40, freq=freq)
    seconds = (times - pd.Timestamp("1970")).total_seconds()
    written = {"unix": seconds.astype(int), "serial": seconds / 86400 + 25569}.get(
        form, times.strftime(form)
    )
    series, _ = read(pd.DataFrame({"date": written, "x": 1.5}).to_csv(index=False))
    assert (series.schema.freq, Step(step).period, list(series.times)) == (
        step,
        period,
        list(times),
    )


@pytest.mark.parametrize(
    "preamble",
    [
        "lat,lon,height,zone\n52.5,13.4,38,GMT\n\n",
        "# Station: Foo, lat 1, lon 2, alt 3\n",
        "TOA5,stn,CR1000,123,v1\n",
    ],
)
def test_metadata_is_not_the_header(frame_r, preamble):
    series, _ = read(preamble + frame_r[["date", "a", "b"]].to_csv(index=False))
    assert (series.columns, len(series)) == (("a", "b"), 200)


def test_two_digit_years_stay_together():
    times = pd.date_range("1966-01-01", "1971-01-01", freq="MS")
    for form in ("%b-%y", "%m/%d/%y"):
        assert list(read(pd.DataFrame({"when": times.strftime(form), "x": 1.5}))[0].times) == list(
            times
        )


@pytest.mark.parametrize(
    ("freq", "columns"),
    [
        ("QS", lambda t: {"year": t.year, "quarter": t.quarter}),
        ("D", lambda t: {"Year": t.year, "DOY": t.day_of_year}),
        ("MS", lambda t: {"year": t.year, "month": t.strftime("%B")}),
        (
            "h",
            lambda t: {"year": t.year, "month": t.month, "day": t.day, "time": t.strftime("%H:%M")},
        ),
        ("30min", lambda t: {"date": t.date, "hour": 100 * t.hour + t.minute}),
        ("h", lambda t: {"date": t.normalize(), "time": t - t.normalize()}),
    ],
)
def test_time_in_several_columns(freq, columns):
    times = pd.date_range("2001", periods=60, freq=freq)
    series, _ = read(pd.DataFrame(columns(times) | {"x": 1.5}))
    assert (series.columns, list(series.times)) == (("x",), list(times))


def test_a_workbooks_numbers_are_not_regrouped():
    pd.DataFrame({"x": [1.125, 2.125, 3.125], "y": ["0,5", "1,5", "2,5"]}).to_excel(
        "t.xlsx", index=False
    )
    assert read(Path("t.xlsx"))[0].values.tolist() == [[1.125, 0.5], [2.125, 1.5], [3.125, 2.5]]


@pytest.mark.parametrize("delay", ["0s", "2s", "30min"])
def test_long_format_with_series_read_at_other_moments(delay):
    times = pd.date_range("2024", periods=30, freq="h")
    parts = [
        pd.DataFrame({"t": times + pd.Timedelta(late), "sensor": name, "x": x})
        for name, late, x in (("A", "0s", 1), ("B", delay, 9))
    ]
    long = pd.concat(parts, ignore_index=True)
    series, _ = read(long, layout="wide")
    assert (series.columns, series.schema.freq, series.values.tolist()) == (
        ("A", "B"),
        "h",
        [[1, 9]] * 30,
    )
    long.loc[40, "sensor"] = None
    with pytest.raises(UserError, match="no sensor"):
        read(long, id_column="sensor")


@pytest.mark.parametrize(
    ("freq", "first", "mean"),
    [("MS", "2024-01-01", 9), ("QE", "2024-01-01", 39), ("B", "2024-01-12", 0.5)],
)
def test_averaging_into_coarser_steps(freq, first, mean):
    series, _ = read(
        pd.DataFrame({"t": pd.date_range("2024-01-13", periods=300), "x": range(300)}), freq=freq
    )
    assert (series.times[0], series.values[0, 0], series.times.is_unique) == (
        pd.Timestamp(first),
        mean,
        True,
    )


def test_inspect(cli, frame_r):
    frame_r.assign(note="text").to_csv("r.csv", sep=";")
    code, out, _ = cli("data", "inspect", "r.csv", "dataset.missing=5")
    assert code == 0
    for fact in ("200 rows x 3 variates", "step h", "(text): note", "Read 5 as missing"):
        assert fact in out
    pasted = ["dataset=csv", "dataset.path=r.csv", "dataset.columns=[a,'Unnamed: 0']"]
    assert "200 rows x 4 variates" in cli("data", "inspect", "r.csv", *pasted)[1]
