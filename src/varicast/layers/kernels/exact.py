"""Exact attention."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from varicast.layers.attention import Kernel

# CUDA's attention kernels put the batch on an axis of their grid, which ends here.
_MOST_IN_A_GRID = 65_535


def in_chunks(function: Callable[..., Tensor], size: int, *inputs: Tensor | None) -> Tensor:
    """Call `function` on at most `size` windows at a time. Inputs that are None are left out."""
    given = [tensor for tensor in inputs if tensor is not None]
    if len(given[0]) <= size:
        return function(*given)
    return torch.cat(list(map(function, *(tensor.split(size) for tensor in given))))


def fused_attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    bias: Tensor | None = None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
) -> Tensor:
    """torch's `scaled_dot_product_attention`, for a batch of any size."""
    attend = partial(F.scaled_dot_product_attention, dropout_p=dropout, is_causal=causal)
    if queries.is_cpu:
        return attend(queries, keys, values, bias)
    return in_chunks(attend, _MOST_IN_A_GRID, queries, keys, values, bias)


class DotProductAttention(nn.Module):
    """`fused_attention` as a module, so that `fast_layers` can replace it."""

    def __init__(self, dropout: float, *, causal: bool) -> None:
        super().__init__()
        self.dropout, self.causal = dropout, causal

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        """`bias` [B, 1, 1, S] is added to the scores. A causal kernel takes none."""
        rate = self.dropout if self.training else 0.0
        return fused_attention(queries, keys, values, bias, dropout=rate, causal=self.causal)


class SoftmaxProduct(nn.Module):
    """softmax(scores) @ values, for [G, M, S] and [G, S, d]."""

    def forward(self, scores: Tensor, values: Tensor) -> Tensor:
        return scores.softmax(-1, scores.dtype) @ values  # or CUDA's autocast would keep fp32 too


class FullAttention(Kernel):
    """Softmax attention, with dropout on its weights (Vaswani et al. 2017)."""

    has_map = True

    def __init__(self, dropout: float, *, causal: bool = False) -> None:
        super().__init__()
        self.attend = DotProductAttention(dropout, causal=causal)

    def single_token_dropout(self) -> float | None:
        return self.attend.dropout if type(self) is FullAttention else None  # a subclass may differ

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return self.attend(queries, keys, values)


class FlashAttention(Kernel):
    """The same without dropout, fused so that no score matrix is held (Dao et al. 2022)."""

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return fused_attention(queries, keys, values)
