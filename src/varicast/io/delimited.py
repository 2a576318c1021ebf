"""Read delimited text, whatever its separator and whatever stands above or below the table."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from varicast.config.schema import TableOptions
from varicast.errors import UserError
from varicast.io.header import find_header
from varicast.io.numbers import Mark, evident_mark
from varicast.io.sheet import Sheet, distinct_names

SAMPLE_BYTES = 1 << 21
_SAMPLE_ROWS = 200
_MARKS: dict[str | None, Mark] = {"point": ".", "comma": ","}


def _opening_lines(data: bytes, encoding: str) -> list[str]:
    text = bytes(data[:SAMPLE_BYTES]).decode(encoding, "replace").lstrip("\ufeff")
    lines = list(islice(io.StringIO(text, newline=""), _SAMPLE_ROWS + 1))
    return lines[:-1] if len(data) > SAMPLE_BYTES else lines  # the last may be cut


def read_text(data: bytes, encoding: str, options: TableOptions) -> Sheet:
    lines = _opening_lines(data, encoding)
    # Titles and footers would mislead, so the dialect is taken from the middle.
    middle = [line for line in lines[len(lines) // 2 :] if line.strip()][:10]
    dialect = clevercsv.Sniffer().sniff("".join(middle), delimiters=",;\t|")
    if dialect and dialect.delimiter:
        return read_delimited(data, encoding, dialect.delimiter, options)

    # Columns set apart by spaces, or only one.
    text = re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", bytes(data).decode(encoding))
    if middle and len(lines[0].split()) < len(middle[0].split()):  # one name for date and clock
        text = re.sub(r"(\d[-/.]\d+) (\d\d?:\d\d)", r"\1T\2", text)
    spaced = all(len(line.split()) > 1 for line in middle)
    return read_delimited(
        re.sub("[ \t]+", "\t" if spaced else " ", text).encode(), "utf-8", "\t", options
    )


def read_delimited(data: bytes, encoding: str, separator: str, options: TableOptions) -> Sheet:
    reader = csv.reader(_opening_lines(data, encoding), delimiter=separator)
    rows, lines_before = [], [0]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        lines_before.append(reader.line_num)
    header, start = find_header(rows, options.header)
    body = [row for row in rows[start:] if any(row)]
    if not body:
        raise UserError("The file holds no rows of numbers.")
    [(width, _)] = Counter(map(len, body)).most_common(1)
    written = [str(index) for index in range(width)] if header is None else rows[header]
    if any(any(row[len(written) : width]) for row in body):
        raise UserError(
            f"The header has {len(written)} names, and the rows have {width} cells between "
            f"{separator!r}. If decimal commas are the cause, save the file with semicolons."
        )
    names = distinct_names([*written, *[""] * width][:width])

    cells = islice((cell for row in body for cell in row[:50]), 1000)
    mark = _MARKS.get(options.decimal) or evident_mark(cells) or ("." if separator == "," else None)
    source = pa.csv.ReadOptions(
        skip_rows=lines_before[start], column_names=names, encoding=encoding, block_size=1 << 23
    )
    frame, odd = _read_body(data, source, separator, mark, body[0])

    notes = []
    if header is None:
        notes.append("There is no header: the columns are named 0, 1, ...")
    elif any(map(any, rows[header + 1 : start])):
        notes.append(f"Skipped {start - header - 1} line(s) below the header.")
    if header:
        notes.append(f"Skipped {lines_before[header]} line(s) above the header.")
    if odd:
        notes.append(f"Skipped {len(odd)} line(s) of another length, such as {odd[0][:40]!r}.")
    return Sheet(frame, mark, tuple(notes))


def _read_body(
    data: bytes, source: pa.csv.ReadOptions, separator: str, mark: Mark | None, first_row: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The rows, and the lines of another length that were passed over."""
    names, odd = source.column_names, []

    def on_odd_row(row: pa.csv.InvalidRow) -> str:
        odd.append(row.text)
        return "skip"

    # Arrow would turn times with offsets into UTC, and lose the local hour.
    zoned = [
        n
        for n, cell in zip(names, first_row, strict=False)
        if re.search(r":\d\d(\.\d+)? ?([-+]\d|Z)", cell)
    ]
    table = pa.csv.read_csv(
        pa.BufferReader(data),
        source,
        pa.csv.ParseOptions(
            delimiter=separator, invalid_row_handler=on_odd_row, ignore_empty_lines=len(names) > 1
        ),
        # While the mark is in doubt, fractions stay text until their whole column has been seen.
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(zoned, pa.string()), decimal_point=mark or "\1"
        ),
    )
    ending = bytes(data[max(0, len(data) - 2000) :]).decode(source.encoding, "ignore").rstrip()
    for text in odd:
        # Only a footer, a last line that was cut off, or a row without values may go.
        closes = ending.endswith(text.rstrip()) or (text in ending and not re.match(r"\W*\d", text))
        if separator in text and re.search(r"\d", text) and not closes:
            raise UserError(
                f"This row does not have the {len(names)} cells of the others: {text[:80]}"
            )
    return table.to_pandas(date_as_object=False), odd
