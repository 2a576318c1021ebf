"""Softmax times values, with a gradient that is quicker on a CPU than torch's own."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from varicast.layers.kernels.exact import SoftmaxProduct

# torch's softmax is vectorised only along rows of at least this length.
_VECTOR = 16


def _softmax(scores: Tensor) -> Tensor:
    if scores.shape[-1] >= _VECTOR:
        return scores.softmax(-1)
    # With the keys as the first axis, it is vectorised across all the rows.
    return scores.flatten(0, 1).T.softmax(0).T.view(scores.shape).contiguous()


class _SoftmaxProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        weights = _softmax(scores).to(values.dtype)
        mixed = torch.bmm(weights if mask is None else weights * mask, values)
        ctx.save_for_backward(weights, values, mask, mixed)
        return mixed

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        weights, values, mask, mixed = ctx.saved_tensors
        grad = grad.contiguous()
        used = weights if mask is None else weights * mask
        # The softmax's sum over all keys equals this much shorter one (Dao et al. 2022).
        expected = (grad * mixed).sum(-1, keepdim=True)
        for_scores = torch.bmm(grad, values.mT).mul_(used).addcmul_(weights, expected, value=-1)
        return for_scores, torch.bmm(used.mT, grad), None


def softmax_product(scores: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
    """(softmax(scores) * mask) @ values, for [G, M, S] and [G, S, d]."""
    return _SoftmaxProduct.apply(scores, values, mask)


class FastSoftmaxProduct(SoftmaxProduct):
    def forward(self, scores: Tensor, values: Tensor) -> Tensor:
        if not scores.is_cpu:
            return super().forward(scores, values)
        return softmax_product(scores, values, None)
