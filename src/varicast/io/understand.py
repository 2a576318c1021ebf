"""From a frame as it comes to a regular series, with an account of each decision."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.config.schema import TableOptions
from varicast.errors import UserError, listed
from varicast.io.grid import Spacing, find_step, on_grid
from varicast.io.long_format import find_id_column, id_labels, require_overlap
from varicast.io.numbers import to_numbers
from varicast.io.panel import Panel
from varicast.io.schema import TableSchema, find_names
from varicast.io.sentinels import blank_sentinels
from varicast.io.sheet import Sheet
from varicast.io.times import Times, find_time_columns, read_times

_COUNTER = re.compile(
    r"|#|no\.?|nr\.?|n|i|t|id|idx|index|row|row[ _]?(id|num\w*)|step|time|unnamed: \d+", re.I
)
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|mean|average", re.I)
_FOOTER_ROWS = 3


def understand(
    sheet: Sheet, options: TableOptions, known: TableSchema | None = None
) -> tuple[Panel, list[str]]:
    """`known` is how the training data was read, when this is new data for a trained model."""
    frame, notes = sheet.frame, list(sheet.notes)
    if frame.empty:
        raise UserError("The table has no rows.")
    time_names = _time_columns(frame, options, known)
    times = None
    if time_names:
        times = read_times(frame, time_names, options.day_first, known.day_first if known else None)
        frame, times = _drop_untimed(frame, times, time_names, notes)
        if options.timezone and times.instants.tz:
            instants = times.instants.tz_convert(options.timezone)
            times = Times(instants.tz_localize(None), instants, times.day_first)
    elif any(_TOTAL.fullmatch(str(cell).strip()) for cell in frame.iloc[-1]):
        frame = frame.iloc[:-1]
        notes.append("Skipped the closing row, a total.")
    id_name = find_id_column(frame, times, time_names, options, known)
    if id_name and options.ids:
        written = id_labels(frame[id_name])
        present = list(written.unique())
        wanted = written.isin(
            [present[i] for i in find_names(options.ids, present, "dataset.ids", "id")]
        )
        frame, times = frame[wanted], times and times.take(np.flatnonzero(wanted))

    offered = [name for name in frame.columns.tolist() if name not in (*time_names, id_name)]
    if known:
        offered = [
            offered[i]
            for i in find_names(known.value_columns, offered, "The model needs all its inputs")
        ]
    cells = frame[offered]
    columns = _numeric_columns(cells, sheet, options, notes, keep_all=known is not None)
    named = (
        None if options.missing is None else [x for x in options.missing if not isinstance(x, str)]
    )
    sentinels, remarks = blank_sentinels(columns, named, known)
    notes += remarks

    values = _matrix(cells, columns)
    blank = np.ones(len(frame), bool)
    for column in columns.values():
        if not blank.any():
            break
        blank &= ~np.isfinite(column)
    names = known.value_columns if known else tuple(columns)
    bare_ids = known.bare_ids if known else len(names) == 1
    day_first = times.day_first if times else None
    layout = TableSchema(
        time_names,
        day_first=day_first,
        id_columns=(id_name,) if id_name else (),
        layout="wide",
        value_columns=names,
        bare_ids=bare_ids,
        sentinels=sentinels,
    )
    if blank.all():
        raise UserError("The table holds no values.")
    if times is None:
        # Rows without any value are padding at either end, and missing readings in between.
        kept = slice(blank.argmin(), len(blank) - blank[::-1].argmin())
        series = Panel(values[kept], names, None, schema=layout)
        notes.insert(0, f"No time column: rows are taken in file order ({len(series):,}).")
    else:
        labels = id_labels(frame[id_name]).to_numpy() if id_name else None
        # Rows without values count as absent, but they still show the step.
        freq = known.freq if known else options.freq
        spacing = find_step(times, labels, freq, resample=not known or known.resampled)
        if blank.any():
            rows = np.flatnonzero(~blank)
            values, times, labels = (
                values[rows],
                times.take(rows),
                None if labels is None else labels[rows],
            )
        series = _dated(values, times, labels, spacing, layout, options, known, notes)
    return _with_missing_noted(series, notes), notes


def _time_columns(
    frame: pd.DataFrame, options: TableOptions, known: TableSchema | None
) -> tuple[str, ...]:
    columns = frame.columns.tolist()
    if options.time_column == ("none",) or (known and known.freq is None):
        return ()
    folded = {name.casefold() for name in columns}
    if options.time_column and (
        not known or all(n.casefold() in folded for n in options.time_column)
    ):
        return tuple(
            columns[i] for i in find_names(options.time_column, columns, "dataset.time_column")
        )
    if known and set(known.time_columns) <= set(columns):
        return known.time_columns
    found = find_time_columns(frame)
    if known and not found:
        raise UserError("The model was trained on dated rows, and this table has no time column.")
    return found


def _drop_untimed(
    frame: pd.DataFrame, times: Times, names: Sequence[str], notes: list[str]
) -> tuple[pd.DataFrame, Times]:
    """Leave out empty rows, repeated headers and a footer. Any other row needs its time."""
    untimed = np.isnat(times.stamps)
    if not untimed.any():
        return frame, times
    if untimed.all():
        raise UserError(
            f"Cannot read '{frame[names[0]].iloc[0]}' in column {names[0]} as a time. "
            "Write it like 2024-01-31 12:00, or set dataset.time_column to another column or "
            "to none."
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
        written = " ".join(str(cell) for cell in frame.loc[row, list(names)] if pd.notna(cell))
        if row < last_timed or number >= _FOOTER_ROWS or re.search(r"\d", written):
            raise UserError(
                f"Data row {row + 1} has values, but '{written}' is not a time. "
                "Correct or delete it."
            )
        notes.append(f"Skipped the closing row '{written}', which has no time.")
    return frame[~untimed], times.take(np.flatnonzero(~untimed))


def _numeric_columns(
    frame: pd.DataFrame, sheet: Sheet, options: TableOptions, notes: list[str], *, keep_all: bool
) -> dict[str, NDArray[np.float64]]:
    if keep_all and all(kind == np.float64 for kind in frame.dtypes):  # a served forecast's path
        return dict(zip(frame.columns.tolist(), frame.to_numpy().T, strict=True))
    words = [word for word in options.missing or () if isinstance(word, str)]
    columns: dict[str, NDArray[np.float64]] = {}
    left_out: dict[str, list[str]] = {"text": [], "empty": [], "row counter": []}
    for label, cells in frame.items():
        name, values = str(label), to_numbers(cells, sheet.mark, words)
        if values is None and keep_all:
            raise UserError(f"Column {name} holds text, and the model needs its numbers.")
        if values is None:
            left_out["text"].append(name)
        elif not keep_all and np.isnan(values[0]) and np.isnan(values).all():
            left_out["empty"] += [] if name.startswith("Unnamed: ") else [name]
        elif not keep_all and _COUNTER.fullmatch(name) and _counts_rows(values):
            left_out["row counter"].append(name)
        else:
            columns[name] = values
    notes += [
        f"Left out ({reason}): {listed(names)}." for reason, names in left_out.items() if names
    ]
    if not columns:
        raise UserError(
            f"There is no column of numbers. The others: {listed(map(str, frame.columns))}."
        )
    return columns


def _matrix(frame: pd.DataFrame, columns: dict[str, NDArray[np.float64]]) -> NDArray[np.float64]:
    """[rows, columns]. Where they are still the frame's own floats, that takes no copy."""
    own = frame if len(columns) == frame.shape[1] else frame[list(columns)]
    if all(kind == np.float64 for kind in own.dtypes):
        whole = own.to_numpy()
        if all(np.may_share_memory(column, whole) for column in columns.values()):
            return whole
    return np.stack(list(columns.values())).T


