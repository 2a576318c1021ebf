"""Melt a table whose columns are periods, such as years or months, into a row per period."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from varicast.errors import UserError, listed
from varicast.io.dates import looks_dated, month_number
from varicast.io.names import time_role
from varicast.io.numbers import to_numbers
from varicast.io.raw_table import RawTable, compact, distinct_names
from varicast.io.time_columns import find_time_columns
from varicast.io.times import CLOCK, as_numbers, holds_years, number_format

_LETTERS = {"d": "day", "w": "week", "m": "month", "q": "quarter", "h": "hour", "p": "period"}


class Periods(NamedTuple):
    role: str | None
    """As `time_role` names it; None for numbers that may as well count sensors."""
    labels: dict[str, str]
    """The period of each column."""
    prefix: str = ""


class Melted(NamedTuple):
    table: RawTable
    """The other columns as text, then the period, then the value."""
    time_columns: tuple[str, ...]


def find_periods(names: Sequence[str]) -> Periods | None:
    """The columns whose names are dates, times of day, months or consecutive numbers."""
    least = max(4, len(names) / 3)
    clocks = [name for name in names if ":" in name and re.fullmatch(CLOCK, name)]
    if len(clocks) >= least:
        return Periods("hour", {name: name for name in clocks})
    # R and others put a letter before a name that begins with a digit.
    plain = {name: re.sub(r"^[XY_](?=\d)| ?\[.*\]$", "", name) for name in names}
    if len(dated := {name: text for name, text in plain.items() if looks_dated(text)}) >= least:
        return Periods("date", dated)
    packed = {name: text for name, text in plain.items() if re.fullmatch(r"\d{6}(\d\d)?", text)}
    if len(packed) >= least and number_format(np.array([*packed.values()], float), "")[0] == "%":
        return Periods("date", packed)
    if sum(name.strip(".").isalpha() for name in names) >= 12:
        months = {name: str(number) for name in names if (number := month_number(name))}
        if len(set(months.values())) == len(months) >= max(10, least):
            return Periods("month", months)

    by_prefix: dict[str, dict[str, str]] = defaultdict(dict)
    for name, text in plain.items():
        if found := re.fullmatch(r"(\D*?)[ _.]?(\d{1,5})h?", text):
            by_prefix[found[1]][name] = found[2]
    prefix = max(by_prefix, key=lambda prefix: len(by_prefix[prefix]), default="")
    numbers = np.sort([int(number) for number in by_prefix[prefix].values()])
    if len(numbers) < least or (np.diff(numbers) == 1).mean() < 0.9:
        return None
    years = numbers[0] >= 1700 and numbers[-1] < 2200
    role = "year" if years else _LETTERS.get(prefix.casefold()) or time_role(prefix)
    return Periods(role, by_prefix[prefix], prefix.casefold())


def melt(
    table: RawTable, named_time: Sequence[str] | None, missing: Collection[str]
) -> Melted | None:
    """A row per cell of the period columns; None if the table has none."""
    if (periods := find_periods(table.names)) is None:
        return None
    # A column cuts across the series, and each of them may have a unit of its own.
    read = partial(to_numbers, missing=missing, one_unit=False)
    first = table.names[0]
    if first in periods.labels and read(table.frame[first][:20], ".") is None:
        # V1 holds the ids, and V2 is step 1.
        labels = dict(zip(list(periods.labels)[1:], periods.labels.values(), strict=False))
        periods = periods._replace(labels=labels)
    others = [name for name in table.names if name not in periods.labels]
    order = _time_order(periods, table.frame[others], named=bool(named_time))
    if order is None:
        return None
    period, time_columns = order

    values = np.empty((len(table.frame), len(periods.labels)))
    for index, name in enumerate(periods.labels):
        if (numbers := read(table.frame[name], table.mark)) is None:
            raise UserError(f"The columns are periods, but {name} holds text. Delete it.")
        values[:, index] = numbers
    # Rows after the last value are footnotes.
    values = values[: np.flatnonzero(np.r_[True, ~np.isnan(values).all(axis=1)])[-1]]
    rows, width = values.shape
    if not rows:
        raise UserError("The table holds no values.")
    columns = {}
    for name in others:
        codes, texts = table.labels(name)
        if any(texts) or not name.startswith("Unnamed: "):
            columns[name] = pd.Categorical.from_codes(codes[:rows], pd.Index(texts))
    if len(time_columns) == 1 and rows > 1:
        keys = pd.DataFrame(columns)
        if keys.empty or keys.duplicated().any():  # such series have only their place for a name
            columns["row"] = pd.Categorical([str(row + 1) for row in range(rows)])
    *_, period_name, value_name = distinct_names([*columns, period, "value"])
    codes, spellings = pd.factorize(pd.Index(periods.labels.values()))
    frame = pd.DataFrame(
        {name: column.repeat(width) for name, column in columns.items()}
        | {
            period_name: pd.Categorical.from_codes(np.tile(compact(codes, width), rows), spellings),
            value_name: values.ravel(),
        },
        copy=False,
    )
    if len(time_columns) > 1:  # such as 30 February
        frame = frame[frame[value_name].notna()]
    table.notes.append(f"Periods run across the columns: {listed(periods.labels, 3)}.")
    names = tuple(period_name if name is None else name for name in time_columns)
    return Melted(RawTable(frame, notes=table.notes), names)


def _time_order(
    periods: Periods, others: pd.DataFrame, *, named: bool
) -> tuple[str, tuple[str | None, ...]] | None:
    """A name for the periods, and the time's columns with None in their place.

    Returns None where the columns are variates after all.
    """
    role, count = periods.role, len(periods.labels)
    clocked = ":" in next(iter(periods.labels.values()))
    if role == "date":
        return "time", (None,)
    row_time = find_time_columns(others) if len(others.columns) else ()
    if row_time and others[row_time[0]].nunique() == 1 < len(others) and role == "year":
        row_time = ()  # such as the date of the export
    roles = [time_role(name) for name in row_time]
    if role == "year":
        for name in others.columns[:3]:  # months down the side
            months = others[name].astype(str).map(month_number, na_action="ignore").nunique()
            within = time_role(name) in ("quarter", "month", "week")
            if months == 12 or (within and (as_numbers(others[name]) <= 53).mean() > 0.5):
                return "year", (None, name)
        return None if row_time else ("time", (None,))
    if not row_time:
        if clocked or (role == "month" and not periods.prefix):
            raise UserError(
                f"The columns {listed(periods.labels, 3)} are periods, but no column gives their "
                "year or date. Add one, or set dataset.time_column=none to take them as variates."
            )
        labelled = len(others.columns) and others.iloc[:, 0].dtype.kind == "O"
        generic = periods.prefix in ("", "v", "f", "x") and count >= 12
        steps = role is not None and count >= 8
        return ("time", (None,)) if steps or (generic and labelled) else None

    # Bare numbers are periods only if there are just as many as the next larger period has.
    bare = not periods.prefix and role is None and not named
    if len(row_time) == 1 and holds_years(as_numbers(others[row_time[0]].iloc[:50])):
        part = {4: "quarter", 12: "month", 52: "week", 53: "week"}.get(count) if bare else role
        return (part, (*row_time, None)) if part in ("quarter", "month", "week") else None
    if roles[1:] == ["month"]:
        return ("day", (*row_time, None)) if count == 31 and (bare or role == "day") else None
    in_day = role in ("hour", "period") or (bare and count in (24, 48, 96))
    return ("hour", (*row_time, None)) if clocked or (in_day and count >= 24) else None
