"""A run's `windows.npz`: the error of each test window, and a few windows' forecasts."""

import zlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from varicast.files import atomic_write

FILE = "windows.npz"


@dataclass(frozen=True)
class _Arrays:
    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """None for a run without the file, or with a damaged one."""
        try:
            with (folder / FILE).open("rb") as file, np.load(file) as arrays:
                return cls(*(arrays[field.name] for field in fields(cls)))
        except (OSError, ValueError, KeyError, EOFError, BadZipFile, zlib.error):
            return None


@dataclass(frozen=True)
class WindowErrors(_Arrays):
    """Standardised errors [W] in time order. Windows that begin at one time count as one."""

    mse: NDArray[np.floating[Any]]
    mae: NDArray[np.floating[Any]]


@dataclass(frozen=True)
class ErrorHistory(_Arrays):
    """What drift is measured against, for each origin. An update inherits it."""

    origins: NDArray[np.int64]
    """In steps."""
    errors: NDArray[np.floating[Any]]
    """The standardised MAE."""
    misses: NDArray[np.floating[Any]]
    """The share of values outside the 80% interval."""


@dataclass(frozen=True)
class WindowSample(_Arrays):
    """K windows of V targets in original units. All models of a task keep the same ones."""

    starts: NDArray[np.str_]
    """[K]: where each forecast begins, as text."""
    variates: NDArray[np.str_]
    past: NDArray[np.float64]
    """[K, steps, V]: the rows before it."""
    truth: NDArray[np.float64]
    """[K, pred_len, V], like `forecast`."""
    forecast: NDArray[np.float64]


def write_windows(folder: Path, *parts: _Arrays | None) -> None:
    arrays = {name: x for part in filter(None, parts) for name, x in vars(part).items()}
    with atomic_write(folder / FILE) as file:
        np.savez_compressed(file, **arrays)
