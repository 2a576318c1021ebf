"""fp32 matrix products through oneDNN, on processors with AVX-512."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from varicast.layers.linear import LinearMap

# With fewer multiplications, oneDNN's set-up costs more than it saves.
_MIN_WORK = 3_000_000


@cache
def prefers_onednn() -> bool:
    """oneDNN uses AVX-512 wherever it exists, and MKL does not. Without it, MKL is faster."""
    return (
        torch.backends.mkl.is_available()
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
    )


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x, for_weight, for_bias = ctx.needs_input_grad
        product: Any = F.linear if torch.is_grad_enabled() else _product  # for second derivatives
        rows = grad.reshape(-1, grad.shape[-1])
        inputs = x.contiguous().flatten(0, -2)  # oneDNN refuses the overlapping rows of `unfold`
        return (
            product(grad, weight.T) if for_x else None,
            product(rows.T, inputs.T) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if (
        x.is_cpu
        and not torch.is_autocast_enabled("cpu")
        and x.dtype == torch.float32
        and x.ndim > 1
        and min(weight.shape) > 1
        and x.numel() * weight.shape[0] >= _MIN_WORK
        and prefers_onednn()
        and not torch._C._are_functorch_transforms_active()  # a user's vmap
    ):
        return _OneDnnLinear.apply(x, weight, bias)
    return F.linear(x, weight, bias)


class FastLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return _linear(x, self.weight, self.bias)


class FastLinearMap(LinearMap):
    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return _linear(x, weight, bias)
