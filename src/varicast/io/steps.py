"""The step of a series: find it, place times on it, and continue it."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset

from varicast.errors import UserError

_DAY = pd.Timedelta(days=1)
_UNITS = {"D": _DAY, **{unit: pd.Timedelta(1, unit) for unit in ("h", "min", "s", "ms", "us")}}
_MONDAY = np.datetime64("1970-01-05")
_MONTHS = {"M": 1, "Q": 3, "Y": 12}


class Step:
    """A fixed length, a number of business days or a number of months."""

    def __init__(self, name: str) -> None:
        try:
            self._offset = offset = to_offset(name)
            kind = offset.rule_code.partition("-")[0]
            self.business = kind == "B"
            self.months = offset.n * _MONTHS.get(kind.removeprefix("B")[:1], 0)
            fixed = not (self.business or self.months)
            self.length = _DAY * offset.n * (self.months // offset.n * 30 or 1)
            if fixed:
                self.length = 7 * _DAY * offset.n if kind == "W" else pd.Timedelta(offset.nanos)
            if offset.n < 1:
                raise ValueError
        except (ValueError, ZeroDivisionError):
            raise UserError(
                f"dataset.freq={name} is not a step. Use one like 15min, h, D, B, W, MS or ME."
            ) from None
        self.name = name
        # Days follow the wall clock, whatever their length; hours follow the instants.
        self.on_wall_clock = self.length >= _DAY

    @property
    def calendar(self) -> str:
        """The unit whose calendar features suit it."""
        if self.months:
            return "m" if self.months < 12 else "y"
        limits = {"w": 7 * _DAY, "d": _DAY, "h": _UNITS["h"], "min": _UNITS["min"]}
        return next((unit for unit, least in limits.items() if self.length >= least), "s")

    @property
    def period(self) -> int:
        """Rows in the shortest usual season: an hour of seconds, a day, a week or a year."""
        if self.business:
            return 5 if self.length == _DAY else 1
        if self.months:
            return 1 if 12 % self.months else 12 // self.months
        seasons = (
            [_DAY, 7 * _DAY, 364 * _DAY]
            if self.length >= _UNITS["min"]
            else [_UNITS["min"], _UNITS["h"]]
        )
        return next(
            (s // self.length for s in seasons if s > self.length and not s % self.length), 1
        )

    def origin(self, first: pd.Timestamp, *, averaging: bool) -> pd.Timestamp:
        """The label of the step that holds `first`. Averages are labelled by their start."""
        day = first.normalize()
        if self.business:
            return self._offset.rollback(day if averaging else first)
        if self.months and averaging:
            return day.replace(day=1, month=1 + (first.month - 1) // self.months * self.months)
        if self._offset.rule_code in ("BMS", "BME"):  # a holiday may have moved it
            return (
                self._offset.rollback(first) if first.day < 15 else self._offset.rollforward(first)
            )
        return day + (first - day) // self.length * self.length if averaging else first

    def places(self, times: pd.DatetimeIndex) -> NDArray[np.float64]:
        """How many steps each of the sorted `times` lies after the first."""
        if self.months:
            count = (12 * times.year + times.month).to_numpy()
            return (count - count[0]) / self.months
        if self.business:
            days = times.to_numpy().astype("datetime64[D]")
            return (np.busday_count(days[0], days) - 0.5 * ~np.is_busday(days)) / self._offset.n
        return ((times - times[0]) / self.length).to_numpy()

    def ticks(self, clock: pd.DatetimeIndex) -> NDArray[np.int64]:
        """How many whole steps each time of the wall clock lies after a fixed Monday."""
        times = clock.to_numpy()
        if self.months:
            return times.astype("datetime64[M]").astype(np.int64) // self.months
        if self.business:
            return np.busday_count(_MONDAY, times.astype("datetime64[D]")) // self._offset.n
        return (times - _MONDAY) // self.length.to_timedelta64()

    def after(self, start: pd.Timestamp, places: NDArray[np.int64]) -> pd.DatetimeIndex:
        """The times that lie `places` steps after `start`."""
        if self.on_wall_clock and start.tz is not None:
            local = self.after(start.tz_localize(None), places)
            return local.tz_localize(start.tz, np.ones(len(local), bool), "shift_forward")
        if not (self.months or self.business):
            return start + pd.TimedeltaIndex(places * self.length.to_timedelta64())
        anchored = self.business or self._offset.is_on_offset(start)
        if anchored:
            return pd.date_range(start, periods=places.max() + 1, freq=self._offset)[places]
        return pd.DatetimeIndex(
            [start + offsets.DateOffset(months=int(n) * self.months) for n in places]
        )

    def is_exact(self, stamps: NDArray[np.datetime64]) -> bool:
        """Whether each time follows the last by exactly this step, as in most files."""
        fixed = not (self.months or self.business)
        return fixed and bool((np.diff(stamps) == self.length.to_timedelta64()).all())

    def fits(self, times: pd.DatetimeIndex) -> bool:
        """Whether the sorted, distinct `times` keep to this step, but for gaps and jitter."""
        if times.tz is None and self.is_exact(times.to_numpy()):
            return True
        places = self.places(times)
        steps = np.diff(places.round())
        astray = (np.abs(places - places.round()) > 0.25).mean()
        return astray <= 0.01 and (
            not len(steps) or ((steps == 0).mean() <= 0.01 and (steps == 1).mean() >= 0.3)
        )


def infer_step(local: pd.DatetimeIndex, instants: pd.DatetimeIndex) -> Step:
    """From sorted, distinct times."""
    if len(local) < 2:
        raise UserError("One point in time has no step. Give more rows.")
    gaps = instants[:100_000].diff()[1:]
    usual = gaps.sort_values()[len(gaps) // 3]
    # From the roundest reading of the usual gap to the most exact.
    rounded = [(round(usual / length), unit, length) for unit, length in _UNITS.items()]
    names = [
        f"{n}{unit}"
        for n, unit, length in rounded
        if abs(n * length / usual - 1) < 0.1 and n < 10**6
    ]
    if names[:1] == ["1D"] and local.day_of_week.max() < 5 and local[-1] - local[0] >= 7 * _DAY:
        names.insert(0, "1B")
    if usual > 27 * _DAY:
        shares = {
            kind: np.mean([to_offset(kind).is_on_offset(time) for time in local[:60]])
            for kind in ("MS", "ME", "BMS", "BME")
        }
        kind = max(shares, key=shares.__getitem__)
        monthly = f"{round(usual / (30.44 * _DAY))}{kind if shares[kind] > 0.7 else 'MS'}"
        # Years, too, are often of equal length, but they keep their day of the month.
        by_days = (gaps == usual).mean() > 0.8 and shares[kind] <= 0.7 and local.day.nunique() > 1
        names = [*names, monthly] if by_days else [monthly, *names]
    for name in names:
        step = Step(name[1:] if name[0] == "1" and name[1].isalpha() else name)
        if step.fits(local if step.on_wall_clock else instants):
            return step
    raise UserError(
        f"The times have no regular step: a third of them lie within {usual} of the next. Set "
        "dataset.freq to average the rows into steps, or dataset.time_column=none to take "
        "them as they are."
    )
