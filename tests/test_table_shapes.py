"""Panels, and the shapes in which people write times, periods and numbers."""

import gzip
import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from test_tables import daily, read

import varicast
from varicast import UserError
from varicast.config.tables import table_options
from varicast.io import compression, grid, tables
from varicast.io.schema import TableSchema
from varicast.io.steps import Step

DAYS = pd.date_range("2024-01-01", periods=70)


def panel_of(source, **given):
    """A frame goes through a CSV file."""
    text = source.to_csv(index=False) if isinstance(source, pd.DataFrame) else source
    return read(text, layout="panel", **given)


def following(panel):
    """The first forecast time of each series."""
    ends = panel.times[panel.offsets[1:] - 1]
    return [
        str(t).removesuffix(" 00:00:00") for t in panel.step.after(ends, np.ones(len(ends), int))
    ]


def noise(rows):
    return np.random.default_rng(0).normal(50, 9, rows).round(1)


def long(times, **ids):
    """Every combination of the ids, where series k holds 1000 k + 0.5, 1000 k + 1.5, ..."""
    frame = pd.MultiIndex.from_product([*ids.values(), times], names=[*ids, "ds"]).to_frame(False)
    series, row = np.divmod(frame.index, len(times))
    return frame.assign(y=1000 * series + row + 0.5)


@pytest.mark.parametrize("names", [["007", "07"], ["1.1", "1.10"], ["1e3", "1000"], ["NA", "ZA"]])
@pytest.mark.parametrize("given", [{}, {"id_column": "site"}])
def test_ids_are_text(names, given):
    frame = long(DAYS, site=names)
    panel, _ = panel_of(frame, **given)
    assert (panel.ids.site.tolist(), panel.values[[69, 139], 0].tolist()) == (names, [69.5, 1069.5])
    assert set(read(frame.to_csv(index=False), layout="wide", **given)[0].columns) == set(names)
    frame.to_excel("t.xlsx", index=False)
    assert read(Path("t.xlsx"), layout="panel", **given)[0].ids.site.tolist() == names


def test_format_1_keeps_its_names_for_ids():
    layout = {"time_columns": ("ds",), "id_column": "site", "value_columns": ("y",)}
    layout |= {"freq": "D", "bare_ids": True}
    long(DAYS, site=["007", "010"]).to_csv("t.csv", index=False)
    panel, _ = tables.read("t.csv", TableSchema.from_format1(layout, {"source": "benchmark"}))
    assert (panel.columns, panel.values[-1].tolist()) == (("10", "7"), [1069.5, 69.5])


@pytest.mark.parametrize("names", [("Store", "Dept"), ("Laden", "Warengruppe")])
@pytest.mark.parametrize("order", ["series", "time", "shuffled"])
def test_several_numeric_ids_are_found(names, order):
    frame = long(DAYS, **{names[0]: [1, 2], names[1]: [3, 4, 10]})
    frame["kind"] = np.where(frame[names[1]] == 3, "food", "toys")
    frame["flag"] = noise(420) > 50
    frame = {"series": frame, "time": frame.sort_values(["ds", *names])}.get(
        order, frame.sample(frac=1, random_state=0).iloc[:, [5, 3, 2, 0, 1, 4]]
    )
    panel, _ = panel_of(frame)
    assert panel.ids.to_dict("list") == {names[0]: [*"111222"], names[1]: ["3", "4", "10"] * 2}
    assert panel.select(["y"]).values[:, 0].tolist() == sorted(frame.y)
    with pytest.raises(UserError, match=f"repeat a time within their {names[0]}"):
        panel_of(frame, id_column=names[0])


@pytest.mark.parametrize("block", [50, 10**6])
def test_ragged_series_with_gaps(monkeypatch, block):
    monkeypatch.setattr(grid, "_BLOCK_ROWS", block)
    frame = long(DAYS, item=["a", "b", "c", "d"])
    frame.loc[frame.item == "d", "y"] = np.nan
    absent = [*range(40, 70), *range(70, 100), 110, *range(150, 180)]
    panel, notes = panel_of(frame.drop(index=absent))
    assert (panel.offsets.tolist(), panel.breaks) == ([0, 40, 80, 120, 121], (90,))
    assert following(panel)[:3] == ["2024-02-10", "2024-03-11", "2024-03-11"]
    b = panel.series(1)
    assert (b.ids.item.tolist(), list(b.times)) == (["b"], list(DAYS[30:]))
    np.testing.assert_array_equal(b.values[9:12, 0], [1039.5, np.nan, 1041.5])
    assert "without any value: d" in notes


