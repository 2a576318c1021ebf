"""Arrange a table's rows as a panel of regular series."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.config.schema import TableOptions
from varicast.errors import UserError, listed
from varicast.io.grid import Grid, on_grid
from varicast.io.ids import Ids, few_repeats
from varicast.io.panel import Panel
from varicast.io.records import Columns, Records, target_columns
from varicast.io.schema import TableSchema
from varicast.io.spacing import infer_step, keeps_to, usual_gap
from varicast.io.steps import Count, Step
from varicast.io.times import Times
from varicast.io.zeros import extended_to_present, refuse_omitted_zeros, zeros_in_gaps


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


def choose_step(
    records: Records, blank: NDArray[np.bool_], schema: TableSchema, freq: str | None
) -> TableSchema:
    """Add the step to the schema: `freq`, or the one that the longest series has."""
    times, ids = records.times, records.ids
    if times is None:
        return schema
    own = times if ids is None else times.take(ids.codes == np.bincount(ids.codes).argmax())
    observed = times.take(~blank) if blank.any() else times
    if ids is None:
        _require_few_repeats(len(times.codes) - len(times.instants), times, schema)
    if freq is None:
        try:
            step = infer_step(own, observed)
        except UserError:  # a series with few rows may still be on the step of all together
            if ids is None or len(own.instants) == len(times.instants):
                raise
            step = infer_step(times, observed)
        regular = True
    else:
        step = Step(freq)
        if isinstance(step, Count) == times.dated:
            kind = "dates" if times.dated else "plain numbers"
            raise UserError(
                f"The times are {kind}, which do not fit a step of {freq}. Leave dataset.freq "
                "out; dataset.period gives an integer clock its season."
            )
        regular = keeps_to(step, own, observed) or bool(ids and keeps_to(step, times, observed))
        trained = schema.freq is not None
        length = float(freq) if isinstance(step, Count) else step.length
        regular = regular or bool(schema.zero_filled and usual_gap(own) >= length)
        if not regular and ((trained and not schema.resampled) or usual_gap(own) > 1.1 * length):
            whose = "the model's" if trained else "dataset.freq"
            found = infer_step(own, observed).name
            remedy = f" To average it, add dataset.freq={freq}." if usual_gap(own) < length else ""
            raise UserError(f"The data has a step of {found}, and {whose} is {freq}.{remedy}")
    if regular and schema.pivoted:  # the other series may be read at other moments
        positions = step.positions(times.clock(step), own.clock(step)[0])
        astray = (np.abs(positions - positions.round()) > 0.25) & ~step.closed(times.clock(step))
        regular = bool(np.isin(times.instants[astray], own.instants).all())
    elif regular and ids is not None and freq is None:
        _require_one_step(step, times, ids)
    return replace(schema, freq=step.name, resampled=not regular)


def _require_one_step(step: Step, times: Times, ids: Ids) -> None:
    """Refuse a panel whose typical series has a longer step than its longest series."""
    lengths = np.bincount(ids.codes)
    typical = np.argsort(lengths)[(len(lengths) - 1) // 2]
    clock = times.take(ids.codes == typical).clock(step)
    gaps = np.diff(step.positions(clock, clock[0]))
    if len(gaps) >= 8 and gaps.min() > 1.5 and gaps.max() < 1.2 * gaps.min():
        names = ids.names
        raise UserError(
            f"The series differ in step: {names[lengths.argmax()]} has {step.name}, and "
            f"{names[typical]} a longer one. Set dataset.freq to the longer one, or split the file."
        )


def _require_few_repeats(repeats: int, times: Times, schema: TableSchema) -> None:
    if repeats <= few_repeats(len(times.codes)):
        return
    if schema.id_columns:
        raise UserError(
            f"{repeats:,} rows repeat a time within their {' and '.join(schema.id_columns)}. "
            "List in dataset.id_column all the columns that tell series apart, or sum such rows."
        )
    example = times.shown(int((np.bincount(times.codes) > 1).argmax()))
    remedy = (
        "The model was trained on one row per time."
        if schema.freq
        else "If the table holds several series, set dataset.id_column; if the time has further "
        "columns, list all in dataset.time_column, or set it to none."
    )
    raise UserError(
        f"{repeats:,} rows repeat an earlier {' + '.join(schema.time_columns)}, such as "
        f"{example}. {remedy}"
    )


def arrange(
    records: Records,
    columns: Columns,
    schema: TableSchema,
    options: TableOptions,
    *,
    training: bool,
) -> Panel:
    """Sort and grid the rows, and add to the records' notes what that took."""
    times, ids, notes = records.times, records.ids, records.notes
    blank = blank_rows(columns, schema.value_columns)
    values = _matrix(records.table.frame, {name: columns[name] for name in schema.value_columns})
    if times is None and ids is None:
        # Rows without any value are padding at either end, and missing readings in between.
        values = values[blank.argmin() : len(blank) - blank[::-1].argmin()]
        notes.insert(0, f"No time column: rows are taken in file order ({len(values):,}).")
        return _with_missing_noted(Panel(values, schema.value_columns, None, schema=schema), notes)

    step = Step(schema.freq or "1")
    if times is None:
        assert ids is not None
        rows = pd.Series(ids.codes).groupby(ids.codes).cumcount().to_numpy()
        numbers = np.arange(rows.max() + 1)
        times = Times(rows, numbers, numbers)
    dropped = blank
    closed = step.closed(times.clock(step))
    if closed.any() and not (schema.resampled and step.averages_closed):
        dropped = blank | closed[times.codes]
        if len(strays := times.codes[dropped & ~blank]):
            notes.append(
                f"Left out {len(strays):,} row(s) outside the usual opening times, such as "
                f"{times.shown(strays[-1])}. Set dataset.freq to keep them."
            )
    static = {name: columns[name] for name in schema.static_columns}
    if dropped.any():
        kept = ~dropped if ids is None else _kept_rows(dropped, ids, schema, notes)
        values = np.where(dropped[kept, None], np.nan, values[kept])
        times, ids = times.take(kept), ids and ids.take(kept)
        static = {name: column[kept] for name, column in static.items()}

    names = schema.value_columns
    if ids is not None:
        labels = ids.names
        if "" in labels:
            when = times.shown(times.codes[(ids.codes == labels.index("")).argmax()])
            raise UserError(f"The row of {when} has values but no {schema.id_columns[0]}.")
        if schema.pivoted:
            order = np.argsort(np.array(labels, object))
            labels = [labels[index] for index in order]
            ids = Ids(np.argsort(order)[ids.codes], ids.frame.iloc[order])
            names = tuple(schema.variate(label, name) for label in labels for name in names)
            if training:
                _require_overlap(times, ids)
        notes.append(
            f"{len(labels):,} series, by {', '.join(schema.id_columns)}: {listed(labels)}."
        )
    grid = _gridded(values, times, ids, schema, names, options.max_gap)
    if training and options.gaps is None:
        targets = _variates_of(target_columns(schema.value_columns, options), names, schema)
        refuse_omitted_zeros(grid, targets, names)
    if not schema.format1:
        _require_few_repeats(grid.counts["repeated"], times, schema)

    index, local = _indexes(grid.clock, times, step) if schema.freq else (None, None)
    panel = Panel(grid.values, names, index, local, tuple(grid.breaks.tolist()), schema)
    if ids is not None and not schema.pivoted:
        attributes = {name: _per_series(name, x, ids, times, notes) for name, x in static.items()}
        panel = replace(
            panel,
            offsets=np.r_[0, grid.lengths.cumsum()],
            ids=ids.frame,
            static=pd.DataFrame(attributes, ids.frame.index),
        )
    _describe(grid, times, schema, options.max_gap, notes)
    return _with_missing_noted(panel, notes)


