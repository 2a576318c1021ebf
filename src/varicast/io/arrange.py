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
from varicast.io.ids import Ids, require_few_repeats
from varicast.io.panel import Panel
from varicast.io.records import Columns, Records, blank_rows, target_columns
from varicast.io.schema import TableSchema
from varicast.io.steps import Step
from varicast.io.times import Times
from varicast.io.zeros import extended_to_present, refuse_omitted_zeros, zeros_in_gaps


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
        kept = ~dropped if ids is None else _rows_to_keep(dropped, ids, schema, notes)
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
        require_few_repeats(grid.counts["repeated"], times, schema)

    index, local = _time_indexes(grid.clock, times, step) if schema.freq else (None, None)
    panel = Panel(grid.values, names, index, local, tuple(grid.breaks.tolist()), schema)
    if ids is not None and not schema.pivoted:
        attributes = {name: _per_series(name, x, ids, times, notes) for name, x in static.items()}
        panel = replace(
            panel,
            offsets=np.r_[0, grid.lengths.cumsum()],
            ids=ids.frame,
            static=pd.DataFrame(attributes, ids.frame.index),
        )
    _add_notes(grid, times, schema, options.max_gap, notes)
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


def _rows_to_keep(
    dropped: NDArray[np.bool_], ids: Ids, schema: TableSchema, notes: list[str]
) -> NDArray[np.bool_]:
    """The rows not `dropped`. A panel's series without any value keeps one, so that it stays."""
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


def _time_indexes(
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


def _add_notes(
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
    """Note each column's missing cells, and turn infinities into NaN."""
    values = panel.values
    with np.errstate(invalid="ignore", over="ignore"):
        suspects = np.flatnonzero(~np.isfinite(values.sum(axis=0)))
    if not len(suspects):
        return panel
    counts = (f"{panel.columns[i]} {(~np.isfinite(values[:, i])).sum():,}" for i in suspects)
    notes.append(f"Missing cells, carried forward as inputs and never scored: {listed(counts)}.")
    infinite = np.isinf(values)
    return replace(panel, values=np.where(infinite, np.nan, values)) if infinite.any() else panel
