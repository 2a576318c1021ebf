"""`dataset.max_windows`: score a bounded number of windows, for models that are costly."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np

from varicast.batch import DataShape
from varicast.data.splits import Split
from varicast.data.timeline import Rows
from varicast.io.panel import Panel

MaxWindows = int | Literal["auto"] | None

# `auto` allows a split so many values, in windows of so many rows at most.
_VALUES, _ROWS = 160_000, 2048
_FEWEST, _MOST = 8, 1000


def most_windows(panel: Panel, shape: DataShape, limit: MaxWindows) -> int | None:
    """The limit as a number. It does not depend on the look-back, so that models share it."""
    if limit != "auto":
        return limit
    rows = min(len(panel) // panel.series_count, _ROWS) + shape.pred_len + 16
    return int(np.clip(_VALUES // (rows * (shape.variates + shape.covariates)), _FEWEST, _MOST))


def thinned(origins: Rows, panel: Panel, shape: DataShape, limit: MaxWindows) -> Rows:
    """Subsample `origins` to the limit: one window from each of equally long runs.

    Its place within the run steps on by the golden ratio, so that it follows no season.
    """
    most = most_windows(panel, shape, limit)
    if most is None or len(origins) <= most:
        return origins
    edges = np.arange(most + 1) * len(origins) // most
    places = np.arange(most) * (math.sqrt(5) - 1) / 2 % 1
    return origins[edges[:-1] + (places * np.diff(edges)).astype(np.int64)]


def limit_reached(splits: Mapping[str, Split], most: int | None) -> int | None:
    """`most`, unless every scored split has fewer windows."""
    scored = (split for name, split in splits.items() if name != "train")
    return most if any(len(split.origins) == most for split in scored) else None


def thinning_note(most: int) -> str:
    return (
        f"Scores are of at most {most:,} evenly spaced windows of each split. Set "
        f"dataset.max_windows=null for all, or {most} to score other models on the same."
    )
