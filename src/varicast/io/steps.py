"""The step of a series: place times on it, and continue them."""

import re
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.frequencies import to_offset

from varicast.errors import UserError

DAY, HOUR, MINUTE = (pd.Timedelta(1, unit) for unit in ("D", "h", "min"))
MONDAY = np.datetime64("1970-01-05", "us")
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
SEMI_MONTHLY = {"SMS": "M 1,15", "SME": "M 15,31"}
_MONTHS = {"M": 1, "Q": 3, "Y": 12}


class Step:
    """`Step(name)` gives the subclass that the name calls for.

    `15min` and `W` have a fixed length, `MS` and `QE` count months, `SMS` is twice a month, `B`
    and `h Mon-Fri 09:00-16:00` skip closed times, and `1` is the step of an integer clock.
    Arrays of times are numbers or datetime64, without a time zone.
    """

    length: pd.Timedelta = pd.Timedelta(0)
    on_wall_clock = False
    """Whether steps count in local time, as days do across a clock change, and not in UTC."""
    averages_closed = False
    """Whether daily data can be averaged into it, weekends and all, as into business days."""

    def __new__(cls, name: str) -> "Step":
        if re.fullmatch(r"[\d.]+(e-?\d+)?", name):
            return super().__new__(Count)
        if re.fullmatch(rf"\d*B|\S+ ({'|'.join(WEEKDAYS)}).*", name):
            return super().__new__(OpeningHours)
        if name in SEMI_MONTHLY or name.startswith("M "):
            return super().__new__(DaysOfMonth)
        monthly = re.fullmatch(r"\d*B?[MQY][SE](-\w+)?", name)
        return super().__new__(Months if monthly else Fixed)

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            valid = self._parse(name)
        except (ValueError, ZeroDivisionError):
            valid = False
        if not valid:
            raise UserError(
                f"dataset.freq={name} is not a step. Use one like 15min, h, D, B, W, MS, ME or "
                "'h Mon-Fri 09:00-16:00'."
            )

    def __getnewargs__(self) -> tuple[str]:
        return (self.name,)

    def _parse(self, name: str) -> bool:
        raise NotImplementedError

    @property
    def calendar(self) -> str | None:
        """The unit whose calendar features suit the step; None for an integer clock."""
        limits = {"y": 360 * DAY, "m": 30 * DAY, "w": 7 * DAY, "d": DAY, "h": HOUR, "min": MINUTE}
        units = list(limits)[0 if isinstance(self, Months) else 2 :]
        return next((unit for unit in units if self.length >= limits[unit]), "s")

    @property
    def period(self) -> int:
        """Rows in the shortest usual season: an hour of seconds, a day, a week or a year."""
        return 1

    def positions(self, times: np.ndarray, origin: np.generic) -> NDArray[np.float64]:
        """How many steps each time lies after `origin`, with fractions."""
        raise NotImplementedError

    def shift(self, starts: np.ndarray, counts: NDArray[np.int64]) -> np.ndarray:
        """The times that lie `counts` steps after `starts`, element by element."""
        raise NotImplementedError

    def floor(self, time: np.generic) -> np.generic:
        """The start of the step that holds `time`, which labels an average."""
        return time

    def closed(self, times: np.ndarray) -> NDArray[np.bool_]:
        """Which times lie outside the opening hours."""
        return np.zeros(len(times), bool)

    def ticks(self, clock: pd.Index) -> NDArray[np.int64]:
        """Whole steps from a fixed Monday (or from 0) to each time, which give seasonal phases."""
        return np.floor(self.positions(clock.to_numpy(), MONDAY)).astype(np.int64)

    def after(self, start: pd.Index | pd.Timestamp | float, counts: NDArray[np.int64]) -> Any:
        """An index of the times `counts` steps after `start`: one time, or one per count."""
        starts = start if isinstance(start, pd.Index) else pd.Index([start])
        if not isinstance(starts, pd.DatetimeIndex) or starts.tz is None:
            return pd.Index(self.shift(starts.to_numpy(), counts))
        plain = starts.tz_localize(None) if self.on_wall_clock else starts.tz_convert(None)
        return self.in_zone(self.shift(plain.to_numpy(), counts), starts.tz)

    def in_zone(self, times: np.ndarray, zone: tzinfo) -> pd.DatetimeIndex:
        """Attach `zone` to times of the clock that this step follows."""
        index = pd.DatetimeIndex(times)
        if self.on_wall_clock:
            return index.tz_localize(zone, np.ones(len(index), bool), "shift_forward")
        return index.tz_localize("UTC").tz_convert(zone)

    def fits(self, times: np.ndarray) -> bool:
        """Whether the sorted, distinct `times` keep to this step, but for gaps and jitter."""
        positions = self.positions(times, times[0])
        gaps = np.diff(positions)
        if (gaps == 1).all():
            return True
        # A weekly figure may move to another weekday, around holidays or for good.
        weekly = self.length == 7 * DAY and (gaps % 1 < 1e-9).mean() > 0.7
        off_step = np.abs(positions - positions.round()) > (0.5 if weekly else 0.25)
        steps = np.diff(positions.round())
        return bool(
            max(off_step.mean(), (steps == 0).mean()) <= 0.01 and (steps == 1).mean() >= 0.3
        )


