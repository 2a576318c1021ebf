"""SCINet: a binary tree in which the even and the odd steps of a series interact.

The nodes of a level that have one length run as one. Further axes: G such nodes.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.norm import InstanceNorm
from varicast.models.base import Model

_KERNEL = 5


class ConvBranches(nn.Module):
    """Two convolutions for each of `count` series, side by side in [B, count, N, L]."""

    def __init__(self, count: int, variates: int) -> None:
        super().__init__()
        channels = count * variates
        self.first, self.second = (
            nn.Conv1d(channels, channels, _KERNEL, groups=count) for _ in range(2)
        )

    def forward(self, series: Tensor) -> Tensor:
        padded = F.pad(series.flatten(1, 2), (_KERNEL - 1,) * 2, mode="replicate")
        return self.second(F.leaky_relu(self.first(padded))).tanh().view(series.shape)


class Tree(nn.Module):
    """Maps [B, G, N, L] to the same shape."""

    def __init__(self, nodes: int, variates: int, length: int, depth: int) -> None:
        super().__init__()
        self.scale, self.shift = (
            ConvBranches(2 * nodes, variates),
            ConvBranches(2 * nodes, variates),
        )
        half = length // 2
        below = [(nodes, half + 1), (nodes, half)] if length % 2 else [(2 * nodes, half)]
        self.below = nn.ModuleList(
            Tree(count, variates, steps, depth - 1) if depth > 1 else nn.Identity()
            for count, steps in below
        )

    def forward(self, series: Tensor) -> Tensor:
        nodes, length = series.shape[1], series.shape[-1]
        if length % 2:
            series = torch.cat([series, series[..., -1:]], -1)
        halves = series.unflatten(-1, (-1, 2)).permute(0, 4, 1, 2, 3).flatten(1, 2)  # even, odd
        halves = halves * self.scale(halves.roll(nodes, 1)).exp()
        raised, lowered = self.shift(halves.roll(nodes, 1)).chunk(2, 1)
        halves = halves + torch.cat([raised, -lowered], 1)
        if length % 2:
            even = self.below[0](halves[:, :nodes])
            odd = F.pad(self.below[1](halves[:, nodes:, :, :-1]), (0, 1))
        else:
            even, odd = self.below[0](halves).chunk(2, 1)
        return torch.stack([even, odd], -1).flatten(-2)[..., :length]


class SCINet(Model):
    """Liu et al., NeurIPS 2022."""

    positions: Tensor

    def __init__(self, shape: DataShape, *, depth: PositiveInt, stacks: Literal[1, 2]) -> None:
        super().__init__()
        if shape.seq_len.bit_length() <= depth:
            raise ValueError(
                f"seq_len={shape.seq_len} cannot be halved model.depth={depth} times. "
                "Lower the depth."
            )
        lengths = [shape.seq_len, shape.seq_len + shape.pred_len][:stacks]
        self.trees = nn.ModuleList(Tree(1, shape.variates, steps, depth) for steps in lengths)
        self.heads = nn.ModuleList(
            nn.Linear(steps, shape.pred_len, bias=False) for steps in lengths
        )
        pairs = (shape.variates + 1) // 2
        speeds = 1e4 ** (-torch.arange(pairs) / max(pairs - 1, 1))
        angles = speeds[:, None] * torch.arange(shape.seq_len)
        positions = torch.cat([angles.sin(), angles.cos()])[: shape.variates]
        self.register_buffer("positions", positions, persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        norm, past = InstanceNorm.fit_apply(batch.past)
        series = encoded = past.mT + self.positions  # as published, never subtracted again
        for tree, head in zip(self.trees, self.heads, strict=True):
            forecast = head(series + tree(series[:, None])[:, 0])
            series = torch.cat([encoded, forecast], -1)
        return norm.undo(forecast.mT)
