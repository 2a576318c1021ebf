"""The Theta method (Assimakopoulos and Nikolopoulos 2000), through statsmodels."""

import numpy as np

from varicast.batch import DataShape
from varicast.models.base.extras import require_extra
from varicast.models.base.statistical import StatisticalModel, Values


class Theta(StatisticalModel):
    """Simple exponential smoothing plus half the linear trend, after seasonal adjustment."""

    def __init__(self, shape: DataShape) -> None:
        require_extra("theta")
        super().__init__(shape)

    def extrapolate(self, values: Values, period: int, positive: bool) -> Values:
        from statsmodels.tsa.forecasting.theta import ThetaModel

        method, steps = "mul" if positive else "add", self.shape.pred_len
        found = ThetaModel(values, period=period, deseasonalize=period > 1, method=method).fit()
        # Under simple smoothing an error carries on by alpha, which sets the variance both of a
        # seasonal difference and of a forecast. statsmodels would fit an ARIMA model for it.
        alpha, changes = found.params["alpha"], values[period:] - values[:-period]
        variance = changes.var() / (1 + (period - 1) * alpha**2 + (1 - alpha) ** 2)
        deviation = np.sqrt(variance * (1 + np.arange(steps) * alpha**2))
        return found.forecast(steps).to_numpy() + self.scores * deviation
