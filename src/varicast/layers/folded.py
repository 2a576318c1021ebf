"""The base of layers that reduce to one matrix along time, which evaluation caches."""

from typing import Self

import torch
from torch import Tensor, nn

from varicast.layers.linear import LinearMap


class Folded(nn.Module):
    """Maps [B, L, N] to [B, T, N] by a matrix that is costly to make and the same for all windows.

    It is made once per training step, and once per evaluation.
    """

    _kept: tuple[list[tuple[int, int]], Tensor] | None = None

    def __init__(self) -> None:
        super().__init__()
        self.product = LinearMap()

    def fold(self) -> Tensor:
        """[T, L]."""
        raise NotImplementedError

    def train(self, mode: bool = True) -> Self:
        self._kept = None
        return super().train(mode)

    def forward(self, past: Tensor) -> Tensor:
        return self.product(past.mT, self._matrix()).mT

    def _matrix(self) -> Tensor:
        if self.training or torch.is_grad_enabled() or torch.compiler.is_compiling():
            return self.fold()
        state = [(weight.data_ptr(), weight._version) for weight in self.parameters()]
        kept = self._kept
        if kept is None or kept[0] != state:  # loaded, or moved to another device
            kept = self._kept = state, self.fold().contiguous()
        return kept[1]
