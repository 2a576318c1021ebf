"""Find a table's time and read it."""

import re
from collections.abc import Sequence
from datetime import timedelta, timezone
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from varicast.errors import UserError
from varicast.io.dates import read_dates
from varicast.io.header import MONTHS, looks_dated

_PARTS = ("year", "month", "day", "hour", "minute", "second")
_QUARTER, _YEAR_DAY = ("quarter", "qtr"), ("doy", "dayofyear", "day_of_year", "yday")
_TIME_NAME = re.compile(
    r"date|datum|fecha|time|timestamp|date[ _]?time|ds|ts|epoch|unix(_?time)?|period|month|quarter",
    re.I,
)
_CLOCK = (
    r"(?P<h>\d\d?)(?:[:.](?P<m>\d\d)(?:[:.](?P<s>\d\d(?:[.,]\d+)?))?|(?= ?[AaPp][Mm]))"
    r"\s*(?P<half>[AaPp][Mm])?"
)
# Minutes east of UTC. CST and IST are left out: each names several zones.
_ZONES = {"CET": 60, "CEST": 120, "EET": 120, "EEST": 180, "BST": 60, "EST": -300, "EDT": -240}
_ZONES |= {"CDT": -300, "MST": -420, "MDT": -360, "PST": -480, "PDT": -420, "JST": 540}
_ZONE = rf"(?: Uhr)?(?:\s*(?P<zone>Z|UTC|GMT|{'|'.join(_ZONES)}|(?:UTC|GMT)?[-+]\d\d?:?(?:\d\d)?))?"
# The last part is the end of a span, such as `... 10:00 - 01.02.2024 11:00`.
_STAMP = re.compile(rf"^(?P<date>.*?)(?:(?:,?\s+(?:- )?|T|_){_CLOCK}{_ZONE}(?: - .*)?)?$")


class Times(NamedTuple):
    local: pd.DatetimeIndex
    """What the clock on the wall showed."""
    instants: pd.DatetimeIndex
    """The same with a time zone, where the table has one."""
    day_first: bool | None = None

    @property
    def stamps(self) -> np.ndarray:
        """The instants as plain datetime64."""
        return (self.instants.tz_convert(None) if self.instants.tz else self.instants).to_numpy()

    def take(self, rows: np.ndarray) -> "Times":
        return Times(self.local[rows], self.instants[rows], self.day_first)


