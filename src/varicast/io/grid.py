"""Put a table's rows on a regular grid of times, series by series."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.io.steps import MINUTE, Step
from varicast.io.times import Times

_BLOCK_ROWS = 1 << 20
"""Series are gridded about this many rows at a time, which bounds the temporary arrays."""


class Grid(NamedTuple):
    values: NDArray[np.float64]
    """[rows, columns], or [rows, series * columns] side by side, with NaN for what is missing."""
    clock: np.ndarray
    """Each row's time, on the clock that the step follows."""
    lengths: NDArray[np.int64]
    """The rows of each series."""
    breaks: NDArray[np.int64]
    counts: Counter[str]
    """Rows that were `merged` into others, of which some `repeated` a time; and `absent` rows."""


def on_grid(
    values: NDArray[np.float64],
    times: Times,
    series: np.ndarray | None,
    step: Step,
    max_gap: int,
    *,
    resample: bool,
    side_by_side: bool,
) -> Grid:
    """`series` numbers each row's series. Each keeps its own phase, unless `side_by_side`."""
    clock, codes = times.clock(step), times.codes
    origin = step.floor(clock[0]) if resample else clock[0]
    # The wall clock goes back once a year.
    positions = np.maximum.accumulate(step.positions(clock, origin))
    exact = series is None and not resample and (np.diff(positions) == 1).all()
    if exact and (codes[1:] > codes[:-1]).all():  # as most files are
        return Grid(values, clock, np.array([len(clock)]), np.zeros(0, np.int64), Counter())

    owners = np.zeros(len(codes), np.int8) if series is None or side_by_side else series
    in_order = (owners[1:] > owners[:-1]) | (owners[1:] == owners[:-1]) & (codes[1:] >= codes[:-1])
    starts = np.r_[0, np.bincount(owners).cumsum()]
    order = None if in_order.all() else np.lexsort((codes, owners)).astype(np.uint32)
    cuts = np.unique(starts[np.searchsorted(starts, np.r_[: len(codes) : _BLOCK_ROWS, len(codes)])])
    gridder = _Gridder(step, clock, positions, origin if resample else None, max_gap)
    blocks = []
    for start, stop in pairwise(cuts):
        rows = slice(start, stop) if order is None else order[start:stop]
        slots = series[rows] if series is not None and side_by_side else None
        blocks.append(gridder.block(values[rows], codes[rows], owners[rows], slots))
    del order, rows
    return blocks[0] if len(blocks) == 1 else _joined(blocks)


def _joined(blocks: list[Grid]) -> Grid:
    """Concatenate `blocks`, and empty the list as it goes, so that no row is held twice."""
    starts = np.cumsum([0, *(len(block.clock) for block in blocks)])
    whole = Grid(
        np.empty((starts[-1], blocks[0].values.shape[1])),
        np.empty(starts[-1], blocks[0].clock.dtype),
        np.concatenate([block.lengths for block in blocks]),
        np.concatenate([block.breaks + row for block, row in zip(blocks, starts, strict=False)]),
        sum((block.counts for block in blocks), Counter()),
    )
    for stop, start in pairwise(starts[::-1]):
        whole.values[start:stop], whole.clock[start:stop], *_ = blocks.pop()
    return whole


class _Gridder(NamedTuple):
    step: Step
    clock: np.ndarray
    positions: NDArray[np.float64]
    """Of each distinct time of `clock`, in steps."""
    origin: np.generic | None
    """The start of step 0, when rows are averaged into steps."""
    max_gap: int

    def block(
        self,
        values: NDArray[np.float64],
        codes: np.ndarray,
        owners: np.ndarray,
        slots: np.ndarray | None,
    ) -> Grid:
        """Grid whole series, whose rows are sorted by series (`owners`) and time (`codes`).

        Series that go side by side have one owner, and `slots` gives each row's series.
        """
        owners = (owners - owners[0]).astype(np.int64)
        places, origins = self._places(codes, owners)
        opens_step = np.r_[True, (places[1:] != places[:-1]) | (owners[1:] != owners[:-1])]
        counts: Counter[str] = Counter()
        width, cells = 1, np.arange(len(codes))
        if slots is not None or not opens_step.all():
            cells = opens_step.cumsum() - 1
            if slots is not None:
                width = int(slots.max()) + 1
                cells = cells * width + slots
            merged = pd.DataFrame(values).groupby(cells).mean()
            if len(merged) < len(cells):
                counts["merged"] = len(cells) - len(merged)
                counts["repeated"] = int(pd.DataFrame({0: cells, 1: codes}).duplicated().sum())
            values, cells = merged.to_numpy(), merged.index.to_numpy()
            places, owners = places[opens_step], owners[opens_step]

        # Short gaps become rows of NaN. A long one is left out, and starts a new stretch.
        skipped = np.where(owners[1:] == owners[:-1], np.diff(places) - 1, 0)
        long = skipped > self.max_gap
        spans = np.r_[np.where(long, 1, skipped + 1), 1]  # grid rows from each step to the next
        row_of, total = spans.cumsum() - spans, int(spans.sum())
        counts["absent"] = total - len(places)
        if counts["absent"] or width > 1:
            table = np.full((total, width, values.shape[1]), np.nan)
            table[row_of[cells // width], cells % width] = values
            values = table.reshape(total, -1)
            places, owners = (
                (places - row_of).repeat(spans) + np.arange(total),
                owners.repeat(spans),
            )
        clock = self.step.shift(origins[owners], places)
        return Grid(values, clock, np.bincount(owners), row_of[1:][long], counts)

    def _places(self, codes: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's whole steps from its series' origin, and those origins."""
        positions = self.positions[codes]
        lengths = np.bincount(owners)
        if self.origin is not None:
            return np.floor(positions + 1e-9).astype(np.int64), np.full(len(lengths), self.origin)
        ends = lengths.cumsum()
        positions -= positions[ends - lengths][owners]
        places = positions.round()
        jitter, anchors = positions - places, ends - 1
        if not jitter.any():
            return (places - places[anchors][owners]).astype(np.int64), self.clock[codes[anchors]]
        # The origin is a recent row of median jitter. A weekday that has moved stays moved.
        taken = lengths.clip(max=5 if self.step.on_wall_clock else 1001)
        recent = np.flatnonzero(np.arange(len(codes)) >= (ends - taken)[owners])
        recent = recent[np.lexsort((jitter[recent], owners[recent]))]
        anchors = recent[taken.cumsum() - taken + (taken - 1) // 2]
        origins = self.clock[codes[anchors]]
        if self.step.length >= MINUTE:
            origins = pd.DatetimeIndex(origins).round("s").to_numpy()
        return (places - places[anchors][owners]).astype(np.int64), origins
