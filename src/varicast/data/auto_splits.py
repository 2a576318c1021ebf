"""Splits that fit the data: those of panels, and `dataset.split=auto`.

Where rows are few, a look-back is padded, and a horizon is cut at the end of its split.
"""

import math
from contextlib import suppress

import numpy as np

from varicast.batch import DataShape
from varicast.config.schema import SeriesConfig
from varicast.data.splits import TITLES, Split, make_splits, share_of
from varicast.data.splits import borders as table_borders
from varicast.data.thinning import thinned
from varicast.data.timeline import (
    Rows,
    first_rows_after,
    have_ended,
    interval_of,
    last_ticks,
    ranges,
    row_ticks,
    stretch_edges,
)
from varicast.errors import UserError
from varicast.io.panel import Panel

# `auto` gives a panel no more held-out rows than make this many windows in each split.
_ENOUGH_HELD_OUT = 2000
_ENOUGH_TO_TRAIN = 100
ROWS_TO_SCALE = 8


def _windows_per_series(panel: Panel) -> int:
    return math.ceil(_ENOUGH_HELD_OUT / panel.series_count) if panel.has_ids else len(panel)


def _fewest_windows(panel: Panel, pred_len: int) -> int:
    return min(pred_len // 2 + 1, _windows_per_series(panel))


def _auto_spans(panel: Panel, steps: Rows, pred_len: int) -> tuple[Rows, Rows]:
    """Rows for validation and test: 10% and 20%, or what the horizon needs, up to 25% each."""

    def span(share: Rows, windows: int) -> Rows:
        wanted = share.clip(pred_len - 1 + windows, pred_len - 1 + _windows_per_series(panel))
        room = np.where(pred_len <= steps // 4, steps // 4, np.maximum(steps // 6, 1))
        return np.minimum(wanted, room)

    val = steps - 7 * steps // 10 - steps // 5
    return span(val, _fewest_windows(panel, pred_len)), span(steps // 5, 1)


def _given_spans(steps: Rows, split: tuple[float, float, float]) -> tuple[Rows, Rows]:
    if all(isinstance(part, int) for part in split):
        return np.full_like(steps, split[1]), np.full_like(steps, split[2])
    train, test = (
        np.array([int(share_of(share, n)) for n in steps.tolist()]) for share in split[::2]
    )
    return steps - train - test, test


def split_borders(panel: Panel, ends: Rows, config: SeriesConfig, pred_len: int) -> Rows:
    """[4, S]: each series' first row, and the rows at which its three splits end.

    Dated series share their cut-off times. Others are cut from their own ends.
    """
    starts = panel.offsets[:-1]
    steps, shared = ends - starts, panel.has_ids and panel.clock is not None
    if shared:
        present = last_ticks(panel, ends)[1]
        ages = present + 1 - row_ticks(panel, starts)
        running = (steps > 0) & ~have_ended(panel, ends, pred_len)
        whole = np.median(ages[running]) if config.split == "auto" else ages.max()
        steps = np.array([int(whole)])
    if config.split == "auto":
        val, test = _auto_spans(panel, steps, pred_len)
    else:
        val, test = _given_spans(steps, config.split)
    cuts = [
        first_rows_after(panel, row_ticks, present - held) if shared else ends - held
        for held in (val + test, test)
    ]
    if not test.any():
        cuts[1] = ends
    return np.stack([starts, *cuts, ends]).clip(starts, ends)


def _scaling_stops(panel: Panel, train_stops: Rows) -> Rows:
    """[S]: where the rows that scale each series end. A young one takes its first few."""
    starts = panel.offsets[:-1]
    lengths = train_stops - starts
    usual = np.median(lengths[lengths > 0]) if lengths.any() else 1
    few = np.minimum(starts + min(ROWS_TO_SCALE, int(usual)), panel.offsets[1:])
    return np.maximum(train_stops, few)


def least_history(shape: DataShape) -> int:
    """The rows that a padded training window should have before its first target."""
    return min(shape.seq_len, max(shape.period, shape.pred_len // 2))


def padded_origins(
    panel: Panel, starts: Rows, stops: Rows, pred_len: int, fewest: int, *, history: int = 1
) -> Rows:
    """The windows whose targets lie from `starts` to `stops`, and which span no long gap.

    Horizons are cut short only to give a stretch its `fewest` windows. Each window has `history`
    rows before it, or half of a shorter stretch.
    """
    edges = stretch_edges(panel)
    series = interval_of(panel.offsets, edges[:-1])
    stop = np.minimum(stops[series], edges[1:])
    first = np.maximum(starts[series], edges[:-1] + ((stop - edges[:-1]) // 2).clip(1, history))
    return ranges(first, np.maximum(stop - pred_len + 1, np.minimum(stop, first + fewest)))


def split_panel(
    panel: Panel, ends: Rows, config: SeriesConfig, shape: DataShape
) -> dict[str, Split]:
    """The windows of each split, with validation and test thinned to `dataset.max_windows`."""
    splits = _every_window(panel, ends, config, shape)
    for name in list(splits)[1:]:
        origins = thinned(splits[name].origins, panel, shape, config.max_windows)
        splits[name] = splits[name]._replace(origins=origins)
    return splits


def _every_window(
    panel: Panel, ends: Rows, config: SeriesConfig, shape: DataShape
) -> dict[str, Split]:
    """Whole windows where one table has enough of them, and else padded ones.

    One table with a given split must hold whole windows, unless the model reads padding.
    """
    seq_len, pred_len = shape.seq_len, shape.pred_len
    if not panel.has_ids and config.split != "auto":
        if not shape.padded:
            return make_splits(int(ends[0]), config, seq_len, pred_len, panel.breaks)
        ends = np.array(table_borders(int(ends[0]), config)[-1:])
    borders, fewest = split_borders(panel, ends, config, pred_len), _fewest_windows(panel, pred_len)
    if not (panel.has_ids or shape.padded) and (counts := np.diff(borders[:, 0])).all():
        with suppress(UserError):  # whole windows do not fit, so pad them
            given = config.model_copy(update={"split": tuple(counts.tolist())})
            whole = make_splits(int(ends[0]), given, seq_len, pred_len, panel.breaks)
            if (
                len(whole["train"].origins) >= max(_ENOUGH_TO_TRAIN, seq_len)
                and len(whole["val"].origins) >= fewest
            ):
                return whole

    starts, train_stops, val_stops, _ = borders
    scaled = _scaling_stops(panel, train_stops)
    # No window may be scaled by rows after its split, or after its origin if it is scored.
    train_stops = np.where(scaled > train_stops, starts, train_stops)
    spans = {
        "train": (starts, train_stops, len(panel), least_history(shape)),
        "val": (scaled, val_stops, fewest if config.split == "auto" else 1, 1),
        "test": (np.maximum(scaled, val_stops), ends, 1, 1),
    }
    splits = {}
    for name in list(spans)[: 3 if config.split == "auto" or config.split[2] else 2]:
        first, stops, windows, rows = spans[name]
        origins = padded_origins(panel, first, stops, pred_len, windows, history=rows)
        if not len(origins):
            remedy = "Give more rows" if config.split == "auto" else "Change dataset.split"
            longest = int((ends - starts).max())
            raise UserError(
                f"The {TITLES[name]} split has no window; the longest series has {longest:,} "
                f"row(s). {remedy}."
            )
        splits[name] = Split(first, stops, origins, padded=True)
    return splits
