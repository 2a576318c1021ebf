"""Simple forecasts of a window, with their recent errors. Nothing here is learned.

Further axes: J baselines, R recent steps on which they are backtested, S spans of those steps.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from varicast.batch import DataShape

_MOST_SEASONS, _MOST_LONG_SEASONS, _MOST_RECENT = 8, 4, 336
# A filled cell counts only where nothing was observed.
_FILLED_WEIGHT = 1e-3
_LEAST_SCALE = 3e-3
# In local scales, as a logarithm: the error assumed of a baseline that cannot be backtested.
_UNTESTED = 0.5


def squash(values: Tensor) -> Tensor:
    """Leave small values as they are, and let large ones grow as their root."""
    return values * torch.rsqrt(1 + values.abs() / 2)


def weighted_means(values: Tensor, weights: Tensor, kernels: Tensor) -> Tensor:
    """Weighted means of [..., steps] under each of the `kernels` [steps, count]."""
    return (values * weights) @ kernels / (weights @ kernels + 1e-12)


def _median_of_three(values: Tensor) -> Tensor:
    first, second, third = values.split(1, 2)
    return first.minimum(second).maximum(first.maximum(second).minimum(third))


class Baselines(NamedTuple):
    forecasts: Tensor
    """[B, N, J, T]."""
    coverage: Tensor
    """[B, N, J, T]: near 0 where a baseline has no observed value to go by, and otherwise 1."""
    shifts: Tensor
    """[B, N, J, S]: each one's mean error over the last step, the last three, and so on."""
    levels: Tensor
    """[B, N, S]: the series' means over the same spans."""
    errors: Tensor
    """[B, N, 2, J]: the logarithm of their recent errors, with their bias and without."""
    trends: Tensor
    """[B, N, 3 or 4, T]: lines at three recent slopes, and what set the date apart a year ago."""
    dispersion: Tensor
    """[B, N, 1, T]: how much each step's place in the season has varied, as a logarithm."""
    level: Tensor
    """[B, N, 1]: the mean of the last season."""
    scale: Tensor
    """[B, N, 1]: the usual size of a change since the last season."""
    summary: Tensor
    """[B, N, features]: the window's statistics, free of its level and scale."""


