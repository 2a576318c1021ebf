"""Models that come down to one matrix along time."""

from typing import Self

import torch
from torch import Tensor, nn

from varicast.layers.linear import linear


class Folded(nn.Module):
    """Maps [B, L, N] to [B, T, N] by a matrix that is costly to make and the same for all windows.

    It is made once per training step, and once per evaluation.
    """

    _kept: tuple[list[tuple[int, int]], Tensor] | None = None

    def fold(self) -> Tensor:
        """[T, L]."""
        raise NotImplementedError

    def train(self, mode: bool = True) -> Self:
        self._kept = None
        return super().train(mode)

    def forward(self, past: Tensor) -> Tensor:
        if self.training or torch.is_grad_enabled():
            return linear(past.mT, self.fold()).mT
        state = [(weight.data_ptr(), weight._version) for weight in self.parameters()]
        if self._kept is None or self._kept[0] != state:  # loaded, or moved to another device
            self._kept = state, self.fold().contiguous()
        return linear(past.mT, self._kept[1]).mT
