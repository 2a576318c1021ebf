"""Exponential smoothing (Hyndman et al. 2008), through statsmodels."""

from typing import Any

import numpy as np
from scipy.special import expit

from varicast.batch import DataShape
from varicast.models.base.extras import require_extra
from varicast.models.base.statistical import StatisticalModel, Values


class Ets(StatisticalModel):
    """Additive ETS of the values, or of their logarithms, which makes it multiplicative.

    The AICc decides on logarithms and then on the season. Forecasts with and without a damped
    trend are averaged by their Akaike weights.
    """

    def __init__(self, shape: DataShape) -> None:
        require_extra("ets")
        super().__init__(shape)

    def extrapolate(self, values: Values, period: int, positive: bool) -> Values:
        def fit(log: bool, period: int, trend: bool) -> tuple[float, Values]:
            series = np.log(values) if log else values
            aicc, forecast = self._fit(series, period, trend)
            # The Jacobian makes likelihoods of logarithms comparable with the others.
            return (aicc + 2 * series.sum(), np.exp(forecast)) if log else (aicc, forecast)

        fits = {(log, period): fit(log, period, True) for log in {False, positive}}
        log, _ = min(fits, key=lambda form: fits[form][0])
        if period > 1:
            fits[log, 1] = fit(log, 1, True)
        best = min(fits, key=lambda form: fits[form][0])
        (aicc, trending), (flat_aicc, flat) = fits[best], fit(*best, False)
        return flat + expit((flat_aicc - aicc) / 2) * (trending - flat)

    def _fit(self, values: Values, period: int, trend: bool) -> tuple[float, Values]:
        """The AICc, and the median and quantiles [1 + Q, T]."""
        from statsmodels.tsa.holtwinters import ExponentialSmoothing

        centre, scale, rows = values.mean(), values.std(), len(values)
        series = (values - centre) / scale  # the optimiser's tolerances are absolute
        found = ExponentialSmoothing(
            series,
            trend="add" if trend else None,
            damped_trend=trend,
            seasonal="add" if period > 1 else None,
            seasonal_periods=period if period > 1 else None,
            initialization_method="known",
            **_initial_state(series, period, trend),
        ).fit(use_brute=False)
        alpha, beta, gamma, phi = (
            np.nan_to_num(found.params[name])
            for name in (
                "smoothing_level",
                "smoothing_trend",
                "smoothing_seasonal",
                "damping_trend",
            )
        )
        size = 3 + 3 * trend + (period if period > 1 else 0)
        variance = max(found.sse, 1e-12) / rows
        aicc = rows * np.log(variance * scale**2) + 2 * size * rows / max(rows - size - 1, 1)
        # How far an error carries j steps on (Hyndman et al. 2008, table 6.2).
        j = np.arange(1, self.shape.pred_len)
        carried = alpha + alpha * beta * np.cumsum(phi**j) + gamma * (j % period == 0)
        deviation = np.sqrt(variance * np.r_[1, 1 + np.cumsum(carried**2)])
        forecast = found.forecast(self.shape.pred_len) + self.scores * deviation
        return aicc, centre + scale * forecast


def _initial_state(values: Values, period: int, trend: bool) -> dict[str, Any]:
    """From a classical decomposition. Optimising it too takes 25 times as long."""
    from statsmodels.tsa.seasonal import seasonal_decompose

    state, adjusted = {}, values
    if period > 1:
        season = seasonal_decompose(values, period=period).seasonal
        state["initial_seasonal"], adjusted = season[:period], values - season
    start = adjusted[: max(10, period)]
    slope, level = np.polyfit(np.arange(1, len(start) + 1), start, 1)
    if trend:
        return state | {"initial_level": level, "initial_trend": slope}
    return state | {"initial_level": start.mean()}
