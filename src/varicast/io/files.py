"""Open a text, Excel or Parquet file as a table with named columns."""

import hashlib
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from varicast.config.schema import TableOptions
from varicast.errors import UserError, describe
from varicast.files import atomic_write
from varicast.io.compression import check_size, require_within_limit
from varicast.io.delimited import read_text
from varicast.io.raw_table import RawTable, from_frame, to_frame
from varicast.io.workbooks import read_workbook

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OTHER_FORMATS = {".tsf", ".ts", ".arff", ".json", ".jsonl", ".xml", ".html", ".pdf", ".nc", ".h5"}


def open_table(path: Path, options: TableOptions, *, join_header: bool = True) -> RawTable:
    """`join_header` lets a header of two rows name the columns together."""
    suffix = path.suffix.lower()
    try:
        if not path.stat().st_size:
            raise UserError(f"{path} is empty: it has 0 bytes. Save or download it again.")
        if suffix in _OTHER_FORMATS:
            raise UserError(
                f"{path}: the {suffix} format is not read. Save it as CSV, Excel or Parquet, "
                "with a row per series and time."
            )
        check_size(path)
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        reader = read_workbook if suffix in _WORKBOOKS else read_text
        return reader(path, options, join_header)
    except UserError:
        raise
    except Exception as error:  # every format's library has errors of its own
        reason = (
            error.strerror if isinstance(error, OSError) and error.strerror else describe(error)
        )
        raise UserError(f"Cannot read {path}: {reason[:300]}") from None


def _read_parquet(path: Path) -> RawTable:
    # As dictionaries, ids take a few bytes a row, however long they are.
    names = pa.parquet.read_schema(path).names
    with pa.parquet.ParquetFile(path, read_dictionary=names) as file:
        table = file.read()
    require_within_limit(path, sum(map(_text_bytes, table.columns)))
    return from_frame(to_frame(table))


def _text_bytes(column: pa.ChunkedArray) -> int:
    """The size of a dictionary's text once it is written out, which the metadata does not tell."""
    if not pa.types.is_dictionary(column.type) or pa.types.is_primitive(column.type.value_type):
        return 0
    sizes = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in column.chunks)
    return sum(pc.sum(size).as_py() or 0 for size in sizes)


def save_frame(frame: pd.DataFrame, folder: Path) -> Path:
    """Write `frame` as Parquet, named after the checksum of its contents."""
    frame = from_frame(frame).frame
    mixed = [name for name, kind in frame.dtypes.items() if kind.kind == "O" and kind != "category"]
    contents = frame.astype(dict.fromkeys(mixed, "string")).to_parquet()
    path = folder / f"{hashlib.sha256(contents).hexdigest()[:16]}.parquet"
    folder.mkdir(parents=True, exist_ok=True)
    if not path.exists():  # another sweep may be reading it
        with atomic_write(path) as file:
            file.write(contents)
    return path
