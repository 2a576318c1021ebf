"""Cut one table into training, validation and test windows, at given borders."""

from bisect import bisect
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varicast.config.schema import SeriesConfig
from varicast.errors import UserError

TITLES = {"train": "training", "val": "validation", "test": "test"}


class Split(NamedTuple):
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    """For each series, the rows between which every target lies."""
    origins: NDArray[np.int64]
    """Each window's first target row."""
    padded: bool = False
    """Whether look-backs may be padded, and horizons cut at the `stops`."""


def share_of(share: float, whole: int) -> Fraction:
    """The exact product. In floating point, 0.7 * 90 rounds down to 62."""
    return Fraction(str(share)) * whole


def window_origins(
    rows: range, seq_len: int, pred_len: int, breaks: Sequence[int], *, borrows: bool = False
) -> NDArray[np.int64]:
    """The first target row of every window that has its targets in `rows` and spans no break.

    With `borrows`, a look-back may lie before `rows`.
    """
    edges = [0 if borrows else rows.start, *(row for row in breaks if row < rows.stop), rows.stop]
    lowest = rows.start if borrows else rows.start + seq_len
    parts = [np.arange(max(lowest, a + seq_len), b - pred_len + 1) for a, b in pairwise(edges)]
    return np.concatenate(parts).astype(np.int64)


def borders(rows: int, config: SeriesConfig) -> tuple[int, int, int]:
    """The rows at which the three splits end."""
    assert config.split != "auto"
    train, val, test = config.split
    if isinstance(train, int) and isinstance(val, int) and isinstance(test, int):
        if train + val + test > rows:
            raise UserError(
                f"dataset.split={list(config.split)} needs {train + val + test:,} rows, "
                f"and the data has {rows:,}."
            )
        return train, train + val, train + val + test
    train_rows, test_rows = share_of(train, rows), share_of(test, rows)
    test_start = int(rows - test_rows) if config.split_rule == "pems" else rows - int(test_rows)
    return int(train_rows), test_start, rows


def make_splits(
    rows: int, config: SeriesConfig, seq_len: int, pred_len: int, breaks: Sequence[int] = ()
) -> dict[str, Split]:
    """Whole windows for each split. A refusal gives the longest window that would fit."""
    names = list(TITLES)[: 3 if config.split[2] else 2]
    spans = dict(
        zip(names, (range(*pair) for pair in pairwise((0, *borders(rows, config)))), strict=False)
    )

    def borrows(name: str) -> bool:
        return name != "train" and config.split_rule != "pems"

    def cut(past: int, future: int) -> dict[str, Split]:
        return {
            name: Split(
                np.array([span.start]),
                np.array([span.stop]),
                window_origins(span, past, future, breaks, borrows=borrows(name)),
            )
            for name, span in spans.items()
        }

    def fails(past: int, future: int) -> bool:
        return not all(len(split.origins) for split in cut(past, future).values())

    splits = cut(seq_len, pred_len)
    for name, split in splits.items():
        if len(split.origins):
            continue
        needed = pred_len + (0 if borrows(name) else seq_len)
        cause = f"has {len(spans[name]):,} rows and needs {needed:,}"
        if len(spans[name]) >= needed:
            cause = f"has no {seq_len + pred_len:,} rows without a gap (see dataset.max_gap)"
        future = bisect(range(1, pred_len + 1), False, key=lambda n: fails(1, n))
        past = bisect(range(1, seq_len + 1), False, key=lambda n, t=future: fails(n, t))  # type: ignore[misc]
        remedy = (
            f"The most that fits is seq_len={past} pred_len={future}"
            if future
            else "Give more rows"
        )
        raise UserError(f"The {TITLES[name]} split {cause}. {remedy}, or change dataset.split.")
    return splits