@pytest.mark.parametrize(
    ("freq", "starts", "expected"),
    [
        ("2MS", ["2020-01-01", "2020-02-01"], ["2023-05-01", "2023-06-01"]),
        ("7D", ["2024-01-01", "2024-01-04"], ["2024-05-20", "2024-05-23"]),
        (
            "h",
            ["2024-01-01 00:00", "2024-01-01 00:30"],
            ["2024-01-01 20:00:00", "2024-01-01 20:30:00"],
        ),
    ],
)
def test_staggered_series_keep_their_phase(freq, starts, expected):
    parts = [
        long(pd.date_range(t, periods=20, freq=freq), shop=[name])
        for name, t in zip("ab", starts, strict=True)
    ]
    assert following(panel_of(pd.concat(parts))[0]) == expected


def test_an_id_may_be_an_attribute_too():
    panel, _ = panel_of(long(DAYS, store=[7, 9], item=["a", "b"]), static="store")
    assert (list(panel.ids), panel.static.store.tolist()) == (["store", "item"], [0, 0, 1, 1])


def test_series_that_share_no_period():
    frame = pd.concat([long(DAYS[:20], item=["a"]), long(DAYS[40:], item=["b"])])
    assert following(panel_of(frame.assign(store=7))[0]) == ["2024-01-21", "2024-03-11"]
    assert panel_of(frame.assign(store=7))[0].columns == ("y",)


def test_a_closing_total_is_no_series_unless_it_has_a_history():
    text = long(range(1, 31), unique_id=["a", "Total"]).to_csv(index=False)
    assert panel_of(text)[0].offsets.tolist() == [0, 30, 60]
    assert panel_of(text.replace("Total", "b") + "Total,930,31000\n")[0].series_count == 2


def test_series_of_different_steps_are_refused():
    frame = pd.concat([long(DAYS, item=["a"]), long(DAYS[::7], item=["b"])])
    with pytest.raises(UserError, match="differ in step"):
        panel_of(frame)
    assert panel_of(frame, freq="W")[0].offsets.tolist() == [0, 10, 20]


@pytest.mark.parametrize(
    ("key", "time"), [("unique_id", "ds"), ("sku", "week"), ("Maschine", "Takt"), ("unit", "cycle")]
)
def test_integer_clocks(key, time):
    frame = long(range(1, 41), **{key: ["H1", "H2", "H10"]}).rename(columns={"ds": time})[:-5]
    panel, _ = panel_of(frame)
    assert (panel.columns, following(panel), panel.clock) == (("y",), ["41", "41", "36"], None)


def test_series_without_times_are_taken_in_file_order():
    panel, _ = panel_of(long(range(30), series=["a", "b"]).drop(columns="ds"))
    assert (panel.times, panel.offsets.tolist()) == (None, [0, 30, 60])


def test_categories_and_attributes_keep_their_codes_in_later_files():
    frame = long(DAYS, item=["a", "b"])
    frame["kind"] = frame.item.map({"a": "toys", "b": "food"})
    frame["size"] = frame.item.map({"a": 2.5, "b": 7})
    frame["offer"] = np.resize(["none", "flyer", "tv"], 140)
    frame["feast"] = np.where(frame.ds == "2024-01-02", "Easter", "")
    given = {"layout": "panel", "static": ["kind", "size"], "future": ["offer", "feast"]}
    schema = tables.detect(frame, table_options(given))
    assert TableSchema.from_dict(json.loads(json.dumps(schema.to_dict()))) == schema

    later = frame[::-1].replace(
        {"item": {"a": "c"}, "offer": {"flyer": "radio"}, "kind": {"food": "x"}}
    )
    panel, notes = tables.read(later.rename(columns=str.upper), schema)
    assert panel.categories == {
        "offer": ("flyer", "none", "tv"),
        "feast": ("", "Easter"),
        "kind": ("food", "toys"),
    }
    assert panel.ids.to_dict("list") == {"item": ["b", "c"]}
    np.testing.assert_array_equal(panel.static, [[np.nan, 7], [1, 2.5]])
    np.testing.assert_array_equal(panel.series(1).values[:3, 1:], [[1, 0], [np.nan, 1], [2, 0]])
    assert "radio" in " ".join(notes)


