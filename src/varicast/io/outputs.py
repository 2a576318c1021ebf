"""Write forecasts, a part at a time. A file takes its name only when it is whole."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from pandas.api.types import is_string_dtype
from torch import Tensor

from varicast.errors import UserError
from varicast.files import spreadsheet_text, written_whole
from varicast.runs.folder import RunFolder

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}


@contextmanager
def writing(path: Path) -> Iterator[ExitStack]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            yield stack
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from None


def _as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep a spreadsheet from running names and ids as formulas. Negative numbers are none."""
    frame = frame.rename(columns=spreadsheet_text)
    for place in [i for i, kind in enumerate(frame.dtypes) if is_string_dtype(kind)]:
        ids = frame.iloc[:, place]
        odd = {x: spreadsheet_text(x) for x in ids.unique() if not re.fullmatch(r"-[\d.]+", x)}
        frame.isetitem(place, ids.map(odd).fillna(ids).array)
    return frame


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
            options: Any = {
                "sep": _SEPARATORS[path.suffix.lower()],
                "dtype": str,
                "na_filter": False,
            }
            header = pd.read_csv(path, header=None, nrows=1, **options).iloc[0].tolist()
            read = partial(pd.read_csv, path, usecols=range(ids + 1), **options)
        if names(header) != names(frame.columns) or horizon is None:
            return names(header) == names(frame.columns)
        labels = read().iloc[:, :ids]
        return bool((labels.value_counts() <= horizon).all()) if ids else len(labels) <= horizon
    except ValueError:  # it is no such table, or is empty
        return path.stat().st_size == 0


@contextmanager
def table_writer(
    path: Path, *, force: bool = False, horizon: int | None = None, ids: int = 0
) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Without `force`, it replaces only an earlier output. The first `ids` columns name series."""
    kind = path.suffix.lower()
    if kind not in (*_SEPARATORS, ".parquet", ".json"):
        raise UserError(f"Cannot write {path}: name a .csv, .tsv, .json or .parquet file.")
    with writing(path) as stack:
        file = stack.enter_context(written_whole(path))
        parquet: list[pa.parquet.ParquetWriter] = []

        def write(frame: pd.DataFrame) -> None:
            first = not (parquet or file.tell())
            if (
                first
                and path.is_file()
                and not (force or _is_earlier_output(path, frame, horizon, ids))
            ):
                raise UserError(
                    f"{path} exists, and is not an earlier forecast of this kind. Name another "
                    "file, or add --force to replace it."
                )
            if kind == ".parquet":
                if not frame.columns.is_unique:
                    raise UserError(f"Cannot write {path}: two columns share a name. Use .csv.")
                table = pa.Table.from_pandas(frame, preserve_index=False)
                if not parquet:
                    parquet.append(
                        stack.enter_context(pa.parquet.ParquetWriter(file, table.schema))
                    )
                parquet[0].write_table(table)
            elif kind == ".json":
                file.write((("[\n" if first else ",\n") + json_lines(frame)).encode())
            else:
                text = _as_text(frame).to_csv(sep=_SEPARATORS[kind], index=False, header=first)
                file.write(text.encode())

        yield write
        if kind == ".json":
            file.write(b"\n]\n")


@contextmanager
def array_writer(
    folder: Path, shape: tuple[int, int, int]
) -> Iterator[Callable[[Tensor, Tensor], None]]:
    """Append to `pred.npy` and `true.npy`. A memory map would keep its pages resident."""
    paths = RunFolder(folder).predictions
    with writing(paths[0]) as stack:
        files = [stack.enter_context(written_whole(path)) for path in paths]
        for file in files:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )

        def write(forecast: Tensor, truth: Tensor) -> None:
            for file, values in zip(files, (forecast, truth), strict=True):
                file.write(np.ascontiguousarray(values.cpu().numpy(), "<f4").data)

        yield write
