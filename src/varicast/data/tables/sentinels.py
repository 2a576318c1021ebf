"""Numbers that stand for "no reading"."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from varicast.errors import UserError

_CUSTOMARY = re.compile(r"-?9{3,}(\.9+)?|-99(\.9+)?|-?3276[78]|65535")


def _far_out(column: NDArray[np.float64]) -> list[float]:
    """The column's extremes that repeat, and lie three times the others' range beyond them."""
    found = []
    for extreme in {np.fmin.reduce(column), np.fmax.reduce(column)} - {0.0}:
        # A thinned look first, which clears nearly every column.
        for values in (column[:: 1 + len(column) // 1000], column):
            rest = values[(values != extreme) & ~np.isnan(values)]
            if not len(rest) or np.abs(rest - extreme).min() <= 3 * np.ptp(rest):
                break
        else:
            repeats = (column == extreme).sum() > 1 or _CUSTOMARY.fullmatch(f"{extreme:.10g}")
            if repeats and len(np.unique(rest[:10_000])) >= 10:
                found.append(float(extreme))
    return found


def blank_sentinels(
    columns: dict[str, NDArray[np.float64]], named: Sequence[float] | None
) -> tuple[list[float], list[str]]:
    """Replace sentinels by NaN. Returns them, and notes. With `named=None` they are looked for."""
    sentinels, notes = list(named or ()), []

    def blank(value: float) -> None:
        hits = {name: column == value for name, column in columns.items()}
        columns.update(
            {name: np.where(hit, np.nan, columns[name]) for name, hit in hits.items() if hit.any()}
        )
        if count := sum(int(hit.sum()) for hit in hits.values()):
            notes.append(f"Read {value:.10g} as missing, in {count:,} cell(s).")

    for value in sentinels:
        blank(value)
    for name in list(columns):
        for value in _far_out(columns[name]):
            shown = f"{value:.10g}"
            if named is not None:
                notes.append(f"Kept the far-out value {shown} of {name} as data.")
            elif _CUSTOMARY.fullmatch(shown):
                sentinels.append(value)
                blank(value)
            else:
                raise UserError(
                    f"Column {name} holds {shown}, far from its other values, "
                    f"{(columns[name] == value).sum():,} times. If that marks a missing reading, "
                    f"set dataset.missing={shown}; if it is real, set dataset.missing=[]."
                )
    return sentinels, notes
