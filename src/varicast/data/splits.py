"""Cut a series into training, validation and test windows."""

from fractions import Fraction
from typing import NamedTuple

from varicast.config.schema import SeriesConfig
from varicast.errors import UserError

_TITLES = {"train": "training", "val": "validation", "test": "test"}


class Split(NamedTuple):
    rows: range
    """The rows that belong to the split. Every target lies in them."""
    origins: range
    """Each window's first target row."""


def borders(rows: int, config: SeriesConfig) -> tuple[int, int, int]:
    """The rows at which the three splits end."""
    train, val, test = config.split
    if isinstance(train, int) and isinstance(val, int) and isinstance(test, int):
        if train + val + test > rows:
            raise UserError(
                f"dataset.split={list(config.split)} needs {train + val + test:,} rows, "
                f"and the data has {rows:,}."
            )
        return train, train + val, train + val + test
    # Exact shares: in floating point, 0.7 * 90 rounds down to 62.
    train_rows, test_rows = (Fraction(str(share)) * rows for share in (train, test))
    test_start = int(rows - test_rows) if config.split_rule == "pems" else rows - int(test_rows)
    return int(train_rows), test_start, rows


def make_splits(rows: int, config: SeriesConfig, seq_len: int, pred_len: int) -> dict[str, Split]:
    ends = borders(rows, config)
    splits = {}
    for name, start, end in zip(_TITLES, (0, *ends), ends, strict=False):
        if name == "test" and not config.split[2]:
            break
        # Inputs may reach back into the split before, except under the PEMS rule.
        borrows = name != "train" and config.split_rule != "pems"
        origins = range(start if borrows else start + seq_len, end - pred_len + 1)
        if not origins:
            needed, keys = (
                (pred_len, "pred_len") if borrows else (seq_len + pred_len, "seq_len + pred_len")
            )
            raise UserError(
                f"The {_TITLES[name]} split has {end - start:,} rows and needs {needed:,}. "
                f"Lower {keys} to {end - start:,} or less, or change dataset.split."
            )
        splits[name] = Split(range(start, end), origins)
    return splits
