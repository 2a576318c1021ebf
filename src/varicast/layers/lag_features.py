"""Tabular features of a forecast step. Further axes: S the steps chosen, F features.

Every part broadcasts to [B, N, S, F], and NaN marks what the look-back lacks.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from varicast.batch import Batch, DataShape, pick

# The same phase is looked up 1, 7 and 52 seasons apart: a day, a week of days, a year of weeks.
_COUNTS = {1: 7, 7: 4, 52: 2}
_SEASONS, _WEEKS, _FIRST_OF_EACH = slice(7), slice(7, 11), [0, 7, 11]
_MOST_OTHER_VARIATES = 8
_LEAST_SCALE = 1e-3


class StepFeatures(NamedTuple):
    base: Tensor
    """[B, N, S]: a simple seasonal forecast. A model predicts (truth - base) / scale."""
    scale: Tensor
    """[B, N, S]: the mean absolute seasonal difference, with the recent ones weighted more."""
    changes: Tensor
    """[B, N, S, F]: differences, on which the truth may depend linearly."""
    states: Tensor
    """[B, N, S, F]: the calendar, the covariates' values and all else."""


def _at(series: Tensor, rows: Tensor) -> Tensor:
    """[B, N, S, F] from [B, N, L] at the `rows` [B, S, F]; NaN before the first."""
    taken = series.gather(2, rows.clamp(min=0).flatten(1)[:, None].expand(-1, series.shape[1], -1))
    return taken.unflatten(2, rows.shape[1:]).masked_fill(rows[:, None] < 0, torch.nan)


def _mean(values: Tensor) -> Tensor:
    return values.nanmean(-1, keepdim=True)


def _median(values: Tensor) -> Tensor:
    return values.nanmedian(-1, keepdim=True).values


def _recent(series: Tensor, rows: int) -> Tensor:
    """[B, N, 1, 1]: the mean of the last `rows` of [B, N, L]."""
    return _mean(series[..., -rows:])[..., None]


def _or(values: Tensor, fallback: Tensor) -> Tensor:
    return torch.where(values.isnan(), fallback, values)


def _shared(parts: list[Tensor]) -> Tensor:
    """[B, 1, S, K * F] from parts [B, K, S, F] of columns that every target reads."""
    steps = max(part.shape[2] for part in parts)
    joined = torch.cat([part.expand(-1, -1, steps, -1) for part in parts], -1)
    return joined.transpose(1, 2).flatten(2)[:, None]


def _means_before(series: Tensor, stops: Tensor, spans: tuple[int, ...]) -> list[Tensor]:
    """For each span, the mean of so many rows before the `stops` [B, S, F]."""
    sums = [F.pad(x.double().cumsum(-1), (1, 0)) for x in (series.nan_to_num(), ~series.isnan())]
    totals = ([_at(x, stops) - _at(x, (stops - n).clamp(min=0)) for x in sums] for n in spans)
    return [(total / count).float() for total, count in totals]


