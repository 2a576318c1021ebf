"""Atomic writes, checksums, and text that is safe in a spreadsheet."""

import hashlib
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from pandas import DataFrame


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file, and rename it to `path` once it is complete."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with scratch.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def file_checksum(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running `text` as a formula. A negative number is none."""
    is_formula = text.startswith(tuple("=+-@\t\r")) and not re.fullmatch(r"-[\d.]+", text)
    return f"'{text}" if is_formula else text


def spreadsheet_table(frame: "DataFrame") -> "DataFrame":
    """Apply `spreadsheet_text` to the names and to all cells of text."""
    import pandas as pd

    frame = frame.rename(columns=spreadsheet_text)
    for place, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O":
            cells = [spreadsheet_text(x) if isinstance(x, str) else x for x in column.tolist()]
            frame.isetitem(place, pd.Series(cells, frame.index, object))  # type: ignore[arg-type]
    return frame


def is_intact_archive(path: Path) -> bool:
    """Whether a zip file, which a checkpoint is, opens and matches all its CRC checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # a damaged header raises errors of many kinds
        return False