@pytest.mark.parametrize("name", ["time", "timestamp", "t", "Time (s)", "elapsed_seconds"])
@pytest.mark.parametrize("step", [1, 60, 0.1])
def test_elapsed_seconds_are_not_dates(name, step):
    panel, _ = panel_of(pd.DataFrame({name: 40_000 + step * np.arange(200), "x": noise(200)}))
    assert (panel.columns, panel.clock) == (("x",), None)
    assert float(following(panel)[0]) == 40_000 + 200 * step


@pytest.mark.parametrize("year", ["2424", "1024", "2204", "2042", "0024"])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y %H:%M", "%Y-%m-%d %H:%M:%S.%f", "%Y%m%d"])
def test_a_mistyped_year_is_named(year, form):
    written = DAYS.strftime(form).tolist()
    written[20] = written[20].replace("2024", year)
    with pytest.raises(UserError, match=f"Data row 21 .*{year.lstrip('0')}"):
        panel_of(pd.DataFrame({"date": written, "x": noise(70)}))


@pytest.mark.parametrize("early", ["%m/%d/%Y", "%Y-%d-%m"])
@pytest.mark.parametrize("days", [DAYS, DAYS[::-1]])
def test_dates_that_a_spreadsheet_has_half_swapped_are_refused(early, days):
    written = [day.strftime(early if day.day <= 12 else "%d/%m/%Y") for day in days]
    with pytest.raises(UserError, match="day and month swapped"):
        panel_of(long(written, item=["a", "b"]))
    assert list(panel_of(long(sorted(days.strftime("%d/%m/%Y")), item=["a"]))[0].times) == [*DAYS]


MONTHS = pd.date_range("2020-01-01", periods=48, freq="MS")
WEEKS = pd.date_range("2019-12-30", periods=120, freq="7D")
HOURS = pd.date_range("2024-03-01", periods=120, freq="h")
HALVES = pd.date_range("2024-03-01", periods=144, freq="30min")
GERMAN = "Januar Februar März April Mai Juni Juli August September Oktober November Dezember"
FRENCH = "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc."
SPANISH = "ene feb mar abr may jun jul ago sep oct nov dic"


def named(months, times):
    return pd.Index(months.split())[times.month - 1]


