"""TimeXer: a Transformer over patches, whose global token attends to the other variates.

Further axes: G forecast series, P patches.
"""

import math

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape, pick
from varicast.layers.blocks import Block, Stack
from varicast.layers.embedding import sinusoids
from varicast.layers.kernels.exact import FullAttention
from varicast.layers.norm import InstanceNorm
from varicast.layers.parts import Parts
from varicast.models.base import Model
from varicast.models.base.options import Rate


class GlobalAttention(nn.Module):
    """Update the last token of each series [B * G, P + 1, D] from the context of its window."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.read = parts.residual(parts.cross_attention(FullAttention(parts.dropout)))

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        last = tokens[:, -1].unflatten(0, (context.shape[0], -1))  # [B, G, D]
        return torch.cat([tokens[:, :-1], self.read(last, context).flatten(0, 1)[:, None]], 1)


class TimeXer(Model):
    """Wang et al., NeurIPS 2024. The context is all variates or, given targets, the others."""

    positions: Tensor

    def __init__(
        self,
        shape: DataShape,
        *,
        patch_len: PositiveInt,
        d_model: PositiveInt,
        n_heads: PositiveInt,
        e_layers: PositiveInt,
        d_ff: PositiveInt,
        dropout: Rate,
    ) -> None:
        super().__init__()
        self.targets = shape.targets
        self.exogenous = tuple(sorted(set(range(shape.variates)) - set(shape.scored))) or None
        patches = math.ceil(shape.seq_len / patch_len)
        self.patch_len, self.padding = patch_len, patches * patch_len - shape.seq_len
        self.embed = nn.Linear(patch_len, d_model, bias=False)
        self.register_buffer("positions", sinusoids(patches, d_model), persistent=False)
        self.global_tokens = nn.Parameter(torch.randn(len(shape.scored), 1, d_model))
        self.embed_context = nn.Linear(shape.seq_len, d_model)
        self.dropout = nn.Dropout(dropout)
        parts = Parts(d_model, n_heads, d_ff, dropout, "gelu")
        self.blocks = Stack(
            Block(
                parts.attention(FullAttention(dropout)),
                parts.feed_forward(),
                GlobalAttention(parts),
            )
            for _ in range(e_layers)
        )
        self.head = nn.Sequential(
            nn.LayerNorm(d_model),
            nn.Flatten(),
            nn.Linear((patches + 1) * d_model, shape.pred_len),
            nn.Dropout(dropout),  # as published, the forecast itself is dropped out
        )

    def forward(self, batch: Batch) -> Tensor:
        norm, past = InstanceNorm.fit_apply(batch.past)
        windows = past.shape[0]
        # Padding goes on the left, so that the newest steps fill a patch.
        series = F.pad(pick(past, self.targets).mT, (self.padding, 0))
        tokens = self.embed(series.unflatten(-1, (-1, self.patch_len)))  # [B, G, P, D]
        last = self.global_tokens.to(tokens.dtype).expand(windows, -1, -1, -1)
        tokens = torch.cat([tokens + self.positions.to(tokens.dtype), last], 2).flatten(0, 1)
        context = torch.cat([pick(past, self.exogenous).mT, batch.past_calendar.mT], 1)
        tokens = self.blocks(self.dropout(tokens), self.dropout(self.embed_context(context)))
        forecast = self.head(tokens).unflatten(0, (windows, -1)).mT
        return InstanceNorm(*(pick(statistic, self.targets) for statistic in norm)).undo(forecast)
