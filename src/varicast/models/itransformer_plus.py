"""Small inverted Transformers that know the season, each with its own view of a window."""

import math
from collections.abc import Iterable
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape, pick
from varicast.layers.blocks import FeedForward, Stack
from varicast.layers.drift import steadiness, walks_at_random
from varicast.layers.kernels.exact import FullAttention
from varicast.layers.norm import InstanceNorm
from varicast.layers.parts import Parts
from varicast.layers.seasons import SeasonalProfile
from varicast.layers.static import StaticEmbedding
from varicast.models.base import Model, ScoredBatch
from varicast.models.options import Rate

View = Literal["normalised", "anchored", "raw"]
_HARMONICS = 4
_PHASES = 2 * _HARMONICS
_LONGEST_PERIOD = 10_000  # the profile holds seven of them for each variate
# Older rows are scaled down by their age, or a long look-back would mostly add noise to fit.
_RECENT = 96
# The share of the naive error that a model of random walks must save, to be trusted in full.
_CLEAR_GAIN = 0.2


def _zeroed(layer: nn.Linear) -> nn.Linear:
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


class Member(nn.Module):
    """Forecasts what the seasonal profile leaves: [B, N, L] to [B, N, T]."""

    age_weights: Tensor

    def __init__(self, shape: DataShape, view: View, parts: Parts, e_layers: int) -> None:
        super().__init__()
        self.view, d_model = view, parts.d_model
        ages = torch.arange(shape.seq_len, 0, -1)
        self.register_buffer("age_weights", (_RECENT / ages).clamp(max=1), persistent=False)
        self.embed = nn.Sequential(nn.Linear(shape.seq_len, d_model), nn.Dropout(parts.dropout))
        self.variates = nn.Parameter(torch.zeros(shape.variates, d_model))
        # A part for all variates, and one for each.
        self.phase = nn.Linear(_PHASES, d_model, bias=False)
        self.own_phase = _zeroed(nn.Linear(_PHASES, shape.variates * d_model, bias=False))
        self.blocks = Stack(parts.encoder_block(FullAttention(0)) for _ in range(e_layers))
        self.refine = FeedForward(d_model, parts.d_ff, parts.dropout, parts.activation)
        self.head = _zeroed(nn.Linear(d_model, shape.pred_len))
        self.skip = _zeroed(nn.Linear(shape.seq_len, shape.pred_len))
        self.embed_static = StaticEmbedding(shape.static, d_model) if shape.static else None
        if shape.covariates:
            known = nn.Linear(shape.seq_len + shape.pred_len, d_model)
            self.embed_known = nn.Sequential(known, nn.Dropout(parts.dropout))

    def forward(
        self, series: Tensor, phase: Tensor, known: Tensor, static: Tensor | None
    ) -> Tensor:
        match self.view:
            case "normalised":
                norm, normalised = InstanceNorm.fit_apply(series.mT)
                return norm.undo(self._forecast(normalised.mT, phase, known, static).mT).mT
            case "anchored":
                last = series[..., -1:]
                return self._forecast(series - last, phase, known, static) + last
        return self._forecast(series, phase, known, static).float()

    def _forecast(
        self, series: Tensor, phase: Tensor, known: Tensor, static: Tensor | None
    ) -> Tensor:
        series = series * self.age_weights
        tokens = self.embed(series)
        tokens = tokens + self.variates.to(tokens.dtype) + self.phase(phase)[:, None]
        tokens = tokens + self.own_phase(phase).view_as(tokens)
        if self.embed_static:
            tokens = tokens + self.embed_static(static).to(tokens.dtype)
        inputs = torch.cat([tokens, self.embed_known(known)], 1) if known.shape[1] else tokens
        encoded = self.blocks(inputs, keep=slice(series.shape[1])) + tokens
        return self.head(encoded + self.refine(encoded)) + self.skip(series)


class ITransformerPlus(Model):
    """A weighted mean of members that are trained side by side, each on its own loss."""

    uses_covariates = uses_static = True
    tokens_are_variates = True
    speeds: Tensor
    shares: Tensor
    """[members, N]."""
    doubt: Tensor
    """[N]: the share of the last value, in place of the members."""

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
        self.lengths, self.views = [shape.seq_len, shape.pred_len], views
        self.period = shape.period if seasonal and shape.period <= _LONGEST_PERIOD else 1
        self.profile = SeasonalProfile(shape.variates, self.period)
        speeds = 2 * math.pi / self.period * torch.arange(1, _HARMONICS + 1)
        self.register_buffer("speeds", speeds, persistent=False)
        self.register_buffer("shares", torch.full((len(views), shape.variates), 1 / len(views)))
        self.register_buffer("doubt", torch.zeros(shape.variates))
        self._shape = shape
        parts = Parts(d_model, n_heads, d_ff, dropout, "gelu")
        self.ensemble = nn.ModuleList(Member(shape, view, parts, e_layers) for view in views)

    def estimate(self, rows: Tensor, ticks: Tensor) -> None:
        self.profile.estimate(rows, ticks)
        self._walks = walks_at_random(rows.T)
        raw = self.views.count("raw")
        if 0 < raw < len(self.views) and not self._shape.panel:  # whose windows are centred
            # The raw view pulls toward the training mean: ruinous for a series that drifts.
            share = steadiness(rows.T.double() - self.profile.at(ticks), self.lengths[0])
            own, other = share / raw, (1 - share) / (len(self.views) - raw)
            self.shares.copy_(torch.stack([own if view == "raw" else other for view in self.views]))

    def calibrate(self, windows: Iterable[ScoredBatch]) -> bool:
        """Shrink random-walk variates toward the last value, unless validation shows a gain."""
        self.doubt.zero_()  # weights from another run bring their own
        walks = self._walks[self._shape.scored]
        if not walks.any():
            return False
        errors = torch.zeros(2)
        for batch, forecast, truth in windows:
            guesses = (forecast, pick(batch.past[:, -1:], self._shape.targets))
            sums = torch.stack([(guess - truth).square().nansum((0, 1)) for guess in guesses])
            errors += sums.cpu()[:, walks].sum(1)
        gain = (1 - errors[0] / errors[1]).nan_to_num()
        self.doubt.copy_(self._walks * (1 - gain / _CLEAR_GAIN).clamp(0, 1))
        return True

    def members(self, batch: Batch) -> list[Tensor]:
        usual = self.profile(batch.tick - self.lengths[0], sum(self.lengths))
        before, after = usual.split(self.lengths, -1)
        angles = (batch.tick % self.period)[:, None] * self.speeds
        phase = torch.cat([angles.sin(), angles.cos()], 1)
        known = InstanceNorm.fit_apply(batch.covariates)[1].mT
        series = batch.past.mT - before
        return [(member(series, phase, known, batch.static) + after).mT for member in self.ensemble]

    def forward(self, batch: Batch) -> Tensor:
        doubt = self.doubt[:, None]
        blend = batch.past.mT[..., -1:] * doubt
        for forecast, share in zip(self.members(batch), self.shares, strict=True):
            blend = blend.addcmul(forecast.mT, share[:, None] * (1 - doubt))
        return blend.mT
