"""Where the series of a panel begin and end, in rows and in time.

S counts the series. A *tick* numbers a time in whole steps, from an origin that all series share.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.io.panel import Panel

Rows = NDArray[np.int64]

_BLOCK_CELLS = 2_000_000
# The share of series that may run on past the others without making those count as ended.
_STRAGGLERS = 0.1


def ranges(starts: Rows, stops: Rows) -> Rows:
    """The numbers from each start up to its stop, end to end."""
    lengths = np.maximum(stops - starts, 0)
    found = np.repeat(starts - lengths.cumsum() + lengths, lengths)
    found += np.arange(len(found))
    return found


def blocks(starts: Rows, stops: Rows, columns: int) -> Iterator[tuple[Rows, Rows, slice]]:
    """Group series of equal length, so that NumPy takes many at once and in bounded memory.

    Yields the series [s], their rows [s, length] and a slice of the columns.
    """
    lengths = stops - starts
    for length in np.unique(lengths[lengths > 0]):
        alike = np.flatnonzero(lengths == length)
        width = int(np.clip(_BLOCK_CELLS // length, 1, columns))
        count = max(1, _BLOCK_CELLS // (length * width))
        for series in np.split(alike, range(count, len(alike), count)):
            rows = starts[series, None] + np.arange(length)
            yield from ((series, rows, slice(c, c + width)) for c in range(0, columns, width))


def stretch_edges(panel: Panel) -> Rows:
    """The rows at which a series begins or a long gap ends, and the number of rows."""
    return np.union1d(panel.offsets, np.array(panel.breaks, np.int64))


def interval_of(edges: Rows, rows: Rows) -> Rows:
    """Which interval between the rising `edges` holds each row."""
    return np.searchsorted(edges, rows, "right") - 1


def observed_ends(panel: Panel, columns: Sequence[int]) -> Rows:
    """[S]: the row after the last value in `columns`; the first row for a series without any."""
    starts, ends = panel.offsets[:-1], panel.offsets[1:].copy()
    for series in np.flatnonzero(np.isnan(panel.values[ends - 1][:, columns]).all(1)):
        values = panel.values[starts[series] : ends[series], columns]
        seen = np.flatnonzero(~np.isnan(values).all(1))
        ends[series] = starts[series] + (seen[-1] + 1 if len(seen) else 0)
    return ends


def cut_to(panel: Panel, starts: Rows, stops: Rows) -> Panel:
    """A copy with each series' rows from `starts` to `stops`: [S], or [S, pieces] to be joined."""
    rows = ranges(starts.ravel(), stops.ravel())
    offsets = np.r_[0, (stops - starts).reshape(len(starts), -1).sum(1).cumsum()]
    breaks = np.setdiff1d(np.flatnonzero(np.isin(rows, panel.breaks)), offsets)
    return replace(
        panel,
        values=panel.values[rows],
        times=None if panel.times is None else panel.times[rows],
        local_times=None if panel.local_times is None else panel.local_times[rows],
        breaks=tuple(breaks.tolist()),
        offsets=offsets,
    )


def from_first_values(panel: Panel, columns: Sequence[int]) -> Panel:
    """Begin each of several series at its first value in `columns`."""
    starts, stops = panel.offsets[:-1].copy(), panel.offsets[1:]
    late = np.flatnonzero(np.isnan(panel.values[starts][:, columns]).all(1))
    if not (panel.has_ids and len(late)):
        return panel
    for series in late:
        starts[series] += (
            np.isnan(panel.values[starts[series] : stops[series], columns]).all(1).argmin()
        )
    return cut_to(panel, starts, stops)


def row_labels(panel: Panel) -> pd.Index:
    """Each row's time on the wall clock, its number on an integer clock, or its row number."""
    if panel.clock is not None:
        return panel.clock
    return pd.RangeIndex(len(panel)) if panel.times is None else panel.times


def row_times(panel: Panel, rows: Rows) -> Rows:
    """Those rows' times in microseconds on the wall clock; without dates, their ticks."""
    labels = row_labels(panel)[rows]
    if isinstance(labels, pd.DatetimeIndex):
        return labels.as_unit("us").to_numpy().view(np.int64)
    return ticks_of(panel, labels)


def ticks_of(panel: Panel, labels: pd.Index) -> Rows:
    """The ticks of some of the panel's `row_labels`."""
    if panel.times is None or panel.step is None:
        return np.arange(len(labels)) if labels.dtype.kind == "M" else labels.to_numpy(np.int64)
    return panel.step.ticks(labels)


def row_ticks(panel: Panel, rows: Rows) -> Rows:
    return ticks_of(panel, row_labels(panel)[rows])


def first_rows_after(panel: Panel, clock: Callable[[Panel, Rows], Rows], limits: Rows) -> Rows:
    """[S]: each series' first row that is past its limit by `clock`, found by bisection."""
    low, high = panel.offsets[:-1], panel.offsets[1:]
    while (searching := low < high).any():
        middle = np.minimum((low + high) // 2, len(panel) - 1)
        within = searching & (clock(panel, middle) <= limits)
        low, high = np.where(within, middle + 1, low), np.where(searching & ~within, middle, high)
    return low


def last_ticks(panel: Panel, ends: Rows) -> tuple[Rows, int]:
    """The tick of each series' last value, and that of the present, which most series reach."""
    last = row_ticks(panel, np.maximum(ends - 1, 0))
    with_values = last[ends > panel.offsets[:-1]]
    return last, int(np.quantile(with_values, 1 - _STRAGGLERS, method="higher"))


def have_ended(panel: Panel, ends: Rows, pred_len: int) -> NDArray[np.bool_]:
    """[S]: whether a dated series stops so early that its horizon would lie wholly in the past.

    Two steps are allowed for in any case, since some series report late.
    """
    if panel.clock is None or not panel.has_ids:
        return np.zeros(len(ends), bool)
    last, present = last_ticks(panel, ends)
    return (present - last > max(pred_len, 2)) & (ends > panel.offsets[:-1])


def first_rows_checksum(panel: Panel) -> str:
    """A checksum of the names and the oldest rows, which stay as they are while a table grows."""
    oldest = row_times(panel, panel.offsets[:-1]).argmin()
    rows = np.arange(*panel.offsets[oldest : oldest + 2])[:16]
    text = repr([panel.columns, row_times(panel, rows).tolist(), panel.values[rows].tolist()])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def series_names(panel: Panel, series: Rows | NDArray[np.bool_]) -> list[str]:
    return ["/".join(ids) for ids in panel.ids.to_numpy()[series]]


def first_negatives(panel: Panel, columns: Sequence[int]) -> Rows:
    """[S, columns]: the row of each series' first value below zero, or else the number of rows."""
    found = np.full((panel.series_count, len(columns)), len(panel))
    for place in np.flatnonzero(np.take((panel.values < 0).any(0), columns)).tolist():
        rows = np.flatnonzero(panel.values[:, columns[place]] < 0)
        np.minimum.at(found[:, place], interval_of(panel.offsets, rows), rows)
    return found


def never_negative(panel: Panel, columns: Sequence[int]) -> NDArray[np.bool_]:
    return first_negatives(panel, columns) == len(panel)


def series_numbers(panel: Panel, among: Panel) -> Rows:
    """The index of each of the panel's series among those of another, or -1."""
    if not panel.has_ids:
        return np.zeros(1, np.int64)
    theirs, own = (pd.MultiIndex.from_frame(x.ids) for x in (among, panel))
    return theirs.get_indexer(own).astype(np.int64)
