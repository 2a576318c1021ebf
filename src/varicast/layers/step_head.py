"""One MLP for all steps of the horizon, which weighs simple forecasts and gives quantiles.

The axes are those of `baselines`.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from varicast.batch import Batch, DataShape, pick
from varicast.layers.baselines import BaselineForecasts, Baselines, squash, weighted_means
from varicast.layers.linear import zeroed
from varicast.layers.precision import in_fp32
from varicast.layers.regression import known_effect

QUANTILES = (0.025, 0.1, 0.5, 0.9, 0.975)
_HARMONICS = 3
_WEEKS_IN_A_YEAR = 365.25 / 7
# Of the window's statistics, by which the MLP could tell the training windows apart.
_DROPOUT = 0.3
_MOST_GROWTH = 3
_ROUNDING = 1e-4


class StepInputs(NamedTuple):
    baselines: Baselines
    summary: Tensor
    """[B, N, features]: that of `baselines`, the share of zeros, and the height."""
    height: Tensor
    """[B, N, 1]: the level above zero, or 0 for a series that can be negative."""
    features: Tensor
    """[B, N, T, features]."""
    terms: Tensor
    """[B, N, terms, T]: what a head may add to its forecast, in any multiple."""
    effect: Tensor
    """[B, variates, L + T]: that of the known columns. The fields above leave it out, and hold the
    targets alone."""
    scale: Tensor
    """[B, variates, 1]: as in `baselines`."""


class StepFeatures(nn.Module):
    """What the heads read. Nothing here is learned, so they all share it."""

    steps: Tensor
    leads: Tensor
    harmonics: Tensor

    def __init__(self, shape: DataShape) -> None:
        super().__init__()
        self.baselines, self._shape = BaselineForecasts(shape), shape
        self._cycles: list[float] = [shape.period]
        if shape.long_period == 7 * shape.period:
            self._cycles.append(shape.long_period)
        elif self.baselines.long_seasons > 1:  # one year's events would pass for a season
            self._cycles.append(shape.period * _WEEKS_IN_A_YEAR)
        steps = torch.arange(shape.pred_len)
        leads = [2 * steps / shape.pred_len - 1, 2 / (1 + steps), steps.log1p() / 2 - 1]
        harmonics = 2 * math.pi * torch.arange(1, _HARMONICS + 1)[:, None]
        self.register_buffer("steps", steps, persistent=False)
        self.register_buffer("leads", torch.stack(leads), persistent=False)
        self.register_buffer("harmonics", harmonics, persistent=False)

    def forward(self, batch: Batch) -> StepInputs:
        assert batch.observed is not None
        past, known = batch.past.mT, batch.covariates.mT
        observed, source, length = batch.observed.mT.float(), self.baselines, self._shape.seq_len
        effect = past.new_zeros(*past.shape[:2], length + self._shape.pred_len)
        if self._shape.covariates:
            effect = known_effect(past, observed, known, source.lag)
            effect = effect - effect[..., length - source.recent : length].mean(-1, keepdim=True)
        every = source(past - effect[..., :length], observed)
        found = Baselines(*map(self._of_targets, every))
        floor = found.level - torch.inf if batch.floor is None else batch.floor.mT
        height = (found.level - floor).clamp(min=0).masked_fill(floor.isinf(), 0)
        is_zero = (self._of_targets(past) - floor < _ROUNDING).float()
        zeros = weighted_means(is_zero, self._of_targets(observed), source.decays)
        summary = torch.cat([found.summary, zeros, (height / found.scale).log1p() / 2], -1)

        scale, own_effect = found.scale[..., None], self._of_targets(effect)
        after = own_effect[:, :, None, length:]
        terms, shared = [found.trends, scale.expand_as(after)], [self._clock(batch.tick)]
        if self._shape.covariates:
            terms += [after, after - source.lagged(own_effect)[:, :, :1, source.recent :]]
            shared.append(self._known(known))
        added = torch.cat(terms, 2)
        own = squash(torch.cat([found.forecasts - found.level[..., None], added], 2) / scale)
        common = torch.cat(shared, 1)[:, None].expand(-1, own.shape[1], -1, -1)
        features = torch.cat([own, found.dispersion, common], 2).mT.contiguous()
        return StepInputs(found, summary, height, features, added, effect, every.scale)

    def example(self) -> StepInputs:
        """The inputs for a window of zeros, from which a head reads its sizes."""
        shape = self._shape
        past, rows = torch.zeros(1, shape.seq_len, shape.variates), torch.zeros(1, dtype=torch.long)
        known = torch.zeros(1, shape.seq_len + shape.pred_len, shape.covariates)
        return self(Batch(past, past, past, known, rows, rows, past == 0))

    def _of_targets(self, values: Tensor) -> Tensor:
        return pick(values.movedim(1, -1), self._shape.targets).movedim(-1, 1)

    def _clock(self, tick: Tensor) -> Tensor:
        """[B, features, T]: each step's lead, and Fourier terms of its place in the seasons."""
        ticks = (tick[:, None] + self.steps)[:, None]
        angles = torch.cat([ticks % cycle / cycle * self.harmonics for cycle in self._cycles], 1)
        return torch.cat([angles.sin(), angles.cos(), self.leads.expand(tick.shape[0], -1, -1)], 1)

    def _known(self, known: Tensor) -> Tensor:
        """[B, 10 K, T]: the values at each step, their changes, and their trailing means."""
        source, length = self.baselines, self._shape.seq_len
        now, earlier = known[..., length:], source.lagged(known)[..., source.recent :]
        references = [
            earlier[:, :, 0],
            earlier[:, :, source.seasons if source.long_seasons else min(1, source.seasons - 1)],
            earlier[:, :, : source.seasons].mean(2),
            known[..., length - 1 : length],
            known[..., length - 1 : -1],
            torch.cat([now[..., 1:], now[..., -1:]], -1),
        ]
        sums = known[..., length - source.recent :].cumsum(-1)
        spans = [min(n, source.recent) for n in (max(2, source.period // 4), source.period)]
        means = [
            (sums[..., source.recent :] - sums[..., source.recent - n : -n]) / n for n in spans
        ]
        last = known[..., length - source.period : length].mean(-1, keepdim=True).expand_as(now)
        return squash(torch.cat([now, *(now - x for x in references), *means, last], 1))


class StepHead(nn.Module):
    """Mixes the baselines, shifts them by their recent errors, and adds trends and an offset."""

    def __init__(self, features: StepFeatures, width: int) -> None:
        super().__init__()
        example = features.example()
        _, variates, baselines, spans = example.baselines.shifts.shape
        self._sizes = [baselines, spans + 1, 1, example.terms.shape[2], len(QUANTILES) - 1]
        self.step = nn.Linear(example.features.shape[-1], width)
        summary = nn.Linear(example.summary.shape[-1], width)
        self.window = nn.Sequential(nn.Dropout(_DROPOUT), summary)
        self.variates = nn.Parameter(torch.zeros(variates, width))
        output = zeroed(nn.Linear(width, sum(self._sizes)))
        self.mlp = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), output)
        # Untrained, it weighs the baselines by their inverse squared errors, which suits few rows.
        self.error_powers = nn.Parameter(torch.ones(2, 1))

    def forward(self, inputs: StepInputs) -> Tensor:
        """The `QUANTILES`, [Q, B, N, T]."""
        context = self.window(inputs.summary)
        context = context + self.variates.to(context.dtype)
        outputs = self.mlp(self.step(inputs.features) + context[:, :, None])
        with in_fp32(outputs.device):
            *choices, widths = outputs.float().mT.contiguous().split(self._sizes, 2)
            median = self._median(inputs, *choices)
            gaps = nn.functional.softplus(widths + 0.5).movedim(2, 0) * inputs.baselines.scale
            low, high = median.detach() - gaps[1], median.detach() + gaps[2]
            return torch.stack([low - gaps[0], low, median, high, high + gaps[3]])

    def _median(
        self, inputs: StepInputs, mix: Tensor, span: Tensor, growth: Tensor, multiples: Tensor
    ) -> Tensor:
        found = inputs.baselines
        prior = found.coverage.log() - (found.errors * self.error_powers).sum(2)[..., None]
        weights = (mix + prior).softmax(2)
        mixed, shifts = (weights * found.forecasts).sum(2), found.shifts.mT @ weights
        # In a multiplicative season a shift grows with the baseline's height above zero.
        with torch.no_grad():
            height, level = inputs.height[..., None], found.level[..., None]
            ahead, behind = (
                (x - level + height).clamp(min=0) + 0.05 * found.scale[..., None]
                for x in (mixed[:, :, None], found.levels[..., None] - shifts)
            )
            excess = ((ahead / behind).clamp(max=_MOST_GROWTH) - 1) * (height > _ROUNDING)
        shifts = shifts * (1 + growth.sigmoid() * excess) * span.softmax(2)[:, :, :-1]
        return mixed + shifts.sum(2) + (multiples * inputs.terms).sum(2) / 2
