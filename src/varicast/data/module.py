"""The one LightningDataModule."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pytorch_lightning import LightningDataModule

from varicast.batch import DataShape
from varicast.config.schema import Settings
from varicast.data import calendar
from varicast.data.scaler import Scaler
from varicast.data.sources import load
from varicast.data.splits import make_splits
from varicast.data.windows import WindowLoader, WindowStore
from varicast.errors import UserError


class ForecastData(LightningDataModule):
    """A dataset's splits as batches. Building one checks that the settings fit the data."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        dataset = settings.dataset
        series, self.checksum, *_ = load(dataset, settings.data_folder)
        if dataset.columns is not None:
            series = series.select(dataset.columns, "dataset.columns")
        target = dataset.target or series.columns[-1:]
        if settings.features == "S":
            series = series.select(target, "dataset.target")
        self.series = series
        self.targets: list[int] | None = None
        """The scored variates; None for all of them."""
        if settings.features == "MS":
            self.targets = sorted(series.positions(target, "dataset.target"))
        self.splits = make_splits(len(series), dataset, settings.seq_len, settings.pred_len)
        self.held_out = "test" if "test" in self.splits else "val"
        features: tuple[str, ...] = ()
        if series.times is not None and dataset.calendar is not None:
            integers = settings.model.get("embed") in ("fixed", "learned")
            features = calendar.feature_names(dataset.calendar, integers=integers)
        self.shape = DataShape(
            variates=len(series.columns),
            seq_len=settings.seq_len,
            pred_len=settings.pred_len,
            calendar=features,
            period=dataset.period,
            targets=None if self.targets is None else tuple(self.targets),
        )

    def describe(self) -> str:
        windows = " / ".join(f"{len(split.origins):,}" for split in self.splits.values())
        return (
            f"{len(self.series):,} rows x {self.shape.variates:,} variates; "
            f"{windows} windows ({' / '.join(self.splits)})"
        )

    @cached_property
    def scaler(self) -> Scaler:
        return Scaler.fit(self.series.values[: self.splits["train"].rows.stop])

    @property
    def target_scaler(self) -> Scaler:
        return self.scaler if self.targets is None else self.scaler.select(self.targets)

    @property
    def target_names(self) -> list[str]:
        columns = self.series.columns
        return list(columns) if self.targets is None else [columns[i] for i in self.targets]

    @cached_property
    def store(self) -> WindowStore:
        times = self.series.times
        dates = np.empty((len(self.series), 0), np.float32)
        if times is not None:
            dates = calendar.features(times, self.shape.calendar)
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        return WindowStore(self._standardised(), dates, self.targets, self.shape, device)

    def _standardised(self) -> NDArray[np.float32]:
        values = self.scaler.apply(self.series.values)
        for name, split in self.splits.items():
            rows = values[split.rows.start : split.rows.stop]
            # Only the PEMS arrays can hold NaNs. As published, they are filled within each split.
            if np.isnan(rows).any():
                rows[:] = pd.DataFrame(rows).ffill().bfill()
                if (empty := np.isnan(rows).any(axis=0)).any():
                    column = self.series.columns[empty.argmax()]
                    raise UserError(f"Column {column} has no value in the {name} split.")
        return values

    def train_dataloader(self) -> WindowLoader:
        origins = self._origins("train")
        size = min(self.settings.batch_size, len(origins))
        rank, ranks = self._share
        # Every process must have a part of each batch, and an equal one.
        size -= size % ranks
        whole = size if self.settings.drop_last else ranks

        def shuffled() -> NDArray[np.int64]:
            epoch = self.trainer.current_epoch if self.trainer else 0
            order = np.random.default_rng([self.settings.seed, epoch]).permutation(origins)
            return order[: len(order) // whole * whole]

        return WindowLoader(self.store, shuffled, size, rank, ranks)

    def val_dataloader(self) -> WindowLoader:
        return self.in_order("val", *self._share)

    def test_dataloader(self) -> WindowLoader:
        return self.in_order(self.held_out, *self._share)

    def in_order(self, split: str, rank: int = 0, ranks: int = 1) -> WindowLoader:
        size = self.settings.batch_size
        return WindowLoader(self.store, lambda: self._origins(split), size, rank, ranks)

    @property
    def _share(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _origins(self, split: str) -> NDArray[np.int64]:
        origins = self.splits[split].origins
        return np.arange(origins.start, origins.stop, dtype=np.int64)

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch  # it was gathered there
