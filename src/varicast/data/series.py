"""A multivariate series in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.errors import UserError, suggest


@dataclass(frozen=True)
class Series:
    values: NDArray[np.float64]
    """[rows, N], in original units."""
    columns: tuple[str, ...]
    times: pd.DatetimeIndex | None

    def __len__(self) -> int:
        return len(self.values)

    def positions(self, names: Sequence[str], key: str) -> list[int]:
        """Find the columns that the config's `key` names."""
        for name in names:
            if name not in self.columns:
                raise UserError(f"{key}: there is no column {name}. {suggest(name, self.columns)}")
            if names.count(name) > 1:
                raise UserError(f"{key} names {name} twice. Name it once.")
        return [self.columns.index(name) for name in names]

    def select(self, names: Sequence[str], key: str) -> Self:
        if tuple(names) == self.columns:
            return self
        return replace(
            self, values=self.values[:, self.positions(names, key)], columns=tuple(names)
        )
