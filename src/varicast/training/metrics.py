"""Scores from running sums, so that no forecast is stored and the batch size cannot matter."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from varicast.data.scaler import Scaler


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

    def __init__(self, scaler: Scaler, *, relative: bool) -> None:
        super().__init__()
        self.relative = relative
        self._deviation = torch.from_numpy(scaler.deviation)
        # Scaled exactly as the data is, so that a true 0 is recognised after rounding.
        self._zero = torch.from_numpy(scaler.apply(np.zeros_like(scaler.mean)))[:, None]
        per_variate = scaler.mean.shape
        sizes = {"windows": (), "entries": per_variate, "absolute": per_variate}
        for name, size in (sizes | {"squared": per_variate, "relative_sums": (2, 3)}).items():
            self.add_state(name, torch.zeros(size, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, forecast: Tensor, truth: Tensor) -> None:
        """Add a batch: both are [B, T, N]."""
        truth = truth.mT  # [B, N, T], as it lies in memory
        error = (truth - forecast.mT).abs_()
        self.windows += len(error)
        self.entries += error.shape[0] * error.shape[2]
        self.absolute += _total(error, self.absolute)
        self.squared += _total(error.square(), self.squared)
        if not self.relative:
            return
        self._zero = self._zero.to(truth.device)
        for sums, size in zip(
            self.relative_sums, (truth.abs(), (truth - self._zero).abs_()), strict=True
        ):
            counted = size.sign()
            ratio = (error * counted).div_(size.clamp_(min=torch.finfo(size.dtype).tiny))
            sums += torch.stack([_total(x, sums).sum() for x in (ratio, ratio.square(), counted)])

    def compute(self) -> dict[str, Any]:
        standardised = self._scores(torch.ones_like(self._deviation), self.relative_sums[0])
        original = self._scores(self._deviation, self.relative_sums[1])
        return standardised | {"windows": int(self.windows), "original": original}

    def _scores(self, unit: Tensor, relative_sums: Tensor) -> dict[str, float | None]:
        entries = float(self.entries.sum())
        mse = float(self.squared.cpu() @ unit.square()) / entries
        mae = float(self.absolute.cpu() @ unit) / entries
        scores: dict[str, float | None] = {"mse": mse, "mae": mae, "rmse": mse**0.5}
        if self.relative:
            absolute, squared, count = relative_sums.tolist()
            scores["mape"] = absolute / count if count else None
            scores["mspe"] = squared / count if count else None
        return scores
