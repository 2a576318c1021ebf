"""Calendar features: parts of the date, scaled to [-0.5, 0.5] or left as integers."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.errors import UserError

# Each feature's attribute of a DatetimeIndex, its first value and its last.
_SHARES = {
    "second": ("second", 0, 59),
    "minute": ("minute", 0, 59),
    "hour": ("hour", 0, 23),
    "weekday": ("day_of_week", 0, 6),
    "day": ("day", 1, 31),
    "yearday": ("day_of_year", 1, 366),
    "week": ("week", 1, 53),
    "month": ("month", 1, 12),
}
# Each integer field's attribute and what it is divided by.
_FIELDS = {
    "month number": ("month", 1),
    "day number": ("day", 1),
    "weekday number": ("day_of_week", 1),
    "hour number": ("hour", 1),
    "quarter-hour number": ("minute", 15),
}

_DAILY = ("weekday", "day", "yearday")
_BY_UNIT = {
    "s": ("second", "minute", "hour", *_DAILY),
    "min|t": ("minute", "hour", *_DAILY),
    "h": ("hour", *_DAILY),
    "d|b": _DAILY,
    "w": ("day", "week"),
    "b?[mq][se]?": ("month",),
    "b?[ya][se]?": (),
}


def feature_names(step: str, *, integers: bool = False) -> tuple[str, ...]:
    """The features that suit a step such as `h`, `15min` or `W-MON`."""
    for unit, names in _BY_UNIT.items():
        if re.fullmatch(rf"\d*({unit})(-\w+)?", step, re.IGNORECASE):
            return tuple(_FIELDS)[: 5 if "minute" in names else 4] if integers else names
    raise UserError(f"dataset.calendar={step} is not a step. Choose from: s, min, h, d, w, m, y.")


def feature(name: str, part_of_date: Callable[[str], Any]) -> Any:
    """One feature. `part_of_date` maps an attribute, such as `hour`, to an array or a tensor."""
    if name in _FIELDS:
        attribute, divisor = _FIELDS[name]
        return part_of_date(attribute) // divisor
    attribute, first, last = _SHARES[name]
    return (part_of_date(attribute) - first) / (last - first) - 0.5


def features(times: pd.DatetimeIndex, names: Sequence[str]) -> NDArray[np.float32]:
    """Return [rows, C]."""

    def part_of_date(attribute: str) -> NDArray[np.int64]:
        source = times.isocalendar() if attribute == "week" else times
        return np.asarray(getattr(source, attribute), int)

    table = np.empty((len(times), len(names)), np.float32, order="F")
    for index, name in enumerate(names):
        table[:, index] = feature(name, part_of_date)
    return table
