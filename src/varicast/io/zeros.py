"""`dataset.gaps=zero`: tables that list only the times at which something was sold or counted."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from varicast.errors import UserError
from varicast.io.grid import Grid
from varicast.io.times import Times


def extended_to_present(
    values: NDArray[np.float64], times: Times, series: np.ndarray, targets: Sequence[int]
) -> tuple[NDArray[np.float64], Times, np.ndarray]:
    """Give each series that stops early an empty row at the last time that any target has."""
    present = times.codes[~np.isnan(values[:, targets]).all(axis=1)].max(initial=0)
    early = np.setdiff1d(series, series[times.codes >= present])
    return (
        np.concatenate([values, np.full((len(early), values.shape[1]), np.nan)]),
        times._replace(codes=np.append(times.codes, np.full(len(early), present))),
        np.append(series, early),
    )


def zeros_in_gaps(grid: Grid, targets: Sequence[int]) -> Grid:
    """Fill the `targets` with 0, from each one's first value to the last time that any has."""
    values = grid.values.copy()
    seen = ~np.isnan(values[:, targets])
    so_far, starts = seen.cumsum(axis=0), grid.lengths.cumsum() - grid.lengths
    started = so_far > (so_far - seen)[starts].repeat(grid.lengths, axis=0)
    is_past = grid.clock <= grid.clock[seen.any(axis=1)].max(initial=grid.clock.min())
    values[:, targets] = np.where(started & ~seen & is_past[:, None], 0, values[:, targets])
    return grid._replace(values=values)


def refuse_omitted_zeros(grid: Grid, targets: Sequence[int], names: Sequence[str]) -> None:
    """Refuse small counts that are never 0 while rows are absent, since those may be the zeros."""
    absent = grid.counts["absent"]
    if absent < max(5, 0.03 * len(grid.values)) or (grid.values[:, targets] <= 0).any():
        return
    for target in targets:
        column = grid.values[:, target]
        column = column[~np.isnan(column)]
        ones, highest = (column == 1).sum(), (column == column.max(initial=0)).sum()
        # Unlike a rating or a weekday's number, a count seldom reaches its highest value.
        if ones > max(0.05 * len(column), 2 * highest) and not (column % 1).any():
            raise UserError(
                f"{names[target]} is often 1 and never 0, and {absent:,} rows are absent. Set "
                "dataset.gaps=zero if an absent row means 0, or dataset.gaps=missing if its value "
                "is unknown."
            )
