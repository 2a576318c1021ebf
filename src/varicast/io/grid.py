"""Put a table's rows on a regular grid of times, with one column per variate."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.errors import UserError
from varicast.io.steps import Step, infer_step
from varicast.io.times import Times


class Grid(NamedTuple):
    values: NDArray[np.float64]
    """[rows, ids * columns], with NaN for what is missing."""
    times: Times
    breaks: tuple[int, ...]
    notes: list[str]


class Spacing(NamedTuple):
    step: Step
    regular: bool
    """Whether the times keep to the step. If not, their rows are averaged into it."""


def _clock(times: Times, step: Step) -> pd.DatetimeIndex:
    return times.local if step.on_wall_clock else times.instants


def find_step(times: Times, ids: np.ndarray | None, freq: str | None, *, resample: bool) -> Spacing:
    """Times finer than `freq` need `resample`, and coarser ones are refused."""
    own = times if ids is None else times.take(np.flatnonzero(ids == pd.Series(ids).mode()[0]))
    stamps = own.stamps
    if not (stamps[1:] > stamps[:-1]).all():
        own = own.take(np.unique(stamps, return_index=True)[1])
    step = Step(freq) if freq else infer_step(own.local, own.instants)
    regular = not freq or step.fits(_clock(own, step))
    if not regular and not (
        resample and own.instants.to_series().diff().median() < 1.1 * step.length
    ):
        found = infer_step(own.local, own.instants).name
        raise UserError(f"The data has a step of {found}, and the model's is {freq}.")
    if regular and ids is not None:  # the other series may be read at other moments
        places = step.places(_clock(times, step).sort_values())
        regular = np.abs(places - places.round()).max() <= 0.25
    return Spacing(step, bool(regular))


def on_grid(
    values: NDArray[np.float64],
    times: Times,
    ids: NDArray[np.intp] | None,
    spacing: Spacing,
    max_gap: int,
) -> Grid:
    """`ids` numbers each row's series."""
    step, regular = spacing
    notes: list[str] = []
    stamps = times.stamps
    if ids is None and times.instants.tz is None and step.is_exact(stamps):
        return Grid(values, times, (), notes)
    if not (stamps[1:] >= stamps[:-1]).all():
        order = stamps.argsort(kind="stable")
        values, times, ids = values[order], times.take(order), None if ids is None else ids[order]

    clock = _clock(times, step)
    origin = step.origin(clock[0], averaging=not regular)
    exact = step.places(clock.insert(0, origin))[1:] if origin != clock[0] else step.places(clock)
    places = (exact.round() if regular else np.floor(exact + 1e-9)).astype(np.int64)
    if regular and not (
        step.months or step.business
    ):  # jitter in the first time must not shift all
        origin += (step.length * float(np.median(exact - places))).round(
            "s" if step.length >= pd.Timedelta("1min") else "us"
        )

    count = 1 if ids is None else int(ids.max()) + 1
    cells = places * count + (0 if ids is None else ids)
    if ids is not None or not (np.diff(cells) > 0).all():
        merged = pd.DataFrame(values).groupby(cells).mean()
        if repeats := len(cells) - len(merged):
            what = "repeated timestamps" if regular else f"further rows into steps of {step.name}"
            notes.append(f"Averaged {repeats:,} {what}.")
        values, cells = merged.to_numpy(), merged.index.to_numpy()
    seen, rows = (
        np.unique(cells // count, return_inverse=True)
        if count > 1
        else (cells, np.arange(len(cells)))
    )

    # Short gaps become rows of NaN. A long one is left out, and starts a new stretch.
    skipped = np.diff(seen) - 1
    long = skipped > max_gap
    row_of = np.r_[0, np.cumsum(np.where(long, 1, skipped + 1))]
    total = int(row_of[-1]) + 1
    if total * count != len(values) or count > 1:
        table = np.full((total, count, values.shape[1]), np.nan)
        table[row_of[rows], cells % count] = values
        values = table.reshape(total, -1)
    if filled := total - len(seen):
        notes.append(f"Short gaps: {filled:,} absent row(s) count as missing cells.")

    before = np.searchsorted(row_of, np.arange(total), "right") - 1
    all_places = seen[before] + np.arange(total) - row_of[before]
    grid = step.after(origin, all_places)
    if step.on_wall_clock:
        zone = times.instants.tz
        placed = Times(grid, grid.tz_localize(zone, np.ones(total, bool), "shift_forward"))
    else:
        shifts = times.local - times.instants.tz_convert(None) if times.instants.tz else None
        latest = np.searchsorted(places, all_places, "right") - 1
        placed = Times(grid if shifts is None else grid.tz_convert(None) + shifts[latest], grid)
    breaks = tuple(row_of[1:][long].tolist())
    if breaks:
        notes.append(
            f"{len(breaks):,} gap(s) of more than {max_gap} rows split the series, the first after "
            f"{placed.local[breaks[0] - 1]}. No window spans one."
        )
    return Grid(values, placed, breaks, notes)
