"""Read the benchmark formats: rows in file order, with nothing repaired or dropped."""

import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from varicast.errors import UserError
from varicast.io.panel import Panel


def read_csv(
    path: Path,
    *,
    header: bool = True,
    time_column: str | None = None,
    time_format: str | None = None,
) -> Panel:
    """Read comma-separated numbers. Without a header, the columns are named 0, 1, ..."""
    try:
        # A row with surplus fields is only a warning to pandas, and mixed types are found below.
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(path, header=0 if header else None, index_col=False)
    except (OSError, ValueError, pd.errors.ParserWarning) as error:
        reason = " ".join(str(error).split())
        raise UserError(f"Cannot read {path} as comma-separated UTF-8 text: {reason}") from None
    frame = frame.rename(columns=str)

    times = None
    if time_column is not None:
        if time_column not in frame:
            raise UserError(
                f"{path} has no column {time_column}: its header begins {frame.columns[0]!r}. "
                "For a file of your own, use dataset=csv."
            )
        written = frame.pop(time_column)
        # Where no format is given the year comes first, so day and month cannot be swapped.
        parsed = pd.to_datetime(
            written.astype(str), format=time_format or "ISO8601", errors="coerce", utc=True
        )
        wanted = f"a time of the form {time_format or 'YYYY-MM-DD hh:mm'}"
        _require(parsed.notna().to_numpy(), written, wanted, path)
        times = pd.DatetimeIndex(parsed).tz_localize(None)
    if frame.empty:
        raise UserError(f"{path} holds no numbers.")

    values = np.empty(frame.shape, order="F")
    for index, (_, column) in enumerate(frame.items()):
        values[:, index] = pd.to_numeric(column, errors="coerce")
        _require(np.isfinite(values[:, index]), column, "a number", path)
    return Panel(values, tuple(frame.columns), times)


def _require(valid: np.ndarray, column: pd.Series, wanted: str, path: Path) -> None:
    if not valid.all():
        row = int(valid.argmin())
        found = "empty" if pd.isna(column.iloc[row]) else f"'{column.iloc[row]}'"
        raise UserError(
            f"{path}: data row {row + 1} of column {column.name} is {found}, not {wanted}."
        )


def read_npz(path: Path) -> Panel:
    """Read channel 0 (flow) of the array `data` [rows, N, channels]. NaNs stay."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            values = archive["data"][:, :, 0].astype(np.float64)
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
        raise UserError(
            f"{path} is not a NumPy archive with an array 'data' of [rows, sensors, channels]. "
            "Delete it to download it again."
        ) from None
    return Panel(values, tuple(map(str, range(values.shape[1]))), None)
