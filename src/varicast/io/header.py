"""Find the header and the first row of data among a file's opening rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise, zip_longest
from typing import NamedTuple

from varicast.config.schema import TableOptions
from varicast.errors import UserError
from varicast.io.dates import looks_dated
from varicast.io.melting import find_periods
from varicast.io.numbers import MISSING

Row = Sequence[str]

SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[^\w]*\d[\d\W]*(e[-+]?\d+)?", re.I)
_WITH_UNIT = re.compile(r"(\W|[A-Z]{3} )?[-\d.,]*\d ?\D{1,6}")


class Header(NamedTuple):
    names: list[str]
    """As written, one for each cell of a row of data."""
    start: int
    """The index of the first row of data."""
    notes: list[str]


def find_header(rows: Sequence[Row], options: TableOptions, join_header: bool) -> Header:
    header, start = _locate(rows, options.header)
    body = [row for row in rows[start:] if any(row)]
    if not body:
        raise UserError("The file holds no rows of numbers.")
    [(width, _)] = Counter(map(len, body)).most_common(1)
    if header is None:
        records = [row for row in rows[:start] if sum(map(bool, row)) > 3 and row[0].isdecimal()]
        if records and options.header is None:
            raise UserError(
                "The file has no header, and its lines are records of different kinds, such as "
                f"{','.join(records[0])[:40]}. Save one table, with a header."
            )
        notes = ["There is no header: the columns are named 0, 1, ..."]
        return Header([str(index) for index in range(width)], start, notes)
    if any(any(row[len(rows[header]) : width]) for row in body):
        raise UserError(
            f"The header has {len(rows[header])} names, and the rows have {width} cells. "
            "If decimal commas are the cause, save the file with semicolons."
        )

    above = [[*row, *[""] * width][:width] for row in rows[:start]]
    names, first, last = above[header], header, header
    if join_header:
        names[0] = re.sub(r"^#\s*(?=\w)", "", names[0])
        names, first, last = _joined_names(above, header, body[0])
    notes = [f"Skipped {first} line(s) above the header."] if first else []
    if any(map(any, above[last + 1 :])):
        notes.append(f"Skipped {start - last - 1} line(s) below the header.")
    return Header(names, start, notes)


def _joined_names(above: list[list[str]], header: int, data: Row) -> tuple[list[str], int, int]:
    """The names, and their first and last row. Two rows are joined where one repeats names."""
    used = [index for index, cell in enumerate(data[: len(above[header])]) if index and cell]

    def tells_apart(names: Row) -> bool:
        return len({names[index] for index in used} - {""}) == len(used)

    names, first, last = above[header], header, header
    tops = [] if tells_apart(names) else [header, header - 1]
    for top in tops:
        if 0 <= top < len(above) - 1 and any(above[top][1:]) and any(above[top + 1][1:]):
            # A merged cell has its text in its first column only.
            groups = list(accumulate(above[top], _or_left))
            pairs = zip(groups, above[top], above[top + 1], strict=True)
            joined = [
                f"{group} {low}".strip()
                if low and (top < header or groups.count(group) > 1)
                else own
                for group, own, low in pairs
            ]
            if tells_apart(joined):
                names, first, last = joined, top, top + 1
                break
    # pandas writes the name of the index on a line of its own.
    if len(above) - 1 > last and len(above) > 2 and above[-1][0] and not any(above[-1][1:]):
        names, last = [above[-1][0], *names[1:]], len(above) - 1
    return names, first, last


def _or_left(left: str, cell: str) -> str:
    return cell or left


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _WITH_UNIT.fullmatch(cell)) or looks_dated(cell)


def _mostly(test: Callable[[str], bool], cells: Row) -> bool:
    cells = cells[:: 1 + len(cells) // 15]
    return 2 * sum(map(test, cells)) > len(cells)


def _holds_periods(row: Row) -> bool:
    """Whether the row names periods in a way that could be taken for values."""
    if len(row) < 4 or not _mostly(_is_value, row) or not (periods := find_periods(row)):
        return False
    return bool(periods.role) or (len(periods.labels) >= 12 and not _is_value(row[0]))


def _locate(rows: Sequence[Row], has_header: bool | None) -> tuple[int | None, int]:
    """The index of the header, if there is one, and that of the first row of data."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    lower = [rows[index] for index in filled[len(filled) // 2 :]]
    columns = [[cell for cell in cells if cell] for cells in zip_longest(*lower)]

    value_columns = [i for i, cells in enumerate(columns) if _mostly(_is_value, cells)]
    date_columns = [i for i in value_columns if _mostly(looks_dated, columns[i])]
    # Periods across the columns look like data, but no row below holds periods too.
    if has_header is not False:
        for index, below in pairwise(filled[:12]):
            if _holds_periods(rows[index]) and not _holds_periods(rows[below]):
                return index, index + 1

    def is_data(row: Row) -> bool:
        """Whether the row has a date, or in a table without dates mostly values."""
        cells = [row[i] if i < len(row) else "" for i in date_columns[:1] or value_columns]
        present = [cell for cell in cells if cell.casefold() not in MISSING]
        return (
            2 * sum(map(_is_value, present)) > len(present)
            if present
            else not date_columns and any(cells)
        )

    def has_values(row: Row) -> bool:
        present = [
            row[i] for i in value_columns if i < len(row) and row[i].casefold() not in MISSING
        ]
        return sum(map(_is_value, present)) >= max(1, len(present) / 2)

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

    def header_rank(index: int) -> tuple[bool, bool, bool, int]:
        """A sort key. Titles fill few cells, metadata stands apart, and units repeat."""
        row, names = rows[index], set(rows[index]) - {""}
        filled_cells = sum(map(bool, row)) if len(names) > 1 else len(names)
        enough = filled_cells >= max(len(value_columns) / 2, min(2, len(value_columns)))
        adjoins = all(any(later) for later in rows[index : above[-1]])
        return enough, adjoins, len(row) == len(columns), sum(not _is_value(name) for name in names)

    # Beside two columns, a line of metadata is as full as the header, which then comes last.
    header = max(above if len(columns) > 2 else reversed(above), key=header_rank, default=None)
    if header is not None and header_rank(header)[0]:
        # A first row with a broken time is still data, for the reader to complain of.
        return header, next((i for i in above if i > header and has_values(rows[i])), start)
    if start < len(rows) and (
        has_header or (not date_columns and _numbers_are_names(rows[start], columns))
    ):
        return start, start + 1
    return header if has_header else None, start


def _numbers_are_names(row: Row, columns: Sequence[Row]) -> bool:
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
