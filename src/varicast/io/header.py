"""Find the header and the first row of data among a file's opening rows."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from varicast.io.numbers import MISSING

Row = Sequence[str]

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NAME = (
    r"(?<![a-z])(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])"
)
_DATE = re.compile(
    r"\d+[-/.:年]\d+[-/.:月]\d|\d{4}[-/ ]?[QWM]\d|^Q\d\W*\d{4}|\d{4}[-/]\d\d|^\d\d?/\d{4}$|\d{8}T\d"
    rf"|{MONTH_NAME}\W*\d|\d\W*{MONTH_NAME}",
    re.I,
)
_NUMBER = re.compile(r"[^\w]*\d[\d\W]*(e[-+]?\d+)?", re.I)


def looks_dated(cell: str) -> bool:
    return _DATE.search(cell) is not None


def _is_value(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None or looks_dated(cell)


def find_header(rows: Sequence[Row], has_header: bool | None) -> tuple[int | None, int]:
    """The index of the header, if there is one, and that of the first row of data."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    lower = [rows[index] for index in filled[len(filled) // 2 :]]
    columns = [[cell for cell in cells if cell] for cells in zip_longest(*lower)]

    def mostly(test: re.Pattern[str]) -> list[int]:
        return [
            i
            for i, cells in enumerate(columns)
            if 2 * sum(bool(test.search(c)) for c in cells) > len(cells)
        ]

    valued = [i for i, cells in enumerate(columns) if 2 * sum(map(_is_value, cells)) > len(cells)]
    dated = [i for i in mostly(_DATE) if i in valued]

    def is_data(row: Row) -> bool:
        cells = [row[i] if i < len(row) else "" for i in dated[:1] or valued]
        known = [cell for cell in cells if cell.casefold() not in MISSING]
        return 2 * sum(map(_is_value, known)) > len(known) if known else not dated and any(cells)

    def has_values(row: Row) -> bool:
        known = [row[i] for i in valued if i < len(row) and row[i].casefold() not in MISSING]
        return sum(map(_is_value, known)) >= max(1, len(known) / 2)

    # A title may hold a number or a date, but no further values follow it.
    runs = (filled[place : place + 3] for place in range(len(filled)))
    start = next(
        (
            first
            for first, *later in runs
            if is_data(rows[first]) and all(is_data(rows[i]) or has_values(rows[i]) for i in later)
        ),
        len(rows),
    )
    above = [index for index in filled if index < start]
    if has_header is False or (not above and start == len(rows)):
        return None, start

    def likeness(index: int) -> tuple[bool, bool, bool, int]:
        """Titles fill few cells, metadata stands apart or has another width, and units repeat."""
        row, names = rows[index], set(rows[index]) - {""}
        enough = len(names) >= max(len(valued) / 2, min(2, len(valued)))
        adjoins = all(any(later) for later in rows[index : above[-1]])
        return enough, adjoins, len(row) == len(columns), sum(not _is_value(name) for name in names)

    # Beside two columns, a line of metadata is as full as the header, which then comes last.
    header = max(above if len(columns) > 2 else reversed(above), key=likeness, default=None)
    if header is not None and likeness(header)[0]:
        # A first row with a broken time is still data, for the reader to complain of.
        return header, next((i for i in above if i > header and has_values(rows[i])), start)
    if start < len(rows) and (has_header or (not dated and _are_ids(rows[start], columns))):
        return start, start + 1
    return header if has_header else None, start


def _are_ids(row: Row, columns: Sequence[Row]) -> bool:
    """Whether whole numbers are names: 0, 1, 2, ..., or far longer than anything below them."""
    names = [cell for cell in row if cell]
    if len(names) < 2 or len(set(names)) < len(names) or not all(map(str.isdecimal, names)):
        return False
    fractional = all(any(not cell.isdecimal() for cell in cells) for cells in columns[1:] if cells)
    counting = [int(name) - int(names[0]) for name in names] == list(range(len(names)))
    digits = (max((len(re.split("[.,]", c)[0]) for c in cells), default=0) for cells in columns)
    return (counting and fractional) or all(
        len(n) > d + 1 for n, d in zip(names, digits, strict=False)
    )
