"""Read the columns that hold a table's time."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta, timezone, tzinfo
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varicast.errors import UserError
from varicast.io import dates
from varicast.io.names import mentions_date, time_role
from varicast.io.raw_table import cell_text, compact, renumbered
from varicast.io.schema import TableSchema
from varicast.io.steps import Step

# Minutes east of UTC. CST and IST are left out: each names several zones.
_ZONES = {"CET": 60, "CEST": 120, "EET": 120, "EEST": 180, "BST": 60, "EST": -300, "EDT": -240}
_ZONES |= {"CDT": -300, "MST": -420, "MDT": -360, "PST": -480, "PDT": -420, "JST": 540}
CLOCK = (
    r"(?P<h>\d\d?)[:.h](?P<m>\d\d)(?:[:.](?P<s>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[AaPp])\.?[Mm]\.?|Uhr)?"
    rf"\s*(?P<zone>Z|UTC|GMT|{'|'.join(_ZONES)}|(?:UTC|GMT)?[-+]\d\d?:?(?:\d\d)?)?"
    # The end of a span, a zone's long name, or a mark on the hour that is repeated in autumn.
    r"(?: - .*| ?[(\[].*| ?DST|\*)?"
)
_STAMP = rf"^(?P<date>.*?\d.*?)(?:(?:,?\s+(?:- |at )?|[T_:]){CLOCK})?$"
_ROWS_TO_CHECK = 200_000
_CLOCK_REWRITES = (
    (r"^(\d{8})[T :_](\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4"),
    (r"^(\d{8})[T :_](\d\d)(\d\d)", r"\1 \2:\3"),
    (r"^(\d{4}-\d\d-\d\d)[T ](\d\d)$", r"\1 \2:00"),
    (r" (\d\d?) ?([AaPp][Mm])$", r" \1:00 \2"),
    (r"^(\D.*) (\d\d:\d\d:\d\d.*) (\d{4})$", r"\1 \3 \2"),  # the year last, as `date` prints it
)


class Times(NamedTuple):
    """A time for each row, as an index into the sorted, distinct times."""

    codes: np.ndarray
    """[rows]; -1 where a row has no time."""
    instants: np.ndarray
    """Numbers, or datetime64[us], which are in UTC if there is a `zone`."""
    local: np.ndarray
    """What the wall clock showed at each instant."""
    zone: tzinfo | None = None

    @property
    def dated(self) -> bool:
        return self.instants.dtype.kind == "M"

    def clock(self, step: Step) -> np.ndarray:
        return self.local if step.on_wall_clock else self.instants

    def shown(self, code: int) -> str:
        return str(self.local[code].item()).removesuffix(" 00:00:00")

    def take(self, rows: np.ndarray) -> Self:
        """Keep some rows, all with a time, and only the times that they have."""
        codes, used = renumbered(self.codes[rows], len(self.instants))
        return self._replace(codes=codes, instants=self.instants[used], local=self.local[used])

    def in_zone(self, name: str) -> Self:
        instants = pd.DatetimeIndex(self.instants, tz="UTC").tz_convert(name)
        return self._replace(local=instants.tz_localize(None).to_numpy(), zone=instants.tz)


class _Parsed(NamedTuple):
    local: np.ndarray
    offsets: np.ndarray | None = None
    """The wall clock less UTC."""
    zone: tzinfo | None = None
    day_first: bool | None = None
    time_format: str | None = None


def read_times(
    frame: pd.DataFrame, schema: TableSchema, day_first: bool | None
) -> tuple[Times, TableSchema]:
    """Read `schema.time_columns`, and add to the schema how they are written.

    What the schema already says of that is followed where the cells leave a choice.
    """
    codes, columns = _distinct_rows(frame, schema.time_columns)
    parsed = _parse(columns, schema, day_first)
    local = parsed.local
    instants = local if parsed.offsets is None else local - parsed.offsets
    ranks = np.arange(len(local))
    if not (instants[1:] > instants[:-1]).all() or pd.isna(instants[0]):
        timed = np.flatnonzero(~pd.isna(instants))
        ranks[:] = -1
        instants, first, ranks[timed] = np.unique(instants[timed], True, True)
        local = local[timed[first]]
    if local.dtype.kind == "f" and not (local % 1).any() and (np.abs(local) < 2**53).all():
        instants = local = local.astype(np.int64)
    ranks = compact(ranks, len(local))
    times = Times(ranks if codes is None else ranks[codes], instants, local, parsed.zone)
    return times, replace(schema, day_first=parsed.day_first, time_format=parsed.time_format)


def _distinct_rows(
    frame: pd.DataFrame, names: Sequence[str]
) -> tuple[np.ndarray | None, list[pd.Series]]:
    """Each spelling is parsed once. The codes are None where no row repeats another."""
    columns = [frame[name] for name in names]
    if len(columns) > 1:
        codes = frame.groupby(list(names), sort=False, dropna=False).ngroup().to_numpy()
        first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
        return codes, [column.iloc[first].reset_index(drop=True) for column in columns]
    if isinstance(columns[0].dtype, np.dtype) and columns[0].dtype.kind in "Mif":
        cells = columns[0].to_numpy()
        if (cells[1:] > cells[:-1]).all():
            return None, columns
    codes, distinct = pd.factorize(columns[0], use_na_sentinel=False)
    return codes, [pd.Series(distinct, name=names[0])]


def _parse(columns: list[pd.Series], schema: TableSchema, day_first: bool | None) -> _Parsed:
    first, *others = columns
    if first.dtype.kind == "M":
        if isinstance(first.dtype, pd.ArrowDtype):
            first = pd.Series(pd.DatetimeIndex(first))
        parsed = _Parsed(first.to_numpy("datetime64[us]"))  # in UTC, if it has a zone
        if zone := getattr(first.dtype, "tz", None):
            local = first.dt.tz_localize(None).to_numpy("datetime64[us]")
            parsed = _Parsed(local, local - parsed.local, zone)
    elif not others and holds_times_of_day(first):
        parsed = _Parsed(_time_of_day(first, 1).local / np.timedelta64(1, "s"))
    elif np.isnan(as_numbers(first[:50])).mean() > 0.5:
        parsed = _from_text(first, day_first, schema.day_first, has_hour_column=bool(others))
    elif others and holds_years(numbers := as_numbers(first)):
        days, others = _from_year(numbers, others)
        parsed = _Parsed(days)
    else:
        numbers = as_numbers(first)
        # Only a date can be followed by a time of day.
        form = number_format(numbers, "date" if others else str(first.name), schema)
        if others and form == "number":
            raise UserError(f"Column {first.name} is no date or year. Check dataset.time_column.")
        local = numbers if form == "number" else dates.from_numbers(numbers, form)
        parsed = _Parsed(local, time_format=form)
    for column, seconds in zip(others, (3600, 60, 1), strict=False):
        clock = _time_of_day(column, seconds)
        parsed = parsed._replace(local=parsed.local + clock.local)
        if clock.offsets is not None:
            parsed = parsed._replace(offsets=clock.offsets)
    if parsed.offsets is not None and parsed.zone is None:  # forecasts keep the last offset
        latest = pd.Series(parsed.offsets)[pd.Series(parsed.local).argmax()]
        parsed = parsed._replace(zone=timezone(timedelta(seconds=latest.total_seconds())))
    return parsed


def as_numbers(column: pd.Series) -> np.ndarray:
    """Numbers, also from `d_12`, `Q3` and the names of months; NaN for anything else."""
    if column.dtype == np.int64:
        return column.to_numpy()
    if column.dtype.kind in "biuf":
        floats = column.to_numpy(float, na_value=np.nan)
        return np.where(np.isinf(floats), np.nan, floats)
    if column.dtype.kind in "mM":
        return np.full(len(column), np.nan)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    text = _text(pd.Series(distinct))
    numbered = text.str.replace(r"^[^\W\d]{1,7}[ _]?(\d{1,4})$", r"\1", regex=True)
    plain = text.where(text.map(dates.looks_dated).astype(bool), numbered)
    # 202,345 is a whole number, unless another cell shows that the mark is for decimals.
    grouped = plain.str.fullmatch(r"[1-9]\d{0,2}([., ']\d{3})+")
    if (grouped | ~plain.str.fullmatch(r"\d+[.,]\d+")).all():
        plain = plain.mask(grouped, plain.str.replace(r"\D", "", regex=True))
    numbers = pd.to_numeric(plain.str.replace(",", "."), "coerce")
    if numbers.isna().mean() > 0.5:
        numbers = text.map(dates.month_number)
    return as_numbers(numbers.astype(float))[codes]


def holds_years(numbers: np.ndarray) -> bool:
    return bool(((numbers >= 1000) & (numbers < 3000)).mean() > 0.5)


def holds_times_of_day(column: pd.Series) -> bool:
    """Whether the column holds times of day."""
    if column.dtype.kind != "O":
        return column.dtype.kind == "m"
    cells = sample_cells(column)
    return 2 * sum(":" in cell and bool(re.fullmatch(CLOCK, cell)) for cell in cells) > len(cells)


def sample_cells(column: pd.Series) -> list[str]:
    """The text of some evenly spaced cells, without the empty ones."""
    cells = (cell_text(cell) for cell in column.iloc[:: 1 + len(column) // 23].dropna())
    return [cell for cell in cells if cell]


def number_format(numbers: np.ndarray, name: str, schema: TableSchema | None = None) -> str:
    """The key of `dates.NUMBER_FORMATS` that reads nearly all the numbers, else `number`.

    A tie goes to the format of the `schema`, and then to evenly spaced dates.
    """
    earlier = schema.time_format if schema else None
    if earlier == "number":
        return "number"
    numbers = np.unique(numbers[~np.isnan(numbers)])
    numbers = numbers[:: 1 + len(numbers) // 500]
    role, forms = time_role(name), list(dates.NUMBER_FORMATS)
    trained = schema is not None and schema.freq is not None
    if not trained and role in ("step", "hour", "minute", "second"):
        forms = list(dates.UNIX_UNITS)
    elif not (trained or _may_be_days(numbers, name)):
        forms = [form for form in forms if form not in ("excel", "%y%m%d")]
    if role != "quarter" and earlier != "%Y%q":
        forms = [form for form in forms if form != "%Y%q"]
    usual = earlier or ("%G%V" if role == "week" else None)
    ranks = {}
    for form in forms:
        low, high = (1000, 2200) if (form, role) == ("%Y", "year") else dates.NUMBER_FORMATS[form]
        if 10 * len(within := numbers[(numbers >= low) & (numbers < high)]) > 9 * len(numbers):
            read = dates.from_numbers(within, form)
            if 10 * len(read := read[~np.isnat(read)]) > 9 * len(numbers):
                ranks[form] = (len(read), form == usual, _evenness(read) > 0.5)
    return max(ranks, key=ranks.__getitem__, default="number")


def _evenness(times: np.ndarray) -> float:
    """About 1 for evenly spaced times, and near 0 for bunches."""
    steps = np.diff(np.unique(times)).astype(float)
    return float(np.median(steps) / steps.mean()) if len(steps) else 1.0


def _may_be_days(numbers: np.ndarray, name: str) -> bool:
    """Whether the name or the gaps show a spreadsheet's day numbers, and not elapsed seconds."""
    if len(numbers) < 2:
        return False
    gap = float(np.median(np.diff(numbers)))
    if name.casefold() == "ds":  # the usual name of an integer clock too
        return gap < 400 and 32_874 <= numbers[0] <= numbers[-1] < 51_136  # 1990 to 2039
    if mentions_date(name):
        return gap < 400
    decimal = np.allclose(numbers, numbers.round(3), rtol=0, atol=1e-6)
    return not decimal and gap < 1 and np.allclose(numbers * 1440, np.round(numbers * 1440), 0, 0.1)


