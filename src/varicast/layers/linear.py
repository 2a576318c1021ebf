"""Linear maps other than `nn.Linear`."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def zeroed(layer: nn.Linear) -> nn.Linear:
    """Initialise the weight and the bias at zero."""
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


class LinearMap(nn.Module):
    """`F.linear` as a module, so that `fast_layers` can replace it."""

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return F.linear(x, weight, bias)


class TimeLinear(nn.Module):
    """Map [B, L, N] to [B, T, N] along time: by one map for all variates, or one for each."""

    def __init__(self, inputs: int, outputs: int, maps: int = 1) -> None:
        super().__init__()
        bound = inputs**-0.5  # as nn.Linear initialises
        self.weight = nn.Parameter(torch.empty(maps, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(maps, 1, outputs).uniform_(-bound, bound))
        self.product = LinearMap()

    def forward(self, x: Tensor) -> Tensor:
        if len(self.weight) == 1:
            return self.product(x.mT, self.weight[0], self.bias[0, 0]).mT
        return torch.baddbmm(self.bias, x.permute(2, 0, 1), self.weight.mT).permute(1, 2, 0)
