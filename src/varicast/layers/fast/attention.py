"""Exact attention, arranged for a CPU's cache and kernels."""

import torch
from torch import Tensor

from varicast.layers.fast.dropout import dropout_mask
from varicast.layers.fast.softmax import softmax_product
from varicast.layers.kernels.exact import DotProductAttention, FlashAttention, in_chunks
from varicast.layers.precision import in_fp32

# With fewer keys, two plain products beat the CPU's fused kernel.
_FUSED_FROM = 128
# With fewer keys, that kernel is up to five times as slow in bf16 as in fp32.
_FUSED_BF16_FROM = 384
# Windows are taken a few at a time, so that their scores stay in the CPU's cache.
_SCORES_AT_ONCE = 2_000_000


class FastDotProductAttention(DotProductAttention):
    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        # The CPU's fused kernel has no dropout, and a slow gradient.
        if not queries.is_cpu or (not self.training and keys.shape[2] >= _FUSED_FROM):
            return super().forward(queries, keys, values, bias)
        size = (queries.shape[2], keys.shape[2])
        if self.causal:
            bias = queries.new_full(size, -torch.inf).triu_(1).expand(len(queries), 1, -1, -1)
        windows = max(1, _SCORES_AT_ONCE // (queries.shape[1] * size[0] * size[1]))
        scaled = queries * queries.shape[-1] ** -0.5
        return in_chunks(self._weigh, windows, scaled, keys, values, bias)

    def _weigh(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
        scores = torch.bmm(q.flatten(0, 1), k.flatten(0, 1).mT)  # [B * H, M, S]
        if bias is not None:
            scores = (scores.unflatten(0, q.shape[:2]) + bias).flatten(0, 1)
        mask = dropout_mask(scores, self.dropout) if self.training and self.dropout else None
        return softmax_product(scores, v.flatten(0, 1), mask).unflatten(0, q.shape[:2])


class FastFlashAttention(FlashAttention):
    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        if not queries.is_cpu or keys.shape[2] >= _FUSED_BF16_FROM:
            return super().forward(queries, keys, values)
        with in_fp32(queries.device):
            return super().forward(queries.float(), keys.float(), values.float()).to(values.dtype)
