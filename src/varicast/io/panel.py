"""Time series in memory: one table on one clock, or many series end to end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.io.schema import TableSchema, find_names
from varicast.io.steps import Step

_ONE_SERIES = pd.DataFrame(index=range(1))


@dataclass(frozen=True)
class Panel:
    """Series with the same columns and step. Without ids, it holds exactly one.

    Each series is regular from its own first row to its own last, but for `breaks`.
    """

    values: NDArray[np.float64]
    """[rows, columns], in original units, with NaN for a missing cell."""
    columns: tuple[str, ...]
    times: pd.Index | None
    """[rows]: a DatetimeIndex, the numbers of an integer clock, or None for rows in file order."""
    local_times: pd.DatetimeIndex | None = None
    """The wall clock of each row, where `times` has a zone. A UTC offset alone cannot give it."""
    breaks: tuple[int, ...] = ()
    """The rows that follow a long gap within a series."""
    schema: TableSchema = field(default_factory=TableSchema)
    offsets: NDArray[np.int64] = field(default_factory=lambda: np.zeros(2, np.int64))
    """[series + 1]: series i has the rows from offsets[i] up to offsets[i + 1]."""
    ids: pd.DataFrame = field(default_factory=lambda: _ONE_SERIES)
    """Text, a row per series and a column per id column."""
    static: pd.DataFrame = field(default_factory=lambda: _ONE_SERIES)
    """Floats, a row per series and a column per attribute. Text is coded by `categories`."""

    def __post_init__(self) -> None:
        if not self.has_ids:
            object.__setattr__(self, "offsets", np.array([0, len(self)]))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def has_ids(self) -> bool:
        return len(self.ids.columns) > 0

    @property
    def series_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def categories(self) -> Mapping[str, tuple[str, ...]]:
        """The labels of the columns and attributes that hold codes. An unknown label is NaN."""
        labels = self.schema.categories
        if not labels:
            return labels
        source = {name: self.schema.column_of(name) for name in self.columns}
        source |= {name: name for name in self.static.columns}
        return {name: labels[column] for name, column in source.items() if column in labels}

    @property
    def step(self) -> Step | None:
        return Step(self.schema.freq) if self.schema.freq else None

    @property
    def clock(self) -> pd.DatetimeIndex | None:
        """The wall clock of each row; None without dates."""
        if self.local_times is None and isinstance(self.times, pd.DatetimeIndex):
            return self.times
        return self.local_times

    def named(self, wanted: Sequence[str], key: str) -> list[str]:
        """The variates that the config's `key` names. A pivoted column names one per id."""
        by_column: dict[str, list[str]] = {}
        if self.schema.pivoted:
            for name in self.columns:
                by_column.setdefault(self.schema.column_of(name).casefold(), []).append(name)
        expanded = [name for word in wanted for name in by_column.get(word.casefold(), [word])]
        return [self.columns[place] for place in find_names(expanded, self.columns, key)]

    def select(self, names: Sequence[str], key: str = "") -> Self:
        """Keep the named columns, in that order."""
        if tuple(names) == self.columns:
            return self
        places = find_names(names, self.columns, key)
        return replace(self, values=self.values[:, places], columns=tuple(names))

    def rows(self, start: int, stop: int) -> Self:
        """A view of a range of rows, with the series that reach into it."""
        times = None if self.times is None else self.times[start:stop]
        local = None if self.local_times is None else self.local_times[start:stop]
        breaks = tuple(row - start for row in self.breaks if start < row < stop)
        values = self.values[start:stop]
        cut = replace(self, values=values, times=times, local_times=local, breaks=breaks)
        if not self.has_ids:
            return cut
        first = int(np.searchsorted(self.offsets, start, "right")) - 1
        last = int(np.searchsorted(self.offsets, start + len(values)))
        return replace(
            cut,
            offsets=(self.offsets[first : last + 1] - start).clip(0, len(values)),
            ids=self.ids.iloc[first:last].reset_index(drop=True),
            static=self.static.iloc[first:last].reset_index(drop=True),
        )

    def series(self, index: int) -> Self:
        """A view of one series."""
        return self.rows(self.offsets[index], self.offsets[index + 1])
