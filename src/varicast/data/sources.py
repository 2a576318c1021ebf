"""Load whatever a dataset's config describes, once per process."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from varicast.config.schema import (
    BenchmarkConfig,
    DatasetConfig,
    SyntheticConfig,
    TableConfig,
    TutorialConfig,
)
from varicast.data.synthetic import lagged_seasons, tutorial_weather
from varicast.errors import UserError
from varicast.files import file_checksum
from varicast.io import tables
from varicast.io.benchmarks import read_csv, read_npz
from varicast.io.compression import require_within_limit
from varicast.io.download import fetch
from varicast.io.panel import Panel
from varicast.io.schema import TableSchema
from varicast.io.steps import Step


class Loaded(NamedTuple):
    series: Panel
    checksum: str | None
    """The file's SHA-256. Generated data has none: its config decides it."""
    notes: tuple[str, ...] = ()
    """What a user should know of how the file was read."""
    published: bool = False


def load(dataset: DatasetConfig, data_dir: Path) -> Loaded:
    if dataset.freq is not None:
        Step(dataset.freq)  # refuses a wrong one before the file is read
    if isinstance(dataset, TutorialConfig | SyntheticConfig):
        return _generate(dataset)
    path = (
        fetch(dataset, data_dir)
        if isinstance(dataset, BenchmarkConfig)
        else Path(dataset.path).expanduser()
    )
    try:
        require_within_limit(path, path.stat().st_size)
        checksum = file_checksum(path)
    except OSError as error:
        raise UserError(f"Cannot open {path.absolute()}: {error.strerror}.") from None
    return _read(dataset, path, checksum)


def _with_schema(series: Panel, dataset: DatasetConfig) -> Panel:
    """Describe data that is not a user's table, so that tables can be read in its place."""
    if series.times is None:
        return series
    time_column = getattr(dataset, "time_column", None) or "date"
    return replace(series, schema=TableSchema((time_column,), freq=dataset.freq))


@lru_cache(maxsize=2)
def _generate(dataset: SyntheticConfig | TutorialConfig) -> Loaded:
    series = (
        lagged_seasons(dataset)
        if isinstance(dataset, SyntheticConfig)
        else tutorial_weather(dataset)
    )
    return Loaded(_with_schema(series, dataset), None)


# The checksum is part of the key, so that an edited file is read again.
@lru_cache(maxsize=8)
def _read(dataset: BenchmarkConfig | TableConfig, path: Path, checksum: str) -> Loaded:
    if isinstance(dataset, TableConfig):
        series, notes = tables.load(path, dataset)
        return Loaded(series, checksum, tuple(notes))

    if dataset.format == "npz":
        series = read_npz(path)
    else:
        series = read_csv(
            path,
            header=dataset.format == "csv",
            time_column=dataset.time_column,
            time_format=dataset.time_format,
        )
    series = _with_schema(series, dataset)
    if dataset.zero_for is not None:
        series = replace(
            series, values=np.where(series.values == dataset.zero_for, 0, series.values)
        )

    algorithm, _, published = dataset.checksum.partition(":")
    found = checksum if algorithm == "sha256" else file_checksum(path, algorithm)
    if found == published:
        return Loaded(series, checksum, published=True)
    note = f"{path} is not the published file, so its scores may differ from published ones."
    return Loaded(series, checksum, (note,))
