"""Informer's attention."""

import math

import torch
from torch import Tensor

from varicast.layers.attention import Kernel


class ProbSparseAttention(Kernel):
    """Exact attention for the few queries whose sampled scores peak most (Zhou et al., AAAI 2021).

    The other queries get the mean of the values or, in a causal layer, their running sum.
    """

    has_map = True

    def __init__(self, factor: int, *, causal: bool = False) -> None:
        super().__init__()
        self.factor = factor
        self.causal = causal

    def _sample_size(self, count: int) -> int:
        return max(1, min(count, self.factor * math.ceil(math.log(count))))

    @torch.no_grad()
    def _active(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Choose the queries: [B, H, u]."""
        n_queries, n_keys = queries.shape[2], keys.shape[2]
        size = (self._sample_size(n_keys), n_queries)
        probes = torch.randint(n_keys, size, device=self.sampling_device(keys)).to(keys.device)
        # One probe of every query at a time, which needs no more memory than the keys do.
        sampled = torch.stack([(queries * keys.index_select(2, row)).sum(-1) for row in probes])
        sampled = sampled.float()  # [U, B, H, M]
        # As published, the divisor counts all keys, not the sampled ones.
        sparsity = sampled.amax(0) - sampled.sum(0) / n_keys
        return sparsity.topk(self._sample_size(n_queries), sorted=False).indices

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        active = self._active(queries, keys)[..., None]  # [B, H, u, 1]
        chosen = queries.gather(2, active.expand(-1, -1, -1, queries.shape[-1]))
        scores = (chosen * chosen.shape[-1] ** -0.5) @ keys.mT  # [B, H, u, S]
        if self.causal:
            later = torch.arange(keys.shape[2], device=keys.device) > active
            scores = scores.masked_fill(later, -torch.inf)
            lazy = values.cumsum(2)
        else:
            lazy = values.mean(2, keepdim=True).expand(-1, -1, queries.shape[2], -1)
        exact = scores.softmax(-1) @ values
        return lazy.to(exact.dtype).scatter(2, active.expand_as(exact), exact)
