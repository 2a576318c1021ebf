"""Sentinels: numbers such as -9999 that stand for a missing value."""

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


def _suspect(column: NDArray[np.float64], *, customary_only: bool) -> tuple[float, bool] | None:
    """An extreme that lies far beyond the other values, and whether it is surely a sentinel."""
    for extreme in (float(np.fmin.reduce(column)), float(np.fmax.reduce(column))):
        customary = extreme in _CUSTOMARY
        if not customary and (customary_only or extreme == 0 or not np.isfinite(extreme)):
            continue
        codes = list(_CUSTOMARY) if customary else [extreme]
        # A sample first, which clears nearly every column.
        for values in [column] if customary else (column[:: 1 + len(column) // 1000], column):
            rest = values[np.isfinite(values) & ~np.isin(values, codes)]
            if not _stands_apart(extreme, rest):
                break
        else:
            # 999 is a customary price too, and so is 9999 beside 4999.
            if customary and not 0 < extreme < max(1000, 3 * rest.max(initial=0)):
                return extreme, True
            # One such value may be a real spike. Repeats among few values are a switch's positions.
            if (column == extreme).sum() > 1 and (customary or len(np.unique(rest[:10_000])) >= 10):
                return extreme, False
    return None


def blank_sentinels(
    columns: dict[str, NDArray[np.float64]],
    names: Sequence[str],
    given: Sequence[float] | None,
    from_training: Sequence[tuple[str, float]] | None,
    notes: list[str],
) -> tuple[tuple[str, float], ...]:
    """Replace sentinels by NaN in the columns `names`, and return each with its column.

    They are looked for unless the user has `given` them. New data for a trained model is often too
    short to judge an odd value by, so only the customary ones and those `from_training` count.
    """
    counts: Counter[float] = Counter()
    found = []

    def blank(name: str, value: float) -> None:
        if (hit := columns[name] == value).any():
            columns[name] = np.where(hit, np.nan, columns[name])
            counts[value] += int(hit.sum())
            found.append((name, float(value)))

    for name in names:
        earlier = [code for column, code in from_training or () if column == name]
        for code in earlier if given is None else given:
            blank(name, code)
        while suspect := _suspect(columns[name], customary_only=from_training is not None):
            value, certain = suspect
            if given is not None:
                notes.append(f"Kept the far-out value {value:.10g} of {name} as data.")
                break
            if not certain:
                raise UserError(
                    f"Column {name} holds {value:.10g}, far from its other values, "
                    f"{(columns[name] == value).sum():,} times. If that marks a missing reading, "
                    f"set dataset.missing={value:.10g}; if it is real, set dataset.missing=[]."
                )
            blank(name, value)
    notes += [f"Read {code:.10g} as missing, in {n:,} cell(s)." for code, n in counts.items()]
    return tuple(found)
