"""From a file of any usual kind to a frame with named columns."""

import hashlib
import re
from pathlib import Path

import chardet
import pandas as pd
import pyarrow as pa
from pandas.io.common import get_handle

from varicast.config.schema import TableOptions
from varicast.errors import UserError, describe
from varicast.files import written_whole
from varicast.io.delimited import SAMPLE_BYTES, read_delimited, read_text
from varicast.io.sheet import Sheet, from_frame

LIMIT = 4 * 10**9
"""Bytes, unpacked. Reading takes about four times a file's size in memory."""

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A header is too little text to tell other code pages apart.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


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
            return read_delimited(
                cells.to_csv(header=False, index=False).encode(), "utf-8", ",", options
            )
        # Mapped, a plain file is read with no copy.
        with get_handle(path, "rb", compression="infer", is_text=False) as handles:
            packed = handles.compression["method"]
            data = (
                handles.handle.read(LIMIT + 1) if packed else pa.memory_map(str(path)).read_buffer()
            )
        require_within_limit(path, len(data))
        found = chardet.detect(bytes(data[:SAMPLE_BYTES]), include_encodings=_ENCODINGS)
        return read_text(data, options.encoding or found["encoding"] or "utf-8", options)
    except UserError:
        raise
    except Exception as error:  # every format's library has errors of its own
        reason = (
            error.strerror if isinstance(error, OSError) and error.strerror else describe(error)
        )
        raise UserError(f"Cannot read {path}: {reason[:300]}") from None


def save_frame(frame: pd.DataFrame, folder: Path) -> Path:
    """Write `frame` as Parquet, under a name that its contents decide."""
    frame = from_frame(frame).frame
    mixed = [name for name, kind in frame.dtypes.items() if kind.kind == "O"]
    contents = frame.astype(dict.fromkeys(mixed, "string")).to_parquet()
    path = folder / f"{hashlib.sha256(contents).hexdigest()[:16]}.parquet"
    folder.mkdir(parents=True, exist_ok=True)
    if not path.exists():  # another sweep may be reading it
        with written_whole(path) as file:
            file.write(contents)
    return path
