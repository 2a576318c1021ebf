"""JTFT, the joint time-frequency domain Transformer.

Further axes: P patches, p steps in a patch, n tokens per variate, r the rank.
"""

from collections.abc import Iterable
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.ablations import Ablation, TokenAblation, ablation_of
from varicast.layers.attention import SelfAttention
from varicast.layers.blocks import Block, FeedForward, Residual
from varicast.layers.convolution import moving_average, patches
from varicast.layers.cosine import CosineTransform
from varicast.layers.kernels.exact import FullAttention
from varicast.layers.norm import InstanceNorm, TokenBatchNorm
from varicast.layers.precision import in_fp32
from varicast.models.base import Model
from varicast.models.base.options import Rate

Count = NonNegativeInt | Literal["auto"]


class LowRankAttention(nn.Module):
    """Learned queries pool all tokens of a window, and a matrix maps the result to the variates."""

    def __init__(self, variates: int, d_model: int, n_heads: int, rank: int, share: float) -> None:
        super().__init__()
        heads = max(1, int(share * n_heads))
        width = max(1, int(share * d_model / n_heads))
        # As published, not the scale that the heads' own width would give.
        self.scale = max(1, d_model // heads) ** -0.5
        self.queries = nn.Parameter(torch.randn(heads, rank, width))
        self.project = nn.Linear(d_model, heads * width)
        self.merge = nn.Linear(heads * width, d_model)
        self.positions = nn.Parameter(torch.zeros(rank, d_model))
        self.spread = nn.Parameter(torch.randn(variates, rank))

    def forward(self, tokens: Tensor) -> Tensor:
        """Map [B, N, n, D] to one correction per variate, [B, N, 1, D]."""
        heads = len(self.queries)
        keys = self.project(tokens).view(tokens.shape[0], -1, heads, self.queries.shape[-1])
        keys = keys.permute(0, 2, 3, 1).contiguous()  # [B, heads, width, N * n]; also the values
        summary = ((self.scale * self.queries) @ keys).softmax(-1) @ keys.mT  # [B, heads, r, width]
        merged = self.merge(summary.transpose(1, 2).flatten(2)) + self.positions  # [B, r, D]
        return (self.spread @ merged)[:, :, None]


class JTFT(Model):
    """Encode a fixed number of frequencies and recent patches (Chen et al., arXiv:2305.14649)."""

    def __init__(
        self,
        shape: DataShape,
        *,
        ablation: Ablation,
        patch_len: PositiveInt,
        stride: PositiveInt,
        n_freq: Count,
        n_time: Count,
        frequency_start: Literal["data", "low"] | None,
        d_model: PositiveInt,
        n_heads: PositiveInt,
        e_layers: PositiveInt,
        d_ff: PositiveInt,
        dropout: Rate,
        head_dropout: Rate,
        lra_layers: NonNegativeInt | None,
        lra_rank: PositiveInt | None,
        lra_width: Annotated[float, Field(gt=0)] | None,
        trend: bool,
    ) -> None:
        super().__init__()
        if shape.seq_len % stride or patch_len % stride or patch_len > shape.seq_len:
            raise ValueError(
                f"model.stride={stride} must divide both seq_len={shape.seq_len} and "
                f"model.patch_len={patch_len}, and a patch must fit in the look-back."
            )
        count = (shape.seq_len - patch_len) // stride + 2
        n_freq = min(16, count // 4) if n_freq == "auto" else n_freq
        n_time = min(32, count // 2) if n_time == "auto" else n_time
        tokens = n_freq + n_time
        components = ablation_of(TokenAblation, ablation)
        if not (components.time_tokens and components.frequency_tokens):
            n_freq = tokens if components.frequency_tokens else 0
        n_time = tokens - n_freq
        if not 0 < max(n_freq, n_time) <= count:
            raise ValueError(
                f"seq_len={shape.seq_len} gives {count} patches, which cannot supply {n_freq} "
                f"frequency and {n_time} time tokens. Change seq_len, model.n_freq or model.n_time."
            )

        def block(mix: nn.Module, hidden: int) -> Block:
            transform = FeedForward(d_model, hidden, dropout, "gelu")
            return Block(*(Residual(f, TokenBatchNorm(d_model), dropout) for f in (mix, transform)))

        def attention() -> nn.Module:
            # As published, its output is dropped out twice and its weights not at all.
            return nn.Sequential(
                SelfAttention(d_model, n_heads, FullAttention(0)), nn.Dropout(dropout)
            )

        self.patch_len, self.stride, self.first_recent = patch_len, stride, count - n_time
        self.starts_from_data = frequency_start == "data"
        self.transform = CosineTransform(count, n_freq, stride) if n_freq else None
        self.embed = nn.Linear(patch_len, d_model, bias=False)
        self.positions = nn.Parameter(torch.zeros(tokens, d_model))
        self.encoder = nn.Sequential(
            nn.Dropout(dropout), *(block(attention(), d_ff) for _ in range(e_layers))
        )
        self.across = nn.Sequential()
        if components.low_rank_attention and lra_layers and lra_rank and lra_width:
            self.across.append(nn.Dropout(dropout))
            for _ in range(lra_layers):
                mix = LowRankAttention(
                    shape.variates, d_model, n_heads, min(lra_rank, d_model), lra_width
                )
                self.across.append(block(mix, max(1, int(lra_width * d_ff))))
        self.head = nn.Sequential(
            nn.GELU(), nn.Dropout(head_dropout), nn.Linear(tokens * d_model, shape.pred_len)
        )
        self.trend = nn.Linear(shape.seq_len, shape.pred_len, bias=False) if trend else None
        if self.trend is not None:
            # As published. A mean would be 1 / seq_len.
            nn.init.constant_(self.trend.weight, 1 / shape.pred_len)

    def _patches(self, past: Tensor) -> tuple[InstanceNorm, Tensor]:
        norm, past = InstanceNorm.fit_apply(past)
        return norm, patches(past, self.patch_len, self.stride, self.stride)  # [B, N, P, p]

    def prepare(self, batches: Iterable[Batch]) -> None:
        """Choose the first frequencies from the training windows."""
        if self.transform is not None and self.starts_from_data:
            self.transform.start_from(self._patches(batch.past)[1] for batch in batches)

    def forward(self, batch: Batch) -> Tensor:
        past, trend_forecast = batch.past, None
        with in_fp32(past.device):
            if self.trend is not None:
                trend = (moving_average(past, 17) + moving_average(past, 49)) / 2
                past, trend_forecast = past - trend, self.trend(trend.mT).mT
            norm, pieces = self._patches(past)
            rows = pieces[:, :, self.first_recent :]
            if self.transform is not None:
                rows = torch.cat([self.transform(pieces), rows], 2)  # [B, N, n, p]
        tokens = self.embed(rows)
        tokens = tokens + self.positions.to(tokens.dtype)  # [B, N, n, D]
        tokens = self.across(self.encoder(tokens.flatten(0, 1)).view_as(tokens))
        forecast = norm.undo(self.head(tokens.flatten(2)).mT)
        return forecast if trend_forecast is None else forecast + trend_forecast
