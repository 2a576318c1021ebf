"""Seasonal profiles: the mean of each variate at each place in its cycle."""

import torch
from torch import Tensor, nn

from varicast.layers.drift import moving_mean

_WEEK = 7
# With fewer cycles, one or two spikes would pass for a season.
MANY_CYCLES = 20
_MOST_DEVIATIONS = 4


def over_window(table: Tensor, start: Tensor, length: int) -> Tensor:
    """`length` steps of the cycles [N, P] from each of the ticks `start` [B]: [B, N, length]."""
    period = table.shape[1]
    repeated = table.repeat(1, (length - 2) // period + 2)
    return repeated.unfold(1, length, 1).transpose(0, 1).index_select(0, start % period)


def _without_spikes(values: Tensor, ticks: Tensor, period: int) -> Tensor:
    """Clip [N, rows] to near the median of each place in the cycle."""
    cycle, place = (ticks // period).unique(return_inverse=True)[1], ticks % period
    table = values.new_full((len(values), int(cycle.max()) + 1, period), torch.nan)
    table[:, cycle, place] = values
    usual = table.nanmedian(1).values[:, place]
    limit = _MOST_DEVIATIONS * (values - usual).abs().nanmean(1, keepdim=True)
    return values.clamp(usual - limit, usual + limit)


def _shrunk_means(values: Tensor, ticks: Tensor, period: int) -> Tensor:
    """[N, period], shrunk toward 0 as far as alternate cycles disagree."""
    slots = ticks % (2 * period)
    sums, counts = (
        values.new_zeros(len(values), 2 * period).index_add_(1, slots, x).unflatten(1, (2, -1))
        for x in (values.nan_to_num(), (~values.isnan()).to(values.dtype))
    )
    even, odd = (sums / counts.clamp(min=1)).unbind(1)
    means = sums.sum(1) / counts.sum(1).clamp(min=1)
    signal = (even * odd).mean(1, keepdim=True)  # their noises are independent
    return means * (signal / means.square().mean(1, keepdim=True)).nan_to_num().clamp(0, 1)


class SeasonalProfile(nn.Module):
    """A cycle of `period` steps, and what one of seven times that length adds to it."""

    table: Tensor

    def __init__(self, variates: int, period: int) -> None:
        super().__init__()
        self.period = period
        self.register_buffer("table", torch.zeros(variates, _WEEK * period))

    def estimate(self, rows: Tensor, ticks: Tensor) -> None:
        """From the training rows [rows, N]."""
        values = rows.T.double()
        self.table.zero_()
        for period in (self.period, _WEEK * self.period):
            if self.period > 1 and period <= len(rows) // 3:
                # Without the level, which drifts, a few cycles suffice.
                rest = values - self.at(ticks)
                level = moving_mean(rest, period)
                inner = slice(period // 2, period // 2 + level.shape[1])
                rest = rest[:, inner] - level
                if len(rows) < MANY_CYCLES * period:
                    rest = _without_spikes(rest, ticks[inner], period)
                means = _shrunk_means(rest, ticks[inner], period)
                self.table += means.repeat(1, self.table.shape[1] // period).to(self.table)

    def at(self, ticks: Tensor) -> Tensor:
        """[N, ticks], on the CPU."""
        return self.table.cpu()[:, ticks % self.table.shape[1]]

    def forward(self, start: Tensor, length: int) -> Tensor:
        return over_window(self.table, start, length)
