"""Load whatever a dataset's config describes, once per process."""

import hashlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pandas.tseries.frequencies import to_offset

from varicast.config.schema import (
    BenchmarkConfig,
    DatasetConfig,
    SyntheticConfig,
    TableConfig,
    TutorialConfig,
)
from varicast.data.download import fetch
from varicast.data.readers import read_csv, read_npz
from varicast.data.series import Series
from varicast.data.synthetic import lagged_seasons, tutorial_weather
from varicast.errors import UserError


class Loaded(NamedTuple):
    series: Series
    checksum: str | None
    """The file's SHA-256. Generated data has none: its config decides it."""
    notes: tuple[str, ...] = ()
    """What a user should know of how the file was understood."""
    published: bool = False


def load(dataset: DatasetConfig, data_dir: Path) -> Loaded:
    if dataset.freq is not None:
        try:
            to_offset(dataset.freq)
        except ValueError:
            raise UserError(
                f"dataset.freq={dataset.freq} is not a step. Use one like 15min, h, D, W or MS."
            ) from None
    if isinstance(dataset, TutorialConfig):
        return Loaded(tutorial_weather(dataset), None)
    if isinstance(dataset, SyntheticConfig):
        return _generate(dataset)
    if isinstance(dataset, BenchmarkConfig):
        path = fetch(dataset, data_dir)
    else:
        path = Path(dataset.path).expanduser()
    try:
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Cannot open {path.absolute()}: {error.strerror}.") from None
    return _read(dataset, path, checksum)


@lru_cache(maxsize=2)
def _generate(dataset: SyntheticConfig) -> Loaded:
    return Loaded(lagged_seasons(dataset), None)


# The checksum is part of the key, so that an edited file is read again.
@lru_cache(maxsize=8)
def _read(dataset: BenchmarkConfig | TableConfig, path: Path, checksum: str) -> Loaded:
    if isinstance(dataset, TableConfig):
        series = read_csv(path, time_column=dataset.time_column)
        if series.times is not None and not (
            series.times.is_monotonic_increasing and series.times.is_unique
        ):
            raise UserError(f"{path}: the times must rise from row to row. Sort the file.")
        return Loaded(series, checksum)

    if dataset.format == "npz":
        series = read_npz(path)
    else:
        series = read_csv(
            path,
            header=dataset.format == "csv",
            time_column=dataset.time_column,
            time_format=dataset.time_format,
        )
    if dataset.zero_for is not None:
        series = replace(
            series, values=np.where(series.values == dataset.zero_for, 0, series.values)
        )

    algorithm, _, published = dataset.checksum.partition(":")
    found = (
        checksum if algorithm == "sha256" else hashlib.new(algorithm, path.read_bytes()).hexdigest()
    )
    if found == published:
        return Loaded(series, checksum, published=True)
    note = f"{path} is not the published file, so its scores may differ from published ones."
    return Loaded(series, checksum, (note,))
