"""The callbacks of every run: EMA, early stopping, checkpoints, best weights and statistics."""

import logging
import math
import statistics
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint, WeightAveraging
from torch import Tensor

from varicast.config.schema import EarlyStoppingConfig
from varicast.devices.hardware import PeakMemory

log = logging.getLogger(__name__)

_WARM_UP_STEPS = 5


def weight_averaging(decay: float, device: torch.device) -> WeightAveraging:
    """An EMA that starts as a plain mean, so that the initial weights do not linger in it."""

    def update(averages: list[Tensor], weights: list[Tensor], count: Tensor) -> None:
        torch._foreach_lerp_(averages, weights, max(1 - decay, 1 / (int(count) + 1)))

    return WeightAveraging(device, use_buffers=False, multi_avg_fn=update)


class HeldOffEarlyStopping(EarlyStopping):
    """Early stopping that does not count the first `hold_off` epochs."""

    def __init__(self, config: EarlyStoppingConfig) -> None:
        patience = config.patience or sys.maxsize  # a score that is not finite still stops it
        super().__init__(f"val/{config.monitor}", patience=patience, check_on_train_epoch_end=False)
        self._hold_off = config.hold_off

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        finite = trainer.callback_metrics[self.monitor].isfinite()
        if trainer.current_epoch >= self._hold_off or not finite:
            super().on_validation_end(trainer, pl_module)


class ResumeCheckpoint(ModelCheckpoint):
    """Saves the training state after each epoch but the last, from which it could not go on."""

    def __init__(self, path: Path) -> None:
        options: Any = {"save_on_train_epoch_end": True, "enable_version_counter": False}
        super().__init__(path.parent, path.stem, **options)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        last = trainer.current_epoch + 1 == trainer.max_epochs
        if not (last or trainer.should_stop or trainer.global_step == trainer.max_steps):
            super().on_train_epoch_end(trainer, pl_module)


class BestWeights(Callback):
    """Restores the weights with the best validation score. It must follow `WeightAveraging`.

    Unlike `ModelCheckpoint`'s, they stay in memory, are part of the state that a run resumes
    from, and can be the initial ones.
    """

    def __init__(self, config: EarlyStoppingConfig) -> None:
        self._config = config
        self.epoch: int | None = None
        """Counted from 1; 0 is the start. None if the last weights count."""
        self.notes: list[str] = []
        self._score = math.inf
        self._weights: dict[str, Tensor] = {}

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("epoch", "_score", "_weights")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._validated = {name: x.clone() for name, x in pl_module.state_dict().items()}

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        weights, config = vars(self).pop("_validated"), self._config
        # A check of the whole split before training makes the start a candidate.
        if trainer.sanity_checking and trainer.num_sanity_val_steps != math.inf:
            return
        score = float(trainer.callback_metrics[f"val/{config.monitor}"])
        epoch = 0 if trainer.sanity_checking else trainer.current_epoch + 1
        if not math.isfinite(score):
            self.notes.append(f"Training stopped: epoch {epoch} ended with a loss of {score}.")
        elif config.restore_best and score <= self._score and not 0 < config.hold_off >= epoch:
            self.epoch, self._score, self._weights = epoch, score, weights

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._weights:
            pl_module.load_state_dict(self._weights)
        elif self._config.restore_best and self._config.hold_off:
            self.notes.append(
                "Training ended within early_stopping.hold_off: the last weights count."
            )


class RunStats(Callback):
    """Measures time and memory, logs each epoch, and writes its progress to a sweep's `status`."""

    def __init__(self, memory: PeakMemory, status: Path | None) -> None:
        self.earlier_seconds = 0.0
        """Spent before an interruption."""
        self.train_memory: int | None = None
        """The peak before any scoring."""
        self._memory, self._status = memory, status
        self._started = self._last_step = time.perf_counter()
        self._last_status = 0.0
        self._spans: deque[float] = deque(maxlen=1000)

    @property
    def step_ms(self) -> float | None:
        """The median, from the end of one batch to the end of the next. None for a single batch."""
        steady = list(self._spans)[_WARM_UP_STEPS:] or self._spans
        return round(1e3 * statistics.median(steady), 3) if steady else None

    def state_dict(self) -> dict[str, Any]:
        seconds = self.earlier_seconds + time.perf_counter() - self._started
        return {"seconds": seconds, "threads": torch.get_num_threads()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.earlier_seconds = state_dict["seconds"]
        torch.set_num_threads(state_dict["threads"])  # their number decides the last digits of sums

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.current_epoch:
            log.info("resuming after epoch %d", trainer.current_epoch)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        before, self._last_step = self._last_step, time.perf_counter()
        if batch_idx:
            self._spans.append(self._last_step - before)
        if self._last_step > self._last_status + 0.5:
            self._last_status = self._last_step
            self._memory.sample()
            if self._status:
                share = (batch_idx + 1) / trainer.num_training_batches
                epoch = f"epoch {trainer.current_epoch + 1}/{trainer.max_epochs}"
                self._status.write_text(f"{share:.3f} {epoch}")

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.global_step and self.train_memory is None:
            self.train_memory = self._memory.megabytes

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.sanity_checking:
            logged = (f"{name} {float(x):.6g}" for name, x in trainer.callback_metrics.items())
            log.info("epoch %d: %s", trainer.current_epoch + 1, ", ".join(logged))
