"""Find a table's time and read it."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from datetime import timedelta, timezone
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from varicast.data.tables.header import MONTHS, looks_dated
from varicast.errors import UserError

_PARTS = ("year", "month", "day", "hour", "minute", "second")
_TIME_NAME = re.compile(
    r"(date|datum|time|timestamp|datetime|date[ _]time|ds|epoch|unix(_?time)?|period)", re.I
)
_CLOCK = r"(?P<h>\d\d?)[:.](?P<m>\d\d)(?:[:.](?P<s>\d\d(?:[.,]\d+)?))?\s*(?P<half>[AaPp][Mm])?"
_ZONE = r"(?:\s*(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d?:?(?:\d\d)?))?"
_STAMP = re.compile(rf"^(?P<date>.*?)(?:(?:,?\s+|T|_){_CLOCK}{_ZONE})?$")
_DAY_MONTH = r"^(\d\d?)[-./]\s?(\d\d?)[-./]\s?(\d{4}|\d\d)$"


class Times(NamedTuple):
    local: pd.DatetimeIndex
    """What the clock on the wall showed."""
    instants: pd.DatetimeIndex
    """The same with a time zone, where the table has one."""
    day_first: bool | None = None

    @property
    def ticks(self) -> np.ndarray:
        """The instants as plain datetime64."""
        return (self.instants.tz_convert(None) if self.instants.tz else self.instants).to_numpy()

    def take(self, rows: np.ndarray) -> "Times":
        return Times(self.local[rows], self.instants[rows], self.day_first)


def _sample(column: pd.Series) -> list[str]:
    return [str(cell).strip() for cell in column.iloc[:: 1 + len(column) // 20].dropna()]


def find_time_columns(frame: pd.DataFrame) -> tuple[str, ...]:
    kinds = dict(frame.dtypes)
    stamps = [name for name, kind in kinds.items() if kind.kind == "M"]
    clocks = []
    for name in [name for name, kind in kinds.items() if kind.kind not in "Mbiuf"]:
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
        return tuple(parts[part] for part in takewhile(parts.__contains__, _PARTS))
    stamps = stamps or [
        name
        for name in kinds
        if _TIME_NAME.fullmatch(name) and _from_number(frame[name].dropna()[:50]) is not None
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
    numbers = [_part(column) for column in others]
    if len(others) == 1 and numbers[0].isna().mean() > 0.5:  # a date and a time of day
        if first.dtype.kind in "Miuf":
            first = pd.Series(
                _read_column(first, None, None).local.strftime("%Y-%m-%d"), first.index
            )
        days = first.astype(str).str.strip().str.removesuffix(" 00:00:00")
        return _from_text(days + " " + others[0].astype(str).str.strip(), day_first, hint)
    is_year = (
        others
        and first.dtype.kind != "M"
        and pd.to_numeric(first, errors="coerce").between(1000, 2999).mean() > 0.5
    )
    if is_year:
        fields = {"month": 1, "day": 1} | dict(
            zip(_PARTS, [pd.to_numeric(first, errors="coerce"), *numbers], strict=False)
        )
        local = pd.DatetimeIndex(pd.to_datetime(pd.DataFrame(fields), errors="coerce"))
        return Times(local, local)
    times = _read_column(first, day_first, hint)
    for part, seconds in zip(numbers, (3600, 60, 1), strict=False):
        shift = pd.to_timedelta(part.to_numpy() * seconds, "s")
        times = Times(times.local + shift, times.instants + shift, times.day_first)
    return times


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
        order: dates[codes] + clock for order, dates in _dates(pd.Series(spellings)).items()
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
        return 0
    return int(f"{found[1]}1") * (60 * int(found[2]) + int(found[3] or 0))


def _dates(spellings: pd.Series) -> dict[bool | None, pd.DatetimeIndex]:
    """The dates by whether the day comes first; under None where the spelling leaves no choice."""
    text = spellings.map(
        lambda cell: re.sub("[年月]", "-", unicodedata.normalize("NFKC", cell)).rstrip("日-")
    )
    numbers = text.str.extract(_DAY_MONTH).astype(float)
    # dateutil takes a bare `12` or `May` for a date in the current year.
    other = text.where(numbers[0].isna() & text.map(looks_dated))
    other = other.str.replace(r"^([A-Za-z]+)[- ](\d\d)$", r"1 \1 \2", regex=True)
    with warnings.catch_warnings(action="ignore"):
        plain = pd.to_datetime(other, format="mixed", errors="coerce", utc=True).dt.tz_localize(
            None
        )
    plain = plain.fillna(pd.to_datetime(text + "-1", format="%G-W%V-%u", errors="coerce"))
    if numbers[0].isna().all():
        return {None: pd.DatetimeIndex(plain)}
    year = numbers[2] + np.select([numbers[2] < 69, numbers[2] < 100], [2000, 1900])
    return {
        order: pd.DatetimeIndex(
            pd.to_datetime(
                pd.DataFrame(
                    {"year": year, "month": numbers[int(order)], "day": numbers[1 - order]}
                ),
                errors="coerce",
            ).fillna(plain)
        )
        for order in (True, False)
    }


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
