"""From a file of any usual kind to a frame with named columns."""

import csv
import hashlib
import io
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import chardet
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pandas.io.common import get_handle

from varicast.config.schema import TableOptions
from varicast.data.tables.header import find_header
from varicast.data.tables.numbers import Mark, evident_mark
from varicast.errors import UserError, describe
from varicast.runs.files import written_whole

LIMIT = 4 * 10**9
"""Bytes, unpacked. Reading takes about four times a file's size in memory."""

_SAMPLE_BYTES, _SAMPLE_ROWS = 1 << 21, 200
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A header is too little text to tell other code pages apart.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_MARKS: dict[str | None, Mark] = {"point": ".", "comma": ","}


class Sheet(NamedTuple):
    frame: pd.DataFrame
    mark: Mark | None = "."
    """The decimal mark of the numbers that are still text, where it is known."""
    notes: tuple[str, ...] = ()


def require_within_limit(path: Path, size: int) -> None:
    if size > LIMIT:
        raise UserError(
            f"{path} holds more than {LIMIT // 10**9} GB, the most that varicast reads. "
            "Cut it to the rows and columns that you need."
        )


def open_sheet(path: Path, options: TableOptions) -> Sheet:
    try:
        require_within_limit(path, path.stat().st_size)
        if path.suffix.lower() in (".parquet", ".pq"):
            return from_frame(pd.read_parquet(path))
        if path.suffix.lower() in _WORKBOOKS:
            cells = pd.read_excel(
                path, options.sheet, header=None, dtype=object, engine="calamine", na_filter=False
            )
            # A fourth decimal keeps a true 1.125 from being taken for thousands.
            cells = cells.map(
                lambda x: f"{x}0" if isinstance(x, float) and re.search(r"\.\d{3}$", str(x)) else x
            )
            return _parse(cells.to_csv(header=False, index=False).encode(), "utf-8", options, ",")
        # Mapped, a plain file is read with no copy.
        with get_handle(path, "rb", compression="infer", is_text=False) as handles:
            packed = handles.compression["method"]
            data = (
                handles.handle.read(LIMIT + 1) if packed else pa.memory_map(str(path)).read_buffer()
            )
        require_within_limit(path, len(data))
        found = chardet.detect(bytes(data[:_SAMPLE_BYTES]), include_encodings=_ENCODINGS)
        return _parse(data, options.encoding or found["encoding"] or "utf-8", options, None)
    except UserError:
        raise
    except Exception as error:  # every format's library has errors of its own
        reason = (
            error.strerror if isinstance(error, OSError) and error.strerror else describe(error)
        )
        raise UserError(f"Cannot read {path}: {reason[:300]}") from None


def from_frame(frame: pd.DataFrame) -> Sheet:
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    if not pd.api.types.is_numeric_dtype(frame.index) or any(frame.index.names):
        frame = frame.reset_index(
            names=[name or "index" for name in frame.index.names], allow_duplicates=True
        )
    frame = frame.reset_index(drop=True)
    if (names := _distinct(map(str, frame.columns.tolist()))) != frame.columns.tolist():
        frame.columns = pd.Index(names)
    return Sheet(frame)


def save_frame(frame: pd.DataFrame, folder: Path) -> Path:
    """Write `frame` as Parquet, under a name that its contents decide."""
    frame = from_frame(frame).frame
    mixed = [name for name, kind in frame.dtypes.items() if kind.kind == "O"]
    contents = frame.astype(dict.fromkeys(mixed, "string")).to_parquet()
    path = folder / f"{hashlib.sha256(contents).hexdigest()[:16]}.parquet"
    folder.mkdir(parents=True, exist_ok=True)
    with written_whole(path) as file:
        file.write(contents)
    return path


def _distinct(names: Iterable[str]) -> list[str]:
    seen: Counter[str] = Counter()
    result = []
    for index, written in enumerate(names):
        name = " ".join(written.split()) or f"Unnamed: {index}"
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return result


