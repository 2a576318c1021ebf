"""A finished run, opened for analysis, and the form of what is found in it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor
from tqdm import tqdm

from varicast.batch import Batch
from varicast.data.windows import WindowLoader, WindowStore
from varicast.evaluation.backtest import own_test_split
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.model import predict, truth_for
from varicast.runs.folder import RunFolder


class NotApplicable(Exception):
    """Says why a model or its data has no such analysis."""


@dataclass(frozen=True)
class Finding:
    figure: Figure | None = None
    numbers: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


class Subject:
    def __init__(self, folder: Path) -> None:
        self.stored = Checkpoint.load(RunFolder(folder).checkpoint)
        self.model, self.shape = self.stored.model, self.stored.shape
        self.series, self.origins, _ = own_test_split(self.stored)
        self.store = WindowStore(self.series, self.stored.scaler, self.shape, torch.device("cpu"))
        self.variates = list(self.series.columns[: self.shape.variates])

    def evenly(self, count: int) -> np.ndarray:
        """The origins of at most `count` evenly spaced test windows."""
        places = np.linspace(0, len(self.origins) - 1, min(count, len(self.origins)))
        return self.origins[places.round().astype(int)]

    def batches(
        self, title: str, origins: np.ndarray, size: int | None = None
    ) -> Iterable[tuple[Batch, Tensor]]:
        size = size or self.store.scoring_size(self.stored.settings.batch_size)
        loader = WindowLoader(self.store, lambda: origins, size, 0, 1)
        return tqdm(loader, title, unit="batch", leave=False, disable=None)

    def predict(self, batch: Batch) -> Tensor:
        return predict(self.model, self.shape, batch, self.stored.settings.seed)

    def truth(self, batch: Batch, future: Tensor) -> Tensor:
        return truth_for(self.model, self.shape, batch, future)

    def when(self, row: int) -> str:
        times = self.series.times
        return f"row {row}" if times is None else f"{times[row]:%Y-%m-%d %H:%M}"