def step_features(batch: Batch, shape: DataShape, steps: Tensor) -> StepFeatures:
    """The features of the `steps` [B, S], which count from 0."""
    past, period, length = batch.masked_past(), shape.period, batch.past.shape[1]
    x, zero = pick(past, shape.targets).mT, pick(batch.zero_level(), shape.targets).mT[..., None]
    span, step = max(period, 3), steps[:, None, :, None]

    def joined(*parts: Tensor) -> Tensor:
        return torch.cat(
            [part.float().expand(*x.shape[:2], steps.shape[1], -1) for part in parts], -1
        )

    cycles = ((period * seasons, torch.arange(count) + 1) for seasons, count in _COUNTS.items())
    lags = torch.cat([cycle * (steps[..., None] // cycle + k) for cycle, k in cycles], -1)
    rows = length + steps[..., None] - lags
    earlier = _at(x, rows)
    # Those values again, moved by the change since then in a season's mean, or in the last rows.
    spans = (span, span // 4 + 1, 1)
    then, now = _means_before(x, length - lags, spans), [_recent(x, n) for n in spans]
    by_level, by_few, by_last = (earlier + new - old for new, old in zip(now, then, strict=True))
    growth = ((now[0] - zero) / (then[0] - zero)).clamp(0.5, 2)
    by_growth = zero + (earlier - zero) * growth

    base = _or(_mean(by_level[..., :3]), _or(now[0], _recent(x, length)))
    latest = x[..., -max(4 * period, 24) :]
    usual = _median(latest)[..., None]
    unusual = _mean((latest - usual[..., 0]).abs().clamp(max=1e-6) * 1e6)[..., None]
    base = torch.where(unusual <= 0.5, usual, base)  # as of intermittent sales

    differences = x - F.pad(x, (period, 0), value=torch.nan)[..., :length]
    overall = _or(_recent(differences.abs(), length), _recent((x - _mean(x)).abs(), length))
    scale = (_or(_recent(differences.abs(), 4 * span), overall) + overall) / 2 + _LEAST_SCALE

    forecasts = joined(
        earlier,
        by_level[..., 1:3],
        *(moved[..., _FIRST_OF_EACH] for moved in (by_level, by_few, by_last, by_growth)),
        *(
            average(moved[..., part])
            for moved in (earlier, by_level, by_few, by_last)
            for part in (_SEASONS, _WEEKS)
            for average in (_mean, _median)
        ),
        _mean(by_growth[..., :3]),
        *(_recent(x, n) for n in (1, 2, span // 4 + 2, span, 2 * span, 7 * span, length)),
        usual,
    )
    trends = ((step + 1) / span * _recent(differences, n) for n in (span, 3 * span, length))
    surprise = _mean(by_last[..., _SEASONS] - by_level[..., _SEASONS])
    changes = [
        joined(forecasts - base, *trends, surprise * 0.5**step, surprise * 0.9**step) / scale
    ]
    states = [
        step,
        (batch.tick[:, None, None, None] + step) % period,
        _shared([_at(batch.future_calendar.mT, steps[..., None])]),
        torch.arange(x.shape[1])[:, None, None],
        (base - zero) / scale,
        scale / (overall + _LEAST_SCALE),
        _mean((earlier[..., _SEASONS] - _mean(earlier[..., _SEASONS])).abs()) / scale,
        _mean((by_level[..., _SEASONS] - base).abs()) / scale,
        unusual,
    ]
    if shape.static and batch.static is not None:
        states.append(batch.static[:, None, None])
    if others := [n for n in range(shape.variates) if n not in shape.scored]:
        inputs = past.mT[:, others[:_MOST_OTHER_VARIATES]]
        changes.append(_shared([_recent(inputs, n) - _recent(inputs, 4 * span) for n in (1, span)]))
    if shape.covariates:
        moves, values = _covariate_features(batch.covariates.mT, length, steps, rows, span)
        changes.append(moves)
        states.append(values)
    return StepFeatures(
        joined(base)[..., 0], joined(scale)[..., 0], joined(*changes), joined(*states)
    )


def _covariate_features(
    known: Tensor, length: int, steps: Tensor, same_phase: Tensor, span: int
) -> tuple[Tensor, Tensor]:
    """The changes and the states of each covariate [B, K, L + T] at the forecast step."""
    past, row = known[..., :length], length + steps[..., None]
    value, earlier = _at(known, row), _at(known, same_phase)
    neighbours = (row + torch.tensor([-1, 1, -(span // 4 + 1)])).clamp(max=known.shape[-1] - 1)
    references = [
        earlier[..., _FIRST_OF_EACH[:2]],
        _mean(earlier[..., :3]),
        _mean(earlier[..., _SEASONS]),
        _at(known, neighbours),
        _recent(past, 1),
        _recent(past, span),
    ]
    moves = [*(value - x for x in references), _recent(past, span) - _recent(past, 3 * span)]
    coming = _recent(known, known.shape[-1] - length)
    return _shared(moves), _shared([value, earlier[..., :1], coming])