def _from_year(years: np.ndarray, others: list[pd.Series]) -> tuple[np.ndarray, list[pd.Series]]:
    """The dates that a year and its finer parts give, and the columns left for the time of day."""
    part, role = as_numbers(others[0]), time_role(str(others[0].name))
    if role not in ("half", "quarter", "month", "week", "day", "doy"):
        letter = cell_text(others[0].iloc[0])[:1].lower()
        marked = {"h": "half", "q": "quarter", "w": "week"}.get(letter)
        largest = np.nanmax(part, initial=0)
        role = marked or ("month" if largest <= 13 else "week" if largest <= 53 else "doy")
    builders = {"half": dates.from_halves, "quarter": dates.from_quarters, "week": dates.from_weeks}
    if role in builders:
        return builders[role](years, part), others[1:]
    if role != "month":
        return dates.from_parts(years, 1, 1) + _duration(86_400 * (part - 1)), others[1:]
    return dates.from_parts(years, part, as_numbers(others[1]) if others[1:] else 1), others[2:]


def _time_of_day(column: pd.Series, seconds: int) -> _Parsed:
    """A clock, or a number of hours, minutes or seconds, as timedelta64."""
    if column.dtype.kind == "m":
        return _Parsed(column.to_numpy("timedelta64[us]"))
    numbers = as_numbers(column)
    if np.isnan(numbers).mean() > 0.5:
        starts = _text(column).str.replace(r"^(\d\d?:\d\d)-\d\d?:\d\d$", r"\1", regex=True)
        return _split("0 " + starts)[1]
    largest = np.nanmax(numbers)
    if seconds == 3600 and largest < 1:  # a spreadsheet's share of the day
        numbers = np.round(86_400 * numbers) / 3600
    elif seconds == 3600 and largest > 300:  # 1330 for half past one
        numbers = np.where(numbers % 100 < 60, numbers // 100 + numbers % 100 / 60, np.nan)
    elif seconds == 3600 and largest > 25:  # numbered periods; the day of the clock change has more
        periods = min((48, 96, 144, 288), key=lambda count: abs(count - largest))
        if abs(periods - largest) <= periods / 24:
            numbers = (numbers - (np.nanmin(numbers) > 0)) * 24 / periods
    if np.nanmax(numbers) > (25 if seconds == 3600 else 60):
        raise UserError(
            f"Column {column.name} is no hour, minute or second. Check dataset.time_column."
        )
    return _Parsed(_duration(numbers * seconds))


def _duration(seconds: np.ndarray) -> np.ndarray:
    return np.round(1e6 * seconds).astype("timedelta64[us]")


def _text(column: pd.Series) -> pd.Series:
    return column.astype(str).fillna("").str.normalize("NFKC").str.strip()


def _split(stamps: pd.Series) -> tuple[pd.Series, _Parsed]:
    """The text of each date, and the time of day that follows it."""
    for pattern, replacement in _CLOCK_REWRITES:
        stamps = stamps.str.replace(pattern, replacement, regex=True)
    found = pc.extract_regex(pa.array(stamps), _STAMP)
    fields = pa.table(found.flatten(), found.type.names).to_pandas().fillna("")
    hours, minutes, seconds = (
        fields[name]
        .str.replace(",", ".")
        .replace("", "0")
        .astype("float64[pyarrow]")
        .to_numpy(float)
        for name in "hms"
    )
    half = fields["half"].str.lower()
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "p"))
    valid = (hours <= 24) & (minutes < 60) & (seconds < 61)
    valid &= ~fields["date"].str.startswith("0 ").to_numpy(bool)  # a clock column's other text
    clock = _duration(np.where(valid, 3600 * hours + 60 * minutes + seconds, np.nan))
    codes, zones = pd.factorize(fields["zone"])
    offsets = _duration(np.array([60 * _offset(zone) for zone in zones]))[codes]
    return fields["date"], _Parsed(clock, offsets if any(zones) else None)


