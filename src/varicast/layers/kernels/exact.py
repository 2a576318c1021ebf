"""Exact attention."""

import torch
import torch.nn.functional as F
from torch import Tensor

from varicast.layers.attention import Kernel
from varicast.layers.dropout import Dropout
from varicast.layers.precision import in_fp32
from varicast.layers.softmax import softmax_product

# With fewer keys, two plain products beat the CPU's fused kernel.
_FUSED_FROM = 128
# With fewer keys, that kernel is up to five times as slow in bf16 as in fp32.
_FUSED_BF16_FROM = 384
# Windows are taken a few at a time, so that their scores stay in the CPU's cache.
_SCORES_AT_ONCE = 2_000_000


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
        if not queries.is_cpu or (not self.training and keys.shape[2] >= _FUSED_FROM):
            return F.scaled_dot_product_attention(
                queries, keys, values, bias, dropout_p=rate, is_causal=self.causal
            )
        size = (queries.shape[2], keys.shape[2])
        if self.causal:
            bias = queries.new_full(size, -torch.inf).triu_(1).expand(len(queries), 1, -1, -1)

        def weigh(q: Tensor, k: Tensor, v: Tensor, *added: Tensor) -> Tensor:
            scores = torch.bmm(q.flatten(0, 1), k.flatten(0, 1).mT)  # [B * H, M, S]
            for term in added:
                scores = (scores.unflatten(0, q.shape[:2]) + term).flatten(0, 1)
            mixed = softmax_product(scores, v.flatten(0, 1), self.dropout.mask(scores))
            return mixed.unflatten(0, q.shape[:2])

        parts = [queries * queries.shape[-1] ** -0.5, keys, values]
        parts += [] if bias is None else [bias]
        step = max(1, _SCORES_AT_ONCE // (queries.shape[1] * size[0] * size[1]))
        if step >= len(queries):
            return weigh(*parts)
        return torch.cat(list(map(weigh, *(part.split(step) for part in parts))))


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
