"""Parse dates, written as text or as numbers. What cannot be read is NaT."""

import re
import unicodedata
from functools import cache, lru_cache, reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

Dates = np.ndarray
"""datetime64[us]. Nanoseconds would overflow at a mistyped year."""

_LANGUAGES = "de fr es it pt nl pl cs sv da nb fi tr ru uk ro hu el id".split()  # noqa: SIM905
# Each known word becomes an English month, a mark (H, Q or W) for a period, or nothing.
_ENGLISH = {
    **dict.fromkeys(("h", "s", "hj", "half"), "H"),
    **dict.fromkeys(("q", "t", "qtr", "quarter", "quartal"), "Q"),
    **dict.fromkeys(("w", "wk", "kw", "cw", "week"), "W"),
    **dict.fromkeys(("m", "st", "nd", "rd", "th", "of", "de", "del", "er", "\u0433", "feira"), ""),
    **dict.fromkeys(("年", "月", "日", "년", "월", "일", "tues", "thur", "thurs"), ""),
    **dict.fromkeys(("mon", "tue", "wed", "thu", "fri", "sat", "sun"), ""),
    **{f"{day}day": "" for day in ("mon", "tues", "wednes", "thurs", "fri", "satur", "sun")},
}
_MONTHS = (
    "january february march april may june july august september october november december".split()  # noqa: SIM905
)
_ENGLISH |= {name[:size]: name[:3] for name in _MONTHS for size in (3, 4, None)}
_SHAPE = re.compile(
    r"\d{4} (\d\d?|[a-z]{3}|[HQW] \d\d?)( \d\d?)?|(\d\d?|[HQW] \d\d?|\d [HQ]) \d{4}"
    r"|[QW] \d\d? \d\d"
    r"|(\d\d? \d\d?|(\d\d? )?[a-z]{3}( \d\d?)?) (\d\d|\d{4})|\d\d? [a-z]{3}"
)
_FORMATS = (
    "%Y %m %d",
    "%Y%m%d",
    "%d %b %Y",
    "%b %d %Y",
    "%Y %b %d",
    "%Y %m",
    "%m %Y",
    "%b %Y",
    "%Y %b",
    "%Y",
    "%d %b %y",
    "%b %d %y",
)


@cache
def _foreign_words() -> dict[str, str]:
    """Month and weekday names from the Unicode CLDR."""
    from babel import dates

    words: dict[str, str] = {"mrz": "mar", "maerz": "mar"}
    for names, is_month in ((dates.get_month_names, True), (dates.get_day_names, False)):
        styles: Any = product(_LANGUAGES, ("wide", "abbreviated"), ("format", "stand-alone"))
        for language, width, context in styles:
            for number, name in names(width, context, language).items():
                word = re.split(r"\W", name.casefold())[0]
                for form in (word, word[:3]) if is_month and language != "fr" else (word,):
                    words.setdefault(form, _MONTHS[number - 1][:3] if is_month else "")
    return words


@lru_cache(maxsize=4096)
def _normalised(cell: str) -> str:
    """Numbers and English months between single spaces; '' if a word is not one of a date."""
    text = unicodedata.normalize("NFKC", cell).casefold()
    text = re.sub(r"^(.{8,}?\d)(/| - | to )\d+[-./]\d+[-./]\d+$", r"\1", text)  # a span
    tokens = []
    for token in re.findall(r"\d+|[^\W\d_]+", text):
        word = token if token.isdecimal() else _ENGLISH.get(token)
        if word is None and (word := _foreign_words().get(token)) is None:
            return ""
        if word:
            tokens.append(word)
    # `mar` is a Tuesday too.
    return re.sub(r"^mar (?=.*[a-z]|\d+ \d+ \d)", "", " ".join(tokens))


def month_number(cell: str) -> int | None:
    """The month that a name alone stands for."""
    word = _normalised(cell) if cell.strip(" .").isalpha() else ""
    return next((n for n, name in enumerate(_MONTHS, 1) if name[:3] == word), None)


def looks_dated(cell: str) -> bool:
    """Whether the cell begins with a date, perhaps one without its year."""
    if re.search(r"\d+[-/.:年]\d+[-/.:月]\d|\d{8}[T :]\d", cell):
        return True
    # The tests by shape spare most names and numbers the search among foreign words.
    if re.fullmatch(r"[\d.,' ]*|-.*", cell) or not re.search(r"\d{4}|[-. ]\d\d$|\d\D+\d\d", cell):
        return False
    return _SHAPE.fullmatch(_normalised(re.sub(r"[ T:]\d\d?:\d\d.*", "", cell))) is not None


