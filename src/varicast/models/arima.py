"""ARIMA, fitted to each variate. Further axes: k the size of its state."""

import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from varicast.batch import Batch, DataShape
from varicast.models.base import Model
from varicast.models.base.extras import require_extra


class Arima(Model):
    """statsmodels finds the coefficients by maximum likelihood.

    The Kalman filter's gains do not depend on the data. So one matrix turns any window into its
    final state, and another turns that into the forecast.
    """

    to_state: Tensor
    to_forecast: Tensor

    def __init__(
        self,
        shape: DataShape,
        *,
        order: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt],
        max_rows: PositiveInt,
    ) -> None:
        super().__init__()
        require_extra("arima")
        p, d, q = self.order = order
        if shape.seq_len <= d:
            raise ValueError(f"seq_len={shape.seq_len} cannot be differenced {d} time(s).")
        self.max_rows, self.scored = max_rows, shape.scored
        size = max(p, q + 1) + d
        self.register_buffer("to_state", torch.zeros(shape.variates, shape.seq_len, size))
        self.register_buffer("to_forecast", torch.zeros(shape.variates, size, shape.pred_len))

    def fit(self, series: NDArray[np.float64]) -> Any:
        """statsmodels' filter at the fitted coefficients, over one look-back."""
        from statsmodels.tsa.arima.model import ARIMA

        def model(values: NDArray[np.floating]) -> Any:  # they are centred: no constant
            return ARIMA(values, order=self.order, trend="n", concentrate_scale=True)

        observed = np.flatnonzero(~np.isnan(series))
        series = series[observed[0] : observed[-1] + 1][-self.max_rows :]
        coefficients = np.zeros(self.order[0] + self.order[2])
        with warnings.catch_warnings(action="ignore"):  # of starting values, mostly
            if len(coefficients) and np.nanstd(np.diff(series, self.order[1])) > 1e-6:
                coefficients = model(series).fit(return_params=True, low_memory=True)
            return model(np.arange(len(self.to_state[0])) % 2.0).filter(coefficients)

    def estimate(self, rows: Tensor, _ticks: Tensor) -> None:
        for variate in self.scored:
            found = self.fit(rows[:, variate].double().numpy()).filter_results
            step, read = found.transition[..., 0], found.design[0, :, 0]
            later, weights = np.eye(len(step)), []
            for gain in found.kalman_gain[:, 0].T[::-1]:
                weights.append(later @ gain)
                later = later @ (step - np.outer(gain, read))
            ahead = [read]
            while len(ahead) < self.to_forecast.shape[-1]:
                ahead.append(ahead[-1] @ step)
            self.to_state[variate] = torch.tensor(np.array(weights[::-1]))
            self.to_forecast[variate] = torch.tensor(np.array(ahead).T)

    def forward(self, batch: Batch) -> Tensor:
        return (batch.past.permute(2, 0, 1) @ self.to_state @ self.to_forecast).permute(1, 2, 0)
