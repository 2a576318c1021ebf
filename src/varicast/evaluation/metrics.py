"""Scores from running sums, so that no forecast is stored and the batch size cannot matter."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from varicast.data.scaler import Scaler
from varicast.inference.predictor import Predictor


def summing_device(device: torch.device) -> torch.device:
    return torch.device("cpu") if device.type == "mps" else device  # Apple's GPUs have no fp64


def total(values: Tensor) -> Tensor:
    """Sum [B, N, T] to [N]: within a window in fp32, across windows in fp64."""
    return values.sum(-1).to(summing_device(values.device)).sum(0, dtype=torch.float64)


class ForecastErrors:
    """MSE, MAE and RMSE of standardised forecasts, and the same in original units.

    With `relative`, also MAPE and MSPE, as fractions and without the entries whose truth is 0.
    """

    def __init__(self, scaler: Scaler, *, relative: bool, masked: bool) -> None:
        """`masked` says whether any truth can be missing."""
        self._relative, self._masked = relative, masked
        self._deviation = torch.from_numpy(scaler.deviation)
        # Scaled exactly as the data is, so that a true 0 is recognised after rounding.
        self._zero = torch.from_numpy(scaler.apply(np.zeros_like(scaler.mean)))[:, None]
        self._windows = 0
        self._sums: Any = 0

    def update(self, forecast: Tensor, truth: Tensor) -> None:
        """Add a batch: both are [B, T, N]. Entries whose truth is NaN do not count."""
        truth = truth.mT  # [B, N, T], as it lies in memory
        error = (truth - forecast.mT).abs_()
        self._windows += len(error)
        if self._masked:
            error.masked_fill_(missing := truth.isnan(), 0)
        sums = [total(error), total(error.square())]
        entries = torch.full_like(sums[0], error.shape[0] * error.shape[2])
        sums.append(entries - total(missing) if self._masked else entries)
        if self._relative:
            self._zero = self._zero.to(truth.device)
            for size in (truth.abs(), (truth - self._zero).abs_()):
                counted = size.nan_to_num_(0).sign()
                ratio = (error * counted).div_(size.clamp_(min=torch.finfo(size.dtype).tiny))
                sums += map(total, (ratio, ratio.square(), counted))
        self._sums += torch.stack(sums)

    def compute(self) -> dict[str, Any]:
        absolute, squared, entries, *relative = self._sums.cpu()

        def scores(unit: Tensor, ratios: list[Tensor]) -> dict[str, float | None]:
            mse = float(squared @ unit.square() / entries.sum())
            mae = float(absolute @ unit / entries.sum())
            found: dict[str, float | None] = {"mse": mse, "mae": mae, "rmse": mse**0.5}
            for name, sums in zip(("mape", "mspe"), ratios, strict=False):
                found[name] = float(sums.sum() / ratios[2].sum()) if ratios[2].any() else None
            return found

        return scores(torch.ones_like(self._deviation), relative[:3]) | {
            "windows": self._windows,
            "values": int(entries.sum()),
            "original": scores(self._deviation, relative[3:]),
        }


class Coverage:
    """The share of true values that lie within the intervals of a few levels."""

    LEVELS = (50, 80, 95)

    def __init__(self, predictor: Predictor) -> None:
        self._radii = [predictor.radius(level).T.contiguous() for level in self.LEVELS]
        self._counts: Any = 0

    def update(self, ratios: Tensor) -> None:
        """Add errors in spreads, [B, T, N]. NaN is within no interval, and is not counted."""
        counted = [*(ratios.mT <= radius for radius in self._radii), ~ratios.mT.isnan()]
        self._counts += torch.stack([flags.count_nonzero() for flags in counted])

    def compute(self) -> dict[str, float]:
        *inside, known = self._counts.tolist()
        return {
            str(level): count / max(1, known)
            for level, count in zip(self.LEVELS, inside, strict=True)
        }
