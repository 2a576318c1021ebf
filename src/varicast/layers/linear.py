"""A linear map that picks the faster fp32 kernel on AMD processors."""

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


class Linear(nn.Linear):
    """`nn.Linear`, with the same parameters and the same result."""

    def forward(self, x: Tensor) -> Tensor:
        if (
            x.is_cpu
            and x.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
            and min(self.in_features, self.out_features) >= _MIN_FEATURES
            and _onednn_beats_blas()
        ):
            return _OneDnnLinear.apply(x, self.weight, self.bias)
        return super().forward(x)
