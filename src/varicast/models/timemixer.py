"""TimeMixer: mix seasonal parts from fine scales to coarse ones, and trends the other way.

A scale's tokens are [steps, series * D]. With time first, maps along time and maps of the
features are both plain matrix products, and nothing is transposed between them.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.blocks import mlp
from varicast.layers.convolution import Decomposition
from varicast.layers.embedding import StepEmbedding
from varicast.layers.linear import LinearMap
from varicast.layers.norm import AffineInstanceNorm
from varicast.models.base import Model
from varicast.models.base.options import Rate


class AlongTime(nn.Linear):
    """A linear map of the first of two axes."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.product = LinearMap()

    def forward(self, x: Tensor) -> Tensor:
        mapped = self.product(self.weight, x.T)
        return mapped.add_(self.bias.to(mapped.dtype)[:, None])


def _rescaling(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(AlongTime(inputs, outputs), nn.GELU(), AlongTime(outputs, outputs))


class MixingBlock(nn.Module):
    """Maps the tokens of all scales, end to end along time, to the same shape."""

    def __init__(self, lengths: list[int], d_model: int, d_ff: int, *, independent: bool) -> None:
        super().__init__()
        self.lengths, self.d_model, self.independent = lengths, d_model, independent
        self.down = nn.ModuleList(_rescaling(fine, coarse) for fine, coarse in pairwise(lengths))
        self.up = nn.ModuleList(_rescaling(coarse, fine) for fine, coarse in pairwise(lengths))
        self.transform = mlp(d_model, d_ff, d_model)

    def _transformed(self, tokens: Tensor) -> Tensor:
        return self.transform(tokens.reshape(-1, self.d_model)).view_as(tokens)

    def forward(self, tokens: Tensor, decompositions: Sequence[nn.Module]) -> Tensor:
        seasonal: list[Tensor] = []
        trend: list[Tensor] = []
        for scale, decompose in zip(tokens.split(self.lengths), decompositions, strict=True):
            for parts, part in zip((seasonal, trend), decompose(scale), strict=True):
                parts.append(part if self.independent else self._transformed(part))
        for m, down in enumerate(self.down):
            seasonal[m + 1] = seasonal[m + 1] + down(seasonal[m])
        for m in reversed(range(len(self.up))):
            trend[m] = trend[m] + self.up[m](trend[m + 1])
        mixed = torch.cat([s + t for s, t in zip(seasonal, trend, strict=True)])
        return tokens + self._transformed(mixed) if self.independent else mixed


class TimeMixer(Model):
    """Wang et al., ICLR 2024. Unless `independent`, a token holds all variates of its step."""

    def __init__(
        self,
        shape: DataShape,
        *,
        halvings: NonNegativeInt,
        moving_avg: PositiveInt,
        d_model: PositiveInt,
        e_layers: PositiveInt,
        d_ff: PositiveInt,
        dropout: Rate,
        independent: bool,
        use_norm: bool,
        use_calendar: bool,
    ) -> None:
        super().__init__()
        self.lengths = [shape.seq_len >> m for m in range(halvings + 1) if shape.seq_len >> m]
        self.independent = independent
        channels = 1 if independent else shape.variates
        features = len(shape.calendar) if use_calendar else 0
        self.norms = nn.ModuleList(
            AffineInstanceNorm(shape.variates) for _ in self.lengths if use_norm
        )
        self.decompositions = nn.ModuleList(Decomposition(n, moving_avg) for n in self.lengths)
        self.embed = StepEmbedding(None, channels, features, d_model, "timeF", dropout)
        self.blocks = nn.ModuleList(
            MixingBlock(self.lengths, d_model, d_ff, independent=independent)
            for _ in range(e_layers)
        )
        heads = [nn.Linear(n, shape.pred_len) for n in self.lengths]
        self.head_weight = nn.Parameter(torch.cat([head.weight for head in heads], 1).detach())
        self.head_bias = nn.Parameter(torch.stack([head.bias for head in heads]).detach())
        self.project = nn.Linear(d_model, channels)
        self.trend_heads = nn.ModuleList(
            nn.Sequential(nn.Linear(n, n), nn.Linear(n, shape.pred_len))
            for n in self.lengths
            if not independent
        )

    def forward(self, batch: Batch) -> Tensor:
        windows, steps, variates = batch.past.shape
        norms, embedded, trends = [], [], []
        for m, length in enumerate(self.lengths):
            start = steps - (length << m)  # the oldest steps may not fill a group
            past = batch.past.mT[..., start:].unflatten(-1, (length, -1)).mean(-1).mT
            calendar = batch.past_calendar[:, start :: 1 << m]
            if self.norms:
                norm, past = self.norms[m](past)
                norms.append(norm)
            if self.independent:
                past = past.mT.flatten(0, 1)[..., None]  # [B * N, length, 1]
                calendar = calendar[:, None].expand(-1, variates, -1, -1).flatten(0, 1)
            else:
                past, trend = self.decompositions[m](past)
                trends.append(self.trend_heads[m](trend.mT).mT)
            embedded.append(self.embed(past, calendar).transpose(0, 1))
        tokens = torch.cat(embedded).flatten(1)
        for block in self.blocks:
            tokens = block(tokens, self.decompositions)
        forecast = sum(trends, self._head(tokens).unflatten(0, (windows, variates)).mT)
        return norms[0].undo(forecast) if norms else forecast

    def _head(self, tokens: Tensor) -> Tensor:
        """[B * N, T]: the sum over the scales of `project` after each one's head.

        Both are linear, so projecting first gives the same at a fraction of the cost.
        """
        weight, bias = self.project.weight, self.project.bias
        values = tokens.unflatten(1, (-1, weight.shape[1])) @ weight.T  # [steps, series, channels]
        # The heads' biases would have passed through `project`.
        offsets = self.head_bias.sum(0) * weight.sum(1)[:, None] + len(self.lengths) * bias[:, None]
        return (values.permute(1, 2, 0) @ self.head_weight.T + offsets).flatten(0, 1)
