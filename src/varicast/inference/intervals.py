"""Conformal prediction intervals for any model, from its errors on the validation split.

An error is measured in units of its window's spread, so that intervals widen and narrow with the
series. The quantiles of those ratios, by step and target, give the intervals of new windows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from varicast.batch import DataShape, Prediction
from varicast.data.timeline import Rows
from varicast.data.windows import Windows
from varicast.errors import UserError

LEVELS = (0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99)
"""Stored; others are interpolated."""

_MOST_WINDOWS, _FEWEST_WINDOWS, _MOST_VALUES = 1000, 100, 10_000_000
# Added to each spread, or a flat look-back would give an empty interval; in standardised units.
_FLOOR = 0.1
# The least distance between two of a model's quantiles, which may cross; likewise.
_LEAST_GAP = 0.01
# The sample size that a costly model's own quantiles count as, against its validation windows.
_NOMINAL_HORIZONS = 16

Knots = Sequence[Tensor | float]


def calibration_windows(windows: Windows) -> Windows:
    """A fixed sample of the windows."""
    shape = windows.store.shape
    room = _MOST_VALUES // (shape.pred_len * len(shape.scored))
    return windows.sample(max(_FEWEST_WINDOWS, min(_MOST_WINDOWS, room)))


def independent_horizons(series: Rows, positions: Rows, pred_len: int) -> float:
    """The effective sample size of some windows.

    Those that overlap count once. Series move together, so they count by their square root.
    """
    blocks = np.unique(np.stack([series, (positions - positions.min()) // pred_len]), axis=1)
    return blocks.shape[1] / len(np.unique(series)) ** 0.5


def _piecewise(x: Tensor, xs: Knots, ys: Knots) -> Tensor:
    """The line through (0, 0) and the rising knots (xs, ys), continued past the last of them."""
    y = x * (ys[0] / xs[0])
    for i in range(1, len(xs)):
        slope = (ys[i] - ys[i - 1]) / (xs[i] - xs[i - 1])
        y = torch.where(x > xs[i - 1], ys[i - 1] + (x - xs[i - 1]) * slope, y)
    return y


class Spread(NamedTuple):
    """The scale by which a batch's errors are normalised, below the forecast and above it.

    Each side is piecewise linear: distances from the forecast, and how many spreads each is.

    A model's quantiles count as the normal scores of their levels. Without any, the look-back's
    mean absolute deviation counts as 1.
    """

    below: tuple[Knots, Knots]
    above: tuple[Knots, Knots]

    @classmethod
    def of(cls, past: Tensor, prediction: Prediction, levels: Sequence[float]) -> Self:
        """`past` is the look-back of the targets, and `levels` are those of the quantiles."""
        series = past.mT
        recent = (series - series.mean(-1, keepdim=True)).abs_().mean(-1)[:, None] + _FLOOR
        plain = ([recent], [1.0])
        if (quantiles := prediction.quantiles) is None:
            return cls(plain, plain)

        def side(sign: int) -> tuple[Knots, Knots]:
            scores = sorted((sign * NormalDist().inv_cdf(q), i) for i, q in enumerate(levels))
            distances, ratios = [torch.zeros_like(recent)], []
            for score, index in scores:
                if score > 0:
                    distance = sign * (quantiles[index] - prediction.point)
                    distances.append(distance.maximum(distances[-1] + _LEAST_GAP))
                    ratios.append(score)
            return (distances[1:], ratios) if ratios else plain

        return cls(side(-1), side(1))

    def ratios(self, error: Tensor) -> Tensor:
        """The size of truth - forecast [B, T, targets], in spreads."""
        above = _piecewise(error.abs(), *self.above)
        if self.below is self.above:
            return above
        return torch.where(error < 0, _piecewise(-error, *self.below), above)

    def widths(self, ratio: Tensor) -> tuple[Tensor, Tensor]:
        """How far `ratio` spreads reach below the forecast, and above it."""
        above = _piecewise(ratio, *reversed(self.above))
        if self.below is self.above:
            return above, above
        return _piecewise(ratio, *reversed(self.below)), above


def _quantiles(ratios: NDArray[np.float32]) -> NDArray[np.float32]:
    """[T, windows] to [T, levels]."""
    ranked = np.sort(np.ascontiguousarray(ratios))  # NaNs go last
    counts = (~np.isnan(ranked)).sum(-1, keepdims=True)
    # The rank that a new error stays under with the stated odds.
    ranks = np.minimum(np.ceil((counts + 1) * np.array(LEVELS) / 100), counts).astype(int)
    return np.take_along_axis(ranked, np.maximum(ranks - 1, 0), -1)


@dataclass(frozen=True)
class Intervals:
    quantiles: Tensor
    """[levels, T, targets], in spreads."""
    windows: int

    @classmethod
    def fit(cls, ratios: Iterable[Tensor], windows: int, *, pooled: bool = False) -> Self:
        """Fit to batches [B, T, targets] of errors in spreads. NaN is a missing truth.

        If `pooled`, all steps of a target share their quantiles.
        """
        done = 0
        for batch in ratios:
            if not done:
                held = np.empty((windows, batch.shape[2], batch.shape[1]), np.float32)
            held[done : done + len(batch)] = batch.mT.cpu().numpy()
            done += len(batch)
        steps = held.shape[2]
        groups = (x.reshape(1, -1) if pooled else x for x in held.transpose(1, 2, 0))
        quantiles = np.stack([_quantiles(x) for x in groups], 1).repeat(steps if pooled else 1, 0)
        # A step or target without any known error takes the widest of the others.
        widest = np.fmax.reduce(quantiles, axis=(0, 1))
        quantiles = np.where(np.isnan(quantiles), widest, quantiles)
        quantiles[..., 0] = 0
        return cls(torch.from_numpy(quantiles).permute(2, 0, 1).contiguous(), windows)

    @classmethod
    def nominal(cls, shape: DataShape) -> Self:
        """The intervals that keep a model's quantiles 0.1 and 0.9, with logistic tails."""
        odds = torch.logit(0.5 + torch.tensor(LEVELS) / 200)
        ratios = odds / odds[LEVELS.index(80)] * NormalDist().inv_cdf(0.9)
        return cls(ratios.view(-1, 1, 1).expand(-1, shape.pred_len, len(shape.scored)), 0)

    def shrunk(self, shape: DataShape, horizons: float) -> Self:
        """Shrink towards the `nominal` intervals, the more the fewer `horizons` were fitted on."""
        share = _NOMINAL_HORIZONS / (_NOMINAL_HORIZONS + horizons)
        return type(self)(self.quantiles.lerp(self.nominal(shape).quantiles, share), self.windows)

    def rescaled(self, ratios: Tensor, weight: float) -> Self:
        """Stretch each target's quantiles to fit new errors in spreads, [windows, T, targets].

        The 80% interval then holds 80% of a mixture in which the new errors have that `weight`.
        Averaging factors instead would narrow it, since few windows mostly understate a quantile.
        """
        radius, factors = self.radius(80), np.geomspace(1 / 16, 16, 1111)
        curves, sizes = (
            (x / radius).where(radius > 0, torch.nan) for x in (self.quantiles, ratios)
        )
        found = []
        for curve, size in zip(curves.nanmean(1).T, sizes.flatten(0, 1).T, strict=True):
            if not len(new := np.sort(size[~size.isnan()].numpy())):
                found.append(1.0)
                continue
            before = np.interp(factors, curve.numpy(), LEVELS) / 100
            now = np.searchsorted(new, factors, "right") / len(new)
            found.append(float(np.interp(0.8, (1 - weight) * before + weight * now, factors)))
        return replace(self, quantiles=self.quantiles * torch.tensor(found))

    def radius(self, level: float) -> Tensor:
        """The error in spreads that `level` percent of the values stay within: [T, targets]."""
        if not 1 <= level <= LEVELS[-1]:
            raise UserError(
                f"The level is a percentage from 1 to {LEVELS[-1]}, such as 80, not {level:g}."
            )
        upper = int(np.searchsorted(LEVELS, level))
        share = (level - LEVELS[upper - 1]) / (LEVELS[upper] - LEVELS[upper - 1])
        radius = self.quantiles[upper - 1].lerp(self.quantiles[upper], share)
        return radius.T.contiguous().T  # time is the last axis in memory, as in a batch
