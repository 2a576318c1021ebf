"""Calendar features and ticks in tensor arithmetic, since an exported model has no pandas.

Dates are microseconds since 1970 on the wall clock.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from varicast.data import calendar
from varicast.io.steps import MONDAY, Count, DaysOfMonth, Months, OpeningHours, Step

_SECOND, _DAY = 10**6, 86_400 * 10**6
_DAYS_TO_1970 = 719_162  # from 1 January of the year 1, a Monday


def _div(count: Tensor, size: int) -> Tensor:
    """`count // size` where count >= 0. It exports as one operation, and `//` as nine."""
    return torch.div(count, size, rounding_mode="trunc")


def _days_before(years: Tensor) -> Tensor:
    return 365 * years + _div(years, 4) - _div(years, 100) + _div(years, 400)


def _year(days: Tensor) -> tuple[Tensor, Tensor]:
    """The whole years in so many days since the year 1, and the days that are left."""
    years = _div(400 * (days + 2), 146_097)  # 400 years have that many days; it may be one over
    years = years - (_days_before(years) > days).long()
    return years, days - _days_before(years)


def _parts(times: Tensor) -> dict[str, Tensor]:
    """The parts of each date, under pandas' names. The export drops those that are not used."""
    seconds = _div(times + _DAYS_TO_1970 * _DAY, _SECOND)
    days = _div(seconds, 86_400)
    (years, day_of_year), weekday = _year(days), days % 7
    # From March on, every five months have 153 days.
    march = _days_before(years + 1) - 306
    since_march = torch.where(days < march, day_of_year + 306, days - march)
    months = _div(5 * since_march + 2, 153)
    return {
        "second": seconds % 60,
        "minute": _div(seconds, 60) % 60,
        "hour": _div(seconds, 3600) % 24,
        "day_of_week": weekday,
        "day": since_march - _div(153 * months + 2, 5) + 1,
        "day_of_year": day_of_year + 1,
        "week": _div(_year(days - weekday + 3)[1], 7) + 1,  # an ISO week goes by its Thursday
        "month": (months + 2) % 12 + 1,
        "year": years + 1,
    }


def calendar_features(times: Tensor, names: Sequence[str]) -> Tensor:
    """As `calendar.features`, from [B, steps] to [B, steps, C]."""
    if not names:
        return times[..., None][..., :0].float()
    parts = _parts(times)
    return torch.stack([calendar.feature(name, parts.__getitem__).float() for name in names], -1)


def ticks(times: Tensor, step: Step | None) -> Tensor:
    """As `Step.ticks`. Without a step, the times are row numbers."""
    if step is None:
        return times
    if isinstance(step, Count):
        return (times.double() / float(step.name) + 0.25).floor().long()
    if isinstance(step, Months):
        parts = _parts(times)
        return (12 * (parts["year"] - 1970) + parts["month"] - 1) // (step.length.days // 30)
    if isinstance(step, DaysOfMonth):
        parts, is_last = _parts(times), _parts(times + _DAY)["day"] == 1
        reached = torch.stack([(parts["day"] >= day) | is_last for day in step.days]).long().sum(0)
        return (12 * (parts["year"] - 1970) + parts["month"] - 1) * len(step.days) + reached - 1
    if isinstance(step, OpeningHours):
        start, cell, table = step.tick_cycle()
        cells, count = (times - _microseconds(start)) // _microseconds(cell), len(table) - 1
        return torch.from_numpy(table)[cells % count] + cells // count * int(table[-1] - table[0])
    return (times - _microseconds(MONDAY)) // _microseconds(step.length.to_timedelta64())


def _microseconds(time: np.datetime64 | np.timedelta64) -> int:
    return int(time.astype(f"{time.dtype.kind}8[us]").astype(np.int64))
