"""A table with named columns, whose cells are not yet interpreted."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from varicast.io.numbers import DecimalMark

_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|mean|average", re.I)


class Labels(NamedTuple):
    """A column as text: row i holds `names[codes[i]]`. An empty cell is ''."""

    codes: np.ndarray
    names: list[str]


@dataclass
class RawTable:
    frame: pd.DataFrame
    """Its index numbers the data rows of the file, from 0."""
    mark: DecimalMark | None = "."
    """The decimal mark of the numbers that are still text, where it is known."""
    notes: list[str] = field(default_factory=list)
    as_written: Callable[[str], pd.Series] | None = None
    """Reads a column of the file again, as text: `007` and `1.10` do not survive as numbers."""

    @cached_property
    def names(self) -> list[str]:
        return self.frame.columns.tolist()

    def rows(self, kept: np.ndarray) -> Self:
        return replace(self, frame=self.frame[kept])

    def labels(self, name: str) -> Labels:
        column = self.frame[name]
        if self.as_written and column.dtype.kind != "O":
            written = self.as_written(name)
            column = written if len(written) == len(column) else written.iloc[column.index]
        if isinstance(column.dtype, pd.CategoricalDtype) and not column.hasnans:
            codes, used = renumbered(column.cat.codes.to_numpy(), len(column.cat.categories))
            distinct = column.cat.categories[used]
        else:
            codes, distinct = pd.factorize(column)
        texts = list(map(cell_text, distinct.tolist()))
        if codes.min() < 0:  # an empty cell has the code -1, which indexes the last text
            texts.append("")
        merged, names = pd.factorize(np.array(texts, object))
        return Labels(compact(merged, len(names))[codes], names.tolist())

    def without_total(self) -> Self:
        """Drop a last row that is labelled as a total, unless other rows have that label too."""
        for name, kind in zip(self.names, self.frame.dtypes.to_numpy(), strict=True):
            last = self.frame[name].iloc[-1] if kind.kind == "O" and len(self.frame) > 1 else ""
            if _TOTAL.fullmatch(str(last).strip()) and (self.frame[name] == last).sum() == 1:
                self.notes.append(f"Skipped the closing row '{last}'.")
                return replace(self, frame=self.frame.iloc[:-1])
        return self


def compact(codes: np.ndarray, count: int) -> np.ndarray:
    """Codes below `count` in the smallest type that holds them, since panels have many rows."""
    return codes.astype(np.int16 if count < 2**15 else np.int32)


def renumbered(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the codes that occur, all below `count`, from 0. Also returns their old numbers."""
    if count > 1 << 24:
        codes, used = pd.factorize(codes, sort=True)
        return compact(codes, len(used)), used
    occurs = np.zeros(count, bool)
    occurs[codes] = True
    used = np.flatnonzero(occurs)
    return compact(occurs.cumsum() - 1, len(used))[codes], used


def cell_text(cell: object) -> str:
    """A cell as text. 7.0 is written 7, since an empty cell turns whole numbers into floats."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Convert `table` and free it: a long one column by column, a wide one as one block."""
    long = table.num_columns <= 8
    pool = pa.default_memory_pool()
    pool.release_unused()  # what parsing took
    frame = table.to_pandas(
        date_as_object=False, self_destruct=True, split_blocks=long, use_threads=not long
    )
    pool.release_unused()
    return frame


def from_frame(frame: pd.DataFrame) -> RawTable:
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    if isinstance(frame.columns, pd.MultiIndex):
        frame = frame.set_axis([" ".join(map(str, parts)) for parts in frame.columns], axis=1)
    if not pd.api.types.is_numeric_dtype(frame.index) or any(frame.index.names):
        frame = frame.reset_index(
            names=[name or "index" for name in frame.index.names], allow_duplicates=True
        )
    frame, written = frame.reset_index(drop=True), frame.columns.tolist()
    if (names := distinct_names(map(str, written))) != written:
        frame.columns = pd.Index(names)
    return RawTable(frame)


def distinct_names(names: Iterable[str]) -> list[str]:
    """Name the unnamed columns, and number repeated names: `x`, `x (2)`."""
    seen: Counter[str] = Counter()
    result = []
    for index, written in enumerate(names):
        name = " ".join(written.split()) or f"Unnamed: {index}"
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return result
