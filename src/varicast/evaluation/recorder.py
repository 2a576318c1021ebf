"""Collect a run's `windows.npz` while its test split is scored."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from varicast.batch import Batch, Prediction, pick
from varicast.data.timeline import interval_of
from varicast.data.windows import Windows
from varicast.evaluation.origins import aligned_ticks
from varicast.runs.windows import ErrorHistory, WindowErrors, WindowSample, write_windows

_MOST_WINDOWS, _FEWEST_WINDOWS, _MOST_VARIATES = 8, 3, 8
_MOST_VALUES = 8000
"""Of the sample's forecasts, unless three windows of one variate have more."""
_MAX_PAST_ROWS = 192


def _evenly(count: int, most: int) -> NDArray[np.int64]:
    """Up to `most` positions. The last is always among them: it is the benchmarks' target."""
    return np.unique(np.linspace(count - 1, 0, most).round().astype(np.int64))


class WindowRecorder:
    """Keeps each window's errors and a few forecasts. An observer for `evaluate`.

    The sample depends on the task alone, not on the model.
    """

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        shape = windows.store.shape
        room = _MOST_VALUES // shape.pred_len
        variates = int(np.clip(room // _FEWEST_WINDOWS, 1, _MOST_VARIATES))
        self._targets = _evenly(len(shape.scored), variates)
        count = int(np.clip(room // len(self._targets), _FEWEST_WINDOWS, _MOST_WINDOWS))
        self._sampled = _evenly(len(windows), count)
        self._seen = 0
        self._sums = torch.empty(len(windows), 3)
        self._forecasts: list[Tensor] = []

    def __call__(self, _batch: Batch, prediction: Prediction, truth: Tensor) -> None:
        error = (truth.mT - prediction.point.mT).abs_().flatten(1)  # [B, N * T]
        known = error.new_full((len(error),), error.shape[1])
        if self._windows.store.masked:
            known -= error.isnan().sum(1)
            error.nan_to_num_(0)
        absolute = error.sum(1)
        self._sums = self._sums.to(error.device)
        sums = torch.stack([error.square_().sum(1), absolute, known], 1)
        self._sums[self._seen : self._seen + len(error)] = sums
        for index in self._sampled - self._seen:
            if 0 <= index < len(error):
                self._forecasts.append(pick(prediction.point[index], tuple(self._targets.tolist())))
        self._seen += len(error)

    def _errors(self) -> WindowErrors:
        sums = pd.DataFrame(self._sums.cpu().numpy(), dtype=float)
        by_time = sums.groupby(self._windows.store.ticks(self._windows.origins)).sum().to_numpy()
        # By the mean count, so that the windows average to the score where values are missing.
        mse, mae = (by_time[:, :2] / by_time[:, 2].mean()).T.astype(np.float32)
        return WindowErrors(mse, mae)

    def history(self, covered: NDArray[np.int64]) -> ErrorHistory:
        """Errors and interval misses by origin, for drift. `covered` is the `Evaluation`'s."""
        _, absolute, known = self._sums.cpu().numpy().T
        origins, groups = np.unique(
            aligned_ticks(self._windows, self._windows.origins), return_inverse=True
        )
        errors, misses = (np.bincount(groups, x) for x in (absolute, known - covered))
        usual = known.sum(dtype=float) / len(origins)
        return ErrorHistory(origins, *((x / usual).astype(np.float32) for x in (errors, misses)))

    def _start(self, origin: int) -> str:
        row = self._windows.store.series.rows(origin, origin + 1)
        time = f"row {origin}" if row.times is None else str(row.times[0])
        return ", ".join([*map(str, row.ids.iloc[0]), time])

    def _sample(self) -> WindowSample:
        store, origins = self._windows.store, self._windows.origins[self._sampled]
        columns = [store.shape.scored[target] for target in self._targets]
        past = min(store.shape.seq_len, _MAX_PAST_ROWS)
        values = store.original_rows(origins)[:, store.shape.seq_len - past :, columns]
        series = interval_of(store.series.offsets, origins)
        forecast = torch.stack(self._forecasts).float().cpu().numpy()
        return WindowSample(
            starts=np.array([self._start(int(origin)) for origin in origins]),
            variates=np.array([store.series.columns[column] for column in columns]),
            past=values[:, :past],
            truth=values[:, past:],
            forecast=store.scaler.select(columns).of(series).undo(forecast),
        )

    def save(self, folder: Path, history: ErrorHistory) -> None:
        write_windows(folder, self._errors(), self._sample(), history)
