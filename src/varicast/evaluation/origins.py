"""Rolling origins: choose them, and score by origin and by step."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from torch import Tensor

from varicast.batch import Batch, Prediction
from varicast.data.timeline import Rows, interval_of
from varicast.data.windows import Windows

if TYPE_CHECKING:
    from numpy.typing import NDArray


def _share_a_clock(windows: Windows) -> bool:
    return windows.store.series.clock is not None or not windows.store.series.has_ids


def aligned_ticks(windows: Windows, rows: Rows) -> Rows:
    """Each row's time step, comparable across series. Undated series line up at their ends."""
    if _share_a_clock(windows) or windows.stops is None:
        return windows.store.ticks(rows)
    return rows - windows.stops[interval_of(windows.store.series.offsets, rows)]


def strided(windows: Windows, stride: int, most: int | None) -> Windows:
    """The windows at the last origin and every `stride` steps before it, in time order."""
    times = aligned_ticks(windows, windows.origins)
    back, off_grid = np.divmod(times.max() - times, stride)
    kept = np.flatnonzero((off_grid == 0) & (back < (most or np.inf)))
    return replace(windows, origins=windows.origins[kept[times[kept].argsort(kind="stable")]])


class OriginScores:
    """Sums errors by origin and by step. An observer for `evaluate`, on windows in time order."""

    def __init__(self, windows: Windows) -> None:
        store = windows.store
        self._windows = windows
        self._deviation = np.atleast_2d(store.scaler.select(store.shape.scored).deviation)
        self._by_window: list[NDArray[np.float64]] = []
        self._by_step = np.zeros((store.shape.pred_len, 4))

    def __call__(self, batch: Batch, prediction: Prediction, truth: Tensor) -> None:
        assert batch.series is not None
        error = (truth - prediction.point).abs().cpu().numpy()
        original = error * self._deviation[batch.series.cpu().numpy(), None]
        parts = (~np.isnan(error), error**2, error, original)
        sums = np.stack([np.nansum(x, -1, dtype=float) for x in parts], -1)  # [B, T, 4]
        self._by_window.append(sums.sum(1))
        self._by_step += sums.sum(0)

    def by_step(self) -> pd.DataFrame:
        steps = pd.RangeIndex(1, len(self._by_step) + 1, name="steps_ahead")
        return _means(pd.DataFrame(self._by_step, steps))

    def by_origin(self, covered: "NDArray[np.int64]") -> pd.DataFrame:
        """`origin` is the time of the first step, or the steps from the ends of undated series."""
        origins, panel = self._windows.origins, self._windows.store.series
        times, first = np.unique(aligned_ticks(self._windows, origins), return_index=True)
        sums = np.add.reduceat(np.c_[np.concatenate(self._by_window), covered], first)
        timed = panel.times is not None and _share_a_clock(self._windows)
        labels = panel.times[origins[first]] if timed and panel.times is not None else times
        return _means(pd.DataFrame(sums, pd.Index(labels, name="origin")))


def _means(sums: pd.DataFrame) -> pd.DataFrame:
    names = ["values", "mse", "mae", "original_mae", "coverage80"]
    means = sums.div(sums[0], axis=0).set_axis(names[: sums.shape[1]], axis=1)
    return means.assign(values=sums[0].astype(int)).reset_index()