def _parse(data: bytes, encoding: str, options: TableOptions, separator: str | None) -> Sheet:
    lines = list(io.StringIO(bytes(data[:_SAMPLE_BYTES]).decode(encoding, "replace"), newline=""))
    lines = lines[: -1 if len(data) > _SAMPLE_BYTES else None][: _SAMPLE_ROWS + 1]
    if separator is None:
        # Titles and footers would mislead, so the dialect is taken from the middle.
        middle = [line for line in lines[len(lines) // 2 :] if line.strip()][:10]
        dialect = clevercsv.Sniffer().sniff("".join(middle), delimiters=",;\t|")
        separator = dialect.delimiter if dialect else ""
    if not separator:  # columns set apart by spaces, or only one
        text = re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", bytes(data).decode(encoding))
        shorter_header = bool(middle) and len(lines[0].split()) < len(middle[0].split())
        text = re.sub(r"(\d[-/.]\d+) (\d\d?:\d\d)", r"\1T\2", text) if shorter_header else text
        spaced = len(middle) > 0 and all(len(line.split()) > 1 for line in middle)
        return _parse(
            re.sub("[ \t]+", "\t" if spaced else " ", text).encode(), "utf-8", options, "\t"
        )

    reader = csv.reader((line.lstrip("\ufeff") for line in lines), delimiter=separator)
    rows, ends = [], [0]
    for row in islice(reader, _SAMPLE_ROWS):
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
    header, start = find_header(rows, options.header)
    body = [row for row in rows[start:] if any(row)]
    if not body:
        raise UserError("The file holds no rows of numbers.")
    [(width, _)] = Counter(map(len, body)).most_common(1)
    written = [str(index) for index in range(width)] if header is None else rows[header]
    if len(written) < width and any(any(row[len(written) :]) for row in body):
        raise UserError(
            f"The header has {len(written)} names, and the rows have {width} cells between "
            f"{separator!r}. If decimal commas are the cause, save the file with semicolons."
        )
    names = _distinct([*written, *[""] * width][:width])

    cells = (cell for row in body for cell in row[:50])
    mark = (
        _MARKS.get(options.decimal)
        or evident_mark(islice(cells, 1000))
        or ("." if separator == "," else None)
    )
    # Arrow would turn times with offsets into UTC, and lose the local hour.
    zoned = [
        n
        for n, cell in zip(names, body[0], strict=False)
        if re.search(r":\d\d(\.\d+)? ?([-+]\d|Z)", cell)
    ]
    odd: list[str] = []

    def on_odd_row(row: pa.csv.InvalidRow) -> str:
        odd.append(row.text)
        return "skip"

    # While the mark is in doubt, fractions stay text until their whole column has been seen.
    table = pa.csv.read_csv(
        pa.BufferReader(data),
        pa.csv.ReadOptions(
            skip_rows=ends[start], column_names=names, encoding=encoding, block_size=1 << 23
        ),
        pa.csv.ParseOptions(
            delimiter=separator, invalid_row_handler=on_odd_row, ignore_empty_lines=width > 1
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(zoned, pa.string()), decimal_point=mark or "\1"
        ),
    )
    ending = bytes(data[max(0, len(data) - 2000) :]).decode(encoding, "ignore").rstrip()
    for text in odd:
        # Only a footer, a last line that was cut off, or a row without values may go.
        closes = ending.endswith(text.rstrip()) or (text in ending and not re.match(r"\W*\d", text))
        if separator in text and re.search(r"\d", text) and not closes:
            raise UserError(f"This row does not have the {width} cells of the others: {text[:80]}")
    notes = [f"Skipped {ends[header]} line(s) above the header."] if header else []
    if header is not None and any(map(any, rows[header + 1 : start])):
        notes.append(f"Skipped {start - header - 1} line(s) below the header.")
    notes += ["There is no header: the columns are named 0, 1, ..."] * (header is None)
    notes += (
        [f"Skipped {len(odd)} line(s) of another length, such as {odd[0][:40]!r}."] if odd else []
    )
    return Sheet(
        table.to_pandas(split_blocks=True, self_destruct=True, date_as_object=False),
        mark,
        tuple(notes),
    )