class Count(Step):
    """The step of a clock of plain numbers."""

    def _parse(self, name: str) -> bool:
        self._size = int(name) if name.isdecimal() else float(name)
        return self._size > 0

    @property
    def calendar(self) -> None:
        return None

    def positions(self, times: np.ndarray, origin: np.generic) -> NDArray[np.float64]:
        return (times - origin) / self._size

    def shift(self, starts: np.ndarray, counts: NDArray[np.int64]) -> np.ndarray:
        return (starts + counts * self._size).round(9)

    def ticks(self, clock: pd.Index) -> NDArray[np.int64]:
        return np.floor(clock.to_numpy() / self._size + 0.25).astype(np.int64)


class Fixed(Step):
    """A step of one length, from microseconds to weeks."""

    def _parse(self, name: str) -> bool:
        offset = to_offset(name)
        weeks = offset.rule_code.startswith("W-")
        self.length = 7 * DAY * offset.n if weeks else pd.Timedelta(offset.nanos)
        self.on_wall_clock = self.length >= DAY
        self._span = self.length.as_unit("us").to_timedelta64()
        return self.length >= pd.Timedelta(1, "us")

    @property
    def period(self) -> int:
        seasons = [DAY, 7 * DAY, 364 * DAY] if self.length >= MINUTE else [MINUTE, HOUR]
        fitting = (s for s in seasons if s > self.length and not s % self.length)
        return next(fitting, self.length) // self.length

    def positions(self, times: np.ndarray, origin: np.generic) -> NDArray[np.float64]:
        return (times - origin) / self._span

    def shift(self, starts: np.ndarray, counts: NDArray[np.int64]) -> np.ndarray:
        return starts + counts * self._span

    def floor(self, time: np.generic) -> np.generic:
        day = time.astype("datetime64[D]")
        return day + (time - day) // self._span * self._span


class Months(Step):
    """A number of months. Times keep their day, or the month's first or last (business) day."""

    on_wall_clock = True

    def _parse(self, name: str) -> bool:
        offset = to_offset(name)
        self._kind = offset.rule_code.partition("-")[0]
        self._months = offset.n * _MONTHS[self._kind[-2]]
        self.length = 30 * DAY * self._months
        return self._months > 0

    @property
    def period(self) -> int:
        return 1 if 12 % self._months else 12 // self._months

    def positions(self, times: np.ndarray, origin: np.generic) -> NDArray[np.float64]:
        index = pd.DatetimeIndex(np.append(times, origin))
        # The day counts a little, as jitter does, so that a series' usual day can be found.
        day = 0.2 * (index.day - 1) / (index.days_in_month - 1)
        months = (12 * index.year + index.month + day).to_numpy()
        return (months[:-1] - months[-1]) / self._months

    def shift(self, starts: np.ndarray, counts: NDArray[np.int64]) -> np.ndarray:
        month, day = starts.astype("datetime64[M]"), starts.astype("datetime64[D]")
        days_in = (day - month).astype(np.int64)
        target = month + counts * self._months
        first, last = target.astype("datetime64[D]"), (target + 1).astype("datetime64[D]") - 1
        dates = np.minimum(first + days_in, last)
        business = self._kind.startswith("B")
        if self._kind.endswith("E"):
            ends = np.busday_offset(last, 0, "backward") if business else last
            dates = np.where(days_in >= 24, ends, dates)
        elif business:
            dates = np.where(days_in < 5, np.busday_offset(first, 0, "forward"), dates)
        return dates + (starts - day)

    def floor(self, time: np.generic) -> np.generic:
        month = time.astype("datetime64[M]")
        return (month - month.astype(np.int64) % 12 % self._months).astype("datetime64[us]")

    def ticks(self, clock: pd.Index) -> NDArray[np.int64]:
        return clock.to_numpy().astype("datetime64[M]").astype(np.int64) // self._months


class DaysOfMonth(Step):
    """The same days of every month, such as `M 1,11,21`. A day that a month lacks is its last."""

    on_wall_clock = True

    def _parse(self, name: str) -> bool:
        self.days = sorted({int(day) for day in SEMI_MONTHLY.get(name, name)[2:].split(",")})
        self.length = 30 * DAY / len(self.days)
        return len(self.days) > 1 and self.days[0] > 0 and self.days[-2] < 28 and self.days[-1] < 32

    @property
    def period(self) -> int:
        return 12 * len(self.days)

    def _dates(self, ticks: np.ndarray) -> np.ndarray:
        months, rank = np.divmod(ticks.astype(np.int64), len(self.days))
        first, following = ((months + n).astype("M8[M]").astype("M8[D]") for n in (0, 1))
        return np.minimum(first + np.take(self.days, rank), following) - 1

    def _locate(self, times: np.ndarray) -> NDArray[np.float64]:
        """Each time's tick, with a fraction between two of the days."""
        months, count = times.astype("M8[M]").astype(np.int64), len(self.days)
        ticks = np.arange(count * (months.min(initial=0) - 1), count * (months.max(initial=0) + 2))
        days, known_days = (x.astype("M8[D]").astype(np.int64) for x in (times, self._dates(ticks)))
        return np.interp(days, known_days, ticks)

    def positions(self, times: np.ndarray, origin: np.generic) -> NDArray[np.float64]:
        return self._locate(times) - self._locate(np.array([origin]))

    def shift(self, starts: np.ndarray, counts: NDArray[np.int64]) -> np.ndarray:
        time_of_day = starts - starts.astype("M8[D]")
        return self._dates(self._locate(starts).round() + counts) + time_of_day

    def floor(self, time: np.generic) -> np.generic:
        return self._dates(np.floor(self._locate(np.array([time]))))[0].astype("M8[us]")

    def ticks(self, clock: pd.Index) -> NDArray[np.int64]:
        return np.floor(self._locate(clock.to_numpy())).astype(np.int64)