def _offset(zone: str) -> float:
    """Minutes east of UTC; NaN without a zone."""
    if not (found := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone)):
        return _ZONES.get(zone, 0) if zone else np.nan
    minutes = 60 * int(found[2]) + int(found[3] or 0)
    return -minutes if found[1] == "-" else minutes


def _from_text(
    column: pd.Series, given: bool | None, trained: bool | None, *, has_hour_column: bool
) -> _Parsed:
    """Parse dates in text. `given` and `trained` say whether the day comes first, if known."""
    text, clock = _split(_text(column))
    codes, spellings = pd.factorize(text)
    by_order = dates.from_text(spellings.tolist())
    readings = {order: days[codes] + clock.local for order, days in by_order.items()}
    order = None
    if None not in readings:
        order = (
            given
            if given is not None
            else _day_comes_first(readings, trained, text, has_hour_column)
        )
    return clock._replace(local=readings[order], day_first=order)


def _day_comes_first(
    readings: dict[bool | None, np.ndarray],
    trained: bool | None,
    text: pd.Series,
    has_hour_column: bool,
) -> bool:
    """Choose the reading with more valid dates, then that with more evenly spaced ones."""
    day, month = (readings[order][~np.isnat(readings[order])] for order in (True, False))
    if len(day) != len(month):
        return len(day) > len(month)
    if np.array_equal(day, month):
        return bool(trained)

    # Read the wrong way, consecutive days fall a month apart, and months into bunches of days.
    by_day, by_month = _evenness(day), _evenness(month)
    if max(by_day, by_month) > 2 * min(by_day, by_month):
        return by_day > by_month
    if has_hour_column and max(np.ptp(day), np.ptp(month)) > 10 * min(np.ptp(day), np.ptp(month)):
        return bool(np.ptp(day) < np.ptp(month))
    if trained is None:
        example = text.iloc[int((np.abs(readings[True] - readings[False]) > 0).argmax())]
        raise UserError(
            f"The dates, such as {example}, make as much sense day first as month first. "
            "Set dataset.day_first=true or false."
        )
    return trained


