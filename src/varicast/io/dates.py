"""Dates, without a time of day, in their many spellings."""

import re
import unicodedata
import warnings

import numpy as np
import pandas as pd

from varicast.io.header import MONTH_NAME

# Letters at either end are a weekday's name.
_THREE_NUMBERS = r"^\D*(\d\d?)[-./]\s?(\d\d?)[-./]\s?(\d{4}|\d\d)\D*$"
_SHORT_YEAR = rf"(?i)^(\d\d?\W*)?({MONTH_NAME})\W*(\d\d)$"
_REWRITES = (
    (r"[年月]", "-"),
    (r"[日-]+$", ""),
    (r"^(\d{4})[-/ ]?M(\d\d?)$", r"\1-\2"),
    (r"^(\d\d?)/(\d{4})$", r"\2-\1"),
    (r"^Q(\d)\W*(\d{4})$", r"\2Q\1"),
    (r"^(\d{4})\W*Q(\d)$", r"\1Q\2"),
    (r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1"),  # a week, by its first and last day
)


def _rewritten(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def _full_years(years: pd.Series) -> pd.Series:
    """Give two-digit years the centuries that keep them closest together, ending before 2069."""
    short = np.unique(years[years < 100])
    if not len(short):
        return years
    last = short[np.diff(short, append=short[0] + 100).argmax()]
    latest = last + (2000 if last < 69 else 1900)
    return years.where(years >= 100, latest - (last - years) % 100)


def _in_order(dates: pd.Series) -> bool:
    known = dates.dropna()
    return known.is_monotonic_increasing or known.is_monotonic_decreasing


def read_dates(spellings: pd.Series) -> dict[bool | None, pd.DatetimeIndex]:
    """The dates by whether the day comes first; under None where the spelling leaves no choice.

    `spellings` are distinct, in the order of the file. What cannot be read is NaT.
    """
    text = spellings.map(_rewritten)
    short = text.str.extract(_SHORT_YEAR)
    years = _full_years(short[2].astype(float)).astype("Int64").astype(str)
    text = text.where(
        short[2].isna(), short[0].fillna("1").str.strip(" -./") + " " + short[1] + " " + years
    )
    # dateutil would guess a missing year, and the order of day and month row by row.
    certain = text.map(
        lambda cell: bool(re.search(rf"(?i)^\D*\d{{4}}\d*\D|^(?=.*\d{{4}}).*{MONTH_NAME}", cell))
    )
    with warnings.catch_warnings(action="ignore"):
        plain = pd.to_datetime(text.where(certain), format="mixed", errors="coerce", utc=True)
    plain = plain.dt.tz_localize(None).fillna(
        pd.to_datetime(text + "-1", format="%G-W%V-%u", errors="coerce")
    )
    if not _in_order(plain[months := short[0].isna() & short[2].notna()]):
        plain = plain.mask(months)  # `Jan 05` was a day without its year

    numbers = text.str.extract(_THREE_NUMBERS).astype(float)
    if numbers[0].isna().all():
        return {None: pd.DatetimeIndex(plain)}

    def reading(year: int, month: int, day: int) -> pd.Series:
        fields = {"year": _full_years(numbers[year]), "month": numbers[month], "day": numbers[day]}
        return pd.to_datetime(pd.DataFrame(fields), errors="coerce").fillna(plain)

    by_order: dict[bool | None, pd.Series] = {True: reading(2, 1, 0), False: reading(2, 0, 1)}
    most = max(dates.count() for dates in by_order.values())
    if numbers[2].max() < 100 and not any(
        _in_order(d) and d.count() == most for d in by_order.values()
    ):
        year_first = reading(0, 1, 2)
        if _in_order(year_first) and year_first.count() >= most:
            by_order = {None: year_first}
    return {order: pd.DatetimeIndex(dates) for order, dates in by_order.items()}
