"""The one LightningDataModule."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_lightning import LightningDataModule

from varicast.config.schema import Settings
from varicast.data.roles import assign_roles
from varicast.data.sampling import Sampling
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
        loaded = load(settings.dataset, settings.data_folder)
        self.checksum = loaded.checksum
        self.series, self.end, self.shape, notes = assign_roles(loaded.series, settings)
        self.notes = (*loaded.notes, *notes)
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
        self.held_out = "test" if "test" in self.splits else "val"
        for name, split in self.splits.items():
            if np.isnan(
                self.series.values[split.origins[0] : split.rows.stop, self.shape.scored]
            ).all():
                raise UserError(
                    f"The targets have no value in the {name} split. Change dataset.split."
                )

    def describe(self) -> str:
        windows = " / ".join(f"{len(split.origins):,}" for split in self.splits.values())
        return (
            f"{self.end:,} rows x {self.shape.variates:,} variates; "
            f"{windows} windows ({' / '.join(self.splits)})"
        )

    @cached_property
    def scaler(self) -> Scaler:
        return Scaler.fit(self.series.values[: self.splits["train"].rows.stop])

    @property
    def target_scaler(self) -> Scaler:
        return self.scaler.select(self.shape.scored)

    @property
    def target_names(self) -> list[str]:
        return [self.series.columns[index] for index in self.shape.scored]

    def training_rows(self) -> tuple[torch.Tensor, torch.Tensor]:
        """[rows, N], standardised, with NaN where a value is missing; and each row's tick."""
        values = self.scaler.apply(self.series.values[: self.splits["train"].rows.stop])
        return torch.from_numpy(values[:, self.sampling.seen]), self.store.ticks[
            : len(values)
        ].cpu()

    @cached_property
    def store(self) -> WindowStore:
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        return WindowStore(self.series, self.scaler, self.shape, device)

    @cached_property
    def seen_store(self) -> WindowStore:
        """All that training and validation read: the held-out variates are not in it."""
        seen = self.sampling.seen
        if len(seen) == self.shape.variates:
            return self.store
        columns = [*seen, *range(self.shape.variates, len(self.series.columns))]
        series = self.series.select([self.series.columns[index] for index in columns])
        shape = replace(self.shape, variates=len(seen))
        return WindowStore(series, self.scaler.select(columns), shape, self.store.device)

    @property
    def seen_scaler(self) -> Scaler:
        """Of the targets of training and validation."""
        return self.scaler.select(list(self.shape.targets or self.sampling.seen))

    def train_dataloader(self) -> WindowLoader:
        origins = self.splits["train"].origins
        rank, ranks = self._share
        size = min(self.settings.batch_size, len(origins))
        if most := self.settings.max_batch_series:
            size = min(size, max(ranks, most // len(self.sampling.seen)))
        # Every process must have a part of each batch, and an equal one.
        size -= size % ranks
        whole = size if self.settings.drop_last else ranks

        def epoch() -> int:
            return self.trainer.current_epoch if self.trainer else 0

        def shuffled() -> NDArray[np.int64]:
            rng = np.random.default_rng([self.settings.seed, epoch()])
            passes = -(-self.settings.min_epoch_steps * size // len(origins))
            order = np.concatenate([rng.permutation(origins) for _ in range(passes)])
            return order[: len(order) // whole * whole]

        def variates(batches: int) -> NDArray[np.int64]:
            return self.sampling.batch_variates(batches, epoch())

        sampled = self.settings.sampling.batch_variates < 1
        return WindowLoader(
            self.seen_store, shuffled, size, rank, ranks, variates if sampled else None
        )

    def val_dataloader(self) -> WindowLoader:
        return self.in_order(self.splits["val"].origins, *self._share, store=self.seen_store)

    def test_dataloader(self) -> WindowLoader:
        return self.in_order(self.splits[self.held_out].origins, *self._share)

    def in_order(
        self,
        origins: NDArray[np.int64],
        rank: int = 0,
        ranks: int = 1,
        *,
        store: WindowStore | None = None,
    ) -> WindowLoader:
        store = store or self.store
        size = store.scoring_size(self.settings.batch_size // ranks) * ranks
        return WindowLoader(store, lambda: origins, size, rank, ranks)

    @property
    def _share(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch  # it was gathered there