def _variates_of(columns: Sequence[str], variates: Sequence[str], schema: TableSchema) -> list[int]:
    wanted = set(columns)
    return [index for index, name in enumerate(variates) if schema.column_of(name) in wanted]


def _gridded(
    values: NDArray[np.float64],
    times: Times,
    ids: Ids | None,
    schema: TableSchema,
    variates: Sequence[str],
    max_gap: int,
) -> Grid:
    series = ids.codes if ids else None
    zeros = _variates_of(schema.zero_filled, variates, schema) if schema.zero_filled else []
    if zeros and schema.freq and series is not None and not schema.pivoted:
        values, times, series = extended_to_present(values, times, series, zeros)
    grid = on_grid(
        values,
        times,
        series,
        Step(schema.freq or "1"),
        sys.maxsize if zeros else max_gap,
        resample=schema.resampled,
        side_by_side=schema.pivoted,
    )
    return zeros_in_gaps(grid, zeros) if zeros else grid


def _matrix(frame: pd.DataFrame, columns: Columns) -> NDArray[np.float64]:
    """[rows, columns]. Where they are still the frame's own floats, that takes no copy."""
    arrays = list(columns.values())
    if len(arrays) == 1:
        return arrays[0][:, None]
    if len(arrays[0]) > 10_000 and set(columns) <= set(frame.columns):
        own = frame[list(columns)]
        if all(kind == np.float64 for kind in own.dtypes):
            whole = own.to_numpy()
            if all(np.may_share_memory(column, whole) for column in arrays):
                return whole
    return np.stack(arrays).T