def require_plausible(times: Times, rows: pd.Index) -> None:
    """Refuse a few dates that lie far from all the others, as a mistyped year does."""
    local = times.local
    if not times.dated or len(local) < 6 or local[-1] - local[0] < np.timedelta64(300, "D"):
        return
    days = np.unique(local.astype("datetime64[D]"))
    gaps = np.diff(days).astype(np.int64)
    typical = np.median(np.diff(local)) / np.timedelta64(1, "D")
    far = np.flatnonzero(gaps > max(300, 50 * typical))
    for cut in (*far[-1:], *far[:1]):
        late = 2 * (cut + 1) >= len(days)
        odd = np.flatnonzero((local >= days[cut + 1]) == late)
        if (len(days) - cut - 1 if late else cut + 1) <= 3 and 5 * len(odd) < len(local):
            row = rows[int((times.codes == odd[0]).argmax())]
            raise UserError(
                f"Data row {row + 1} has the time {times.shown(odd[0])}, "
                f"{gaps[cut] / 365.25:.0f} year(s) {'after' if late else 'before'} the other "
                "rows. Correct the year, or delete the row."
            )


def require_one_day_order(times: Times, rows: pd.Index) -> None:
    """Refuse dates that are only in order once those up to the 12th swap their day and month.

    A spreadsheet does that to dates of another locale, and leaves the later days as they are.
    """
    codes = times.codes[:_ROWS_TO_CHECK]
    if not times.dated or (codes[1:] >= codes[:-1]).all():
        return
    first_rows = np.sort(np.unique(times.local.astype("M8[D]")[codes], return_index=True)[1])
    days = pd.DatetimeIndex(times.local[codes[first_rows]]).normalize()
    swapped = dates.from_parts(*(part.to_numpy() for part in (days.year, days.day, days.month)))
    mended = np.where(days.day <= 12, swapped, days)
    if len(days) > 12 and dates.in_order(mended) and not dates.in_order(days.to_numpy()):
        row = first_rows[(mended != days).argmax()]
        raise UserError(
            "Dates up to the 12th have their day and month swapped, first in data row "
            f"{rows[row] + 1} ({times.shown(codes[row])}). A spreadsheet does that to dates of "
            "another locale. Export the file again from its source."
        )
