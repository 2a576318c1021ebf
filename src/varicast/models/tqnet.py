"""TQNet: attention across variates, with queries from a learned cycle."""

import math

from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.attention import CrossAttention, init_as_torch
from varicast.layers.blocks import mlp
from varicast.layers.cycle import CycleLength, LearnedCycle
from varicast.layers.kernels.exact import FullAttention
from varicast.layers.norm import InstanceNorm
from varicast.models.base import Model
from varicast.models.base.options import Rate


class TQNet(Model):
    """Lin et al., ICML 2025. Each variate is a token, as wide as the look-back."""

    def __init__(
        self,
        shape: DataShape,
        *,
        cycle: CycleLength,
        d_model: PositiveInt,
        n_heads: PositiveInt,
        dropout: Rate,
        attention_dropout: Rate,
        use_norm: bool,
    ) -> None:
        super().__init__()
        self.use_norm, width = use_norm, shape.seq_len
        self.cycle = LearnedCycle(shape, cycle)
        heads = math.gcd(width, n_heads)  # they must divide the look-back
        self.attention = CrossAttention(width, heads, FullAttention(attention_dropout))
        init_as_torch(self.attention)
        self.embed = nn.Linear(width, d_model)
        self.transform = mlp(d_model, d_model, d_model).append(nn.GELU())
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(d_model, shape.pred_len))

    def forward(self, batch: Batch) -> Tensor:
        norm, past = None, batch.past
        if self.use_norm:
            norm, past = InstanceNorm.fit_apply(past, unbiased=True)  # as published
        series, queries = past.mT, self.cycle(batch, past.shape[1])  # [B, N, L]
        tokens = self.embed(series + self.attention(queries, series))
        forecast = self.head(tokens + self.transform(tokens)).mT
        return forecast if norm is None else norm.undo(forecast)
