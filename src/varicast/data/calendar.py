"""Calendar features: parts of the date, scaled to [-0.5, 0.5] or left as integers."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.errors import UserError

_SHARES: dict[str, Callable[[pd.DatetimeIndex], Any]] = {
    "second": lambda times: times.second / 59,
    "minute": lambda times: times.minute / 59,
    "hour": lambda times: times.hour / 23,
    "weekday": lambda times: times.day_of_week / 6,
    "day": lambda times: (times.day - 1) / 30,
    "yearday": lambda times: (times.day_of_year - 1) / 365,
    "week": lambda times: (times.isocalendar().week - 1) / 52,
    "month": lambda times: (times.month - 1) / 11,
}

_FIELDS: dict[str, Callable[[pd.DatetimeIndex], Any]] = {
    "month number": lambda times: times.month,
    "day number": lambda times: times.day,
    "weekday number": lambda times: times.day_of_week,
    "hour number": lambda times: times.hour,
    "quarter-hour number": lambda times: times.minute // 15,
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
            return tuple(_FIELDS)[: 4 + ("minute" in names)] if integers else names
    raise UserError(f"dataset.calendar={step} is not a step. Choose from: s, min, h, d, w, m, y.")


def features(times: pd.DatetimeIndex, names: Sequence[str]) -> NDArray[np.float32]:
    """Return [rows, C]."""
    table = np.empty((len(times), len(names)), np.float32, order="F")
    for index, name in enumerate(names):
        table[:, index] = _FIELDS[name](times) if name in _FIELDS else _SHARES[name](times) - 0.5
    return table
