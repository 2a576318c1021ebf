"""Auto-correlation in the place of attention."""

import math

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import DataShape
from varicast.layers.attention import CrossAttention, Kernel, SelfAttention
from varicast.layers.blocks import Activation
from varicast.layers.embedding import Embed
from varicast.layers.parts import Parts
from varicast.models.base.decomposing import DecomposingTransformer, Mixers
from varicast.models.base.encoder_decoder import resolve_label_len, step_embedding
from varicast.models.base.options import LabelLen, Rate


class AutoCorrelation(Kernel):
    """Mix the values, rolled by the lags at which queries and keys agree most. It has one head."""

    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        windows, _, length, width = queries.shape
        keys, values = keys[:, 0, :length], values[:, 0, :length]
        steps, held = torch.arange(length, device=queries.device), keys.shape[1]
        # The wrapped diagonals of one product cost far less than an FFT per channel.
        products = torch.bmm(keys, queries[:, 0].mT)  # [B, S, M]
        ahead = (steps[:held, None] + steps) % length
        correlation = products.gather(2, ahead.expand_as(products)).float().sum(1) / width

        count = min(length, max(1, int(self.factor * math.log(length))))
        ranked = correlation.mean(0, keepdim=True) if self.training else correlation
        lags = ranked.topk(count).indices.expand(windows, -1)
        shares = correlation.gather(1, lags).softmax(-1).to(values.dtype)
        # Step t reads the value at t + lag. Values beyond the memory's end are zero.
        sources = (steps[:, None] + lags[:, None]) % length  # [B, M, lags]
        mixing = values.new_zeros(windows, length, length)
        mixing = mixing.scatter(2, sources, shares[:, None].expand_as(sources))
        return torch.bmm(mixing[..., :held], values)[:, None]


def autoformer(
    shape: DataShape,
    *,
    d_model: PositiveInt,
    e_layers: PositiveInt,
    d_layers: PositiveInt,
    d_ff: PositiveInt,
    dropout: Rate,
    activation: Activation,
    factor: PositiveInt,
    moving_avg: PositiveInt,
    label_len: LabelLen,
    embed: Embed,
) -> nn.Module:
    """Wu et al., NeurIPS 2021."""

    def self_correlation() -> nn.Module:
        return SelfAttention(d_model, 1, AutoCorrelation(factor))

    def cross_correlation() -> nn.Module:
        return CrossAttention(d_model, 1, AutoCorrelation(factor))

    embedding = step_embedding(shape, d_model, embed, dropout)
    model = DecomposingTransformer(
        shape,
        Parts(d_model, 1, d_ff, dropout, activation),
        Mixers(self_correlation, self_correlation, cross_correlation),
        lambda _: embedding(None),  # no positions
        label_len=resolve_label_len(shape, label_len),
        moving_avg=moving_avg,
        e_layers=e_layers,
        d_layers=d_layers,
    )
    model.mixes_windows = True  # the lags are chosen per batch
    return model
