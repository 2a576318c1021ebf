"""Infer the step of a series from its times, opening hours included."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from varicast.errors import UserError
from varicast.io.steps import DAY, MINUTE, MONDAY, SEMI_MONTHLY, WEEKDAYS, Step
from varicast.io.times import Times

_UNITS = {unit: pd.Timedelta(1, unit) for unit in ("D", "h", "min", "s", "ms", "us")}
# A time of the week counts as closed if it is observed in no more than this share of the weeks.
_STRAY = 0.2


def keeps_to(step: Step, times: Times, observed: Times) -> bool:
    """Whether the times are on the step. Those outside its opening hours do not count."""
    clock = times.clock(step)
    closed = step.closed(clock)
    if step.averages_closed and step.closed(observed.local).sum() > max(
        1, 0.1 * len(observed.local)
    ):
        return False
    return not closed.all() and step.fits(clock[~closed])


def usual_gap(times: Times) -> Any:
    """The gap that a third of all gaps stay within."""
    if len(times.instants) < 2:
        raise UserError("One point in time has no step. Give more rows.")
    gaps = np.sort(np.diff(times.instants[:100_000]))
    return gaps[len(gaps) // 3]


def infer_step(own: Times, observed: Times) -> Step:
    """`own` are the times of one series, and `observed` those at which any series has a value."""
    usual = usual_gap(own)
    if own.dated:
        names = _calendar_steps(own, observed.local, pd.Timedelta(usual))
    else:  # from the roundest reading of the gap to the most exact
        names = (f"{float(f'{usual:.{digits}g}'):.15g}" for digits in range(1, 12))
        names = iter([str(usual)]) if own.instants.dtype.kind == "i" and usual < 100 else names
    for name in names:
        if keeps_to(step := Step(name), own, observed):
            return step
    gap = str(pd.Timedelta(usual)).removesuffix(" 00:00:00") if own.dated else usual
    raise UserError(
        f"The times have no regular step: a third of them lie within {gap} of the next. Set "
        "dataset.freq to average the rows into steps, or dataset.time_column=none to take "
        "them as they are."
    )


def _calendar_steps(own: Times, observed: np.ndarray, usual: pd.Timedelta) -> Iterator[str]:
    """The names of likely steps, the best first."""
    by_days = False
    if monthly := usual > 27 * DAY:
        sample = pd.DatetimeIndex(own.local[:60])
        shares = {
            kind: np.mean([to_offset(kind).is_on_offset(time) for time in sample])
            for kind in ("MS", "ME", "BMS", "BME")
        }
        kind = max(shares, key=shares.__getitem__)
        months = _name(round(usual / (30.44 * DAY)), kind if shares[kind] > 0.7 else "MS")
        # Years, too, are often of equal length, but they keep their day of the month.
        equal = bool((np.diff(own.instants) == usual).mean() > 0.8)
        by_days = equal and bool(shares[kind] <= 0.7) and sample.day.nunique() > 1
        if not by_days:
            yield months
    elif usual > 6 * DAY and (name := _days_of_month(own.local, usual)):
        yield name
    for unit, length in _UNITS.items():
        count = round(usual / length)
        if abs(count * length / usual - 1) < 0.1 and count < 10**6:
            if hours := _opening_hours(observed, _name(count, unit), count * length):
                yield hours
            yield _name(count, unit)
    if monthly and by_days:
        yield months
    if DAY < usual < 7 * DAY and (days := _opening_hours(observed, "D", DAY)):
        yield days  # such as Monday, Wednesday and Friday


def _days_of_month(times: np.ndarray, usual: pd.Timedelta) -> str | None:
    """The name of a step such as the 1st and the 15th, if most times fall on such days."""
    index, count = pd.DatetimeIndex(times), round(30 * DAY / usual)
    if count < 2 or len(times) < 3 * count or (np.diff(index) == usual).mean() > 0.9:
        return None
    shares = pd.Series(np.where(index.is_month_end, 31, index.day)).value_counts(normalize=True)
    days = sorted(shares.index[:count])
    if shares.iloc[:count].sum() < 0.6 or len(days) < count or days[-2] >= 28:
        return None
    name = f"M {','.join(map(str, days))}"
    return next((short for short, long in SEMI_MONTHLY.items() if long == name), name)


def _name(count: int, unit: str) -> str:
    return unit if count == 1 else f"{count}{unit}"


def _opening_hours(times: np.ndarray, unit: str, length: pd.Timedelta) -> str | None:
    """The name of a step that skips the times of the week which are (almost) never observed."""
    if length < MINUTE or DAY % length:
        return None
    cell, per_day = length.to_timedelta64(), DAY // length
    since, phase = times - MONDAY, np.timedelta64(0, "m")
    if length < DAY:
        phase = np.sort(((since + np.timedelta64(30, "s")) % cell).astype("m8[m]"))[len(times) // 2]
        since = since - phase + cell // 4
    cells = since // cell
    if cells[-1] - cells[0] < len(cells):
        return None
    is_open = _open_cells(np.unique(cells), per_day)

    def clock(slot: int) -> str:
        return f"{pd.Timestamp(0) + phase + slot * length:%H:%M:%S}".removesuffix(":00")

    rules: dict[str, np.ndarray] = {}
    for day in np.flatnonzero(is_open.any(axis=1)):
        row = is_open[day]
        if len(_runs(row)) > 3:  # sparse readings, not breaks
            row[row.argmax() : per_day - row[::-1].argmax()] = True
        hours = "" if row.all() and not phase else f" {_spell(row, clock)}"
        rules.setdefault(hours, np.zeros(7, bool))[day] = True
    if is_open.all() or not rules:
        return None
    spelt = (_spell(on, WEEKDAYS.__getitem__) + hours for hours, on in rules.items())
    name = f"{unit} {'; '.join(spelt)}"
    return "B" if name == "D Mon-Fri" else name


def _open_cells(cells: np.ndarray, per_day: int) -> np.ndarray:
    """[7, per_day]: the open times of the week. `cells` count steps from a Monday."""
    dates = np.unique(cells // per_day)
    weeks = np.bincount(dates % 7, minlength=7)

    def tally(cells: np.ndarray) -> np.ndarray:
        return np.bincount(cells % (7 * per_day), minlength=7 * per_day).reshape(7, per_day)

    seen = tally(cells)
    # What has been open in three of the last four weeks is no stray, however new it is.
    lately = tally(cells[cells > cells[-1] - 28 * per_day]) >= 3
    open_days = (weeks > max(_STRAY * weeks.max(), weeks.max() >= 4)) | lately.any(axis=1)
    weekdays = open_days.tolist() == [True] * 5 + [False] * 2 and dates[-1] - dates[0] >= 7
    expected = len(np.unique(dates // 7)) * open_days.sum()
    if not (weekdays or (weeks.max() >= 3 and len(dates) >= 0.75 * expected)):
        open_days[:] = True

    is_open = np.tile(seen.sum(axis=0) > _STRAY * len(dates), (7, 1))
    # A weekday may open later or close earlier than the others, where few rows are missing.
    own = seen > np.maximum(_STRAY * weeks, 1)[:, None]
    if weeks.max() >= 4 and seen[own].sum() > 0.9 * (own * weeks[:, None]).sum():
        within = (own.cumsum(axis=1) > 0) & (own[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
        is_open = np.where(weeks[:, None] >= 4, own | (is_open & within), is_open)
    is_open |= lately
    if seen[~is_open & open_days[:, None]].sum() > max(3, 0.02 * len(cells)):
        is_open[:] = seen.any(axis=0)  # too many for strays, as where hours follow the sun
    if len(dates) < 3 or (~is_open[open_days]).mean() < (0.02 if len(dates) >= 14 else 0.2):
        is_open[:] = True
    return is_open & open_days[:, None]


def _runs(flags: np.ndarray) -> list[list[int]]:
    """The start and stop of each run of True."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def _spell(flags: np.ndarray, word: Callable[[int], str]) -> str:
    return ",".join(
        word(start) if stop == start + 1 else f"{word(start)}-{word(stop - 1)}"
        for start, stop in _runs(flags)
    )
