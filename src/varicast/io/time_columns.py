"""Find the columns that hold a table's time."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from varicast.io import dates
from varicast.io.names import is_counter_name, is_id_name, mentions_date, mentions_time, time_role
from varicast.io.times import (
    CLOCK,
    as_numbers,
    holds_times_of_day,
    holds_years,
    number_format,
    sample_cells,
)

_HEAD = 200_000
"""Rows that show the order of a column."""


def find_time_columns(frame: pd.DataFrame, values: Collection[str] = ()) -> tuple[str, ...]:
    """The columns that together give each row's time; empty only if nothing looks like time.

    Dates come first, then dates written as numbers, then integer clocks. `values` are columns
    that are known to be data.
    """
    kinds = {str(name): kind.kind for name, kind in frame.dtypes.items()}
    clocks = [
        name for name, kind in kinds.items() if kind in "Om" and holds_times_of_day(frame[name])
    ]
    stamps = [name for name, kind in kinds.items() if kind == "M"]
    for name in (name for name, kind in kinds.items() if kind == "O" and name not in clocks):
        cells = sample_cells(frame[name])
        if 2 * sum(map(dates.looks_dated, cells)) > len(cells):
            # 18.00.00 is a time of day beside a date, and 01.02.24 is a date.
            dotted = stamps and all(re.fullmatch(CLOCK, cell) for cell in cells)
            (clocks if dotted else stamps).append(name)
    # Of several, such as the time of a reading and the date of the export, the one that varies.
    stamps.sort(key=list(kinds).index)
    counts = {name: frame[name].iloc[:: 1 + len(frame) // 5003].nunique() for name in stamps}
    stamp = max(counts, key=counts.__getitem__, default=None)
    if stamp and counts[stamp] > 1:
        free = frame[[name for name in kinds if name == stamp or name not in values]]
        return (stamp, *_time_of_day_columns(free, [stamp], clocks))

    others = [name for name in kinds if name not in (*stamps, *clocks, *values)]
    formats = {name: form for name in others if (form := _date_format(frame[name]))}
    if packed := [name for name, form in formats.items() if form != "%Y"]:
        date = max(packed, key=lambda name: frame[name].nunique())
        return (date, *_time_of_day_columns(frame, [date], clocks))
    if formats:
        parts = _finer_parts(frame, min(formats, key=lambda name: time_role(name) != "year"))
        daily = len(parts) == 3 or time_role(parts[-1]) in ("day", "doy")
        return (*parts, *(_time_of_day_columns(frame, parts, clocks) if daily else ()))
    if counting := [name for name in others if _is_integer_clock(frame, name)]:
        return (max(counting, key=lambda name: frame[name].nunique()),)
    if stamp:
        return (stamp, *_time_of_day_columns(frame, [stamp], clocks))
    # Reading these fails with the cause, which is better than taking the rows in file order.
    unread = [name for name in others if kinds[name] == "O" and _resembles_time(frame[name])]
    return tuple((clocks or unread)[:1])


def _resembles_time(column: pd.Series) -> bool:
    """Whether the name, or cells such as `01/05` and `March`, suggest a time."""
    cells = sample_cells(column)
    if time_role(str(column.name)) not in (None, "step"):
        return bool(cells)
    alike = (
        re.fullmatch(r"\d\d?[-/]\d\d?|\d\d\.\d\d\.", x) or dates.month_number(x) for x in cells
    )
    return 2 * sum(map(bool, alike)) > len(cells) and column.nunique() >= 12


def _distinct_numbers(column: pd.Series) -> np.ndarray:
    numbers = as_numbers(pd.Series(column.unique()))
    return np.unique(numbers[~np.isnan(numbers)])


def is_mostly_monotonic(column: pd.Series) -> bool:
    """Whether the numbers mostly rise, or mostly fall. They may start again for each series."""
    moves = np.diff(as_numbers(column.iloc[:_HEAD]))
    up, down = (moves > 0).sum(), (moves < 0).sum()
    return bool(up + down >= 2 and max(up, down) >= 0.8 * (up + down))


def _share_of_usual_gaps(times: np.ndarray) -> float:
    """The share of gaps that are about as long as the usual one."""
    gaps = np.diff(times).astype(float)
    return float((np.abs(gaps / np.median(gaps) - 1) < 0.15).mean()) if len(gaps) else 0


def _date_format(column: pd.Series) -> str | None:
    """The format in which a column of numbers holds dates, or None.

    The less its name suggests a time, the more evenly spaced the dates must be.
    """
    name = str(column.name)
    named = time_role(name) is not None or mentions_time(name) or mentions_date(name)
    head = as_numbers(column.iloc[:20])
    head = head[np.isfinite(head)]
    if not len(head) or not (named or (head.min() >= 1700 and not (head % 1).any())):
        return None
    numbers = _distinct_numbers(column)
    if (form := number_format(numbers, name)) == "number":
        return None
    if form == "%Y" and time_role(name) == "year":
        return form
    times = dates.from_numbers(numbers[:5000], form)
    even = _share_of_usual_gaps(times[~np.isnat(times)])
    if time_role(name) not in (None, "step") and even > 0.3:
        return form
    if form.startswith("%Y%m%d") and len(numbers) >= 8 and even > 0.5:
        return form
    if len(numbers) < 5 or (form == "%Y" and (np.diff(numbers) == 1).mean() < 0.9):
        return None
    shown = even > (0.3 if named else 0.8) and not is_id_name(name)
    return form if shown and is_mostly_monotonic(column) else None


def _finer_parts(frame: pd.DataFrame, year: str) -> list[str]:
    """The year, and the columns that divide it down to days."""
    columns = frame.columns.tolist()
    by_role = {time_role(name): name for name in reversed(columns)}
    if "month" not in by_role:  # months by their names, or by their place beside the year
        following = columns[columns.index(year) + 1 :][:1]
        for name, kind in frame.dtypes.items():
            cells = sample_cells(frame[name]) if kind.kind == "O" else []
            if cells and 2 * sum(bool(dates.month_number(cell)) for cell in cells) > len(cells):
                by_role["month"] = str(name)
        for name in following:
            if (
                not time_role(name)
                and not is_id_name(name)
                and _counts_in_cycles(frame[name], [12])
            ):
                by_role.setdefault("month", name)
    for roles in map(str.split, ("month day", "doy", "week", "month", "quarter", "half", "day")):
        names = [by_role[role] for role in roles if role in by_role]
        if len(names) == len(roles) and len(_distinct_numbers(frame[names[-1]])):
            return [year, *names]
    period = by_role.get("period")
    return (
        [year, period] if period and not holds_years(_distinct_numbers(frame[period])) else [year]
    )


def _counts_in_cycles(column: pd.Series, counts: Collection[int]) -> bool:
    """Whether the column counts, again and again, up to one of `counts`."""
    if column.dtype.kind not in "iuf" or (column.iloc[:20] % 1 > 0).any():
        return False
    numbers = _distinct_numbers(column.iloc[:_HEAD])
    return len(numbers) in counts and numbers[-1] <= len(numbers) and is_mostly_monotonic(column)


def _time_of_day_columns(frame: pd.DataFrame, date: list[str], clocks: list[str]) -> list[str]:
    """The columns that divide the days of `date`."""
    if any(
        re.search(r"\d:\d\d", cell.replace("00:00:00", "")) for cell in sample_cells(frame[date[0]])
    ):
        return []
    others = [name for name in frame.columns.tolist() if name not in date]
    by_role = {time_role(name): name for name in reversed(others)}
    named = [name for name in clocks if time_role(name)]
    if named or not frame[date].iloc[:: 1 + len(frame) // _HEAD].duplicated().any():
        return named[:1]
    if varying := [name for name in clocks if frame[name].nunique() > 1]:
        return varying[:1]
    if "hour" in by_role:
        return [by_role[role] for role in ("hour", "minute", "second") if role in by_role]
    for name in others:
        if time_role(name) == "time" and frame[name].dtype.kind != "M":
            numbers = _distinct_numbers(frame[name])
            if len(numbers) > 1 and numbers[-1] <= 2400 and is_mostly_monotonic(frame[name]):
                return [name]
        day_parts = (24, 25, 48, 50, 96, 100) if time_role(name) == "period" else (24, 48, 96)
        unnamed = time_role(name) in (None, "period") and not is_id_name(name)
        if unnamed and _counts_in_cycles(frame[name], day_parts):
            return [name]
    return []


def _is_integer_clock(frame: pd.DataFrame, name: str) -> bool:
    """Whether a column counts time in plain numbers."""
    column, role = frame[name], time_role(name)
    if role or mentions_time(name):
        numbers = _distinct_numbers(column)
        if len(numbers) < 3:
            return False
        even = _share_of_usual_gaps(numbers)
        if role in ("date", "time", "period"):  # these may be shuffled, or uneven
            return is_mostly_monotonic(column) or (even > 0.9 and len(numbers) >= 10)
        return even > 0.7 and is_mostly_monotonic(column)
    # Under any other name, it must count up and start again exactly where a label changes.
    if column.dtype.kind not in "iuf" or column.iloc[:3].diff().tolist()[1:] != [1, 1]:
        return False
    restarts = column.iloc[:_HEAD].diff()[1:] <= 0
    labels = (
        frame[other].iloc[:_HEAD]
        for other, kind in frame.dtypes.items()
        if kind.kind == "O" or (is_id_name(str(other)) and not is_counter_name(str(other)))
    )
    return (
        bool(restarts.any())
        and is_mostly_monotonic(column)
        and any((label != label.shift())[1:].equals(restarts) for label in labels)
    )