@pytest.mark.parametrize(
    ("times", "columns"),
    [
        (DAYS, lambda t: {"Buchung": t.strftime("%Y%m%d")}),
        (DAYS, lambda t: {"OrderDateKey": t.strftime("%Y%m%d")}),
        (DAYS, lambda t: {"date": t.strftime("%y%m%d")}),
        (DAYS, lambda t: {"Datum": (t - pd.Timestamp("1899-12-30")).days}),
        (DAYS, lambda t: {"when": t.strftime("%d. ") + named(GERMAN, t) + " 2024"}),
        (DAYS, lambda t: {"Jahr": t.year, "Monat": t.month, "Tag": t.day}),
        (DAYS, lambda t: {"dia": t.day, "mes": t.month, "año": t.year}),
        (DAYS, lambda t: {"dteday": (t - pd.Timestamp("1899-12-30")).days}),
        (MONTHS, lambda t: {"Per.": t.strftime("%m/%y")}),
        (
            pd.date_range("1995", periods=20, freq="YS"),
            lambda t: {"Season": [f"{y}/{(y + 1) % 100:02}" for y in t.year]},
        ),
        (DAYS, lambda t: {"Date": t.strftime("%d%m%Y")}),
        (MONTHS, lambda t: {"Date": t.strftime("%m%d%Y")}),
        (DAYS, lambda t: {"date": t.strftime("%Y%j")}),
        (MONTHS, lambda t: {"year": t.year, "month": t.month, "label": t.strftime("%Y %b")}),
        (HOURS, lambda t: {"created": t.as_unit("ms").astype("int64")}),
        (HOURS, lambda t: {"when": t.strftime("%a %b %d %H:%M:%S %Y")}),
        (HOURS, lambda t: {"Fecha": t.date, "Hora": t.hour}),
        (HOURS, lambda t: {"day": t.date, "slot": t.strftime("%H:%M-%H:59")}),
        (HALVES, lambda t: {"DATE": t.date, "SETTLEMENT_PERIOD": 1 + 2 * t.hour + t.minute // 30}),
        (WEEKS, lambda t: {"epi": t.strftime("%G%V")}),
        (WEEKS, lambda t: {"year_week": t.strftime("%G-%V")}),
        (WEEKS, lambda t: {"Woche": t.strftime("KW %V %G")}),
        (WEEKS, lambda t: {"KW": t.strftime("%V"), "Jahr": t.strftime("%G")}),
        (MONTHS, lambda t: {"ym": t.strftime("%Y%m")}),
        (MONTHS, lambda t: {"Monat": t.strftime("%m.%Y")}),
        (MONTHS, lambda t: {"time": np.round(t.year + (t.month - 1) / 12, 3)}),
        (MONTHS, lambda t: {"Mois": named(FRENCH, t) + t.strftime("-%y")}),
        (MONTHS, lambda t: {"Year": t.year, "Period": t.strftime("M%m")}),
        (MONTHS, lambda t: {"Año": t.year, "Nombre": named(SPANISH, t)}),
        (MONTHS[::6], lambda t: {"period": [f"{x.year}-H{1 + x.month // 7}" for x in t]}),
        (MONTHS[::6], lambda t: {"when": [f"S{1 + x.month // 7} {x.year}" for x in t]}),
        (MONTHS[::6], lambda t: {"year": t.year, "half": 1 + t.month // 7}),
        (WEEKS, lambda t: {"semaine": t.strftime("%G-S%V")}),
        (WEEKS, lambda t: {"week": [f"{int(x):,}" for x in t.strftime("%G%V")]}),
        (MONTHS, lambda t: {"month": [f"{int(x):,}" for x in t.strftime("%Y%m")]}),
        (MONTHS, lambda t: {"year": [f"{x:,}" for x in t.year], "month": t.month}),
        (DAYS, lambda t: {"date": [f"{x:,}" for x in (t - pd.Timestamp("1899-12-30")).days]}),
        (MONTHS[::3], lambda t: {"quarter": [f"Q{x.quarter} {x.year}" for x in t]}),
        (MONTHS[::3], lambda t: {"TIME_PERIOD": [f"{x.year}-Q{x.quarter}" for x in t]}),
    ],
)
def test_ways_to_write_a_time(times, columns):
    panel, _ = panel_of(pd.DataFrame({"x": noise(len(times))} | columns(times)))
    assert (panel.columns, list(panel.times)) == (("x",), list(times))
    again, _ = tables.read(pd.read_csv("t.csv")[-12:], panel.schema)
    assert list(again.times) == list(times[-12:])


def test_weeks_that_begin_on_sunday():
    weeks = [(2014, week) for week in range(30, 54)] + [(2015, week) for week in range(1, 9)]
    panel, _ = panel_of(pd.DataFrame(weeks, columns=["MMWR Year", "MMWR Week"]).assign(x=noise(32)))
    assert (len(panel), following(panel)) == (32, ["2015-03-01"])


@pytest.mark.parametrize(
    ("times", "name", "period"),
    [
        (pd.date_range("2021", periods=73, freq="SMS"), "SMS", 24),
        (pd.date_range("2021", periods=15, freq="SME"), "SME", 24),
        (pd.date_range("1965", periods=15, freq="SMS-16"), "M 1,16", 24),
        (MONTHS.repeat(3) + pd.to_timedelta([0, 10, 20] * 48, "D"), "M 1,11,21", 36),
        (pd.date_range("2021", periods=30, freq="14D"), "14D", 26),
    ],
)
def test_days_of_the_month(times, name, period):
    panel, _ = panel_of(pd.DataFrame({"date": times[:-1], "x": noise(len(times) - 1)}))
    assert (panel.schema.freq, panel.step.period) == (name, period)
    assert (list(panel.times), following(panel)) == (list(times[:-1]), [f"{times[-1]:%Y-%m-%d}"])
    assert set(np.diff(panel.step.ticks(panel.clock))) == {1}


def test_paydays_that_move_off_weekends():
    paydays = pd.date_range("2021", periods=72, freq="SME")
    moved = paydays.map(pd.offsets.BDay().rollback)
    panel, _ = panel_of(pd.DataFrame({"date": moved, "x": noise(72)}))
    assert list(panel.times) == list(paydays)


@pytest.mark.parametrize("layout", ["panel", "wide"])
def test_sales_without_their_zero_rows(layout):
    sales = np.random.default_rng(0).poisson([[1], [0.8], [0.1]], (3, 70))
    sales[:, 0], sales[0, -1], sales[2, -20:] = 1, 2, 0
    frame = long(DAYS, item=["a", "b", "c"]).assign(y=sales.ravel()).query("y > 0")
    with pytest.raises(UserError, match=r"dataset\.gaps=zero"):
        read(frame, layout=layout)
    assert np.nanmin(read(frame, layout=layout, gaps="missing")[0].values) == 1
    panel, _ = read(frame, layout=layout, gaps="zero")
    for found in (panel, tables.read(frame, panel.schema)[0]):
        assert found.values.T.ravel().tolist() == sales.ravel().tolist()
    with pytest.raises(UserError, match="Sum them"):
        read(frame, layout=layout, gaps="zero", freq="W")
    rare, _ = read(frame.query("item == 'c'")[["ds", "y"]], gaps="zero", freq="D")
    assert rare.values[:, 0].tolist() == np.trim_zeros(sales[2]).tolist()


def test_the_horizon_is_not_filled_with_zeros(train_on):
    frame = long(DAYS, item=["a", "b"]).assign(y=3, price=2.5)
    frame.loc[frame.ds >= DAYS[-12], "y"] = np.nan
    frame = frame.drop(index=[126, 127])  # b sold nothing on the last two days
    run = train_on(frame, "dataset.gaps=zero", "dataset.target=y")["folder"]
    forecast = varicast.Forecaster.load(run).predict()
    assert (forecast.y.tolist(), forecast.ds.min()) == ([3] * 12 + [0] * 12, DAYS[-12])


def test_options_for_a_later_file_act_or_are_refused():
    schema = tables.detect(long(DAYS, item=["a", "b"]))
    later = long(pd.date_range("2024", periods=48, freq="12h"), sku=["a", "b"])
    with pytest.raises(UserError, match=r"add dataset\.freq=D"):
        tables.read(later, schema, id_column="sku")
    panel, _ = tables.read(later, schema, id_column="sku", freq="D", layout="panel")
    assert (panel.ids.item.tolist(), panel.values[:2, 0].tolist()) == (["a", "b"], [1, 3])
    with pytest.raises(UserError, match="non_negative is fixed by training"):
        tables.read(later, schema, non_negative=False)


def test_a_weekday_that_moves():
    shifts = pd.to_timedelta([0] * 20 + [-1] * 9 + [-2] + [-1] * 8 + [-2, -1], "D")
    panel, _ = panel_of(pd.DataFrame({"DATE": WEEKS[:40] + shifts, "x": noise(40)}))
    assert (len(panel), following(panel)) == (40, ["2020-10-04"])


def test_an_hour_ending_at_24_and_repeated_in_autumn():
    written = [f"10/{day}/2020 {hour:02}:00" for day in (30, 31) for hour in range(1, 25)]
    written.insert(26, "10/31/2020 02:00 DST")
    panel, _ = panel_of(pd.DataFrame({"Hour Ending": written, "x": noise(49)}))
    assert (len(panel), following(panel)) == (48, ["2020-11-01 01:00:00"])


def test_measurements_are_not_taken_for_time():
    rng = np.random.default_rng(0)
    walk = rng.integers(-1, 2, 300).cumsum()
    frame = pd.DataFrame({"T": 20 + walk, "level": 2000 + walk, "response_time": noise(300)})
    assert panel_of(frame.assign(meter=20_200_101 + 37 * frame.index))[0].times is None


@pytest.mark.parametrize(
    ("freq", "is_open", "name", "period", "then"),
    [
        ("D", lambda t: t.day_of_week < 5, "B", 5, "2024-02-26"),
        ("D", lambda t: t.day_of_week < 6, "D Mon-Sat", 6, "2024-02-26"),
        ("D", lambda t: t.day_of_week > 0, "D Tue-Sun", 6, "2024-02-27"),
        ("D", lambda t: t.day_of_week.isin([0, 2, 4]), "D Mon,Wed,Fri", 3, "2024-02-26"),
        ("h", lambda t: t.day_of_week < 5, "h Mon-Fri", 24, "2024-02-26"),
        ("h", lambda t: t.hour >= 6, "h Mon-Sun 06:00-23:00", 18, "2024-02-26 06:00:00"),
        (
            "30min",
            lambda t: (t.day_of_week < 5) & t.hour.isin([9, 10, 14]),
            "30min Mon-Fri 09:00-10:30,14:00-14:30",
            6,
            "2024-02-26 09:00:00",
        ),
        (
            "h",
            lambda t: (t.hour >= 9) & (t.hour < np.array([17] * 5 + [13, 0])[t.day_of_week]),
            "h Mon-Fri 09:00-16:00; Sat 09:00-12:00",
            44,
            "2024-02-26 09:00:00",
        ),
    ],
)
def test_opening_hours(freq, is_open, name, period, then):
    every = pd.date_range("2024-01-01", "2024-02-25 23:59", freq=freq)
    times, closed = every[is_open(every)], every[~is_open(every)]
    frame = pd.DataFrame({"t": times.delete(7).append(closed[5:6]), "x": noise(len(times))})
    panel, notes = panel_of(frame)
    assert (panel.schema.freq, panel.step.period, following(panel)) == (name, period, [then])
    assert (list(panel.times), np.isnan(panel.values).sum()) == (list(times), 1)
    assert set(np.diff(Step(name).ticks(panel.clock))) == {1}
    assert "Left out 1 row" in notes


def test_empty_weekends_are_closed_and_a_new_opening_day_is_open():
    days = pd.date_range("2023-01-02", periods=364)
    frame = pd.DataFrame({"t": days, "x": noise(364)})
    assert read(frame.assign(x=frame.x.where(days.day_of_week < 5)))[0].schema.freq == "B"
    assert read(frame[(days.day_of_week < 6) | (days > "2023-11-30")])[0].schema.freq == "D"


def test_opening_hours_go_on_into_the_forecast(train_on):
    times = pd.date_range("2024-01-01 09:00", periods=400, freq="bh")
    run = train_on(pd.DataFrame({"time": times, "x": noise(400)}))["folder"]
    expected = pd.date_range(times[-1], periods=13, freq="bh")[1:]
    assert list(varicast.Forecaster.load(run).predict().time) == list(expected)


@pytest.mark.parametrize("freq", ["D", "h", "5min"])
def test_rows_missing_at_random_are_no_opening_hours(freq):
    for seed in range(8):
        times = pd.date_range("2024", periods=60 if freq == "D" else 900, freq=freq)
        kept = np.random.default_rng(seed).random(len(times)) > 0.25
        assert read(pd.DataFrame({"t": times[kept], "x": 1.5}))[0].schema.freq == freq


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("periods", "then"),
    [
        (range(1990, 2020), "2020-01-01"),
        ([f"{year} [YR{year}]" for year in range(1990, 2020)], "2020-01-01"),
        ([f"X{year}" for year in range(1990, 2020)], "2020-01-01"),
        (DAYS[:30], "2024-01-31"),
        (DAYS[:30].strftime("%m/%d/%y"), "2024-01-31"),
        (MONTHS[:30].strftime("%b-%y"), "2022-07-01"),
        (MONTHS[:30].strftime("%Y%m"), "2022-07-01"),
        ([f"d_{n}" for n in range(1, 31)], "31"),
        (range(1, 31), "31"),
    ],
)
def test_a_row_per_series(periods, then, suffix):
    values = noise(150).reshape(5, 30)
    frame = pd.DataFrame(values, columns=periods)
    frame.insert(0, "Lat", [1.5, 2.5, 3.5, 4.5, 5.5])
    frame.insert(0, "Name", list("abcde"))
    path = Path(f"t.{suffix}")
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=False)
    panel, _ = read(path, layout="panel", static="Lat")
    assert (following(panel), panel.ids.Name.tolist()) == ([then] * 5, list("abcde"))
    assert (panel.values.ravel().tolist(), panel.static.Lat[4]) == (values.ravel().tolist(), 5.5)
    assert tables.read(path, panel.schema)[0].offsets.tolist() == list(range(0, 151, 30))


@pytest.mark.parametrize(
    ("times", "down", "across"),
    [
        (MONTHS[:41], lambda t: {"Year": t.year}, lambda t: t.strftime("%b")),
        (MONTHS[:41], lambda t: {"Jahr": t.year}, lambda t: named(GERMAN, t)),
        (MONTHS[:41], lambda t: {"Month": t.strftime("%B")}, lambda t: t.year),
        (MONTHS[::3], lambda t: {"Year": t.year}, lambda t: "Q" + t.quarter.astype(str)),
        (DAYS, lambda t: {"Year": t.year, "Month": t.month}, lambda t: t.day),
        (HALVES, lambda t: {"Date": t.date}, lambda t: t.strftime("%H:%M")),
        (HOURS, lambda t: {"Date": t.date}, lambda t: "Hour " + t.hour.astype(str)),
    ],
)
def test_one_series_folded_into_rows(times, down, across):
    values = noise(len(times))
    frame = pd.DataFrame(down(times) | {"part": across(times), "x": values})
    frame = frame.pivot_table("x", list(down(times)), "part", sort=False)
    panel, _ = panel_of(frame.assign(Total=frame.sum(axis=1)).to_csv())
    assert (list(panel.times), panel.values.ravel().tolist()) == (list(times), values.tolist())


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_header_of_two_rows(suffix):
    columns = pd.MultiIndex.from_product(
        [["Close", "Volume"], ["AAA", "BBB"]], names=["Price", "Ticker"]
    )
    frame = pd.DataFrame(noise(280).reshape(70, 4), DAYS.rename("Date"), columns)
    path = Path(f"t.{suffix}")
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path)
    for source in (path, frame):
        panel, _ = read(source)
        assert panel.columns == ("Close AAA", "Close BBB", "Volume AAA", "Volume BBB")
        assert (panel.schema.time_columns, len(panel)) == (("Date",), 70)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["803.80K", "1.09M", "950", "2B"], [803_800, 1_090_000, 950, 2e9]),
        (["12.5 kWh", "13 kWh", "0"], [12.5, 13, 0]),
        (["21°C", "-3°C"], [21, -3]),
        (["293.1 K", "294 K"], [293.1, 294]),
        (["1.5m", "2m"], [1.5, 2]),
        (['"12,34,567.5"', '"1,23,456"'], [1_234_567.5, 123_456]),
        (["$ 5.00", "$ -", "$ 7.00"], [5, 0, 7]),
        (["EUR 5", "6 EUR", "€7", "8"], [5, 6, 7, 8]),
        (["$5", "6 USD", "US$7"], [5, 6, 7]),
        (["5%", "0", "6 %"], [5, 0, 6]),
        (["2", "<1", "<1", "<1"], [2, 0.5, 0.5, 0.5]),
    ],
)
def test_numbers_with_units(cells, expected):
    assert read(daily(*cells))[0].values[:, 0].tolist() == expected


