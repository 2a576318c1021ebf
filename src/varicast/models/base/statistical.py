"""The base of models that are fitted anew to each target of each window."""

import warnings
from statistics import NormalDist

import numpy as np
import torch
from numpy.typing import NDArray

from varicast.batch import Batch, DataShape, Prediction, pick
from varicast.models.base import Model

Values = NDArray[np.float64]

_FEWEST_ROWS = 5
# The history that is fitted: so many seasons, but so many rows at least.
_SEASONS, _ROWS = 12, 256
# Standardised values carry fp32's rounding, so a true 0 may come back slightly above it.
_ROUNDING = 1e-4


class StatisticalModel(Model):
    """Fills gaps, takes out the effect of known columns, and gives normal quantiles.

    It has no state, so new series and new rows need no training.
    """

    uses_covariates = True
    uses_static = True  # an attribute is constant within a series, so its level holds it
    shapes_follow_values = True
    not_exportable = "statsmodels fits it anew to each window"
    costly = True
    quantile_levels = (0.1, 0.9)

    def __init__(self, shape: DataShape) -> None:
        super().__init__()
        self.shape = shape
        self.scores = np.array([0, *map(NormalDist().inv_cdf, self.quantile_levels)])[:, None]
        """[1 + Q, 1]: the standard normal scores of the median and the quantiles."""

    def extrapolate(self, values: Values, period: int, positive: bool) -> Values:
        """The median and the quantiles [1 + Q, T] of a series without gaps.

        `period` is 1 unless there are two whole seasons.
        """
        raise NotImplementedError

    def forward(self, batch: Batch) -> Prediction:
        past, zero, covariates = (
            x.double().cpu().numpy()
            for x in (
                pick(batch.masked_past(), self.shape.targets).mT,
                pick(batch.zero_level(), self.shape.targets)[:, 0],
                batch.covariates,
            )
        )
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            forecasts = [
                [self._forecast(values - z, known) + z for values, z in zip(*window, strict=True)]
                for *window, known in zip(past, zero, covariates, strict=True)
            ]
        outputs = torch.tensor(np.array(forecasts)).to(batch.past).permute(2, 0, 3, 1)
        return Prediction(outputs[0], outputs[1:])

    def _forecast(self, values: Values, covariates: Values) -> Values:
        """[1 + Q, T], from a look-back [L] with NaN in its gaps, and covariates [L + T, K]."""
        seen = np.flatnonzero(~np.isnan(values))
        seen = seen[-max(_SEASONS * self.shape.period, _ROWS) :]
        values, covariates = values[seen[0] :], covariates[seen[0] :]
        rows, period = len(values), self.shape.period
        period = period if rows >= 2 * period else 1
        effect = _covariate_effect(values, covariates, period)
        values = _filled(values - effect[:rows], period)
        forecast = None
        if len(seen) >= _FEWEST_ROWS and np.ptp(values) > _ROUNDING:
            forecast = self.extrapolate(values, period, bool(values.min() > _ROUNDING))
        if forecast is None or not np.isfinite(forecast).all():  # a random walk
            steps = np.arange(1, self.shape.pred_len + 1)
            forecast = values[-1] + self.scores * (values.std() if rows > 1 else 1) * steps**0.5
        return forecast + effect[rows:]


def _covariate_effect(values: Values, covariates: Values, period: int) -> Values:
    """[L + T]: a ridge regression of seasonal differences on those of the covariates."""
    changes = values[period:] - values[:-period]
    past = covariates[: len(values)]
    seen = ~np.isnan(changes)
    causes = (past[period:] - past[:-period])[seen]
    slopes = np.linalg.solve(causes.T @ causes + np.eye(past.shape[1]), causes.T @ changes[seen])
    return (covariates - past.mean(0)) @ slopes


def _filled(values: Values, period: int) -> Values:
    """Interpolate gaps between the same phase of other seasons, or else between neighbours."""
    if not np.isnan(values).any():
        return values
    values = values.copy()
    for part in (*(values[phase::period] for phase in range(period)), values):
        if (seen := ~np.isnan(part)).any():
            part[:] = np.interp(np.arange(len(part)), np.flatnonzero(seen), part[seen])
    return values
