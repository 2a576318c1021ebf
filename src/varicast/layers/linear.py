"""Linear maps, which pick the faster fp32 kernel on AMD processors."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

# On narrower maps oneDNN's set-up costs more than it saves.
_MIN_FEATURES = 64


@cache
def _onednn_beats_blas() -> bool:
    # torch sends fp32 products to MKL, which runs at half of oneDNN's rate on AMD's cores.
    return (
        torch.backends.mkl.is_available()
        and torch.backends.mkldnn.is_available()
        and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
    )


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x, for_weight, for_bias = ctx.needs_input_grad
        rows = grad.reshape(-1, grad.shape[-1])
        return (
            _product(grad, weight.T) if for_x else None,
            _product(rows.T, x.reshape(-1, x.shape[-1]).T) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The result of `F.linear`."""
    if (
        x.is_cpu
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and min(weight.shape) >= _MIN_FEATURES
        and _onednn_beats_blas()
    ):
        return _OneDnnLinear.apply(x, weight, bias)
    return nn.functional.linear(x, weight, bias)


class Linear(nn.Linear):
    """`nn.Linear`, with the same parameters and the same result."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class TimeLinear(nn.Module):
    """Map [B, L, N] to [B, T, N] along time: by one map for all variates, or one for each."""

    def __init__(self, inputs: int, outputs: int, maps: int = 1) -> None:
        super().__init__()
        bound = inputs**-0.5  # as nn.Linear starts
        self.weight = nn.Parameter(torch.empty(maps, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(maps, 1, outputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        if len(self.weight) == 1:
            return linear(x.mT, self.weight[0], self.bias[0, 0]).mT
        return torch.baddbmm(self.bias, x.permute(2, 0, 1), self.weight.mT).permute(1, 2, 0)