def _counts_rows(values: NDArray[np.float64]) -> bool:
    """In any order, and even if some rows were deleted."""
    numbers = np.sort(values[~np.isnan(values)])
    steps = np.diff(numbers)
    return len(steps) > 0 and numbers[0] % 1 == 0 and (steps == 1).mean() > 0.9


def _dated(
    values: NDArray[np.float64],
    times: Times,
    labels: np.ndarray | None,
    spacing: Spacing,
    layout: TableSchema,
    options: TableOptions,
    known: TableSchema | None,
    notes: list[str],
) -> Panel:
    codes, names = None, layout.value_columns
    if labels is not None:
        codes, ids = pd.factorize(labels, sort=True)
        if not ids[0]:
            raise UserError(
                f"The row of {times.local[codes == 0][0]} has values but no {layout.id_columns[0]}."
            )
        if known is None:
            require_overlap(times, labels)
        names = tuple(layout.variate(series, column) for series in ids for column in names)
        notes.append(f"{len(ids)} series, by {layout.id_columns[0]}: {listed(ids)}.")
    grid = on_grid(values, times, codes, spacing, options.max_gap)
    order = {True: ", day first", False: ", month first", None: ""}[times.day_first]
    local = grid.times.local
    notes.insert(
        0,
        f"Time: {' + '.join(layout.time_columns)}{order}; step {spacing.step.name}, "
        f"{local[0]} to {local[-1]}.",
    )
    notes += grid.notes
    layout = replace(layout, freq=spacing.step.name, resampled=not spacing.regular)
    return Panel(grid.values, names, grid.times.instants, local, grid.breaks, layout)


def _with_missing_noted(series: Panel, notes: list[str]) -> Panel:
    counts = {}
    for name, column in zip(series.columns, series.values.T, strict=True):
        if not np.isfinite(column.sum()):
            absent = ~np.isfinite(column)
            counts[name] = int(absent.sum())
    if counts:
        series = replace(series, values=np.where(np.isfinite(series.values), series.values, np.nan))
        shown = listed(f"{name} {count:,}" for name, count in counts.items())
        notes.append(f"Missing cells, carried forward as inputs and never scored: {shown}.")
    return series