class BaselineForecasts(nn.Module):
    """Means and medians of the same phase in earlier seasons, and two means of all recent rows."""

    rows: Tensor
    inside: Tensor
    groups: Tensor
    spans: Tensor
    decays: Tensor
    ramps: Tensor

    def __init__(self, shape: DataShape) -> None:
        super().__init__()
        length, horizon = shape.seq_len, shape.pred_len
        period = self.period = shape.period if shape.period <= length else 1
        self.lag = period if 2 * length >= 3 * period else 1
        """Over which changes are taken."""
        seasons = max(1 if period > 48 else 2, math.ceil((24 if shape.long_period else 8) / period))
        self.recent = max(1, min(period * seasons, length // 2, _MOST_RECENT))
        steps, room = torch.arange(-self.recent, horizon), length - self.recent

        def rows(cycle: int, count: int, earlier: int = 0) -> Tensor:
            """For each step, the row `count` cycles before it or, if later, before the horizon."""
            back = cycle * (count + steps.clamp(min=0) // cycle)
            return (length + steps - back - earlier).clamp(max=length - 1)

        self.seasons = max(1, min(_MOST_SEASONS, room // period))
        lags = [rows(period, count + 1) for count in range(self.seasons)]
        short = list(range(self.seasons))
        groups = [short[:1], short[1:2], short[:2], short[:4], short]
        cycle = shape.long_period
        self.long_seasons = min(_MOST_LONG_SEASONS, room // cycle) if cycle else 0
        long = list(range(len(lags), len(lags) + self.long_seasons))
        lags += [rows(cycle, count + 1) for count in range(self.long_seasons)]
        groups += [long[:1], long[1:2], long]
        self._medians = [each[0] for each in (short, long) if len(each) >= 3]
        self._has_year = bool(long) and cycle > 7 * period
        if self._has_year:  # the weeks around a year ago; then its date, and the weeks around that
            groups.append([long[0], len(lags), len(lags) + 1])
            lags += [rows(cycle, 1, days) for days in (-period, period, 1, 1 - period, 1 + period)]
        members = list(dict.fromkeys(tuple(group) for group in groups if group))
        spans = sorted({n for n in (1, 3, 9, 27, 81, period, self.recent) if n <= self.recent})
        self._season_span = spans.index(period) if period in spans[1:] else -1
        ages, ahead = torch.arange(length, 0, -1)[:, None], torch.arange(1, horizon + 1)
        memories = torch.tensor([max(period, 4), max(4 * period, 2 * horizon, 16), length])
        table = torch.stack(lags)
        buffers = {
            "rows": torch.where(table < 0, table % period, table),
            "inside": (table >= 0).float(),
            "groups": torch.tensor(
                [[float(i in each) for i in range(len(lags))] for each in members]
            ),
            "spans": (ages[-self.recent :] <= torch.tensor(spans)).float(),
            "decays": (-ages / memories).exp().clamp(min=1e-6),
            # The most recent slope is the noisiest, and reaches no further than two seasons.
            "ramps": torch.stack([ahead * min(1, 2 * period / horizon), ahead, ahead]) / 2,
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)

    def lagged(self, values: Tensor) -> Tensor:
        """From [..., L or more], each step's earlier values: [..., lags, R + T], seasons first."""
        return values.index_select(-1, self.rows.flatten()).unflatten(-1, self.rows.shape)

    def forward(self, series: Tensor, observed: Tensor) -> Baselines:
        """Both are [B, N, L]; `observed` holds 0 or 1."""
        recent, weights = self.recent, observed + _FILLED_WEIGHT
        lagged = self.lagged(series)
        values, coverage = self._baselines(series, weights, lagged, observed)
        slopes, sizes = self._changes(series, observed, self.lag)
        step_sizes = self._changes(series, observed, 1)[1]
        scale = 0.6 * sizes[..., 1:2] + 0.3 * sizes[..., 2:] + 0.1 * step_sizes[..., 1:2]
        scale = scale + _LEAST_SCALE

        levels = weighted_means(series[..., -recent:], weights[..., -recent:], self.spans)
        level = levels[..., self._season_span, None]
        residuals = series[:, :, None, -recent:] - values[..., :recent]
        tested = weights[:, :, None, -recent:] * coverage[..., :recent]
        shifts, whole = weighted_means(residuals, tested, self.spans), self.spans[:, -1:]
        misses = torch.stack([residuals, residuals - shifts[..., -1:]], 2).abs()
        errors = (
            weighted_means(misses, tested[:, :, None], whole)[..., 0] / scale[..., None] + 0.05
        ).log()
        evidence = tested.mean(-1)
        errors = _UNTESTED + (errors - _UNTESTED) * (2 * evidence[:, :, None]).clamp(max=1)

        ahead = lagged[..., recent:]
        seasons = ahead[:, :, : self.seasons]
        deviation = (seasons - seasons.mean(2, keepdim=True)).abs().mean(2, keepdim=True)
        trends = slopes[..., None] / self.lag * self.ramps
        if self._has_year:
            date = ahead[:, :, -3:-2] - ahead[:, :, -2:].mean(2, keepdim=True)
            trends = torch.cat([trends, date], 2)
        in_scales = torch.cat([shifts.flatten(2) / 2, slopes, series[..., -6:] - level], -1) / scale
        summary = [
            squash(in_scales),
            errors.flatten(2),
            evidence,
            (torch.cat([sizes, step_sizes], -1) / scale + 0.05).log(),
        ]
        return Baselines(
            forecasts=values[..., recent:],
            coverage=coverage[..., recent:],
            shifts=shifts,
            levels=levels,
            errors=errors,
            trends=trends,
            dispersion=(deviation / scale[..., None] + 0.1).log(),
            level=level,
            scale=scale,
            summary=torch.cat(summary, -1),
        )

    def _baselines(
        self, series: Tensor, weights: Tensor, lagged: Tensor, observed: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Their values and their coverage, [B, N, J, R + T] each."""
        seen = self.lagged(observed) * self.inside + _FILLED_WEIGHT
        counts = self.groups @ seen
        flat = weighted_means(series, weights, self.decays[:, 1:])[..., None]
        flat = flat.expand(-1, -1, -1, lagged.shape[-1])
        threes = [slice(first, first + 3) for first in self._medians]
        medians = [_median_of_three(lagged[:, :, three]) for three in threes]
        values = [self.groups @ (lagged * seen) / counts, *medians, flat]
        coverage = [counts, *(_median_of_three(seen[:, :, x]) for x in threes), flat * 0 + 1]
        return torch.cat(values, 2), torch.cat(coverage, 2).clamp(max=1)

    def _changes(self, series: Tensor, observed: Tensor, lag: int) -> tuple[Tensor, Tensor]:
        """The mean change over `lag` steps and its mean size, [B, N, 3]: from recent to lasting."""
        changes = series[..., lag:] - series[..., :-lag]
        weights = observed[..., lag:] * observed[..., :-lag] + _FILLED_WEIGHT
        means = weighted_means(torch.stack([changes, changes.abs()]), weights, self.decays[lag:])
        return means[0], means[1]
