"""Small inverted Transformers that know the season, each with its own view of a window."""

import math
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.blocks import Stack
from varicast.layers.dropout import Dropout
from varicast.layers.kernels.exact import FullAttention
from varicast.layers.linear import Linear
from varicast.layers.norm import InstanceNorm
from varicast.layers.parts import Parts
from varicast.layers.seasons import SeasonalProfile
from varicast.models.options import Rate

View = Literal["normalised", "centred"]
_HARMONICS = 4


def _zeroed(layer: Linear) -> Linear:
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


class Member(nn.Module):
    """Forecasts what the seasonal profile leaves: [B, N, L] to [B, N, T]."""

    tokens_are_variates = True

    def __init__(self, shape: DataShape, view: View, parts: Parts, e_layers: int) -> None:
        super().__init__()
        self.view, d_model = view, parts.d_model
        self.embed = nn.Sequential(Linear(shape.seq_len, d_model), Dropout(parts.dropout))
        self.variates = nn.Parameter(torch.zeros(shape.variates, d_model))
        # A part for all variates, and one for each.
        self.phase = Linear(2 * _HARMONICS, d_model, bias=False)
        self.own_phase = _zeroed(Linear(2 * _HARMONICS, shape.variates * d_model, bias=False))
        self.blocks = Stack(parts.encoder_block(FullAttention(0)) for _ in range(e_layers))
        self.head = _zeroed(Linear(d_model, shape.pred_len))
        self.skip = _zeroed(Linear(shape.seq_len, shape.pred_len))
        self.reversion = nn.Parameter(torch.zeros(shape.pred_len))
        if shape.covariates:
            known = Linear(shape.seq_len + shape.pred_len, d_model)
            self.embed_known = nn.Sequential(known, Dropout(parts.dropout))

    def forward(self, series: Tensor, phase: Tensor, known: Tensor) -> Tensor:
        norm, normalised = InstanceNorm.fit_apply(series.mT)
        level = norm.mean.mT
        series = normalised.mT if self.view == "normalised" else series - level
        tokens = self.embed(series)
        tokens = tokens + self.variates.to(tokens.dtype) + self.phase(phase)[:, None]
        tokens = tokens + self.own_phase(phase).view_as(tokens)
        if known.shape[1]:
            tokens = torch.cat([tokens, self.embed_known(known)], 1)
        encoded = self.blocks(tokens, keep=slice(series.shape[1]))
        forecast = self.head(encoded).float() + self.skip(series)
        if self.view == "normalised":
            forecast = forecast * norm.deviation.mT
        # The level is hidden from the network, so this alone lets it return to the mean.
        return forecast + level * (1 + self.reversion)


class ITransformerPlus(nn.Module):
    """The mean of members that are trained side by side, each on its own loss."""

    uses_covariates = True
    speeds: Tensor

    def __init__(
        self,
        shape: DataShape,
        *,
        views: Annotated[list[View], Field(min_length=1)],
        seasonal: bool,
        d_model: PositiveInt,
        n_heads: PositiveInt,
        e_layers: PositiveInt,
        d_ff: PositiveInt,
        dropout: Rate,
    ) -> None:
        super().__init__()
        self.lengths = [shape.seq_len, shape.pred_len]
        self.period = shape.period if seasonal else 1
        self.profile = SeasonalProfile(shape.variates, self.period)
        speeds = 2 * math.pi / self.period * torch.arange(1, _HARMONICS + 1)
        self.register_buffer("speeds", speeds, persistent=False)
        parts = Parts(d_model, n_heads, d_ff, dropout, "gelu")
        self.ensemble = nn.ModuleList(Member(shape, view, parts, e_layers) for view in views)

    def estimate(self, rows: Tensor, ticks: Tensor) -> None:
        self.profile.estimate(rows, ticks)

    def members(self, batch: Batch) -> list[Tensor]:
        usual = self.profile(batch.tick - self.lengths[0], sum(self.lengths))
        before, after = usual.split(self.lengths, -1)
        angles = (batch.tick % self.period)[:, None] * self.speeds
        phase = torch.cat([angles.sin(), angles.cos()], 1)
        known = InstanceNorm.fit_apply(batch.covariates)[1].mT
        series = batch.past.mT - before
        return [(member(series, phase, known) + after).mT for member in self.ensemble]

    def forward(self, batch: Batch) -> Tensor:
        return torch.stack([forecast.mT for forecast in self.members(batch)]).mean(0).mT
