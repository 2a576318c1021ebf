"""Crossformer: attention along time, then across variates. Further axes: P segments."""

import math
from dataclasses import replace

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.blocks import Block, FeedForward, Residual
from varicast.layers.convolution import patches
from varicast.layers.embedding import sinusoids
from varicast.layers.kernels.exact import FullAttention
from varicast.layers.parts import Parts
from varicast.models.base import Model
from varicast.models.base.options import Rate


class Routers(nn.Module):
    """At each segment a few learned vectors gather from all variates, which then read them."""

    def __init__(self, parts: Parts, segments: int, count: int) -> None:
        super().__init__()
        self.routers = nn.Parameter(torch.randn(segments, count, parts.d_model))
        self.send = parts.cross_attention(FullAttention(parts.dropout))
        self.receive = parts.cross_attention(FullAttention(parts.dropout))

    def forward(self, tokens: Tensor) -> Tensor:
        """[B * P, N, D]."""
        routers = self.routers.to(tokens.dtype).repeat(tokens.shape[0] // len(self.routers), 1, 1)
        return self.receive(tokens, self.send(routers, tokens))


class TwoStage(nn.Module):
    """Maps [B, N, P, D] to the same shape."""

    def __init__(self, parts: Parts, segments: int, routers: int) -> None:
        super().__init__()

        def transform() -> Residual:  # without dropout between its two maps
            return parts.residual(FeedForward(parts.d_model, parts.d_ff, 0, "gelu"))

        self.along = Block(parts.attention(FullAttention(parts.dropout)), transform())
        self.across = Block(parts.residual(Routers(parts, segments, routers)), transform())

    def forward(self, tokens: Tensor) -> Tensor:
        for block in (self.along, self.across):
            tokens = block(tokens.flatten(0, 1)).view(tokens.shape).transpose(1, 2).contiguous()
        return tokens


class Merge(nn.Sequential):
    """Join neighbouring segments. An odd one out is joined to itself."""

    def __init__(self, d_model: int) -> None:
        super().__init__(nn.LayerNorm(2 * d_model), nn.Linear(2 * d_model, d_model))

    def forward(self, tokens: Tensor) -> Tensor:
        if tokens.shape[2] % 2:
            tokens = torch.cat([tokens, tokens[:, :, -1:]], 2)
        return super().forward(tokens.unflatten(2, (-1, 2)).flatten(3))


class DecoderLevel(nn.Module):
    def __init__(self, parts: Parts, segments: int, routers: int, seg_len: int) -> None:
        super().__init__()
        self.mix = TwoStage(parts, segments, routers)
        self.read = parts.residual(parts.cross_attention(FullAttention(parts.dropout)))
        self.transform = replace(parts, d_ff=parts.d_model, dropout=0).feed_forward()
        self.head = nn.Linear(parts.d_model, seg_len)

    def forward(self, tokens: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the tokens and this level's share of the forecast, [B, N, P * seg_len]."""
        tokens = self.mix(tokens).expand(memory.shape[0], -1, -1, -1)
        read = self.read(tokens.flatten(0, 1), memory.flatten(0, 1))
        tokens = self.transform(read).view(tokens.shape)
        return tokens, self.head(tokens).flatten(2)


class Crossformer(Model):
    """Zhang and Yan, ICLR 2023."""

    positions: Tensor

    def __init__(
        self,
        shape: DataShape,
        *,
        seg_len: PositiveInt,
        factor: PositiveInt,
        d_model: PositiveInt,
        n_heads: PositiveInt,
        e_layers: PositiveInt,
        d_ff: PositiveInt,
        dropout: Rate,
    ) -> None:
        super().__init__()
        parts = Parts(d_model, n_heads, d_ff, dropout, "gelu")
        past, future = (math.ceil(steps / seg_len) for steps in (shape.seq_len, shape.pred_len))
        self.patching = (seg_len, seg_len, -shape.seq_len % seg_len)
        self.pred_len = shape.pred_len
        self.embed = nn.Linear(seg_len, d_model, bias=False)
        self.register_buffer("positions", sinusoids(past, d_model), persistent=False)
        self.places = nn.Parameter(torch.randn(shape.variates, past, d_model))
        self.norm = nn.LayerNorm(d_model)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                Merge(d_model) if level else nn.Identity(),
                TwoStage(parts, math.ceil(past / 2**level), factor),
            )
            for level in range(e_layers)
        )
        self.queries = nn.Parameter(torch.randn(shape.variates, future, d_model))
        self.decoder = nn.ModuleList(
            DecoderLevel(parts, future, factor, seg_len) for _ in range(e_layers + 1)
        )

    def forward(self, batch: Batch) -> Tensor:
        tokens = self.embed(patches(batch.past, *self.patching))
        memories = [self.norm(tokens + (self.positions + self.places).to(tokens.dtype))]
        for level in self.encoder:
            memories.append(level(memories[-1]))
        # Without dropout, the decoder's first mixing is the same for every window.
        tokens = self.queries.to(tokens.dtype).repeat(len(tokens) if self.training else 1, 1, 1, 1)
        forecast = batch.past.new_zeros(())
        for level, memory in zip(self.decoder, memories, strict=True):
            tokens, share = level(tokens, memory)
            forecast = forecast + share.float()
        return forecast[..., : self.pred_len].mT