class OpeningHours(Step):
    """A step of a day or less that skips the same times every week.

    The name lists the first and last open time: `h Mon-Fri 09:00-11:00,14:00-17:00; Sat
    09:00-11:00`, or `D Mon-Sat`. `B` is `D Mon-Fri`. The week is divided into *cells* of one
    step each, which are open or closed.
    """

    on_wall_clock = True

    def _parse(self, name: str) -> bool:
        self._stride = 1
        self.averages_closed = name.endswith("B")
        if self.averages_closed:
            self._stride, name = int(name[:-1] or 1), "D Mon-Fri"
        unit, rules = name.split(" ", 1)
        cell = pd.Timedelta(to_offset(unit).nanos)
        starts: list[pd.Timedelta] = []
        for rule in rules.split(";"):
            days, _, hours = rule.strip().partition(" ")
            spans = _ranges(hours) if hours else [("00:00", str(DAY - cell).split()[-1])]
            times = [
                time
                for first, last in spans
                for time in pd.timedelta_range(_time_of_day(first), _time_of_day(last), freq=cell)
            ]
            for first, last in _ranges(days):
                weekdays = range(WEEKDAYS.index(first), WEEKDAYS.index(last) + 1)
                starts += [day * DAY + time for day in weekdays for time in times]
        self.length = cell * self._stride
        self._cell = cell.as_unit("us").to_timedelta64()
        self._zero = MONDAY + (min(starts) % cell).as_unit("us").to_timedelta64()
        # A time this far before a cell still counts as in it.
        self._tolerance = self._cell // 4 if self.length < DAY else np.timedelta64(0, "us")
        self._per_week = 7 * DAY // cell
        self._open = np.unique([start // cell for start in starts])  # cells of the week
        return self._stride > 0 and not DAY % cell

    @property
    def period(self) -> int:
        _, per_day = np.unique(self._open // (self._per_week // 7), return_counts=True)
        if self._stride > 1:
            return 1
        return int(per_day[0]) if per_day.min() == per_day.max() > 1 else len(self._open)

    def _locate(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each time's cell, the running number of the last open cell, and whether it is that."""
        cells = (times - self._zero + self._tolerance) // self._cell
        weeks, within = np.divmod(cells, self._per_week)
        rank = np.searchsorted(self._open, within, "right") - 1
        return cells, weeks * len(self._open) + rank, self._open[rank] == within

    def closed(self, times: np.ndarray) -> NDArray[np.bool_]:
        return ~self._locate(times)[2]

    def positions(self, times: np.ndarray, origin: np.generic) -> NDArray[np.float64]:
        times = np.append(times, origin)
        cells, counts, is_open = self._locate(times)
        jitter = (times - self._zero) / self._cell - cells if self.length < DAY else 0
        positions = counts + np.where(is_open, jitter, 0.5)
        return (positions[:-1] - positions[-1]) / self._stride

    def shift(self, starts: np.ndarray, counts: NDArray[np.int64]) -> np.ndarray:
        cells, reached, _ = self._locate(starts)
        weeks, rank = np.divmod(reached + counts * self._stride, len(self._open))
        return starts + (weeks * self._per_week + self._open[rank] - cells) * self._cell

    def floor(self, time: np.generic) -> np.generic:
        start = self._zero + (np.array([time]) - self._zero) // self._cell * self._cell
        return self.shift(start, np.zeros(1, np.int64))[0]

    def ticks(self, clock: pd.Index) -> NDArray[np.int64]:
        return self._locate(clock.to_numpy())[1] // self._stride

    def tick_cycle(self) -> tuple[np.datetime64, np.timedelta64, NDArray[np.int64]]:
        """Where a cell starts, its length, and the ticks of the cells until the pattern repeats."""
        start = self._zero - self._tolerance
        cells = np.arange(self._per_week * self._stride + 1)
        return start, self._cell, self.ticks(pd.Index(start + cells * self._cell))


def _ranges(text: str) -> list[tuple[str, str]]:
    """`a-b,c` is [(a, b), (c, c)]."""
    return [(part.split("-")[0], part.split("-")[-1]) for part in text.split(",")]


def _time_of_day(text: str) -> pd.Timedelta:
    return pd.Timedelta(text if text.count(":") > 1 else f"{text}:00")
