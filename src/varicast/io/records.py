"""Interpret a table's cells: a time, a series and some values for each row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.config.schema import TableOptions
from varicast.errors import UserError, listed
from varicast.io.ids import Ids, read_ids
from varicast.io.numbers import MISSING, to_numbers
from varicast.io.raw_table import RawTable, cell_text
from varicast.io.schema import TableSchema, find_names
from varicast.io.times import Times, read_times, require_one_day_order, require_plausible

Columns = dict[str, NDArray[np.float64]]

_FOOTER_ROWS = 3
_NO_LABEL = MISSING - {"none", "nil", "-", "na"}


@dataclass(frozen=True)
class Records:
    """The rows of a table, in file order, with what has been read of them so far."""

    table: RawTable
    times: Times | None = None
    ids: Ids | None = None

    @property
    def notes(self) -> list[str]:
        return self.table.notes

    def rows(self, kept: NDArray[np.bool_]) -> Self:
        return replace(
            self,
            table=self.table.rows(kept),
            times=self.times and self.times.take(kept),
            ids=self.ids and self.ids.take(kept),
        )


def missing_words(options: TableOptions) -> list[str]:
    return [word for word in options.missing or () if isinstance(word, str)]


def missing_numbers(options: TableOptions) -> list[float] | None:
    if options.missing is None:
        return None
    return [code for code in options.missing if not isinstance(code, str)]


def target_columns(names: Sequence[str], options: TableOptions) -> tuple[str, ...]:
    """Those of the value columns that a run's `dataset.target` names, or else all but the known."""
    named, future = (
        {word.casefold() for word in getattr(options, key, None) or ()}
        for key in ("target", "future")
    )
    targets = [name for name in names if name.casefold() in named]
    return tuple(targets or (name for name in names if name.casefold() not in future))


def blank_rows(columns: Columns, names: Sequence[str]) -> NDArray[np.bool_]:
    """The rows without any value. They count as absent, but they still show the step."""
    blank = ~np.isfinite(columns[names[0]])
    for name in names[1:]:
        if not blank.any():
            break
        blank &= ~np.isfinite(columns[name])
    if blank.all():
        raise UserError("The table holds no values.")
    return blank


def with_times(
    table: RawTable, schema: TableSchema, options: TableOptions
) -> tuple[Records, TableSchema]:
    """Read the schema's time columns, and keep the rows that are data."""
    if not schema.time_columns:
        return Records(table), schema
    times, schema = read_times(table.frame, schema, options.day_first)
    if options.timezone and times.zone:
        times = times.in_zone(options.timezone)
    records = Records(table, times)
    if (untimed := times.codes < 0).any():
        _require_no_data(table, untimed, schema.time_columns)
        records = records.rows(~untimed)
    for check in (require_one_day_order, require_plausible):
        check(records.times or times, records.table.frame.index)
    return records, schema


def _require_no_data(table: RawTable, untimed: NDArray[np.bool_], names: Sequence[str]) -> None:
    """Refuse rows without a time, unless they are empty, a repeated header or a footer."""
    frame = table.frame
    if untimed.all():
        written = " ".join(str(frame[name].iloc[0]) for name in names)
        raise UserError(
            f"Cannot read '{written[:60]}' in column {' + '.join(names)} as a time. Write it like "
            "2024-01-31 12:00, with its full year, or set dataset.time_column to another column "
            "or to none."
        )
    others = frame[untimed].drop(columns=list(names)).astype(str)
    has_values = others.apply(lambda cells: cells.str.contains(r"\d") & (cells != cells.name)).any(
        axis=1
    )
    reordered = others.isin(list(others.columns)) & (others != list(others.columns))
    if reordered.any(axis=None):
        raise UserError("A second header lists the columns in another order. Split the file there.")
    last_timed = frame.index[~untimed][-1]
    for number, row in enumerate(has_values.index[has_values]):
        written = " ".join(cell_text(x) for x in frame.loc[row, list(names)] if pd.notna(x))
        if row < last_timed or number >= _FOOTER_ROWS or re.search(r"\d", written):
            raise UserError(
                f"Data row {row + 1} has values, but '{written}' is not a time. "
                "Correct or delete it."
            )
        table.notes.append(f"Skipped the closing row '{written}', which has no time.")


def with_ids(
    records: Records, names: Sequence[str], wanted: Sequence[str] | None, *, lenient: bool = False
) -> Records:
    """Read the id columns, and keep the `wanted` series. If `lenient`, some may be absent."""
    if not names:
        return records
    ids = read_ids(records.table, names)
    records = replace(records, ids=ids)
    if not wanted:
        return records
    present = ids.names
    folded = {name.casefold() for name in present}
    absent = [name for name in wanted if name.casefold() not in folded]
    if lenient and 0 < len(absent) < len(wanted):
        records.notes.append(f"Not in this table: {listed(absent)}.")
        wanted = [name for name in wanted if name not in absent]
    return records.rows(np.isin(ids.codes, find_names(wanted, present, "dataset.ids", "id")))


def category_labels(table: RawTable, name: str) -> tuple[str, ...]:
    """The labels of a column of text. Many empty cells, as beside holidays' names, are one too."""
    codes, names = table.labels(name)
    labels = sorted(label for label in names if label.casefold() not in _NO_LABEL)
    often_empty = "" in names and (codes == names.index("")).mean() > 0.2
    return ("", *labels) if often_empty else tuple(labels)


def category_codes(table: RawTable, name: str, labels: Sequence[str]) -> NDArray[np.float64]:
    """Each cell's index in `labels`; NaN for an empty cell and for a label that is new."""
    codes, names = table.labels(name)
    index = {label.casefold(): code for code, label in enumerate(labels)}
    index |= {label: code for code, label in enumerate(labels)}
    found = np.array([index.get(n, index.get(n.casefold(), np.nan)) for n in names], float)
    unknown = (n for n, code in zip(names, found, strict=True) if np.isnan(code))
    if new := [label for label in unknown if label.casefold() not in _NO_LABEL]:
        table.notes.append(f"Not seen in training, so read as missing: {name} {listed(new)}.")
    return found[codes]


def read_columns(
    table: RawTable, names: Sequence[str], schema: TableSchema, options: TableOptions
) -> Columns:
    """Read columns that the schema names, which the table may spell in another letter case."""
    if not names:
        return {}
    places = find_names(names, table.names, "The model needs all its inputs")
    # A slice of the columns costs less than a list of them.
    adjoining = places == list(range(places[0], places[-1] + 1))
    frame = table.frame.iloc[:, slice(places[0], places[-1] + 1) if adjoining else places]
    if not schema.categories and set(frame.dtypes.to_numpy()) == {np.dtype(float)}:
        return dict(zip(names, frame.to_numpy().T, strict=True))  # a served forecast's path
    columns = {}
    for name, (written, cells) in zip(names, frame.items(), strict=True):
        if name in schema.categories:
            columns[name] = category_codes(table, str(written), schema.categories[name])
        elif (values := to_numbers(cells, table.mark, missing_words(options))) is not None:
            columns[name] = values
        else:
            raise UserError(f"Column {name} holds text, and the model needs its numbers.")
    return columns
