"""Find and read the id columns of a table in long format. Ids are text."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from varicast.errors import UserError
from varicast.io.names import is_id_name, natural_key
from varicast.io.raw_table import RawTable, compact, renumbered
from varicast.io.schema import TableSchema
from varicast.io.time_columns import is_mostly_monotonic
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


def allowed_repeats(rows: int) -> float:
    """How many repeated times count as slips to be averaged, and not as further series."""
    return max(2, 0.05 * rows)


def require_few_repeats(repeats: int, times: Times, schema: TableSchema) -> None:
    if repeats <= allowed_repeats(len(times.codes)):
        return
    if schema.id_columns:
        raise UserError(
            f"{repeats:,} rows repeat a time within their {' and '.join(schema.id_columns)}. "
            "List in dataset.id_column all the columns that tell series apart, or sum such rows."
        )
    example = times.shown(int((np.bincount(times.codes) > 1).argmax()))
    remedy = (
        "The model was trained on one row per time."
        if schema.freq
        else "If the table holds several series, set dataset.id_column; if the time has further "
        "columns, list all in dataset.time_column, or set it to none. Sum transactions first."
    )
    raise UserError(
        f"{repeats:,} rows repeat an earlier {' + '.join(schema.time_columns)}, such as "
        f"{example}. {remedy}"
    )


def read_ids(table: RawTable, names: Sequence[str]) -> Ids:
    """A series for each combination of the columns' labels that occurs."""
    codes, frame = np.zeros(0), pd.DataFrame()
    for name in names:
        own, labels = table.labels(name)
        order = sorted(
            range(len(labels)), key=lambda index: (natural_key(labels[index]), labels[index])
        )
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


def find_id_columns(
    table: RawTable, times: Times | None, taken: Collection[str], *, panel: bool
) -> tuple[str, ...]:
    """The fewest columns that tell repeated times apart, of those not `taken`."""
    kinds = {str(name): kind.kind for name, kind in table.frame.dtypes.items()}
    free = [name for name, kind in kinds.items() if name not in taken and kind in "Oiuf"]
    if panel and (named := [name for name in free if name.casefold() == "unique_id"]):
        return (named[0],)
    rows = len(table.frame)
    if times is None:  # several series, one below the other
        named = [name for name in free if panel and kinds[name] == "O" and is_id_name(name)]
        return tuple(name for name in named if _in_blocks(table.labels(name).codes, 10))[:1]
    repeats = rows - len(times.instants)
    found = _needed_id_columns(table, times, free) if repeats > 2 else ()
    if found or repeats > allowed_repeats(rows):
        return found
    for name in (name for name in free if kinds[name] == "O" or is_id_name(name)):
        codes, labels = pd.factorize(table.frame[name])
        evidence = is_id_name(name) + _in_blocks(codes, 10) + (kinds[name] == "O")
        if not (2 <= len(labels) <= rows / 10 and evidence >= 2):
            continue
        # Series that repeat no time take turns, or else cover periods that lie apart.
        order = times.codes.argsort(kind="stable")
        turns = codes[order][1:] != codes[order][:-1]
        gaps = np.diff(times.instants[times.codes[order]]).astype(float)
        apart = panel and is_id_name(name) and (gaps[turns] > 2 * np.median(gaps)).all()
        if turns.mean() > 0.5 or apart:
            return (name,)
    return ()


def _in_blocks(codes: np.ndarray, least: int) -> bool:
    """Whether each of several labels fills one run of rows, of `least` rows on average."""
    runs = int((codes[1:] != codes[:-1]).sum()) + 1
    return 2 <= runs <= len(codes) / least and runs == len(pd.unique(codes))


def _needed_id_columns(table: RawTable, times: Times, names: Sequence[str]) -> tuple[str, ...]:
    """Start from every column that could be an id, and drop those that are not needed."""
    stride = min(1 + len(table.frame) // _SAMPLE_ROWS, 1 + len(times.instants) // 12)
    sampled = times.codes % stride == 0
    table, when = table.rows(sampled), times.codes[sampled]
    candidates: dict[str, np.ndarray] = {}
    for name in names:
        column = table.frame[name]
        if column.dtype.kind == "O" or is_id_name(name):
            codes = table.labels(name).codes
        elif not (column % 1 > 0).any() and _behaves_as_id(column):
            codes = pd.factorize(column)[0]
        else:
            continue
        if 0 < codes.max() < len(codes) / 3:
            candidates[name] = codes

    def repeats(chosen: Collection[str]) -> int:
        keys = pd.DataFrame(dict(enumerate([when, *(candidates[name] for name in chosen)])))
        return int(keys.duplicated().sum())

    kept, allowed = list(candidates), allowed_repeats(len(when))
    if (left := repeats(kept)) > allowed:
        return ()
    is_text = {name: table.frame[name].dtype.kind == "O" for name in kept}
    for name in sorted(kept, key=lambda n: (is_id_name(n), is_text[n], -names.index(n))):
        rest = [other for other in kept if other != name]
        without = repeats(rest)
        # A remark on a few repeated rows is no id.
        is_needed = without > allowed or is_id_name(name) or _in_blocks(candidates[name], 3)
        if without - left <= 2 or not is_needed:
            kept, left = rest, without
    # A number such as an SKU outlasts a product's name, and may stand for several columns.
    for name in (name for name in candidates if is_id_name(name) and not is_text[name]):
        has_fewer = any(candidates[name].max() < candidates[other].max() for other in kept)
        if (len(kept) > 1 or has_fewer) and repeats([name]) <= left:
            return (name,)
    return tuple(kept)


def _behaves_as_id(column: pd.Series) -> bool:
    """Whether whole numbers behave as ids do: in runs, counting up, or all equally frequent."""
    counts = column.value_counts()
    in_runs = (column.diff() != 0).mean() < 0.2
    return bool(in_runs or is_mostly_monotonic(column) or counts.min() >= 0.9 * counts.max())
