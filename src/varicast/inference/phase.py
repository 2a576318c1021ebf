"""Find the seasonal phase of new rows that have no times."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.data.scaler import Floats
from varicast.inference.recent import Recent

_WEEK = 7
_ROWS_TO_MATCH = 16


def _sums_by_phase(
    values: NDArray[np.floating], first_row: int, length: int
) -> tuple[Floats, Floats]:
    """[length, N] each: the sums of the centred values by place in the cycle, and their counts."""
    frame = pd.DataFrame(values, dtype=float)
    groups = (frame - frame.mean()).groupby((first_row + np.arange(len(frame))) % length)
    sums, counts = (x.reindex(range(length), fill_value=0) for x in (groups.sum(), groups.count()))
    return sums.to_numpy(float), counts.to_numpy(float)


def mean_season(values: NDArray[np.floating], first_row: int, period: int) -> Floats:
    """The mean profile of standardised rows over seven seasons, or over one if rows are few."""
    length = _WEEK * period if len(values) >= 3 * _WEEK * period else period
    sums, counts = _sums_by_phase(values, first_row, length)
    return sums / counts.clip(1)


def matching_row(tail: Recent, values: Floats) -> int | None:
    """The training file's number for the first row of `values`, if they hold that file's end."""
    end = int(tail.ends[0])
    last = tail.series.values[max(1, end - _ROWS_TO_MATCH) : end]
    stops = np.arange(len(last), len(values) + 1)
    for back, row in enumerate(last[::-1], 1):
        stops = stops[((values[stops - back] == row) | np.isnan(row)).all(1)]
    # Several matches, as in flat data, prove nothing.
    return int(tail.first_rows[0] + end - stops[0]) if len(stops) == 1 else None


def best_phase(season: Floats, values: NDArray[np.floating]) -> int:
    """The place in `season` at which standardised rows begin, by least squares on their shape."""
    sums, counts = _sums_by_phase(values, 0, len(season))

    def at_every_shift(own: Floats, other: Floats) -> Floats:
        spectrum = np.fft.rfft(own, axis=0).conj() * np.fft.rfft(other, axis=0)
        return np.fft.irfft(spectrum, len(season), axis=0)

    level = at_every_shift(counts, season) ** 2 / counts.sum(0).clip(1)
    errors = at_every_shift(counts, season**2) - level - 2 * at_every_shift(sums, season)
    return int(errors.sum(1).round(6).argmin())
