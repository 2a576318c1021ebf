"""Write forecasts atomically, a batch at a time."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from varicast.errors import UserError
from varicast.files import atomic_write, spreadsheet_table, spreadsheet_text
from varicast.runs.folder import RunFolder

if TYPE_CHECKING:
    from torch import Tensor

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}


@contextmanager
def writing(path: Path) -> Iterator[ExitStack]:
    """Make the folder of `path`, and turn a failure to write into a `UserError`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            yield stack
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from None


def json_rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """An object per row, with ISO 8601 times and null for NaN. `to_json` would drop digits."""
    if not frame.columns.is_unique:
        raise UserError("Cannot write JSON: two columns share a name. Use .csv.")
    dates = frame.select_dtypes(["datetime", "datetimetz"])
    frame = frame.assign(**{str(k): x.map(pd.Timestamp.isoformat) for k, x in dates.items()})
    known = frame.notna() & ~frame.isin([np.inf, -np.inf])
    return frame.astype(object).where(known, None).to_dict("records")  # type: ignore[return-value]


def json_lines(frame: pd.DataFrame) -> str:
    """The items of a JSON array, a line each."""
    return ",\n".join(map(json.dumps, json_rows(frame)))


def _is_earlier_output(path: Path, frame: pd.DataFrame, horizon: int | None, ids: int) -> bool:
    """Whether the file has the frame's columns, bounds aside, and at most `horizon` rows an id."""

    def names(columns: Iterable[str]) -> list[str]:
        return [spreadsheet_text(x) for x in columns if not re.search(r"_(lo|hi)[\d.]+$", x)]

    try:
        if path.suffix.lower() == ".parquet":
            header = pa.parquet.read_schema(path).names
            read = partial(pd.read_parquet, path, columns=header[: ids + 1])
        elif path.suffix.lower() == ".json":
            read = partial(pd.read_json, path, orient="records", dtype=False)
            header = list(map(str, read().columns))
        else:
            separator = _SEPARATORS[path.suffix.lower()]
            options: Any = {"sep": separator, "dtype": str, "na_filter": False}
            header = pd.read_csv(path, header=None, nrows=1, **options).iloc[0].tolist()
            read = partial(pd.read_csv, path, usecols=range(ids + 1), **options)
        if names(header) != names(frame.columns):
            return False
        if horizon is None:
            return True
        labels = read().iloc[:, :ids]
        return bool((labels.value_counts() <= horizon).all()) if ids else len(labels) <= horizon
    except ValueError:  # it is no such table, or is empty
        return path.stat().st_size == 0


@contextmanager
def table_writer(
    path: Path, *, force: bool = False, horizon: int | None = None, ids: int = 0
) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that appends a frame to a CSV, JSON or Parquet file.

    Without `force`, only an earlier output is replaced. The first `ids` columns name the series.
    """
    kind = path.suffix.lower()
    if kind not in (*_SEPARATORS, ".parquet", ".json"):
        raise UserError(f"Cannot write {path}: name a .csv, .tsv, .json or .parquet file.")
    with writing(path) as stack:
        file = stack.enter_context(atomic_write(path))
        parquet = None

        def write(frame: pd.DataFrame) -> None:
            nonlocal parquet
            first = parquet is None and not file.tell()
            replaces = first and path.is_file()
            if replaces and not (force or _is_earlier_output(path, frame, horizon, ids)):
                raise _not_replaced(path, "file")
            if kind == ".parquet":
                if not frame.columns.is_unique:
                    raise UserError(f"Cannot write {path}: two columns share a name. Use .csv.")
                table = pa.Table.from_pandas(frame, preserve_index=False)
                if parquet is None:
                    parquet = stack.enter_context(pa.parquet.ParquetWriter(file, table.schema))
                parquet.write_table(table)
            elif kind == ".json":
                file.write((("[\n" if first else ",\n") + json_lines(frame)).encode())
            else:
                text = spreadsheet_table(frame).to_csv(
                    sep=_SEPARATORS[kind], index=False, header=first
                )
                file.write(text.encode())

        yield write
        if kind == ".json":
            file.write(b"\n]\n")


@contextmanager
def array_writer(
    folder: Path, shape: tuple[int, int, int], *, force: bool = False
) -> "Iterator[Callable[[Tensor, Tensor], None]]":
    """Append to `pred.npy` and `true.npy`. A memory map would keep its pages resident.

    Without `force`, only an earlier output is replaced. Other programs use the same names and
    shapes, so a hidden file lists the sizes and times of ours.
    """
    paths, ours = RunFolder(folder).predictions, folder / ".varicast-arrays"
    with writing(paths[0]) as stack:
        earlier = ours.read_text().splitlines() if ours.is_file() else []
        for path in paths:
            if path.is_file() and not force and _stamp(path) not in earlier:
                raise _not_replaced(path, "folder")
        files = [stack.enter_context(atomic_write(path)) for path in paths]
        for file in files:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )

        def write(forecast: "Tensor", truth: "Tensor") -> None:
            for file, values in zip(files, (forecast, truth), strict=True):
                file.write(np.ascontiguousarray(values.cpu().numpy(), "<f4").data)

        yield write
        stack.close()
        ours.write_text("\n".join(map(_stamp, paths)))


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{path.name} {status.st_size} {status.st_mtime_ns}"


def _not_replaced(path: Path, other: str) -> UserError:
    return UserError(
        f"{path} exists, and is not an earlier forecast of this kind. Name another {other}, or "
        "add --force to replace it."
    )
