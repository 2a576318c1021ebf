"""Read delimited text: chardet finds the encoding, CleverCSV the separator, and Arrow parses."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from varicast.config.schema import TableOptions
from varicast.errors import UserError
from varicast.io.compression import unpacked
from varicast.io.header import SAMPLE_ROWS, find_header
from varicast.io.names import is_id_name
from varicast.io.numbers import DECIMAL_MARKS, detect_decimal_mark
from varicast.io.raw_table import RawTable, distinct_names, to_frame

_SAMPLE_BYTES = 1 << 21
# A header is too little text to tell other code pages apart.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_TEXT = pa.dictionary(pa.int32(), pa.string())

Opener = Callable[[], AbstractContextManager[Any]]


def read_text(path: Path, options: TableOptions, join_header: bool) -> RawTable:
    source: Opener = partial(unpacked, path)
    with source() as file:
        opening = file.read(_SAMPLE_BYTES)
    found = chardet.detect(opening, include_encodings=_ENCODINGS)["encoding"]
    encoding = options.encoding or found or "utf-8"
    lines = _lines(opening, encoding)
    # Titles and footers would mislead, so the dialect is taken from the middle.
    middle = [line for line in lines[len(lines) // 2 :] if line.strip()][:10]
    _refuse_quoted_lines(lines[:1] + middle)
    separator = _separator(lines[:1], middle)
    if not separator:  # columns set apart by spaces, or only one
        with source() as file:
            text = _spaces_to_tabs(file.read().decode(encoding), lines, middle).encode()
        source, encoding, separator = partial(pa.BufferReader, text), "utf-8", "\t"
        lines = _lines(text[:_SAMPLE_BYTES], encoding)

    reader = csv.reader(lines, delimiter=separator)
    rows, lines_before = [], [0]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        lines_before.append(reader.line_num)
    header = find_header(rows, options, join_header)
    cells = islice((cell for row in rows[header.start :] for cell in row[:50]), 1000)
    mark = (
        DECIMAL_MARKS.get(options.decimal)
        or detect_decimal_mark(cells)
        or ("." if separator == "," else None)
    )
    names, skipped = distinct_names(header.names), lines_before[header.start]
    # Without a known mark, Arrow is given one that no file has, so that fractions stay text.
    body = _Body(source, encoding, skipped, names, separator, mark or "\1")
    frame, ragged = body.read("".join(lines[skipped:]))
    if ragged:
        header.notes.append(f"Skipped {len(ragged)} line(s) of another length: {ragged[0][:40]!r}.")
    return RawTable(frame, mark, header.notes, cache(body.as_written))


def _refuse_quoted_lines(lines: list[str]) -> None:
    if lines and all(re.fullmatch(r'"([^"]|"")*[,;]([^"]|"")*"\s*', line) for line in lines):
        raise UserError(
            "Each line is wrapped in quotes as a whole, so it is one cell. Split the text into "
            "columns in a spreadsheet, or export the file again."
        )


def _separator(first: list[str], middle: list[str]) -> str:
    """Empty if there is none. The first line helps where it is the header, and not a title."""
    dialect = clevercsv.Sniffer().sniff("".join(middle), delimiters=",;\t|")
    sniffed = dialect.delimiter if dialect else ""
    for candidate in "\t;|":  # commas and spaces within numbers mislead the sniffer
        counts = {line.count(candidate) for line in (first + middle if sniffed else middle)}
        if len(counts) == 1 and 0 not in counts:
            return candidate
    return sniffed or ""


def _lines(opening: bytes, encoding: str) -> list[str]:
    text = opening.decode(encoding, "replace").lstrip("\ufeff")
    lines = list(islice(io.StringIO(text, newline=""), SAMPLE_ROWS + 1))
    return lines[:-1] if len(opening) == _SAMPLE_BYTES else lines  # the last may be cut


def _spaces_to_tabs(text: str, lines: list[str], middle: list[str]) -> str:
    """Put tabs between columns that are set apart by spaces."""
    width = len(middle[0].split()) if middle else 0
    comments = [line for line in lines if line.startswith("#") and len(line.split()) > width / 2]
    if len(comments) > 1 and re.fullmatch(r"[\d\W]+", next(x for x in lines if x[0] != "#")):
        raise UserError(
            "The header is spread over comment lines, so the columns cannot be named. Put one "
            "line of names, without #, above the numbers."
        )
    text = re.sub(r"(?m)^(#(?= ))?[ \t]+|[ \t]+(?=\r?$)", "", text)
    if middle and len(lines[0].split()) < width:  # one name for date and clock
        text = re.sub(r"(\d[-/.]\d+) (\d\d?:\d\d)", r"\1T\2", text)
    return re.sub("[ \t]+", "\t" if all(len(line.split()) > 1 for line in middle) else " ", text)


@dataclass(frozen=True)
class _Body:
    """The rows below the header."""

    source: Opener
    encoding: str
    skipped: int
    names: list[str]
    separator: str
    mark: str

    def read(self, opening: str) -> tuple[pd.DataFrame, list[str]]:
        """The rows, and the lines of another length that were passed over."""
        sample = replace(
            self, source=partial(pa.BufferReader, opening.encode()), encoding="utf-8", skipped=0
        )
        # Left to infer types, Arrow holds the whole text in memory beside the table.
        first, _ = sample._parse()
        types = {name: _column_type(first[name], name) for name in self.names}
        try:
            table, ragged = self._parse(column_types=types)
        except pa.ArrowInvalid:
            zoned = {f.name: _TEXT for f in first.schema if getattr(f.type, "tz", None)}
            table, ragged = self._parse(column_types=zoned, auto_dict_encode=True)
        self._require_no_data_in(ragged)
        return to_frame(table), ragged

    def as_written(self, name: str) -> pd.Series:
        return to_frame(self._parse(column_types={name: _TEXT}, include_columns=[name])[0])[name]

    def _parse(self, **conversion: Any) -> tuple[pa.Table, list[str]]:
        ragged: list[str] = []

        def skip(row: pa.csv.InvalidRow) -> str:
            ragged.append(row.text)
            return "skip"

        reading = pa.csv.ReadOptions(
            skip_rows=self.skipped,
            column_names=self.names,
            encoding=self.encoding,
            block_size=1 << 23,
        )
        parsing = pa.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            invalid_row_handler=skip,
            ignore_empty_lines=len(self.names) > 1,
        )
        converting = pa.csv.ConvertOptions(decimal_point=self.mark, **conversion)
        with self.source() as file:
            return pa.csv.read_csv(file, reading, parsing, converting), ragged

    def _require_no_data_in(self, ragged: list[str]) -> None:
        """Of the lines of another length, only a footer or a cut-off last line may hold numbers."""
        suspects = [text for text in ragged if self.separator in text and re.search(r"\d", text)]
        if not suspects:
            return
        with self.source() as file:
            chunks = deque(iter(partial(file.read, 1 << 20), b""), maxlen=2)
        ending = b"".join(chunks)[-2000:].decode(self.encoding, "ignore").rstrip()
        for text in suspects:
            footer = text in ending and not re.match(r"\W*\d", text)
            if not (footer or ending.endswith(text.rstrip())):
                raise UserError(
                    f"The row {text[:80]!r} does not have the {len(self.names)} cells of the "
                    "others. Add a separator for each empty cell, or quote text that holds one."
                )


def _column_type(column: pa.ChunkedArray, name: str) -> pa.DataType:
    """A type for a whole column, from its first rows."""
    kind = column.type
    if pa.types.is_integer(kind):
        largest = max(abs(number or 0) for number in column[:5].to_pylist())
        if largest > 2**53:
            return kind
        if largest < 10**6 and is_id_name(name):
            return pa.int32()
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind):
        return pa.float64()
    # Arrow would turn times with offsets into UTC, and lose the local hour.
    if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and not kind.tz):
        return pa.timestamp("us")
    return _TEXT
