"""SOFTS: variates exchange information through one pooled core. Further axes: M tokens."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.blocks import Block, Stack, mlp
from varicast.layers.norm import InstanceNorm
from varicast.layers.parts import Parts
from varicast.models.base import Model
from varicast.models.base.options import Rate


class StochasticPooling(nn.Module):
    """Pool [B, M, features] to [B, 1, features] by each feature's softmax over the tokens.

    Training draws one token by these weights, and evaluation takes the weighted mean.
    """

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return (values.softmax(1) * values).sum(1, keepdim=True)
        # Inverse transform sampling takes one random number for all tokens.
        cumulative = values.detach().softmax(1, torch.float32).cumsum(1)
        drawn = (cumulative[:, :-1] < torch.rand_like(cumulative[:, :1])).sum(1, keepdim=True)
        return values.gather(1, drawn)


class Star(nn.Module):
    """Pool the tokens [B, M, D] to a core, and fuse that with each of them."""

    def __init__(self, d_model: int, d_core: int) -> None:
        super().__init__()
        self.core = mlp(d_model, d_model, d_core).append(StochasticPooling())
        self.fuse = mlp(d_model + d_core, d_model, d_model)

    def forward(self, tokens: Tensor) -> Tensor:
        core = self.core(tokens).expand(-1, tokens.shape[1], -1)
        return self.fuse(torch.cat([tokens, core], -1))


class SOFTS(Model):
    """Han et al., NeurIPS 2024. Each variate and each calendar feature is a token."""

    def __init__(
        self,
        shape: DataShape,
        *,
        d_model: PositiveInt,
        d_core: PositiveInt,
        e_layers: PositiveInt,
        d_ff: PositiveInt,
        dropout: Rate,
    ) -> None:
        super().__init__()
        parts = Parts(d_model, n_heads=1, d_ff=d_ff, dropout=dropout, activation="gelu")
        self.embed = nn.Sequential(nn.Linear(shape.seq_len, d_model), nn.Dropout(dropout))
        self.blocks = Stack(
            Block(parts.residual(Star(d_model, d_core)), parts.feed_forward())
            for _ in range(e_layers)
        )
        self.head = nn.Linear(d_model, shape.pred_len)

    def forward(self, batch: Batch) -> Tensor:
        norm, past = InstanceNorm.fit_apply(batch.past)
        tokens = self.embed(torch.cat([past.mT, batch.past_calendar.mT], 1))  # [B, N + C, D]
        return norm.undo(self.head(self.blocks(tokens, keep=slice(past.shape[-1]))).mT)
