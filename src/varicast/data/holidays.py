"""Public holidays as a column that is known in advance."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.errors import UserError, suggest
from varicast.io.steps import Months, Step


def _calendar(region: str, years: range) -> NDArray[np.datetime64]:
    import holidays  # a slow import that most runs do not need

    country, _, subdivision = region.upper().partition("-")
    supported = holidays.list_supported_countries()
    if country not in supported:
        raise UserError(f"dataset.holidays={region} is no ISO 3166 code, such as ES or US-CA.")
    if subdivision and subdivision not in supported[country]:
        hint = suggest(subdivision, supported[country])
        raise UserError(f"dataset.holidays={region}: {country} has no such region. {hint}")
    days = holidays.country_holidays(country, subdivision or None, years=years)
    return np.array(sorted(days), "datetime64[D]")


def require_region(region: str, clock: pd.DatetimeIndex | None) -> None:
    if clock is None:
        raise UserError("dataset.holidays needs dates, and the file has none. Drop it.")
    _calendar(region, range(0))


def holiday_counts(region: str, clock: pd.DatetimeIndex, step: Step | None) -> NDArray[np.float32]:
    """[rows]: 1 on a holiday and else 0; for steps longer than a day, the holidays in the step."""
    holidays = _calendar(region, range(clock.min().year - 1, clock.max().year + 2))
    first, length = clock.to_numpy().astype("datetime64[D]"), 1
    if isinstance(step, Months):
        first, length = first.astype("datetime64[M]"), step.length.days // 30
        if clock.is_month_end.all():  # such a label ends its period
            first = first - (length - 1)
    elif step:
        length = max(1, step.length.days)
    start, stop = (
        np.searchsorted(holidays, x.astype("datetime64[D]")) for x in (first, first + length)
    )
    return (stop - start).astype(np.float32)
