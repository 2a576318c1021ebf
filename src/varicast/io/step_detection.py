"""Infer the step of a series from its times, opening hours included."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.frequencies import to_offset

from varicast.errors import UserError
from varicast.io.ids import Ids, require_few_repeats
from varicast.io.records import Records
from varicast.io.schema import TableSchema
from varicast.io.steps import DAY, MINUTE, MONDAY, SEMI_MONTHLY, WEEKDAYS, Count, Step
from varicast.io.times import Times

_UNITS = {unit: pd.Timedelta(1, unit) for unit in ("D", "h", "min", "s", "ms", "us")}
# A time of the week counts as closed if it is observed in no more than this share of the weeks.
_STRAY = 0.2


def choose_step(
    records: Records, blank: NDArray[np.bool_], schema: TableSchema, freq: str | None
) -> TableSchema:
    """Add the step to the schema: `freq`, or the one that the longest series has."""
    times, ids = records.times, records.ids
    if times is None:
        return schema
    own = times if ids is None else times.take(ids.codes == np.bincount(ids.codes).argmax())
    observed = times.take(~blank) if blank.any() else times
    if ids is None:
        require_few_repeats(len(times.codes) - len(times.instants), times, schema)
    if freq is None:
        try:
            step = _infer_step(own, observed)
        except UserError:  # a series with few rows may still be on the step of all together
            if ids is None or len(own.instants) == len(times.instants):
                raise
            step = _infer_step(times, observed)
        regular = True
    else:
        step = Step(freq)
        if isinstance(step, Count) == times.dated:
            kind = "dates" if times.dated else "plain numbers"
            raise UserError(
                f"The times are {kind}, which do not fit a step of {freq}. Leave dataset.freq "
                "out; dataset.period gives an integer clock its season."
            )
        regular = _is_on_step(step, own, observed) or bool(
            ids and _is_on_step(step, times, observed)
        )
        trained = schema.freq is not None
        length = float(freq) if isinstance(step, Count) else step.length
        regular = regular or bool(schema.zero_filled and _usual_gap(own) >= length)
        if not regular and ((trained and not schema.resampled) or _usual_gap(own) > 1.1 * length):
            whose = "the model's" if trained else "dataset.freq"
            found = _infer_step(own, observed).name
            remedy = f" To average it, add dataset.freq={freq}." if _usual_gap(own) < length else ""
            raise UserError(f"The data has a step of {found}, and {whose} is {freq}.{remedy}")
    if regular and schema.pivoted:  # the other series may be read at other moments
        positions = step.positions(times.clock(step), own.clock(step)[0])
        off_step = (np.abs(positions - positions.round()) > 0.25) & ~step.closed(times.clock(step))
        regular = bool(np.isin(times.instants[off_step], own.instants).all())
    elif regular and ids is not None and freq is None:
        _require_one_step(step, times, ids)
    if schema.zero_filled and not regular:
        raise UserError(
            f"With dataset.gaps=zero, rows cannot be averaged into steps of {step.name}. Sum them "
            "to one row per series and step first."
        )
    return replace(schema, freq=step.name, resampled=not regular)


def _require_one_step(step: Step, times: Times, ids: Ids) -> None:
    """Refuse a panel whose typical series has a longer step than its longest series."""
    lengths = np.bincount(ids.codes)
    typical = np.argsort(lengths)[(len(lengths) - 1) // 2]
    clock = times.take(ids.codes == typical).clock(step)
    gaps = np.diff(step.positions(clock, clock[0]))
    if len(gaps) >= 8 and gaps.min() > 1.5 and gaps.max() < 1.2 * gaps.min():
        names = ids.names
        raise UserError(
            f"The series differ in step: {names[lengths.argmax()]} has {step.name}, and "
            f"{names[typical]} a longer one. Set dataset.freq to the longer one, or split the file."
        )


def _is_on_step(step: Step, times: Times, observed: Times) -> bool:
    """Whether the times are on the step. Those outside its opening hours do not count."""
    clock = times.clock(step)
    closed = step.closed(clock)
    most_strays = max(1, 0.1 * len(observed.local))
    if step.averages_closed and step.closed(observed.local).sum() > most_strays:
        return False
    return not closed.all() and step.fits(clock[~closed])


def _usual_gap(times: Times) -> Any:
    """The lower tercile of the gaps between times, which missing rows seldom raise."""
    if len(times.instants) < 2:
        raise UserError("One point in time has no step. Give more rows.")
    gaps = np.sort(np.diff(times.instants[:100_000]))
    return gaps[len(gaps) // 3]


def _infer_step(own: Times, observed: Times) -> Step:
    """`own` are the times of one series, and `observed` those at which any series has a value."""
    usual = _usual_gap(own)
    if own.dated:
        names = _calendar_steps(own, observed.local, pd.Timedelta(usual))
    elif own.instants.dtype.kind == "i" and usual < 100:
        names = iter([str(usual)])
    else:  # from the roundest reading of the gap to the most exact
        names = (f"{float(f'{usual:.{digits}g}'):.15g}" for digits in range(1, 12))
    for name in names:
        if _is_on_step(step := Step(name), own, observed):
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
        hours = "" if row.all() and not phase else f" {_as_ranges(row, clock)}"
        rules.setdefault(hours, np.zeros(7, bool))[day] = True
    if is_open.all() or not rules:
        return None
    spelt = (_as_ranges(on, WEEKDAYS.__getitem__) + hours for hours, on in rules.items())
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


def _as_ranges(flags: np.ndarray, word: Callable[[int], str]) -> str:
    """Write the runs of True as ranges, such as `Mon-Wed,Fri`."""
    return ",".join(
        word(start) if stop == start + 1 else f"{word(start)}-{word(stop - 1)}"
        for start, stop in _runs(flags)
    )
