"""A finished run, opened for analysis."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor
from tqdm import tqdm

from varicast.batch import Batch
from varicast.evaluation.held_out import own_test_split
from varicast.inference.checkpoint import Checkpoint


@dataclass(frozen=True)
class Finding:
    """The result of one analysis."""

    figure: Figure | None = None
    numbers: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


class AnalysedRun:
    """A run's predictor, with the windows of its test split."""

    def __init__(self, folder: Path) -> None:
        stored = Checkpoint.load(folder)
        self.predictor, self.model, self.shape = stored.predictor, stored.model, stored.shape
        self.windows = own_test_split(stored)
        self.store, self.origins = self.windows.store, self.windows.origins
        self.series = self.store.series
        self.variates = list(self.series.columns[: self.shape.variates])
        self.targets = stored.targets

    def evenly_spaced(self, count: int) -> np.ndarray:
        """The origins of at most `count` evenly spaced test windows."""
        places = np.linspace(0, len(self.origins) - 1, min(count, len(self.origins)))
        return self.origins[places.round().astype(int)]

    def batches(
        self, title: str, origins: np.ndarray, size: int | None = None
    ) -> Iterable[tuple[Batch, Tensor]]:
        loader = replace(self.windows, origins=origins, most_scored=size).batches()
        return tqdm(loader, title, unit="batch", leave=False, disable=None)

    def describe_row(self, row: int) -> str:
        own = self.series.rows(row, row + 1)
        time = f"row {row}" if own.times is None else own.times[0]
        return " ".join(
            [*own.ids.iloc[0], f"{time:%Y-%m-%d %H:%M}" if own.clock is not None else str(time)]
        )
