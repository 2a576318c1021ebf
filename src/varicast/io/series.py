"""A multivariate series in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.errors import UserError, suggest


def find_names(
    wanted: Sequence[str], names: Sequence[str], key: str, kind: str = "column"
) -> list[int]:
    """The places of `wanted` among `names`. Letter case counts only where it has to."""
    places = {name.casefold(): index for index, name in enumerate(names)}
    places |= {name: index for index, name in enumerate(names)}
    found = []
    for name in wanted:
        if (place := places.get(name, places.get(name.casefold()))) is None:
            raise UserError(f"{key}: there is no {kind} {name}. {suggest(name, names)}")
        if place in found:
            raise UserError(f"{key} names {name} twice. Name it once.")
        found.append(place)
    return found


@dataclass(frozen=True)
class Layout:
    """How a table was read, so that later tables can be read the same way."""

    time_columns: tuple[str, ...] = ()
    id_column: str | None = None
    value_columns: tuple[str, ...] = ()
    day_first: bool | None = None
    freq: str | None = None
    """The step; None for rows without times."""
    resampled: bool = False
    """Whether rows were averaged into the step."""
    bare_ids: bool = False
    """Whether the ids alone name the variates, as they do in a long table of one value column."""
    sentinels: tuple[tuple[str, float], ...] = ()
    """Each column with a number that was read as missing in it."""

    def variate(self, series_id: str, column: str) -> str:
        return series_id if self.bare_ids else f"{series_id}/{column}"

    def column_of(self, variate: str) -> str:
        if self.id_column is None:
            return variate
        own = [name for name in self.value_columns if self.bare_ids or variate.endswith(f"/{name}")]
        return max(own, key=len)


@dataclass(frozen=True)
class Series:
    values: NDArray[np.float64]
    """[rows, N], in original units, with NaN for a missing cell."""
    columns: tuple[str, ...]
    times: pd.DatetimeIndex | None
    local_times: pd.DatetimeIndex | None = None
    """The wall clock, where `times` has a zone that cannot tell it."""
    breaks: tuple[int, ...] = ()
    """The rows that follow a long gap."""
    layout: Layout = field(default_factory=Layout)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def clock(self) -> pd.DatetimeIndex | None:
        return self.times if self.local_times is None else self.local_times

    def named(self, wanted: Sequence[str], key: str) -> list[str]:
        """The variates that the config's `key` names. A long table's column names one per id."""
        by_column: dict[str, list[str]] = {}
        for name in self.columns if self.layout.id_column else ():
            by_column.setdefault(self.layout.column_of(name).casefold(), []).append(name)
        expanded = [name for word in wanted for name in by_column.get(word.casefold(), [word])]
        return [self.columns[place] for place in find_names(expanded, self.columns, key)]

    def select(self, names: Sequence[str], key: str = "") -> Self:
        if tuple(names) == self.columns:
            return self
        places = find_names(names, self.columns, key)
        return replace(self, values=self.values[:, places], columns=tuple(names))

    def rows(self, start: int, stop: int) -> Self:
        times, local = (
            None if x is None else x[start:stop] for x in (self.times, self.local_times)
        )
        breaks = tuple(row - start for row in self.breaks if start < row < stop)
        return replace(
            self, values=self.values[start:stop], times=times, local_times=local, breaks=breaks
        )

    def observed_until(self, columns: Sequence[int]) -> int:
        """The row after the last one in which any of `columns` has a value."""
        if not np.isnan(self.values[-1, list(columns)]).all():
            return len(self)
        seen = np.flatnonzero(~np.isnan(self.values[:, list(columns)]).all(axis=1))
        return int(seen[-1]) + 1 if len(seen) else 0
