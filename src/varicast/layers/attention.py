"""The multi-head attention layer, and exact attention.

Axes: B windows, H heads, G = B * H, M queries, S keys, D model width, d = D / H.
"""

import torch
from torch import Tensor, nn

from varicast.layers.dropout import Dropout
from varicast.layers.linear import Linear


class FullAttention(nn.Module):
    """Exact attention, with dropout on its weights."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Map [G, M, d] and twice [G, S, d] to [G, M, d]."""
        scores = torch.bmm(queries * queries.shape[-1] ** -0.5, keys.mT)  # [G, M, S]
        return torch.bmm(self.dropout(scores.softmax(-1)), values)


class SelfAttention(nn.Module):
    """Project tokens to queries, keys and values, run `kernel` per head and merge the heads."""

    def __init__(self, d_model: int, n_heads: int, kernel: nn.Module) -> None:
        super().__init__()
        if d_model % n_heads:
            raise ValueError(
                f"d_model={d_model} is not divisible by n_heads={n_heads}. Change one of them."
            )
        self.n_heads = n_heads
        self.project = Linear(d_model, 3 * d_model)
        self.kernel = kernel
        self.merge = Linear(d_model, d_model)

    def forward(self, tokens: Tensor) -> Tensor:
        """Map [B, M, D] to [B, M, D]."""
        parts = self.project(tokens).unflatten(-1, (3, self.n_heads, -1))
        heads = self.kernel(*parts.permute(2, 0, 3, 1, 4).flatten(1, 2))  # [G, M, d]
        return self.merge(heads.unflatten(0, (-1, self.n_heads)).transpose(1, 2).flatten(2))