def _parse(text: pd.Series, form: str) -> Dates:
    dates = pd.to_datetime(text, format=form, errors="coerce")
    if "%y" in form and dates.notna().any():
        # Two-digit years get the centuries that keep them closest together, ending before 2069.
        years = np.unique(dates.dt.year.dropna() % 100)
        last = years[np.diff(years, append=years[0] + 100).argmax()]
        latest = last + (2000 if last < 69 else 1900)
        year = latest - (last - dates.dt.year) % 100
        return from_parts(*(part.to_numpy(float) for part in (year, dates.dt.month, dates.dt.day)))
    return dates.to_numpy("datetime64[us]")


def _coalesce(*readings: Dates) -> Dates:
    return reduce(lambda found, other: np.where(np.isnat(found), other, found), readings)


def _count_valid(dates: Dates) -> int:
    return int((~np.isnat(dates)).sum())


def in_order(dates: Dates) -> bool:
    gaps = np.diff(dates[~np.isnat(dates)]).astype(np.int64)
    return bool((gaps >= 0).all() or (gaps <= 0).all())


def from_text(spellings: list[str]) -> dict[bool | None, Dates]:
    """Both readings, keyed by whether the day comes first, or the only one, keyed by None.

    `spellings` are distinct, in the order of the file.
    """
    text = pd.Series([_normalised(cell) for cell in spellings], dtype=str)
    unambiguous = np.full(len(text), np.datetime64("NaT", "us"))
    for form in _FORMATS:
        unambiguous = _coalesce(unambiguous, _parse(text, form))
        if _count_valid(unambiguous) == (text != "").sum():
            return {None: unambiguous}
    for form in ("%b %y", "%y %b", "%m %y"):
        # `Jan 05` is a day without its year, unless such cells are months apart and in order.
        months = _parse(text, form)
        gaps = np.abs(np.diff(months[~np.isnat(months)])) / np.timedelta64(1, "D")
        if len(gaps) and np.median(gaps) < 360 and (in_order(months) or len(gaps) > 12):
            unambiguous = _coalesce(unambiguous, months)
    text = text.str.replace(r"^(\d) ([HQ])", r"\2 \1", regex=True)
    text = text.str.replace(r"^([QW] \d+) (\d\d)$", r"\1 20\2", regex=True)
    text = text.str.replace(r"^([HQW] \d+) (\d{4})$", r"\2 \1", regex=True)
    for mark, build in (("H", from_halves), ("Q", from_quarters), ("W", from_weeks)):
        parts = text.str.extract(rf"^(\d{{4}}) {mark} (\d+)$").to_numpy(float)
        unambiguous = _coalesce(unambiguous, build(*parts.T))
    unambiguous = _coalesce(unambiguous, _parse(text, "%G W %V %u"))
    # 2019-20 is a fiscal year if all cells are so, and a week if other numbers are above 12 too.
    years, numbers = text.str.extract(r"^(\d{4}) (\d\d?|\d{4})$").to_numpy(float).T
    if len(text) > 2 and (numbers % 100 == (years + 1) % 100).mean() > 0.8:
        unambiguous = from_parts(years, 1, 1)
    elif ((numbers > 12) & (numbers <= 53)).mean() > 0.1:
        unambiguous = from_weeks(years, numbers)

    day, month = (
        _coalesce(unambiguous, _parse(text, f"{order} %Y"), _parse(text, f"{order} %y"))
        for order in ("%d %m", "%m %d")
    )
    most = max(_count_valid(day), _count_valid(month))
    if not any(in_order(dates) and _count_valid(dates) == most for dates in (day, month)):
        year_first = _coalesce(unambiguous, _parse(text, "%y %m %d"))
        if in_order(year_first) and _count_valid(year_first) >= most:
            return {None: year_first}
    return {None: unambiguous} if most == _count_valid(unambiguous) else {True: day, False: month}


