"""Find the header and the first row of data among a file's opening rows."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from varicast.data.tables.numbers import MISSING

Row = Sequence[str]

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = "|".join(MONTHS)
_DATE = re.compile(
    rf"\d+[-/.:年]\d+[-/.:月]\d|\d{{4}}[-/ ]?[QWM]\d|\d{{4}}-\d\d|({_MONTH})\w*\W+\d", re.I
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

    # Data begins where three rows of it follow one another: a title may hold a number too.
    runs = (filled[place : place + 3] for place in range(len(filled)))
    start = next((run[0] for run in runs if all(is_data(rows[i]) for i in run)), len(rows))
    above = [index for index in filled if index < start]
    if has_header is False or (not above and start == len(rows)):
        return None, start

    # Titles fill few cells, and a line of units repeats itself.
    def distinct(index: int) -> int:
        return len(set(rows[index]) - {""})

    # Beside two columns, a line of metadata is as full as the header, which then comes last.
    header = max(above if len(columns) > 2 else reversed(above), key=distinct, default=None)
    if (
        header is not None
        and 2 * distinct(header) >= len(valued)
        and distinct(header) >= min(2, len(valued))
    ):
        return header, start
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
