"""Small inverted Transformers that know the season, each with its own view of a window.

A linear model takes over at long leads. On users' files they are joined by step heads instead,
which weigh simple forecasts and give quantiles.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape, Prediction, pick
from varicast.layers.blocks import FeedForward, Stack
from varicast.layers.drift import steadiness, walks_at_random
from varicast.layers.kernels.exact import FullAttention
from varicast.layers.linear import zeroed
from varicast.layers.norm import InstanceNorm
from varicast.layers.parts import Parts
from varicast.layers.precision import in_fp32
from varicast.layers.reverting import RevertingLinear
from varicast.layers.seasons import MANY_CYCLES, SeasonalProfile
from varicast.layers.static import StaticEmbedding
from varicast.layers.step_head import QUANTILES, StepFeatures, StepHead
from varicast.models.base import Model, ScoredBatch
from varicast.models.base.options import Rate

View = Literal["normalised", "anchored", "raw", "scaled"]
_HARMONICS = 4
_PHASES = 2 * _HARMONICS
_LONGEST_PERIOD = 10_000  # the profile holds seven of them for each variate
# Older rows are scaled down by their age, or a long look-back would mostly add noise to fit.
_RECENT = 96
# The share of the naive error that a model of random walks must save, to be trusted in full.
_CLEAR_GAIN = 0.2
# At a lead that fits so many times into the training rows, the linear model has half the weight.
_EVEN_EXAMPLES = 80
# Beside step heads, the Transformers read the last 16 seasons, within these numbers of rows.
_FEWEST_READ, _MOST_READ = 96, 336
# Shares are a mean of random blends. One that is 10% worse than the best on a single validation
# window counts 1 / e as much. The exponent grows with the root of the number of windows.
_BLENDS, _EVIDENCE = 256, 10
# Below the floor, a forecast is pulled most of the way back: an exact 0 is then easy to give, and
# a gradient is left.
_FLOOR_PULL = 0.9


def _age_weights(seq_len: int) -> Tensor:
    return (_RECENT / torch.arange(seq_len, 0, -1)).clamp(max=1)


class Member(nn.Module):
    """An inverted Transformer on one view of the window: [B, N, L] to [B, N, T]."""

    age_weights: Tensor

    def __init__(self, shape: DataShape, view: View, parts: Parts, e_layers: int) -> None:
        super().__init__()
        self.view, d_model = view, parts.d_model
        self.register_buffer("age_weights", _age_weights(shape.seq_len), persistent=False)
        self.embed = nn.Sequential(nn.Linear(shape.seq_len, d_model), nn.Dropout(parts.dropout))
        self.variates = nn.Parameter(torch.zeros(shape.variates, d_model))
        # A part for all variates, and one for each.
        self.phase = nn.Linear(_PHASES, d_model, bias=False)
        self.own_phase = zeroed(nn.Linear(_PHASES, shape.variates * d_model, bias=False))
        self.blocks = Stack(parts.encoder_block(FullAttention(0)) for _ in range(e_layers))
        self.refine = FeedForward(d_model, parts.d_ff, parts.dropout, parts.activation)
        self.head = zeroed(nn.Linear(d_model, shape.pred_len))
        self.skip = zeroed(nn.Linear(shape.seq_len, shape.pred_len))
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
            case "anchored" | "scaled":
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


class LinearMember(nn.Module):
    """A linear model, whose share grows with the lead: there the Transformers overfit."""

    age_weights: Tensor
    shares: Tensor
    """[T]."""
    profile_gain: Tensor
    """1 where it forecasts what the seasonal profile leaves, and 0 where it does without."""

    def __init__(self, shape: DataShape) -> None:
        super().__init__()
        self.net = RevertingLinear(shape.seq_len, shape.pred_len)
        self.register_buffer("age_weights", _age_weights(shape.seq_len), persistent=False)
        self.register_buffer("shares", torch.zeros(shape.pred_len))
        self.register_buffer("profile_gain", torch.ones(()))

    def estimate(self, rows: int, period: int) -> None:
        leads = torch.arange(1, len(self.shares) + 1)
        self.shares.copy_(leads / (leads + rows / _EVEN_EXAMPLES))
        # A profile of few cycles is a worse guide than the season in the look-back.
        self.profile_gain.fill_(rows >= MANY_CYCLES * period or len(self.age_weights) < period)

    def forward(self, series: Tensor, before: Tensor, after: Tensor) -> Tensor:
        """`before` and `after` are the profile over the look-back and the horizon."""
        rest = series.addcmul(before, -self.profile_gain)
        return self.net(rest, self.age_weights).addcmul(after, self.profile_gain)


class ITransformerPlus(Model):
    """A weighted mean of members that are trained side by side, each on its own loss."""

    uses_covariates = uses_static = True
    tokens_are_variates = True
    speeds: Tensor
    shares: Tensor
    """[members, N]: the Transformers', then the step heads'."""
    naive_share: Tensor
    """[N]: the share of the last value, in place of the members."""

    def __init__(
        self,
        shape: DataShape,
        *,
        views: Annotated[list[View], Field(min_length=1)],
        step_heads: NonNegativeInt,
        linear: bool,
        seasonal: bool,
        d_model: PositiveInt,
        n_heads: PositiveInt,
        e_layers: PositiveInt,
        d_ff: PositiveInt,
        dropout: Rate,
    ) -> None:
        super().__init__()
        if "scaled" in views and not step_heads:
            raise ValueError("The scaled view needs step heads. Drop it from model.views.")
        if linear and step_heads:
            raise ValueError("Step heads replace the linear model. Set model.linear=false.")
        self.period = shape.period if seasonal and shape.period <= _LONGEST_PERIOD else 1
        read = shape.seq_len
        if step_heads:
            read = min(read, max(_FEWEST_READ, 16 * self.period), _MOST_READ)
        self.lengths, self.views = [read, shape.pred_len], views
        self.profile = SeasonalProfile(shape.variates, self.period)
        speeds = 2 * math.pi / self.period * torch.arange(1, _HARMONICS + 1)
        self.register_buffer("speeds", speeds, persistent=False)
        count = len(views) + step_heads
        self.register_buffer("shares", torch.full((count, shape.variates), 1 / count))
        self.register_buffer("naive_share", torch.zeros(shape.variates))
        self._shape = shape
        parts = Parts(d_model, n_heads, d_ff, dropout, "gelu")
        shorter = replace(shape, seq_len=read)
        self.ensemble = nn.ModuleList(Member(shorter, view, parts, e_layers) for view in views)
        # It cannot read known columns, and would dilute the members that can.
        self.linear = LinearMember(shape) if linear and not shape.covariates else None
        self.step_heads = nn.ModuleList()
        if step_heads:
            self.quantile_levels = QUANTILES
            self.features = StepFeatures(replace(shape, period=self.period))
            width = math.ceil(d_model / 2)
            self.step_heads.extend(StepHead(self.features, width) for _ in range(step_heads))

    def estimate(self, rows: Tensor, ticks: Tensor) -> None:
        self.profile.estimate(rows, ticks)
        if self.step_heads:  # validation sets their shares, and they can repeat the last value
            return
        if self.linear:
            self.linear.estimate(len(rows), self.period)
        self._walks = walks_at_random(rows.T)
        raw = self.views.count("raw")
        if 0 < raw < len(self.views) and not self._shape.panel:  # whose windows are centred
            # The raw view pulls toward the training mean: ruinous for a series that drifts.
            share = steadiness(rows.T.double() - self.profile.at(ticks), self.lengths[0])
            own, other = share / raw, (1 - share) / (len(self.views) - raw)
            self.shares.copy_(torch.stack([own if view == "raw" else other for view in self.views]))

    def calibrate(self, windows: Iterable[ScoredBatch]) -> bool:
        if not self.step_heads:
            return self._shrink_walks(windows)
        self._weigh_members(windows)
        return True

    def _shrink_walks(self, windows: Iterable[ScoredBatch]) -> bool:
        """Shrink random-walk variates toward the last value, unless validation shows a gain."""
        self.naive_share.zero_()  # weights from another run bring their own
        walks = self._walks[self._shape.scored]
        if not walks.any():
            return False
        errors, disjoint = torch.zeros(2), set[tuple[int, int]]()
        for batch, forecast, truth in windows:
            disjoint |= self._horizons(batch)
            guesses = (forecast, pick(batch.past[:, -1:], self._shape.targets))
            sums = torch.stack([(guess - truth).square().nansum((0, 1)) for guess in guesses])
            errors += sums.cpu()[:, walks].sum(1)
        chance = len(disjoint) ** -0.5  # about one standard error of the gain
        gain = (1 - errors[0] / errors[1]).nan_to_num() - chance
        self.naive_share.copy_(self._walks * (1 - gain / _CLEAR_GAIN).clamp(0, 1))
        return True

    @torch.no_grad()
    def _weigh_members(self, windows: Iterable[ScoredBatch]) -> None:
        """Move the shares toward the blends of least absolute error, as far as evidence goes."""
        count = len(self.shares)
        draws = np.random.default_rng(0).dirichlet(np.full(count, 0.5), _BLENDS)
        blends = torch.from_numpy(np.vstack([np.eye(count), draws])).to(self.shares)
        errors = blends.new_zeros(len(blends))
        disjoint: set[tuple[int, int]] = set()
        for batch, _, truth in windows:
            points = torch.stack([member.point for member in self.members(batch)])
            misses = (points - truth).nan_to_num().flatten(1)
            errors += torch.stack([(blend @ misses).abs().sum() for blend in blends])
            disjoint |= self._horizons(batch)
        excess = (errors / errors.min().clamp(min=1e-6)).clamp(max=100)
        weights = (-_EVIDENCE * math.sqrt(len(disjoint)) * excess).softmax(0)
        self.shares.copy_((weights @ blends)[:, None])

    def _horizons(self, batch: Batch) -> set[tuple[int, int]]:
        """The series and the horizon-long block of each window. Equal ones overlap."""
        assert batch.series is not None
        blocks = batch.position // self._shape.pred_len
        return set(zip(batch.series.tolist(), blocks.tolist(), strict=True))

    def members(self, batch: Batch) -> list[Prediction]:
        if not self.step_heads:
            return [Prediction(x.mT) for x in self._point_forecasts(batch, batch.past.mT)]
        with torch.no_grad(), in_fp32(batch.past.device):
            inputs = self.features(batch)
        targets = self._shape.targets
        before, after = inputs.effect.split([self._shape.seq_len, self._shape.pred_len], -1)
        forecasts = self._point_forecasts(batch, batch.past.mT - before, 2 * inputs.scale)
        members = [Prediction(pick((forecast + after).mT, targets)) for forecast in forecasts]
        for head in self.step_heads:
            quantiles = head(inputs).mT + pick(after.mT, targets)
            # The pinball loss alone trains a head, whatever loss the point forecasts have.
            members.append(Prediction(quantiles[QUANTILES.index(0.5)].detach(), quantiles))
        if (floor := batch.floor) is None:
            return members
        return [member.map(lambda x: x + _FLOOR_PULL * (floor - x).relu()) for member in members]

    def _point_forecasts(
        self, batch: Batch, past: Tensor, unit: Tensor | float = 1
    ) -> list[Tensor]:
        """[B, N, T] of each Transformer, then of the linear model, from `past` [B, N, L].

        `unit` is that of the scaled view.
        """
        read, span = self.lengths[0], sum(self.lengths)
        before, after = self.profile(batch.tick - read, span).split(self.lengths, -1)
        angles = (batch.tick % self.period)[:, None] * self.speeds
        phase = torch.cat([angles.sin(), angles.cos()], 1)
        known = InstanceNorm.fit_apply(batch.covariates[:, -span:])[1].mT
        past = past[..., -read:]
        rest, context = past - before, (phase, known, batch.static)
        forecasts = [
            member(past / unit, *context) * unit
            if view == "scaled"
            else member(rest, *context) + after
            for view, member in zip(self.views, self.ensemble, strict=True)
        ]
        return [*forecasts, self.linear(past, before, after)] if self.linear else forecasts

    def forward(self, batch: Batch) -> Tensor | Prediction:
        members = self.members(batch)
        if self.step_heads:
            points = torch.stack([member.point for member in members])
            point = (points * self.shares[:, :1, None, None]).sum(0)
            gaps = [x.quantiles - x.point for x in members if x.quantiles is not None]
            return Prediction(point, point + torch.stack(gaps).mean(0))
        forecasts = [member.point.mT for member in members]  # each [B, N, T]
        blend = forecasts[0] * self.shares[0, :, None]
        for point, share in zip(forecasts[1:], self.shares[1:], strict=False):
            blend = blend.addcmul(point, share[:, None])
        if self.linear:
            blend = blend.lerp(forecasts[-1], self.linear.shares)
        return blend.lerp(batch.past.mT[..., -1:], self.naive_share[:, None]).mT
