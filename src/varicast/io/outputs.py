"""Write forecasts, a part at a time. A file takes its name only when it is whole."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from torch import Tensor

from varicast.errors import UserError
from varicast.files import spreadsheet_text, written_whole
from varicast.runs.folder import RunFolder

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}


@contextmanager
def _writing(path: Path) -> Iterator[ExitStack]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            yield stack
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    kind = path.suffix.lower()
    if kind not in (*_SEPARATORS, ".parquet"):
        raise UserError(f"Cannot write {path}: name a .csv, .tsv or .parquet file.")
    with _writing(path) as stack:
        file = stack.enter_context(written_whole(path))
        parquet: list[pa.parquet.ParquetWriter] = []

        def write(frame: pd.DataFrame) -> None:
            if kind == ".parquet":
                table = pa.Table.from_pandas(frame, preserve_index=False)
                if not parquet:
                    parquet.append(
                        stack.enter_context(pa.parquet.ParquetWriter(file, table.schema))
                    )
                parquet[0].write_table(table)
            else:
                header = file.tell() == 0 and [spreadsheet_text(name) for name in frame.columns]
                text = frame.to_csv(
                    sep=_SEPARATORS[kind], index=False, header=header, float_format="%.9g"
                )
                file.write(text.encode())

        yield write


@contextmanager
def array_writer(
    folder: Path, shape: tuple[int, int, int]
) -> Iterator[Callable[[Tensor, Tensor], None]]:
    """Append to `pred.npy` and `true.npy`. A memory map would keep its pages resident."""
    paths = RunFolder(folder).predictions
    with _writing(paths[0]) as stack:
        files = [stack.enter_context(written_whole(path)) for path in paths]
        for file in files:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )

        def write(forecast: Tensor, truth: Tensor) -> None:
            for file, values in zip(files, (forecast, truth), strict=True):
                file.write(np.ascontiguousarray(values.cpu().numpy(), "<f4").data)

        yield write
