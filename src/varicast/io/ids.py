"""Tell the series of a long table apart. Ids are text."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from varicast.io.names import names_an_id
from varicast.io.table import Table, compact, renumbered
from varicast.io.time_columns import runs_one_way
from varicast.io.times import Times

_SAMPLE_ROWS = 500_000


class Ids(NamedTuple):
    codes: np.ndarray
    """[rows]: each row's series."""
    frame: pd.DataFrame
    """A row per series, in natural order: `item 2` comes before `item 10`."""

    @property
    def names(self) -> list[str]:
        return ["/".join(filter(None, parts)) for parts in self.frame.to_numpy().tolist()]

    def take(self, rows: np.ndarray) -> Self:
        """Keep some rows, and only the series that they belong to."""
        codes, used = renumbered(self.codes[rows], len(self.frame))
        return self._replace(codes=codes, frame=self.frame.iloc[used].reset_index(drop=True))


def few_repeats(rows: int) -> float:
    """How many repeated times are still a slip of the logger."""
    return max(2, 0.05 * rows)


def read_ids(table: Table, names: Sequence[str]) -> Ids:
    codes, frame = np.zeros(0), pd.DataFrame()
    for name in names:
        own, labels = table.labels(name)
        order = sorted(range(len(labels)), key=lambda index: _natural(labels[index]))
        own = compact(np.argsort(order), len(order))[own]
        texts = pd.array([labels[index] for index in order], dtype="str")
        if frame.empty:
            codes, frame = own, pd.DataFrame({name: texts})
            continue
        codes, pairs = renumbered(
            codes.astype(np.int64) * len(texts) + own, len(frame) * len(texts)
        )
        frame = frame.iloc[pairs // len(texts)].reset_index(drop=True)
        frame[name] = texts[pairs % len(texts)]
    return Ids(codes, frame)


def _natural(label: str) -> tuple[list[object], str]:
    parts = re.split(r"(\d{1,30})", label)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], label


def find_id_columns(
    table: Table, times: Times | None, taken: Collection[str], *, panel: bool
) -> tuple[str, ...]:
    """The fewest columns that tell repeated times apart, of those not `taken`."""
    kinds = {str(name): kind.kind for name, kind in table.frame.dtypes.items()}
    free = [name for name, kind in kinds.items() if name not in taken and kind in "Oiuf"]
    if panel and (named := [name for name in free if name.casefold() == "unique_id"]):
        return (named[0],)
    rows = len(table.frame)
    if times is None:  # several series, one below the other
        named = [name for name in free if panel and kinds[name] == "O" and names_an_id(name)]
        return tuple(name for name in named if _in_blocks(table.labels(name).codes, 10))[:1]
    repeats = rows - len(times.instants)
    found = _separating(table, times, free) if repeats > 2 else ()
    if found or repeats > few_repeats(rows):
        return found
    for name in (name for name in free if kinds[name] == "O" or names_an_id(name)):
        codes, labels = pd.factorize(table.frame[name])
        evidence = names_an_id(name) + _in_blocks(codes, 10) + (kinds[name] == "O")
        if not (2 <= len(labels) <= rows / 10 and evidence >= 2):
            continue
        # Series that repeat no time take turns, or else cover periods that lie apart.
        order = times.codes.argsort(kind="stable")
        turns = codes[order][1:] != codes[order][:-1]
        gaps = np.diff(times.instants[times.codes[order]]).astype(float)
        apart = panel and names_an_id(name) and (gaps[turns] > 2 * np.median(gaps)).all()
        if turns.mean() > 0.5 or apart:
            return (name,)
    return ()


def _in_blocks(codes: np.ndarray, least: int) -> bool:
    """Whether each of several labels fills one run of rows, of `least` rows on average."""
    runs = int((codes[1:] != codes[:-1]).sum()) + 1
    return 2 <= runs <= len(codes) / least and runs == len(pd.unique(codes))


def _separating(table: Table, times: Times, names: Sequence[str]) -> tuple[str, ...]:
    """Start from every column that could be an id, and drop those that are not needed."""
    stride = min(1 + len(table.frame) // _SAMPLE_ROWS, 1 + len(times.instants) // 12)
    sampled = times.codes % stride == 0
    table, when = table.rows(sampled), times.codes[sampled]
    candidates: dict[str, np.ndarray] = {}
    for name in names:
        column = table.frame[name]
        if column.dtype.kind == "O" or names_an_id(name):
            codes = table.labels(name).codes
        elif not (column % 1 > 0).any() and _numbers_series(column):
            codes = pd.factorize(column)[0]
        else:
            continue
        if 0 < codes.max() < len(codes) / 3:
            candidates[name] = codes

    def repeats(chosen: Collection[str]) -> int:
        keys = pd.DataFrame(dict(enumerate([when, *(candidates[name] for name in chosen)])))
        return int(keys.duplicated().sum())

    kept, few = list(candidates), few_repeats(len(when))
    if (left := repeats(kept)) > few:
        return ()
    is_text = {name: table.frame[name].dtype.kind == "O" for name in kept}
    for name in sorted(kept, key=lambda n: (names_an_id(n), is_text[n], -names.index(n))):
        rest = [other for other in kept if other != name]
        without = repeats(rest)
        # A remark on a few repeated rows is no id.
        telling = without > few or names_an_id(name) or _in_blocks(candidates[name], 3)
        if without - left <= 2 or not telling:
            kept, left = rest, without
    return tuple(kept)


def _numbers_series(column: pd.Series) -> bool:
    """Whether whole numbers behave as ids do: in runs, counting up, or all equally frequent."""
    counts = column.value_counts()
    in_runs = (column.diff() != 0).mean() < 0.2
    return bool(in_runs or runs_one_way(column) or counts.min() >= 0.9 * counts.max())