def _kept_rows(
    dropped: NDArray[np.bool_], ids: Ids, schema: TableSchema, notes: list[str]
) -> NDArray[np.bool_]:
    """In a panel, a series without any value keeps one empty row, so that it is not lost."""
    kept = ~dropped
    names = ids.names
    empty = np.bincount(ids.codes[kept], minlength=len(names)) == 0
    empty &= np.array(names) != ""
    if empty.any():
        notes.append(f"Series without any value: {listed(np.array(names)[empty])}.")
        if not schema.pivoted:
            rows = np.flatnonzero(empty[ids.codes])[::-1]
            kept[rows[np.unique(ids.codes[rows], return_index=True)[1]]] = True
    return kept


def _require_overlap(times: Times, ids: Ids) -> None:
    spans = pd.Series(times.codes).groupby(ids.codes).agg(["min", "max"])
    if spans["min"].max() > spans["max"].min():
        shown = listed(
            f"{name} {times.shown(first)} to {times.shown(last)}"
            for name, (first, last) in zip(ids.names, spans.to_numpy(), strict=True)
        )
        raise UserError(
            f"The series share no period ({shown}). Set dataset.layout=panel, or choose some "
            "that do with dataset.ids=[a,b]."
        )


def _indexes(
    clock: np.ndarray, times: Times, step: Step
) -> tuple[pd.Index, pd.DatetimeIndex | None]:
    """A grid's times with their zone, and their wall clock where there is a zone."""
    if times.zone is None:
        return (pd.DatetimeIndex if times.dated else pd.Index)(clock, copy=False), None
    if step.on_wall_clock:
        return step.in_zone(clock, times.zone), pd.DatetimeIndex(clock)
    latest = (np.searchsorted(times.instants, clock, "right") - 1).clip(0)
    local = clock + (times.local - times.instants)[latest]
    return step.in_zone(clock, times.zone), pd.DatetimeIndex(local)


def _per_series(
    name: str, column: NDArray[np.float64], ids: Ids, times: Times, notes: list[str]
) -> NDArray[np.float64]:
    """An attribute's value for each series. It need not be filled in on every row."""
    groups = pd.Series(column, copy=False).groupby(ids.codes)
    if (groups.min() < groups.max()).any():
        notes.append(f"The attribute {name} changes within a series; its latest value counts.")
        order = times.codes.argsort(kind="stable")
        groups = pd.Series(column[order]).groupby(ids.codes[order])
    return np.asarray(groups.last(), np.float64)


def _describe(
    grid: Grid, times: Times, schema: TableSchema, max_gap: int, notes: list[str]
) -> None:
    order = {True: ", day first", False: ", month first", None: ""}[schema.day_first]
    notes.insert(
        0,
        f"Time: {' + '.join(schema.time_columns)}{order}; step {schema.freq}, "
        f"{times.shown(0)} to {times.shown(-1)}."
        if schema.freq
        else "No time column: each series' rows are taken in file order.",
    )
    if merged := grid.counts["merged"]:
        what = f"further rows into steps of {schema.freq}" if schema.resampled else "repeated times"
        notes.append(f"Averaged {merged:,} {what}.")
    if schema.zero_filled:
        notes.append(f"Gaps are read as 0 in {listed(schema.zero_filled)}.")
    elif absent := grid.counts["absent"]:
        notes.append(f"Short gaps: {absent:,} absent row(s) count as missing cells.")
    if len(grid.breaks):
        notes.append(
            f"{len(grid.breaks):,} gap(s) of more than {max_gap} rows split the series, the first "
            f"after {pd.Index(grid.clock[grid.breaks[:1] - 1])[0]}. No window spans one."
        )


def _with_missing_noted(panel: Panel, notes: list[str]) -> Panel:
    """Infinities become NaN too."""
    values = panel.values
    with np.errstate(invalid="ignore", over="ignore"):
        suspects = np.flatnonzero(~np.isfinite(values.sum(axis=0)))
    if not len(suspects):
        return panel
    counts = (f"{panel.columns[i]} {(~np.isfinite(values[:, i])).sum():,}" for i in suspects)
    notes.append(f"Missing cells, carried forward as inputs and never scored: {listed(counts)}.")
    infinite = np.isinf(values)
    return replace(panel, values=np.where(infinite, np.nan, values)) if infinite.any() else panel