def from_parts(year: np.ndarray, month: np.ndarray | int, day: np.ndarray | int) -> Dates:
    fields = pd.DataFrame({"year": year, "month": month, "day": day}, dtype=float)
    valid = fields.year.between(1000, 9999) & fields.month.between(1, 12) & (fields.day <= 31)
    dates = pd.to_datetime(fields[valid], errors="coerce").reindex(fields.index)
    return dates.to_numpy("datetime64[us]")


def from_halves(year: np.ndarray, half: np.ndarray) -> Dates:
    """S1 and S2 are semesters. With larger numbers, S is for a week (semaine, semana)."""
    return from_weeks(year, half) if (half > 2).any() else from_quarters(year, 2 * half - 1)


def from_quarters(year: np.ndarray, quarter: np.ndarray) -> Dates:
    return from_parts(year, np.where(quarter > 0, 3 * quarter - 2, np.nan), 1)


def from_weeks(year: np.ndarray, week: np.ndarray) -> Dates:
    """The first day of each week: an ISO week, unless a week 0 or 53 shows another convention."""
    days = pd.to_timedelta(np.where(week <= 53, 7 * (week - 1), np.nan), "D")

    def starts(january: int, weekday: int) -> pd.DatetimeIndex:
        """Week 1 holds that day of January, and weeks begin on that weekday."""
        anchor = pd.DatetimeIndex(from_parts(year, 1, january))
        return anchor - pd.to_timedelta((anchor.day_of_week - weekday) % 7, "D") + days

    def overruns(dates: pd.DatetimeIndex) -> int:
        return int(((week == 53) & ((dates + pd.Timedelta(days=3)).year > year)).sum())

    # Week 0 comes before the first Monday. Epidemiological weeks begin on Sundays.
    options = [starts(7, 0)] if (week == 0).any() else [starts(4, 0), starts(4, 6)]
    return min(options, key=overruns).to_numpy("datetime64[us]")


UNIX_UNITS = {"unix": "s", "unix ms": "ms", "unix us": "us", "unix ns": "ns"}
NUMBER_FORMATS = {
    "%Y": (1700, 2200),
    "decimal year": (1700, 2200),
    "%Y.%m": (1700, 2200),
    "%m.%Y": (1.17, 12.22),
    "%Y%q": (1900e1, 2200e1),
    "%Y%m": (1800e2, 2200e2),
    "%G%V": (1900e2, 2200e2),
    "%y%m%d": (1e4, 1e6),
    "%Y%m%d": (1800e4, 2200e4),
    "%Y%j": (1900e3, 2200e3),
    "%d%m%Y": (1e6, 32e6),
    "%m%d%Y": (1e6, 13e6),
    "%Y%m%d%H": (1900e6, 2200e6),
    "%Y%m%d%H%M": (1900e8, 2200e8),
    "%Y%m%d%H%M%S": (1900e10, 2200e10),
    "excel": (15_000, 80_000),
    **{form: (1e8 * 1000**power, 1e10 * 1000**power) for power, form in enumerate(UNIX_UNITS)},
}
"""The ways to write a date as a number, each with its usual range."""


def from_numbers(numbers: np.ndarray, form: str) -> Dates:
    """`form` is a key of `NUMBER_FORMATS`."""
    if form in UNIX_UNITS:
        unit: Any = UNIX_UNITS[form]
        return pd.to_datetime(numbers, unit=unit, errors="coerce").to_numpy("datetime64[us]")
    if form == "excel":
        return from_numbers(np.round((numbers - 25_569) * 86_400), "unix")
    if form == "decimal year":  # of months or quarters, at their start or in their middle
        months = 12 * numbers + 0.1
        on_month = np.abs((months + 0.15) % 0.5 - 0.25) < 0.07
        return from_parts(np.where(on_month, months // 12, np.nan), months % 12 // 1 + 1, 1)
    if form == "%Y%q":
        return from_quarters(*np.divmod(numbers, 10))
    if form == "%G%V":
        return from_weeks(*np.divmod(numbers, 100))
    digits = {"%Y.%m": "{:.2f}", "%m.%Y": "{:.4f}"}.get(form, "{:.0f}")
    text = pd.Series([digits.format(n) if float(digits.format(n)) == n else "" for n in numbers])
    if form in ("%d%m%Y", "%m%d%Y"):
        text = text.where(np.abs(numbers % 10_000 - 2000) < 100, "").str.zfill(8)
    return _parse(text.str.zfill(6) if form == "%y%m%d" else text, form)
