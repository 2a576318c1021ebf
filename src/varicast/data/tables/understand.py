"""From a frame as it comes to a regular series, with an account of each decision."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.config.schema import TableOptions
from varicast.data.series import Layout, Series, find_names
from varicast.data.steps import Step
from varicast.data.tables.files import Sheet
from varicast.data.tables.grid import FEW_REPEATS, find_step, on_grid
from varicast.data.tables.numbers import to_numbers
from varicast.data.tables.sentinels import blank_sentinels
from varicast.data.tables.times import Times, find_time_columns, read_times
from varicast.errors import UserError

_COUNTER = re.compile(
    r"|#|no\.?|nr\.?|n|i|t|id|idx|index|row|row[ _]?(id|num\w*)|step|time|unnamed: \d+", re.I
)
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|mean|average", re.I)
_ID_NAME = re.compile(r"(\w+[ _])?id|series|sensor|station|site|device|meter|symbol|ticker", re.I)
_FOOTER_ROWS = 3


def _listed(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def understand(
    sheet: Sheet, options: TableOptions, known: Layout | None = None
) -> tuple[Series, list[str]]:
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
    id_name = _id_column(frame, times, time_names, options, known)
    if id_name and options.ids:
        written = _labels(frame[id_name])
        present = list(written.unique())
        wanted = written.isin(
            [present[i] for i in find_names(options.ids, present, "dataset.ids", "id")]
        )
        frame, times = frame[wanted], times and times.take(np.flatnonzero(wanted))

    offered = [name for name in frame.columns if name not in (*time_names, id_name)]
    if known:
        offered = [
            offered[i]
            for i in find_names(known.value_columns, offered, "The model needs all its inputs")
        ]
    columns = _numeric_columns(frame[offered], sheet, options, notes, keep_all=known is not None)
    named = (
        None if options.missing is None else [x for x in options.missing if not isinstance(x, str)]
    )
    notes += blank_sentinels(columns, named, customary_only=known is not None)

    values = np.empty((len(frame), len(columns)), order="F")
    blank = np.ones(len(frame), bool)
    for index, column in enumerate(columns.values()):
        values[:, index] = column
        if blank.any():
            blank &= ~np.isfinite(column)
    names = known.value_columns if known else tuple(columns)
    bare_ids = known.bare_ids if known else len(names) == 1
    day_first = times.day_first if times else None
    layout = Layout(time_names, id_name, names, day_first, bare_ids=bare_ids)
    if blank.all():
        raise UserError("The table holds no values.")
    if times is None:
        # Rows without any value are padding at either end, and missing readings in between.
        kept = slice(blank.argmin(), len(blank) - blank[::-1].argmin())
        series = Series(values[kept], names, None, layout=layout)
        notes.insert(0, f"No time column: rows are taken in file order ({len(series):,}).")
    else:
        labels = _labels(frame[id_name]).to_numpy() if id_name else None
        # Rows without values count as absent, but they still show the step.
        freq = known.freq if known else options.freq
        step = find_step(times, labels, freq, resample=not known or known.resampled)
        if blank.any():
            rows = np.flatnonzero(~blank)
            values, times, labels = (
                values[rows],
                times.take(rows),
                None if labels is None else labels[rows],
            )
        series = _dated(values, times, labels, step, layout, options, known, notes)
    return _with_missing_noted(series, notes), notes


def _labels(ids: pd.Series) -> pd.Series:
    """Ids as text. An empty row turns a column of whole numbers into fractions."""
    return ids.astype(str).fillna("").str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def _time_columns(
    frame: pd.DataFrame, options: TableOptions, known: Layout | None
) -> tuple[str, ...]:
    columns = list(frame.columns)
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
    untimed = np.isnat(times.ticks)
    if not untimed.any():
        return frame, times
    if untimed.all():
        raise UserError(
            f"Cannot read '{frame[names[0]].iloc[0]}' in column {names[0]} as a time. "
            "Write it like "
            "2024-01-31 12:00, or set dataset.time_column to another column or to none."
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


def _id_column(
    frame: pd.DataFrame,
    times: Times | None,
    time_names: Sequence[str],
    options: TableOptions,
    known: Layout | None,
) -> str | None:
    columns = list(frame.columns)
    if named := (known.id_column if known else options.id_column):
        if times is None:
            raise UserError(
                "dataset.id_column needs a time column, to set the series side by side."
            )
        return columns[find_names([named], columns, "dataset.id_column")[0]]
    texts = [
        str(n)
        for n, kind in frame.dtypes.items()
        if kind.kind not in "Mbiuf" and n not in time_names
    ]
    if options.ids:
        for name in texts:
            if times is not None and _labels(frame[name]).isin(options.ids).any():
                return name
        raise UserError(
            f"No column of text holds dataset.ids={list(options.ids)}. Set dataset.id_column."
        )
    if times is None:
        return None
    repeated = (
        np.zeros(len(frame), bool) if times.instants.is_unique else times.instants.duplicated()
    )
    if repeated.sum() <= max(2, FEW_REPEATS * len(frame)):
        # Series that are read at different moments take turns, and repeat no time.
        for name in filter(_ID_NAME.fullmatch, texts if known is None else ()):
            turns = _labels(frame[name]).to_numpy()[times.ticks.argsort()]
            if (turns[1:] != turns[:-1]).mean() > 0.5 and len(set(turns)) * 10 <= len(turns):
                return name
        return None
    if known:
        raise UserError(
            "Times repeat in this table, and the model was trained on one row per time."
        )
    for name in texts:
        pairs = pd.DataFrame({"id": frame[name].to_numpy(), "time": times.instants})
        if pairs["id"].nunique() * 10 <= len(frame) and pairs.duplicated().mean() <= FEW_REPEATS:
            return name
    raise UserError(
        f"{repeated.sum():,} rows repeat an earlier time, such as {times.local[repeated][0]}. "
        "If the "
        "table holds several series, set dataset.id_column; if the time of day has a column of "
        "its own, list both in dataset.time_column."
    )


def _numeric_columns(
    frame: pd.DataFrame, sheet: Sheet, options: TableOptions, notes: list[str], *, keep_all: bool
) -> dict[str, NDArray[np.float64]]:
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
        f"Left out ({reason}): {_listed(names)}." for reason, names in left_out.items() if names
    ]
    if not columns:
        raise UserError(
            f"There is no column of numbers. The others: {_listed(map(str, frame.columns))}."
        )
    return columns


def _counts_rows(values: NDArray[np.float64]) -> bool:
    """In any order, and even if some rows were deleted."""
    numbers = np.sort(values[~np.isnan(values)])
    steps = np.diff(numbers)
    return len(steps) > 0 and numbers[0] % 1 == 0 and (steps == 1).mean() > 0.9


def _dated(
    values: NDArray[np.float64],
    times: Times,
    labels: np.ndarray | None,
    step: tuple[Step, bool],
    layout: Layout,
    options: TableOptions,
    known: Layout | None,
    notes: list[str],
) -> Series:
    codes, names = None, layout.value_columns
    if labels is not None:
        codes, ids = pd.factorize(labels, sort=True)
        if not ids[0]:
            raise UserError(
                f"The row of {times.local[codes == 0][0]} has values but no {layout.id_column}."
            )
        if known is None:
            _require_overlap(times, labels)
        names = tuple(layout.variate(series, column) for series in ids for column in names)
        notes.append(f"{len(ids)} series, by {layout.id_column}: {_listed(ids)}.")
    grid = on_grid(values, times, codes, *step, options.max_gap)
    order = {True: ", day first", False: ", month first", None: ""}[times.day_first]
    local = grid.times.local
    notes.insert(
        0,
        f"Time: {' + '.join(layout.time_columns)}{order}; step {step[0].name}, "
        f"{local[0]} to {local[-1]}.",
    )
    notes += grid.notes
    layout = replace(layout, freq=step[0].name, resampled=not step[1])
    return Series(grid.values, names, grid.times.instants, local, grid.breaks, layout)


def _require_overlap(times: Times, labels: np.ndarray) -> None:
    spans = pd.Series(times.local).groupby(labels).agg(["min", "max"])
    if spans["min"].max() > spans["max"].min():
        shown = _listed(
            f"{name} {span['min']:%Y-%m-%d} to {span['max']:%Y-%m-%d}"
            for name, span in spans.iterrows()
        )
        raise UserError(
            f"The series share no period ({shown}). Choose some that do, with dataset.ids=[a,b]."
        )


def _with_missing_noted(series: Series, notes: list[str]) -> Series:
    counts = {}
    for name, column in zip(series.columns, series.values.T, strict=True):
        if not np.isfinite(column.sum()):
            absent = ~np.isfinite(column)
            counts[name] = int(absent.sum())
    if counts:
        series = replace(series, values=np.where(np.isfinite(series.values), series.values, np.nan))
        shown = _listed(f"{name} {count:,}" for name, count in counts.items())
        notes.append(f"Missing cells, carried forward as inputs and never scored: {shown}.")
    return series
