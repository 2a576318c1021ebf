"""A linear forecaster with mean reversion."""

import torch
from torch import Tensor, nn

from varicast.layers.linear import zeroed


class RevertingLinear(nn.Module):
    """Maps the centred look-back linearly, and pulls its mean toward the training mean of 0."""

    def __init__(self, seq_len: int, pred_len: int) -> None:
        super().__init__()
        self.linear = zeroed(nn.Linear(seq_len, pred_len))
        self.pull = nn.Parameter(torch.zeros(pred_len))

    def forward(self, series: Tensor, age_weights: Tensor) -> Tensor:
        """[B, N, L] to [B, N, T]. `age_weights` [L] scale the centred rows."""
        level = series.mean(-1, keepdim=True)
        # A level far from the training rows' may have moved for good, so the pull is bounded.
        ahead = level.addcmul(level.clamp(-1, 1), self.pull)
        return ahead + self.linear((series - level) * age_weights)
