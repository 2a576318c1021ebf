"""Prediction intervals for any model, from its errors on the validation split.

An error is measured in units of its window's recent spread, so that intervals widen and narrow
with the series. Each step and target has its own quantiles of those ratios.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from varicast.batch import Batch, DataShape, pick
from varicast.errors import UserError

LEVELS = (0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99)
"""Stored; others are interpolated."""

_MOST_WINDOWS, _FEWEST_WINDOWS, _MOST_VALUES = 1000, 100, 10_000_000
# Keeps a flat look-back from promising a flat future; in deviations of the training rows.
_FLOOR = 0.1


def calibration_origins(origins: NDArray[np.int64], shape: DataShape) -> NDArray[np.int64]:
    """A fixed sample of the windows. An even stride could fall in step with the season."""
    room = _MOST_VALUES // (shape.pred_len * len(shape.scored))
    count = min(len(origins), max(_FEWEST_WINDOWS, min(_MOST_WINDOWS, room)))
    return np.sort(np.random.default_rng(0).choice(origins, count, replace=False))


def spread(batch: Batch, shape: DataShape) -> Tensor:
    """[B, 1, targets]."""
    past = pick(batch.past, shape.targets).mT
    return (past - past.mean(-1, keepdim=True)).abs_().mean(-1)[:, None] + _FLOOR


def _quantiles(ratios: NDArray[np.float32]) -> NDArray[np.float32]:
    """[T, windows] to [T, levels]."""
    ranked = np.sort(np.ascontiguousarray(ratios))  # NaNs go last
    counts = (~np.isnan(ranked)).sum(-1, keepdims=True)
    # The rank that a new error stays under with the stated odds.
    ranks = np.minimum(np.ceil((counts + 1) * np.array(LEVELS) / 100), counts).astype(int)
    return np.take_along_axis(ranked, np.maximum(ranks - 1, 0), -1)


@dataclass(frozen=True)
class Intervals:
    quantiles: Tensor
    """[levels, T, targets], in spreads."""
    windows: int

    @classmethod
    def fit(cls, ratios: Iterable[Tensor], windows: int) -> Self:
        """From batches [B, T, targets] of |error| / spread, with NaN where the truth is missing."""
        done = 0
        for batch in ratios:
            if not done:
                held = np.empty((windows, batch.shape[2], batch.shape[1]), np.float32)
            held[done : done + len(batch)] = batch.mT.cpu().numpy()
            done += len(batch)
        quantiles = np.stack([_quantiles(target) for target in held.transpose(1, 2, 0)], 1)
        # A step or target without any known error takes the widest of the others.
        widest = np.fmax.reduce(quantiles, axis=(0, 1))
        quantiles = np.where(np.isnan(quantiles), widest, quantiles)
        quantiles[..., 0] = 0
        return cls(torch.from_numpy(quantiles).permute(2, 0, 1).contiguous(), windows)

    def radius(self, level: float) -> Tensor:
        """Half the interval that should hold `level` percent of the values: [T, targets]."""
        if not 1 <= level <= LEVELS[-1]:
            raise UserError(
                f"The level is a percentage from 1 to {LEVELS[-1]}, such as 80, not {level:g}."
            )
        upper = int(np.searchsorted(LEVELS, level))
        share = (level - LEVELS[upper - 1]) / (LEVELS[upper] - LEVELS[upper - 1])
        return self.quantiles[upper - 1].lerp(self.quantiles[upper], share)
