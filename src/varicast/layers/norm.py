"""Normalisation of windows."""

from typing import NamedTuple, Self

from torch import Tensor


class InstanceNorm(NamedTuple):
    """The mean and deviation of each window and variate, both [B, 1, N]."""

    mean: Tensor
    deviation: Tensor

    @classmethod
    def fit_apply(cls, past: Tensor) -> tuple[Self, Tensor]:
        """Return the statistics of `past` [B, L, N], and `past` normalised by them."""
        # Time goes last, as it lies in memory, so that no result needs a transposing copy.
        series = past.mT
        mean = series.mean(-1, keepdim=True)
        centred = series - mean
        deviation = (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()
        return cls(mean.mT, deviation.mT), (centred / deviation).mT

    def undo(self, forecast: Tensor) -> Tensor:
        """Give `forecast` [B, T, N] the level and spread of its window, in their precision."""
        return forecast * self.deviation + self.mean
