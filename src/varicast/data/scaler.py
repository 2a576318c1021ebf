"""Standardise each variate, and in a panel each series by itself."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from varicast.data.timeline import Rows, blocks, ranges
from varicast.io.panel import Panel

Floats = NDArray[np.float64]


def _moments(values: Floats) -> tuple[Floats, Floats]:
    """The mean and deviation of [..., rows, columns], without NaNs. A constant's deviation is 0."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of empty columns
        lowest = np.nanmin(values, axis=-2)
        # Told by its range: the computed deviation of a constant 0.1 is tiny but not 0.
        constant = lowest == np.nanmax(values, axis=-2)
        mean, deviation = np.nanmean(values, axis=-2), np.nanstd(values, axis=-2)
    return np.where(constant, lowest, mean), np.where(constant, 0, deviation)


def _pooled(values: Floats) -> tuple[Floats, Floats]:
    """One mean and deviation for all rows. A constant or empty column gets a deviation of 1."""
    mean, deviation = _moments(values)
    return np.nan_to_num(mean), np.where(deviation > 0, deviation, 1.0)


def _by_series(values: Floats, starts: Rows, stops: Rows) -> Floats:
    """[2, S, columns]: means and deviations, with NaN where a series has no value."""
    moments = np.full((2, len(starts), values.shape[1]), np.nan)
    for series, rows, columns in blocks(starts, stops, values.shape[1]):
        moments[:, series, columns] = _moments(values[rows, columns])
    return moments


@dataclass(frozen=True)
class Scaler:
    mean: Floats
    """[columns]; for a panel [S, columns], with NaN for a series that had no training rows."""
    deviation: Floats
    static_mean: Floats = field(default_factory=lambda: np.empty(0))
    """[attributes]. It is -1 for a category, which leaves the code 0 for an unknown one."""
    static_deviation: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def fit(cls, panel: Panel, stops: Rows, variates: int) -> Self:
        """Fit to each series' rows before its `stops`. Known columns get one scale for all."""
        starts, values = panel.offsets[:-1], panel.values
        coded = np.isin(panel.columns, list(panel.categories))
        if not panel.has_ids:
            mean, deviation = _pooled(values[: stops[0]])
            return cls(np.where(coded, 0, mean), np.where(coded, 1, deviation))
        mean, deviation = _by_series(values, starts, stops)
        if variates < values.shape[1]:
            covariates = values[ranges(starts, stops), variates:]
            mean[:, variates:], deviation[:, variates:] = _pooled(covariates)
        mean[:, coded], deviation[:, coded] = 0, 1
        static_mean, static_deviation = _pooled(panel.static.to_numpy(float)[stops > starts])
        coded = np.isin(list(panel.static.columns), list(panel.categories))
        static = np.where(coded, -1, static_mean), np.where(coded, 1, static_deviation)
        return cls(mean, deviation, *static)

    def reordered(self, indices: Rows, variates: int) -> Self:
        """The scaler of the series with these `indices`. A new one, at -1, gets NaN."""
        if self.mean.ndim == 1:
            return self
        scales = np.stack([self.mean, self.deviation])[:, indices]
        scales[:, indices < 0, :variates] = np.nan
        return replace(self, mean=scales[0], deviation=scales[1])

    def completed(
        self, panel: Panel, indices: Rows, starts: Rows, stops: Rows, variates: int
    ) -> Self:
        """A scaler for every series of `panel`. `indices` are their places here, or -1.

        What training did not scale is scaled by its rows from `starts` to `stops`. A constant has
        no deviation of its own, and takes its level or the other series' usual one.
        """
        if self.mean.ndim == 1:
            return self
        ordered = self.reordered(indices, variates)
        scales = np.stack([ordered.mean, ordered.deviation])
        new = np.isnan(scales[0]).any(1)
        own = _by_series(panel.values, starts[new], stops[new])
        scales[:, new] = np.where(np.isnan(scales[:, new]), own, scales[:, new])
        mean, deviation = np.nan_to_num(scales)
        of_constant = np.where(mean == 0, self.usual_deviation(), np.abs(mean))
        return replace(self, mean=mean, deviation=np.where(deviation > 0, deviation, of_constant))

    def usual_deviation(self) -> Floats:
        """[columns]: the median over a panel's series that vary."""
        return np.array([np.median(x[x > 0]) if (x > 0).any() else 1.0 for x in self.deviation.T])

    def of(self, series: Rows) -> Self:
        """The scaler for windows [B, steps, columns], given the series of each."""
        if self.mean.ndim == 1:
            return self
        return replace(self, mean=self.mean[series, None], deviation=self.deviation[series, None])

    def apply(self, values: Floats) -> NDArray[np.float32]:
        centred = values - self.mean
        centred /= self.deviation
        return centred.astype(np.float32)

    def apply_to(self, panel: Panel) -> NDArray[np.float32]:
        if not panel.has_ids:
            return self.apply(panel.values)
        scaled = np.empty(panel.values.shape, np.float32)
        for series, rows, columns in blocks(
            panel.offsets[:-1], panel.offsets[1:], len(panel.columns)
        ):
            scaled[rows, columns] = (
                self.of(series).select(columns).apply(panel.values[rows, columns])
            )
        return scaled

    def undo(self, values: NDArray[np.floating]) -> Floats:
        return values.astype(np.float64) * self.deviation + self.mean

    def select(self, columns: list[int] | slice) -> Self:
        return replace(self, mean=self.mean[..., columns], deviation=self.deviation[..., columns])

    def static(self, panel: Panel) -> NDArray[np.float32]:
        """[S, attributes], with 0 for what is unknown."""
        scaled = (panel.static.to_numpy(float) - self.static_mean) / self.static_deviation
        return np.nan_to_num(scaled).astype(np.float32)