def _sample(column: pd.Series) -> list[str]:
    return [str(cell).strip() for cell in column.iloc[:: 1 + len(column) // 20].dropna()]


def find_time_columns(frame: pd.DataFrame) -> tuple[str, ...]:
    kinds = dict(frame.dtypes)
    stamps = [name for name, kind in kinds.items() if kind.kind == "M"]
    clocks = [name for name, kind in kinds.items() if kind.kind == "m"]
    for name in [name for name, kind in kinds.items() if kind.kind not in "Mmbiuf"]:
        cells = _sample(frame[name])
        if 2 * sum(
            bool(re.fullmatch(_CLOCK + _ZONE, c)) and (":" in c or c.count(".") > 1) for c in cells
        ) > len(cells):
            clocks.append(name)
        elif 2 * sum(map(looks_dated, cells)) > len(cells):
            stamps.append(name)
    # 01.02.24 is a date, unless something else is.
    if not stamps and clocks and ":" not in _sample(frame[clocks[0]])[0]:
        stamps.append(clocks.pop(0))
    parts = {name.casefold(): name for name in kinds if name.casefold() in _PARTS}
    if not stamps and "year" in parts:
        named = [parts[part] for part in takewhile(parts.__contains__, _PARTS)]
        finer = [name for name in kinds if name.casefold() in (*_QUARTER, *_YEAR_DAY)]
        return (*named, *{1: finer[:1], 3: clocks[:1]}.get(len(named), ()))
    stamps = stamps or [
        name
        for name in kinds
        if _TIME_NAME.fullmatch(name) and _from_number(frame[name].dropna()[:50]) is not None
    ]
    # Better an error than a series that is silently taken in file order.
    stamps = stamps or [
        n for n, kind in kinds.items() if kind.kind not in "biuf" and _TIME_NAME.fullmatch(n)
    ]
    if not stamps:
        return ()
    # Of several, such as the time of a reading and the date of the export, the one that varies.
    stamps.sort(key=list(kinds).index)
    stamp = max(stamps, key=lambda name: frame[name][:1000].nunique()) if stamps[1:] else stamps[0]
    if any(re.search(r"\d:\d\d", cell.replace("00:00:00", "")) for cell in _sample(frame[stamp])):
        return (stamp,)
    return (stamp, *(clocks[:1] or [parts[part] for part in _PARTS[3:] if part in parts]))


def read_times(
    frame: pd.DataFrame, names: Sequence[str], day_first: bool | None, hint: bool | None
) -> Times:
    """Unreadable times are NaT. `hint` settles day and month where the column cannot."""
    first, *others = (frame[name] for name in names)
    if others and first.dtype.kind != "M" and _part(first).between(1000, 2999).mean() > 0.5:
        first, others = _from_year(first, others)
    if len(others) == 1 and others[0].dtype.kind != "m" and _part(others[0]).isna().mean() > 0.5:
        if first.dtype.kind in "Miuf":
            first = pd.Series(
                _read_column(first, None, None).local.strftime("%Y-%m-%d"), first.index
            )
        days = first.astype(str).str.strip().str.removesuffix(" 00:00:00")
        return _from_text(days + " " + others[0].astype(str).str.strip(), day_first, hint)
    times = _read_column(first, day_first, hint)
    for column, seconds in zip(others, (3600, 60, 1), strict=False):
        shift = pd.TimedeltaIndex(column) if column.dtype.kind == "m" else _shift(column, seconds)
        times = Times(times.local + shift, times.instants + shift, times.day_first)
    return times


def _from_year(years: pd.Series, others: list[pd.Series]) -> tuple[pd.Series, list[pd.Series]]:
    """The dates that a year and its finer parts give, and the columns left for the time of day."""
    name = str(others[0].name).casefold()
    fields: dict[str, Any] = {"year": _part(years), "month": _part(others[0]), "day": 1}
    days, used = 0 * fields["year"], 1
    if name in _QUARTER:
        fields["month"] = 3 * _part(others[0].astype(str).str.lstrip("Qq")) - 2
    elif name in _YEAR_DAY:
        fields["month"], days = 1, fields["month"] - 1
    elif len(others) > 1:
        fields["day"], used = _part(others[1]), 2
    dates = pd.to_datetime(pd.DataFrame(fields), errors="coerce") + pd.to_timedelta(days, "D")
    return dates, others[used:]


def _shift(column: pd.Series, seconds: int) -> pd.TimedeltaIndex:
    numbers = _part(column).to_numpy(float)
    if seconds == 3600 and np.nanmax(numbers) >= 100:  # 1330 for half past one
        numbers = np.where(numbers % 100 < 60, numbers // 100 + numbers % 100 / 60, np.nan)
    if np.nanmax(numbers) > (24 if seconds == 3600 else 60):
        raise UserError(
            f"Column {column.name} is no hour, minute or second. Check dataset.time_column."
        )
    return pd.to_timedelta(numbers * seconds, "s").round("ms")


def _part(column: pd.Series) -> pd.Series:
    """A month, a day or an hour as a number."""
    numbers = pd.to_numeric(column, errors="coerce")
    if not numbers.hasnans:
        return numbers
    by_name = {name: number for number, name in enumerate(MONTHS, 1)}
    return numbers.fillna(column.astype(str).str.strip().str[:3].str.lower().map(by_name))


def _read_column(column: pd.Series, day_first: bool | None, hint: bool | None) -> Times:
    if column.dtype.kind == "M":
        instants = pd.DatetimeIndex(column)
        return Times(instants.tz_localize(None), instants)
    if (local := _from_number(column)) is not None:
        return Times(local, local)
    return _from_text(column.astype(str).str.strip(), day_first, hint)


def _from_number(column: pd.Series) -> pd.DatetimeIndex | None:
    """Tell years, packed dates, spreadsheet days and Unix times apart by their size."""
    if pd.to_numeric(column[:20], errors="coerce").isna().all():
        return None
    numbers = pd.to_numeric(column, errors="coerce")
    low, high = numbers.min(), numbers.max()
    whole = (numbers.dropna() % 1 == 0).all()
    for digits, form in (
        (4, "%Y"),
        (6, "%Y%m"),
        (8, "%Y%m%d"),
        (10, "%Y%m%d%H"),
        (12, "%Y%m%d%H%M"),
        (14, "%Y%m%d%H%M%S"),
    ):
        if whole and (1000 if digits == 4 else 1900) * 10 ** (
            digits - 4
        ) <= low <= high < 2200 * 10 ** (digits - 4):
            return pd.DatetimeIndex(
                pd.to_datetime(numbers.astype("Int64").astype(str), format=form, errors="coerce")
            )
    if 15_000 < low <= high < 80_000:
        return pd.DatetimeIndex(pd.to_datetime(numbers, unit="D", origin="1899-12-30")).round("s")
    units: tuple[Any, ...] = ("s", "ms", "us", "ns")
    for power, unit in enumerate(units):
        if 1e8 * 1000**power <= low <= high < 1e10 * 1000**power:
            return pd.DatetimeIndex(pd.to_datetime(numbers, unit=unit))
    return None


def _from_text(column: pd.Series, day_first: bool | None, hint: bool | None) -> Times:
    fields = column.str.extract(_STAMP)
    hours, minutes = (fields[name].astype(float).fillna(0).to_numpy() for name in "hm")
    seconds = fields["s"].str.replace(",", ".").astype(float).fillna(0).to_numpy()
    half = fields["half"].str.lower()
    hours = np.where(half.isna(), hours, hours % 12 + 12 * (half == "pm"))
    valid = (hours <= 24) & (minutes < 60) & (seconds < 61)
    clock = pd.to_timedelta(
        np.where(valid, 3600 * hours + 60 * minutes + seconds, np.nan), "s"
    ).round("us")

    codes, spellings = pd.factorize(fields["date"].fillna(""))
    readings = {
        order: dates[codes] + clock for order, dates in read_dates(pd.Series(spellings)).items()
    }
    order = None if None in readings else _settle(readings, day_first, hint, column)
    local = readings[order]
    if fields["zone"].isna().all():
        return Times(local, local, order)
    zones = fields["zone"].map({zone: _offset(zone) for zone in fields["zone"].dropna().unique()})
    utc = (local - pd.to_timedelta(zones.to_numpy(float), "m")).tz_localize("UTC")
    latest = timezone(timedelta(minutes=int(zones.iloc[utc.argmax()])))
    return Times(local, utc.tz_convert(latest), order)


def _offset(zone: str) -> int:
    if not (found := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone)):
        return _ZONES.get(zone, 0)
    return int(f"{found[1]}1") * (60 * int(found[2]) + int(found[3] or 0))


def _settle(
    readings: dict[bool | None, pd.DatetimeIndex],
    given: bool | None,
    hint: bool | None,
    column: pd.Series,
) -> bool | None:
    if given is not None:
        return given
    day, month = readings[True], readings[False]
    if len(day.dropna()) != len(month.dropna()):
        return len(day.dropna()) > len(month.dropna())

    def evenness(times: pd.DatetimeIndex) -> float:
        steps = np.diff(np.unique(times.dropna())).astype(float)
        return float(np.median(steps) / steps.mean()) if len(steps) else 1.0

    # Read the wrong way, consecutive days fall a month apart, and months into bunches of days.
    if day.equals(month):
        return hint or False
    if max(evenness(day), evenness(month)) > 2 * min(evenness(day), evenness(month)):
        return evenness(day) > evenness(month)
    if hint is None:
        example = column.iloc[int((day != month).argmax())]
        raise UserError(
            f"The dates, such as {example}, make as much sense day first as month first. "
            "Set dataset.day_first=true or false."
        )
    return hint
