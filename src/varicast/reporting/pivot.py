"""Turn numbers in long form into a `Table`."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from varicast.io.names import natural_key
from varicast.reporting.table import Cell, Table


def natural(text: object) -> tuple[Any, ...]:
    """A sort key under which `96` comes before `192`, and numbers before `avg`."""
    try:
        return (0, float(str(text)))
    except ValueError:
        return (1, *natural_key(str(text)))


def in_natural_order(frame: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    def places(column: "pd.Series[Any]") -> "pd.Series[Any]":
        ordered = sorted(column.unique(), key=natural)
        return column.map({name: place for place, name in enumerate(ordered)})

    return frame.sort_values(list(keys), key=places, kind="stable")


def number(value: float, like: float | None = None) -> str:
    """Format an error: to three decimals, unless it (or `like`) is very large or very small."""
    size = abs(value if like is None else like)
    if size >= 1e7 or 0 < size < 1e-4:
        return f"{value:.3e}"
    return f"{value:.{1 if size >= 1000 else 5 if 0 < size < 0.01 else 3}f}"


def score_cells(scores: pd.DataFrame, rivals: Sequence[str]) -> pd.DataFrame:
    """Add a `cell` to rows that have a `mean`, its `text` and its `deviation_text`.

    Among the rows that agree in `rivals`, the lowest two are ranked. Equal texts rank alike.
    """
    printed = pd.to_numeric(scores["text"].str.replace(",", ""), errors="coerce")
    groups = printed.groupby([scores[key] for key in rivals])
    rank = groups.rank(method="dense")
    rank = rank.where((rank <= 2) & (rank < groups.transform("count")), 0).astype(int)
    cells = zip(scores["text"], scores["deviation_text"], rank, scores["mean"], strict=True)
    return scores.assign(
        cell=np.array([Cell(text, sd, n, None if pd.isna(x) else x) for text, sd, n, x in cells]),
        rank=rank,
    )


def pivot(
    title: str,
    cells: pd.DataFrame,
    rows: Mapping[str, str],
    columns: Sequence[tuple[str, str]],
    *,
    sections_by: int,
    unique_by: Sequence[str] = (),
) -> Table:
    """Lay out the `cell` of each `group` and `title` under those of `columns` that have any.

    `rows` maps the label columns to their headings, and rows keep the order in which they come.
    A section is the rows that share their first `sections_by` labels. `unique_by` identifies a
    row where its labels may not.
    """
    labels = [("", heading) for heading in rows.values()]
    if cells.empty:
        return Table(title, labels, len(labels), [])
    keys = list(unique_by or rows)
    wide = cells.pivot(index=keys, columns=["group", "title"], values="cell")
    columns = [column for column in columns if column in wide.columns]
    order = cells.drop_duplicates(keys)
    wide = wide.reindex(pd.MultiIndex.from_frame(order[keys]))[columns]
    lines = [
        [*map(Cell, names), *(cell if isinstance(cell, Cell) else Cell() for cell in line)]
        for names, line in zip(order[list(rows)].to_numpy(), wide.to_numpy(), strict=True)
    ]
    sections = [list(section) for _, section in groupby(lines, lambda line: line[:sections_by])]
    return Table(title, [*labels, *columns], len(labels), sections)
