"""Isolated outliers in users' files.

A *glitch* is read as missing. A *spike* stays data, but is left out of the scaler and is clipped.
"""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from varicast.data.timeline import Rows, blocks, interval_of, row_labels, series_names
from varicast.errors import listed
from varicast.io.panel import Panel

# How many times as far from the median as all the rest a spike lies, and a glitch.
SPIKE, GLITCH = 5, 1000
SPIKE_HEIGHT = 10.0
"""A network's inputs are clipped at this many standard deviations."""
# Among values that are nearly all alike, as of a rare event, only an absurd one is a glitch.
_VARIED, _ABSURD = 10, 1e9


def _most_outliers(count: int) -> int:
    return max(2, count // 100)


def _outliers_in(column: NDArray[np.float64], ratio: float, unit: float) -> NDArray[np.bool_]:
    values = column[~np.isnan(column)]
    median = np.median(values)
    distances = np.sort(np.abs(values - median))[::-1]
    most = min(_most_outliers(len(values)), (len(values) - 1) // 2)
    limits = ratio * np.maximum(distances[1 : most + 1], unit)
    if np.count_nonzero(distances[most:]) < min(_VARIED, len(values) // 3):
        limits = np.maximum(limits, max(_ABSURD, GLITCH * abs(median)))
    apart = np.flatnonzero(distances[:most] > limits)
    return np.abs(column - median) >= (distances[apart[-1]] if len(apart) else np.inf)


def isolated_outliers(
    values: NDArray[np.float64],
    starts: Rows,
    stops: Rows,
    ratio: float,
    units: NDArray[np.float64] | None = None,
) -> tuple[Rows, Rows]:
    """The rows and columns of the few values that lie `ratio` times as far out as all the rest.

    Each series is judged on its rows from `starts` to `stops`. With `units` [S, columns], the rest
    count as reaching at least that far.
    """
    found = [np.empty((2, 0), np.int64)]
    for series, rows, columns in blocks(starts, stops, values.shape[1]):
        block = values[rows, columns]  # [s, length, c]
        # A first look, which clears nearly every column: outliers hold much of its variance.
        with np.errstate(all="ignore"):
            count = (~np.isnan(block)).sum(1, keepdims=True)
            sizes = np.abs(block - np.nansum(block, 1, keepdims=True) / count)
            shares = np.square(sizes / np.fmax.reduce(sizes, 1, keepdims=True))
        spread = np.nansum(shares, 1)
        suspect = (spread > 0) & (spread < 4 * _most_outliers(rows.shape[1])) & (count[:, 0] > 2)
        for index, offset in zip(*np.nonzero(suspect), strict=True):
            column = columns.start + offset
            unit = 0 if units is None else units[series[index], column]
            outliers = rows[index, _outliers_in(block[index, :, offset], ratio, unit)]
            found.append(np.stack([outliers, np.full_like(outliers, column)]))
    all_rows, all_columns = np.concatenate(found, 1)
    return all_rows, all_columns


def without_glitches(
    panel: Panel, units: NDArray[np.float64] | None = None
) -> tuple[Panel, list[str]]:
    """Read glitches as missing, with a note. `dataset.missing=[]` says that all values are real."""
    if panel.schema.options.get("missing") in ((), []):
        return panel, []
    rows, columns = isolated_outliers(
        panel.values, panel.offsets[:-1], panel.offsets[1:], GLITCH, units
    )
    if not len(rows):
        return panel, []
    names = series_names(panel, interval_of(panel.offsets, rows))
    cells = (
        f"{panel.values[row, column]:.10g} in {f'{name} {panel.columns[column]}'.strip()} at {when}"
        for row, column, name, when in zip(
            rows, columns, names, row_labels(panel)[rows], strict=True
        )
    )
    note = (
        f"Read as missing, being over {GLITCH:,} times as far out as all other values: "
        f"{listed(cells, 3)}. If that is real, set dataset.missing=[]."
    )
    values = panel.values.copy()
    values[rows, columns] = np.nan
    return replace(panel, values=values), [note]


def limit_spikes(past: Tensor) -> Tensor:
    """Cut each value of [B, L, N] to within `SPIKE_HEIGHT` of its two neighbours.

    The last one stays, since it may be the start of a new level.
    """
    series = past.mT
    if series.shape[-1] < 3:
        return past
    before = torch.cat([series[..., 1:2], series[..., :-1]], -1)
    after = torch.cat([series[..., 1:], series[..., -1:]], -1)
    return series.clamp(
        before.minimum(after) - SPIKE_HEIGHT, before.maximum(after) + SPIKE_HEIGHT
    ).mT
