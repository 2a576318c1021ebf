"""Open compressed files, and refuse those that would unpack past the size limit."""

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet

from varicast.errors import UserError, listed

LIMIT = 4 * 10**9
"""Bytes, unpacked. Reading takes about three times a file's size in memory."""

_CODECS: dict[str, Any] = {
    **{".gz": gzip.open, ".tgz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open},
    ".zst": lambda file: pa.CompressedInputStream(file, "zstd"),
}


def require_within_limit(path: Path, size: float) -> None:
    if size > LIMIT:
        raise UserError(
            f"{path} holds more than {LIMIT // 10**9} GB, the most that varicast reads. "
            "Cut it to the rows and columns that you need."
        )


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """A stream of the file's contents, or of the one file in an archive."""
    suffix = path.suffix.lower()
    with ExitStack() as stack:
        file: Any = stack.enter_context(pa.OSFile(str(path)))
        if suffix in _CODECS:
            file = stack.enter_context(_CODECS[suffix](file))
        if suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(file))
            names = [name for name in archive.namelist() if _is_content(name)]
            if len(names) != 1:
                raise UserError(f"{path} holds {listed(names) or 'nothing'}. Unpack one table.")
            file = stack.enter_context(archive.open(names[0]))
        elif re.search(r"\.(tgz|tar(\.\w+)?)$", path.name.lower()):
            tar = stack.enter_context(tarfile.open(fileobj=file))
            members = [member for member in tar if member.isfile() and _is_content(member.name)]
            if len(members) != 1:
                raise UserError(f"{path} holds {len(members)} files. Unpack one table.")
            file = tar.extractfile(members[0])
        yield file


def _is_content(name: str) -> bool:
    return not name.endswith("/") and not PurePath(name).name.startswith(".")


def check_size(path: Path) -> None:
    """Refuse a file that is past the limit, or unpacks past it, without holding its contents."""
    size, suffix = path.stat().st_size, path.suffix.lower()
    require_within_limit(path, size)
    if suffix in _CODECS:
        with path.open("rb") as packed, _CODECS[suffix](packed) as file:
            done = 0
            while chunk := len(file.read(1 << 22)):
                done += chunk
                # Once enough is unpacked, its ratio tells of a file that is well past the limit.
                expected = done * size / packed.tell() / 1.15 if done > LIMIT / 8 else 0
                require_within_limit(path, max(done, expected))
    elif suffix in (".parquet", ".pq"):
        metadata = pa.parquet.read_metadata(path)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = (group.column(i) for group in groups for i in range(group.num_columns))
        # Runs of one value take no room in the file, and eight bytes a cell in memory.
        sizes = (max(8 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
        require_within_limit(path, sum(sizes))
    elif zipfile.is_zipfile(path):  # workbooks are zip files too
        with zipfile.ZipFile(path) as archive:
            require_within_limit(path, sum(member.file_size for member in archive.infolist()))
            for name in archive.namelist():
                if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                    with archive.open(name) as sheet:
                        require_within_limit(path, 8 * _cells_spanned(sheet.read(4096)))


def _cells_spanned(opening: bytes) -> int:
    """The cells of a sheet's whole rectangle, which is read however few of them are filled."""
    if not (found := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', opening)):
        return 0
    columns = sum((letter - 64) * 26**power for power, letter in enumerate(found[1][::-1]))
    return columns * int(found[2])