def test_a_flag_of_digits_and_letters_is_text():
    frame = pd.DataFrame({"t": DAYS, "x": noise(70), "holiday": np.resize([*"000000a"], 70)})
    assert panel_of(frame)[0].columns == ("x",)
    assert panel_of(frame, future="holiday")[0].categories == {"holiday": ("0", "a")}


def test_semicolons_between_numbers_with_spaces_and_commas():
    text = daily("4 093 992,64", "3 990 370,93", "3 826 455,99", separator=";")
    assert read(text)[0].values[:, 0].tolist() == [4093992.64, 3990370.93, 3826455.99]


def test_the_sheet_with_the_data_is_read(frame_r):
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"Report": ["Exported on 2024-02-10"]}).to_excel(book, sheet_name="About")
        pd.DataFrame({"code": noise(300), "rate": 1.5}).to_excel(book, sheet_name="Codes")
        frame_r.to_excel(book, sheet_name="Data", index=False)
    panel, notes = read(Path("t.xlsx"))
    assert (panel.columns, "sheet Data" in notes) == (("a", "b", "c"), True)
    with pytest.raises(UserError, match="Did you mean Codes"):
        read(Path("t.xlsx"), sheet="Code")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "#  decimal  monthly  de-season\n#  date  mean  alized\n"
            + "2010.04  400.1  400.2\n" * 9,
            "comment",
        ),
        ('"day,""x"""\n' + '"2024-01-01,""1"""\n' * 9, "wrapped in quotes"),
        ("100,NEM12,2024,A\n" + "300,20240301,1,2,3,4,5,6,7,8,9,10\n" * 9, "records of different"),
        ("Month,x\n" + "".join(f"1-{n:02},{n}\n" for n in range(1, 13)), "full year"),
        (
            "month,x\n" + "".join(f"{n % 12 + 1},{n}.5\n" for n in range(48)),
            "repeat an earlier month",
        ),
        ("item," + GERMAN.replace(" ", ",") + "\n" + ("a" + ",1.5" * 12 + "\n") * 3, "their year"),
        (daily("900 kWh", "1.1 MWh"), "mixes the units"),
        (daily("$5", "€6"), "mixes units"),
        (daily("A$5", "6 USD"), "mixes units"),
        (daily("5%", "0.06"), "'5%' and '0.06'"),
        (daily(1, 2, "3O", 4), "is '3O'"),
    ],
)
def test_a_refusal_names_the_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        panel_of(text)


