"""A table with named columns, whose cells are not yet understood."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from varicast.io.numbers import Mark


class Sheet(NamedTuple):
    frame: pd.DataFrame
    mark: Mark | None = "."
    """The decimal mark of the numbers that are still text, where it is known."""
    notes: tuple[str, ...] = ()


def from_frame(frame: pd.DataFrame) -> Sheet:
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    if not pd.api.types.is_numeric_dtype(frame.index) or any(frame.index.names):
        frame = frame.reset_index(
            names=[name or "index" for name in frame.index.names], allow_duplicates=True
        )
    frame = frame.reset_index(drop=True)
    if (names := distinct_names(map(str, frame.columns.tolist()))) != frame.columns.tolist():
        frame.columns = pd.Index(names)
    return Sheet(frame)


def distinct_names(names: Iterable[str]) -> list[str]:
    seen: Counter[str] = Counter()
    result = []
    for index, written in enumerate(names):
        name = " ".join(written.split()) or f"Unnamed: {index}"
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return result
