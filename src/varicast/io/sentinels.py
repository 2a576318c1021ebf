"""Numbers that stand for "no reading"."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from varicast.errors import UserError

_NINES = [10**digits - 1 + end for digits in range(3, 10) for end in (0, 0.9, 0.99, 0.999)]
_CUSTOMARY = frozenset(
    [
        *(round(sign * code, 3) for code in _NINES for sign in (1, -1)),
        -99,
        -99.9,
        -99.99,
        32767,
        -32767,
        -32768,
        65535,
    ]
)


def _stands_apart(value: float, rest: NDArray[np.float64]) -> bool:
    if value in _CUSTOMARY and value < 0 and (rest >= 0).all():
        return True
    if not len(rest) or not np.ptp(rest):
        return False
    return bool(np.abs(rest - value).min() > (1 if value in _CUSTOMARY else 3) * np.ptp(rest))


def _far_out(column: NDArray[np.float64], *, customary_only: bool) -> float | None:
    """An extreme that lies far beyond the column's other values, and looks like a code."""
    extremes = [float(np.fmin.reduce(column)), float(np.fmax.reduce(column))]
    for extreme in extremes:
        customary = extreme in _CUSTOMARY
        if not customary and (customary_only or extreme == 0 or not np.isfinite(extreme)):
            continue
        # A thinned look first, which clears nearly every column.
        for values in [column] if customary else (column[:: 1 + len(column) // 1000], column):
            rest = values[(values != extreme) & np.isfinite(values)]
            if customary:
                rest = rest[~np.isin(rest, list(_CUSTOMARY))]
            if not _stands_apart(extreme, rest):
                break
        else:
            repeats = (column == extreme).sum() > 1
            # One 999 may be a real spike, and repeats among few values are a switch's positions.
            if customary and (repeats or not 0 < extreme < 1000):
                return extreme
            if repeats and len(np.unique(rest[:10_000])) >= 10:
                return extreme
    return None


def blank_sentinels(
    columns: dict[str, NDArray[np.float64]],
    names: Sequence[str],
    named: Sequence[float] | None,
    known: Sequence[tuple[str, float]] | None,
    notes: list[str],
) -> tuple[tuple[str, float], ...]:
    """Replace sentinels by NaN in the columns `names`, and return each with its column.

    With `named=None` they are looked for. New data for a trained model is often too short to judge
    an odd value by, so only the `known` and the customary ones count there.
    """
    counts: Counter[float] = Counter()
    found = []

    def blank(name: str, value: float) -> None:
        if (hit := columns[name] == value).any():
            columns[name] = np.where(hit, np.nan, columns[name])
            counts[value] += int(hit.sum())
            found.append((name, float(value)))

    for name in names:
        earlier = [code for column, code in known or () if column == name]
        for code in earlier if named is None else named:
            blank(name, code)
        while (value := _far_out(columns[name], customary_only=known is not None)) is not None:
            if named is not None:
                notes.append(f"Kept the far-out value {value:.10g} of {name} as data.")
                break
            if value not in _CUSTOMARY or 0 < value < 1000:  # 999 is a customary price too
                raise UserError(
                    f"Column {name} holds {value:.10g}, far from its other values, "
                    f"{(columns[name] == value).sum():,} times. If that marks a missing reading, "
                    f"set dataset.missing={value:.10g}; if it is real, set dataset.missing=[]."
                )
            blank(name, value)
    notes += [f"Read {code:.10g} as missing, in {n:,} cell(s)." for code, n in counts.items()]
    return tuple(found)
