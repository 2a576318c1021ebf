"""Standardise each variate."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Scaler:
    mean: NDArray[np.float64]
    deviation: NDArray[np.float64]

    @classmethod
    def fit(cls, rows: NDArray[np.float64]) -> Self:
        """Fit to the training rows [rows, N]. NaNs are left out."""
        lowest = np.nanmin(rows, axis=0)
        # Told by its range: the computed deviation of a constant 0.1 is tiny but not 0.
        constant = lowest == np.nanmax(rows, axis=0)
        return cls(
            mean=np.where(constant, lowest, np.nanmean(rows, axis=0)),
            deviation=np.where(constant, 1.0, np.nanstd(rows, axis=0)),
        )

    def apply(self, values: NDArray[np.float64]) -> NDArray[np.float32]:
        centred = values - self.mean
        centred /= self.deviation
        return centred.astype(np.float32)

    def undo(self, values: NDArray[np.floating]) -> NDArray[np.float64]:
        return values.astype(np.float64) * self.deviation + self.mean

    def select(self, columns: list[int]) -> Self:
        return type(self)(self.mean[columns], self.deviation[columns])
