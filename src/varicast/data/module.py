"""The one LightningDataModule: the batches of training, shared out among the processes."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_lightning import LightningDataModule

from varicast.config.schema import Settings
from varicast.data.dataset import SplitDataset
from varicast.data.windows import CPU, WindowLoader


class ForecastData(LightningDataModule):
    def __init__(self, dataset: SplitDataset, settings: Settings) -> None:
        super().__init__()
        self.dataset, self.settings = dataset, settings

    def train_dataloader(self) -> WindowLoader:
        windows, sampling = self.dataset.train, self.dataset.sampling
        device, rank, ranks = self._place
        size = max(ranks, self.dataset.train_batch_size)
        # Every process must have a part of each batch, and an equal one.
        size -= size % ranks
        whole = size if self.settings.drop_last else ranks
        passes = math.ceil(self.settings.min_epoch_steps * size / len(windows))
        count = passes * len(windows) // whole * whole

        def epoch() -> int:
            return self.trainer.current_epoch if self.trainer else 0

        def shuffled() -> NDArray[np.int64]:
            rng = np.random.default_rng([self.settings.seed, epoch()])
            order = np.tile(windows.origins, (passes, 1))
            for one_pass in order:
                rng.shuffle(one_pass)
            return order.ravel()[:count]

        def variates(batches: int) -> NDArray[np.int64]:
            return sampling.batch_variates(batches, epoch())

        sampled = variates if self.settings.sampling.batch_variates < 1 else None
        return WindowLoader(windows, size, device, rank, ranks, (count, shuffled), sampled)

    def val_dataloader(self) -> WindowLoader | list[WindowLoader]:
        return self.dataset.val.batches(*self._place) if "val" in self.dataset.splits else []

    @property
    def _place(self) -> tuple[torch.device, int, int]:
        """This process's device and rank, and the number of processes."""
        if not self.trainer:
            return CPU, 0, 1
        return self.trainer.strategy.root_device, self.trainer.global_rank, self.trainer.world_size

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch  # it was gathered there
