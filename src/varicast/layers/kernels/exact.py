"""Exact attention."""

import torch
import torch.nn.functional as F
from torch import Tensor

from varicast.layers.attention import Kernel
from varicast.layers.dropout import Dropout
from varicast.layers.precision import in_fp32

# With fewer keys, two plain products beat the CPU's fused kernel.
_FUSED_FROM = 128
# With fewer keys, that kernel is up to five times as slow in bf16 as in fp32.
_FUSED_BF16_FROM = 384


class FullAttention(Kernel):
    """Softmax attention, with dropout on its weights (Vaswani et al. 2017)."""

    has_map = True

    def __init__(self, dropout: float, *, causal: bool = False) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.causal = causal

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return self.attend(queries, keys, values, None)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        """`bias` [B, 1, 1, S] is added to the scores. A causal kernel takes none."""
        rate = self.dropout.rate if self.training else 0.0
        # The CPU's fused kernel has no dropout, and a slow gradient.
        if queries.is_cuda or (not self.training and keys.shape[2] >= _FUSED_FROM):
            return F.scaled_dot_product_attention(
                queries, keys, values, bias, dropout_p=rate, is_causal=self.causal
            )
        q, k, v = (part.flatten(0, 1) for part in (queries, keys, values))
        scores = torch.bmm(q * q.shape[-1] ** -0.5, k.mT)  # [B * H, M, S]
        if bias is not None:
            scores += bias.expand(-1, queries.shape[1], -1, -1).flatten(0, 1)
        if self.causal:
            scores += scores.new_full(scores.shape[1:], -torch.inf).triu_(1)
        return torch.bmm(self.dropout(scores.softmax(-1)), v).unflatten(0, queries.shape[:2])


class FlashAttention(Kernel):
    """The same without dropout, fused so that no score matrix is held (Dao et al. 2022)."""

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        if queries.is_cpu and keys.shape[2] < _FUSED_BF16_FROM:
            with in_fp32(queries.device):
                exact = F.scaled_dot_product_attention(
                    queries.float(), keys.float(), values.float()
                )
            return exact.to(values.dtype)
        return F.scaled_dot_product_attention(queries, keys, values)