@pytest.mark.parametrize("suffix", ["csv.gz", "zip", "xlsx", "parquet", "text.parquet"])
def test_a_small_file_that_unpacks_past_the_limit_is_refused_in_little_memory(monkeypatch, suffix):
    monkeypatch.setattr(compression, "LIMIT", 30 * 10**6)
    path = Path(f"t.{suffix}")
    if suffix == "parquet":
        pa.parquet.write_table(pa.table({"x": np.zeros(4 * 10**6)}), path)
    elif suffix == "text.parquet":
        pd.DataFrame({"x": 1.5, "note": ["a" * 10_000] * 4000}).to_parquet(path)
    elif suffix == "csv.gz":
        path.write_bytes(gzip.compress(b"1,2\n" * 10**6) * 10)
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("xl/sharedStrings.xml", b"1,2\n" * 10**7)
    tracemalloc.start()
    with pytest.raises(UserError, match="the most that varicast reads"):
        read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.stat().st_size < 10**6 and peak < 15 * 10**6


@pytest.mark.parametrize(
    ("name", "ids", "series", "freq"),
    [("pasta", ["brand", "item"], 118, "D"), ("m3_monthly", ["unique_id"], 1428, "1")],
)
def test_public_panels(real_file, name, ids, series, freq):
    panel, _ = read(real_file(f"forecasting/{name}.csv.gz"), layout="panel")
    assert (list(panel.ids), panel.series_count, panel.schema.freq) == (ids, series, freq)


@pytest.mark.parametrize("names", [("penne", "penne", "penne"), ("penne", "fusilli", "rigatoni")])
def test_a_numeric_sku_is_the_id_although_names_repeat_or_change(names):
    rows = [
        f"2024-01-{day:02},{brand},{sku},{name},{day * sku % 17}.5\n"
        for day in range(1, 29)
        for brand, sku, name in (("A", 11, names[0]), ("B", 25, names[1 + day // 15]))
    ] + [f"2024-01-{day:02},A,37,ziti,{day}.25\n" for day in range(1, 29)]
    panel, _ = panel_of("date,brand,SKU,product name,sold\n" + "".join(rows))
    assert panel.ids.to_dict("list") == {"SKU": ["11", "25", "37"]}
