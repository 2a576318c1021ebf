"""Reformer's attention.

Axes: G windows times heads, R hash rounds, M tokens (padded), d the width of a head.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from varicast.layers.attention import Kernel
from varicast.layers.kernels.exact import in_chunks

_CHUNK = 4
_ROUNDS = 4
_OWN_SCORE = -5e4
# Projections held at once while hashing: they then stay in the cache.
_HASH_BLOCK = 1 << 21


class LshAttention(Kernel):
    """Attention among tokens that random hashes sort side by side (Kitaev et al., ICLR 2020)."""

    keys_are_queries = True

    def _argmax(self, values: Tensor) -> Tensor:
        return values.argmax(-1, keepdim=True)

    def _spread(self, rows: Tensor, sources: Tensor, places: Tensor) -> Tensor:
        """Gather `rows` at `sources`. `places` [copies, rows] is the inverse: where each goes."""
        return rows.index_select(0, sources)

    @torch.no_grad()
    def _sorted_by_bucket(self, queries: Tensor) -> Tensor:
        """Map [G, M, d] to each round's order of the tokens, [G, R, M]."""
        groups, length, width = queries.shape
        half = length // (2 * _CHUNK)
        planes = torch.randn(_ROUNDS * half, width, device=self.sampling_device(queries)).to(
            queries
        )

        def hashed(block: Tensor) -> Tensor:
            sides = F.linear(block, planes).view(-1, _ROUNDS, half)
            # The largest of (x, -x), without forming it.
            top = self._argmax(sides.abs())
            return top + half * (sides.gather(-1, top) < 0)

        buckets = in_chunks(hashed, max(1, _HASH_BLOCK // len(planes)), queries.flatten(0, 1))
        return buckets.view(groups, length, _ROUNDS).mT.argsort(stable=True)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        shape = values.shape
        # As published, the padding takes part in attention.
        padding = (0, 0, 0, -shape[2] % (2 * _CHUNK))
        queries, values = (F.pad(part.flatten(0, 1), padding) for part in (queries, values))
        groups, length, width = queries.shape

        # Token (g, m) is row g * M + m. Its copy for round r, visit (g, m, r), gets a slot in the
        # sorted order [G, R, M].
        order = self._sorted_by_bucket(queries)
        token_in = order + length * torch.arange(groups, device=order.device).view(-1, 1, 1)
        rounds = torch.arange(_ROUNDS, device=order.device)[:, None]
        visit_in = (token_in * _ROUNDS + rounds).flatten()
        slots = torch.arange(visit_in.shape[0], device=order.device)
        slot_of = torch.empty_like(slots).scatter_(0, visit_in, slots)

        def chunked(tokens: Tensor) -> Tensor:
            places = slot_of.view(-1, _ROUNDS).T
            rows = self._spread(tokens.flatten(0, 1), token_in.flatten(), places)
            return rows.view(-1, _CHUNK, tokens.shape[-1])  # [G * R * M / 4, 4, d]

        def with_previous(chunks: Tensor) -> Tensor:
            chunks = chunks.unflatten(0, (groups, -1))
            return torch.cat([chunks, chunks.roll(1, 1)], 2).flatten(0, 1)

        def by_token(chunks: Tensor) -> Tensor:
            rows = self._spread(chunks.flatten(0, 1), slot_of, visit_in[None])
            return rows.view(groups, length, _ROUNDS, -1)

        # Keys are the queries at unit length, so their scale can be applied to the scores.
        sorted_queries = chunked(queries)
        lengths = torch.linalg.vector_norm(queries, dim=-1, keepdim=True).float()
        scale = with_previous(chunked(width**-0.5 / lengths.clamp(min=1e-12))).mT
        scores = torch.bmm(sorted_queries, with_previous(sorted_queries).mT) * scale  # [.., 4, 8]
        tokens = token_in.reshape(-1, _CHUNK, 1)
        scores = scores.masked_fill(tokens == with_previous(tokens).mT, _OWN_SCORE)

        # A softmax per round, mixed by the rounds' log-sum-exps, is one softmax over all of them.
        weights = by_token(scores).flatten(2).softmax(-1).view(-1, 2 * _CHUNK).to(values.dtype)
        weights = self._spread(weights, visit_in, slot_of[None]).view_as(scores)
        mixed = by_token(torch.bmm(weights, with_previous(chunked(values)))).sum(2)
        return mixed[:, : shape[2]].unflatten(0, shape[:2])
