"""A dataset cut into training, validation and test windows. Nothing here needs Lightning."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from varicast.batch import DataShape
from varicast.config.schema import Settings
from varicast.data.roles import assign_roles
from varicast.data.sampling import Sampling
from varicast.data.scaler import Scaler
from varicast.data.sources import Loaded
from varicast.data.splits import make_splits
from varicast.data.windows import Windows, WindowStore
from varicast.errors import UserError


class SplitDataset:
    """Building one checks that the settings fit the data. Windows are made when first used."""

    def __init__(self, loaded: Loaded, settings: Settings) -> None:
        self.checksum = loaded.checksum
        self.series, self.end, self.shape, notes = assign_roles(loaded.series, settings)
        self.notes = (*loaded.notes, *notes)
        self._batch_size, self._most_series = settings.batch_size, settings.max_batch_series
        self.most_scored: int | None = None
        """See `Windows`. It is set once the model is known."""
        lengths = (settings.seq_len, settings.pred_len)
        self.splits = make_splits(self.end, settings.dataset, *lengths, self.series.breaks)
        if settings.sampling.variates < 1 and "test" not in self.splits:
            raise UserError(
                "With sampling.variates, only the test split scores all variates. Give it rows "
                "in dataset.split."
            )
        self.sampling = Sampling(settings.sampling, self.shape, settings.seed)
        train = self.splits["train"]
        self.splits["train"] = train._replace(origins=self.sampling.windows(train.origins))
        for name, split in self.splits.items():
            if np.isnan(
                self.series.values[split.origins[0] : split.rows.stop, self.shape.scored]
            ).all():
                raise UserError(
                    f"The targets have no value in the {name} split. Change dataset.split."
                )

    @property
    def rows(self) -> int:
        return self.end

    @property
    def train_batch_size(self) -> int:
        size = min(self._batch_size, len(self.splits["train"].origins))
        if self._most_series:
            size = min(size, max(1, self._most_series // len(self.sampling.seen)))
        return size

    @property
    def train_batch_shape(self) -> DataShape:
        """`shape`, with only as many variates as a training batch holds."""
        return replace(self.shape, variates=self.sampling.batch_variates(1, 0).shape[1])

    def describe(self) -> str:
        windows = " / ".join(f"{len(split.origins):,}" for split in self.splits.values())
        return (
            f"{self.end:,} rows x {self.shape.variates:,} variates; "
            f"{windows} windows ({' / '.join(self.splits)})"
        )

    @cached_property
    def scaler(self) -> Scaler:
        return Scaler.fit(self.series.values[: self.splits["train"].rows.stop])

    @cached_property
    def store(self) -> WindowStore:
        return WindowStore(self.series, self.scaler, self.shape)

    @cached_property
    def _seen_store(self) -> WindowStore:
        """Without the variates that `sampling.variates` holds out."""
        seen = self.sampling.seen
        if len(seen) == self.shape.variates:
            return self.store
        columns = [*seen, *range(self.shape.variates, len(self.series.columns))]
        series = self.series.select([self.series.columns[index] for index in columns])
        shape = replace(self.shape, variates=len(seen))
        return WindowStore(series, self.scaler.select(columns), shape)

    def _windows(self, name: str, store: WindowStore) -> Windows:
        return Windows(store, self.splits[name].origins, self._batch_size, self.most_scored)

    @property
    def train(self) -> Windows:
        return self._windows("train", self._seen_store)

    @property
    def val(self) -> Windows:
        return self._windows("val", self._seen_store)

    @property
    def calibration(self) -> Windows:
        """The validation windows with every variate, since each needs its intervals."""
        return self._windows("val", self.store)

    @property
    def test(self) -> Windows | None:
        return self._windows("test", self.store) if "test" in self.splits else None

    def training_rows(self) -> tuple[Tensor, Tensor]:
        """[rows, N], standardised, with NaN where a value is missing; and each row's tick."""
        values = self.scaler.apply(self.series.values[: self.splits["train"].rows.stop])
        ticks = self.store.ticks[: len(values)]
        return torch.from_numpy(values[:, self.sampling.seen]), torch.from_numpy(ticks)
