"""Normalisation of windows and of tokens."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn


class InstanceNorm(NamedTuple):
    """The mean and deviation of each window and variate, both [B, 1, N]."""

    mean: Tensor
    deviation: Tensor

    @classmethod
    def fit_apply(cls, past: Tensor, *, unbiased: bool = False) -> tuple[Self, Tensor]:
        """Return the statistics of `past` [B, L, N], and `past` normalised by them."""
        # Time goes last, as it lies in memory, so that no result needs a transposing copy.
        series = past.mT
        mean = series.mean(-1, keepdim=True)
        centred = series - mean
        variance, steps = centred.square().mean(-1, keepdim=True), series.shape[-1]
        if unbiased and steps > 1:
            variance = variance * (steps / (steps - 1))
        deviation = (variance + 1e-5).sqrt()
        return cls(mean.mT, deviation.mT), (centred / deviation).mT

    def undo(self, forecast: Tensor) -> Tensor:
        """Give `forecast` [B, T, N] the level and spread of its window, in their precision."""
        return forecast * self.deviation + self.mean


class AffineInstanceNorm(nn.Module):
    """`InstanceNorm.fit_apply`, then a learned scale and shift per variate (Kim et al. 2022)."""

    def __init__(self, variates: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(variates))
        self.shift = nn.Parameter(torch.zeros(variates))

    def forward(self, past: Tensor) -> tuple[InstanceNorm, Tensor]:
        (mean, deviation), past = InstanceNorm.fit_apply(past)
        deviation = deviation / (self.scale + 1e-10)
        series = torch.addcmul(self.shift[:, None], past.mT, self.scale[:, None])
        return InstanceNorm(mean - self.shift * deviation, deviation), series.mT


class TokenBatchNorm(nn.BatchNorm1d):
    """BatchNorm of the last axis, with statistics pooled over all the others."""

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens.flatten(0, -2)).view_as(tokens)
