"""Scores from running sums, so that no forecast is stored and the batch size cannot matter."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from varicast.batch import Batch, DataShape, pick
from varicast.data.scaler import Scaler
from varicast.data.windows import WindowStore
from varicast.inference.intervals import Intervals, spread


def _total(values: Tensor, like: Tensor) -> Tensor:
    """Sum [B, N, T] to [N]: within a window in fp32, across windows in fp64."""
    return values.sum(-1).to(like.device).sum(0, dtype=torch.float64)


class ForecastErrors(Metric):
    """MSE, MAE and RMSE of standardised forecasts, and the same in original units.

    With `relative`, also MAPE and MSPE, as fractions and without the entries whose truth is 0.
    """

    full_state_update = False
    windows: Tensor
    entries: Tensor
    absolute: Tensor
    squared: Tensor
    relative_sums: Tensor
    """[2, 3]: for each scale, the sums of |error / truth| and of its square, and their count."""

    def __init__(self, scaler: Scaler, *, relative: bool, masked: bool) -> None:
        """`masked` says whether any truth can be missing."""
        super().__init__()
        self._masked = masked
        self.relative = relative
        self._deviation = torch.from_numpy(scaler.deviation)
        # Scaled exactly as the data is, so that a true 0 is recognised after rounding.
        self._zero = torch.from_numpy(scaler.apply(np.zeros_like(scaler.mean)))[:, None]
        per_variate = scaler.mean.shape
        sizes = {"windows": (), "entries": per_variate, "absolute": per_variate}
        for name, size in (sizes | {"squared": per_variate, "relative_sums": (2, 3)}).items():
            self.add_state(name, torch.zeros(size, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, forecast: Tensor, truth: Tensor) -> None:
        """Add a batch: both are [B, T, N]. Entries whose truth is NaN do not count."""
        truth = truth.mT  # [B, N, T], as it lies in memory
        error = (truth - forecast.mT).abs_()
        self.windows += len(error)
        if self._masked:
            missing = truth.isnan()
            error.masked_fill_(missing, 0)
            self.entries -= _total(missing, self.entries)
        self.entries += error.shape[0] * error.shape[2]
        self.absolute += _total(error, self.absolute)
        self.squared += _total(error.square(), self.squared)
        if not self.relative:
            return
        self._zero = self._zero.to(truth.device)
        for sums, size in zip(
            self.relative_sums, (truth.abs(), (truth - self._zero).abs_()), strict=True
        ):
            counted = size.nan_to_num_(0).sign()
            ratio = (error * counted).div_(size.clamp_(min=torch.finfo(size.dtype).tiny))
            sums += torch.stack([_total(x, sums).sum() for x in (ratio, ratio.square(), counted)])

    def compute(self) -> dict[str, Any]:
        standardised = self._scores(torch.ones_like(self._deviation), self.relative_sums[0])
        original = self._scores(self._deviation, self.relative_sums[1])
        return standardised | {
            "windows": int(self.windows),
            "values": int(self.entries.sum()),
            "original": original,
        }

    def _scores(self, unit: Tensor, relative_sums: Tensor) -> dict[str, float | None]:
        entries = float(self.entries.sum()) or float("nan")
        mse = float(self.squared.cpu() @ unit.square()) / entries
        mae = float(self.absolute.cpu() @ unit) / entries
        scores: dict[str, float | None] = {"mse": mse, "mae": mae, "rmse": mse**0.5}
        if self.relative:
            absolute, squared, count = relative_sums.tolist()
            scores["mape"] = absolute / count if count else None
            scores["mspe"] = squared / count if count else None
        return scores


class Coverage(Metric):
    """The share of true values that lie within the intervals of a few levels."""

    LEVELS = (50, 80, 95)
    full_state_update = False
    counts: Tensor

    def __init__(self, intervals: Intervals) -> None:
        super().__init__()
        self._radii = torch.stack([intervals.radius(level).T for level in self.LEVELS])
        self.add_state(
            "counts", torch.zeros(len(self.LEVELS) + 1, dtype=torch.long), dist_reduce_fx="sum"
        )

    def update(self, ratios: Tensor) -> None:
        """Add |error| / spread, [B, T, N]. NaN is within no interval, and is not counted."""
        self._radii = self._radii.to(ratios.device)
        inside = [(ratios.mT <= radius).count_nonzero() for radius in (*self._radii, torch.inf)]
        self.counts += torch.stack(inside).to(self.counts.device)

    def compute(self) -> dict[str, float]:
        *inside, total = self.counts.tolist()
        return {
            str(level): count / max(1, total)
            for level, count in zip(self.LEVELS, inside, strict=True)
        }


def summing_device(device: torch.device) -> torch.device:
    return torch.device("cpu") if device.type == "mps" else device  # Apple's GPUs have no fp64


class HeldOutScores:
    """All that is reported of a test split: errors, coverage, and the naive forecast's errors."""

    def __init__(
        self, scaler: Scaler, shape: DataShape, intervals: Intervals, store: WindowStore
    ) -> None:
        self._shape = shape
        device, masked = summing_device(store.device), store.has_missing
        self._errors, self._naive = (
            ForecastErrors(scaler.select(shape.scored), relative=own, masked=masked).to(device)
            for own in (True, False)
        )
        self._coverage = Coverage(intervals).to(device)

    def update(self, batch: Batch, forecast: Tensor, truth: Tensor) -> None:
        self._errors.update(forecast, truth)
        self._naive.update(pick(batch.past[:, -1:], self._shape.targets), truth)
        self._coverage.update((truth - forecast).abs_() / spread(batch, self._shape))

    def compute(self) -> dict[str, Any]:
        test = self._errors.compute() | {"coverage": self._coverage.compute()}
        return {"test": test, "naive": self._naive.compute()}
