"""Follow a run: one progress bar, TensorBoard curves and a line per epoch in the log."""

import logging
import time
from pathlib import Path
from typing import Any, cast

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from varicast.devices.hardware import PeakMemory
from varicast.training.module import ForecastModule

log = logging.getLogger(__name__)


class Progress(Callback):
    """Stands in for `self.log` and Lightning's bar, which slow a small model down."""

    memory: PeakMemory

    def __init__(self, board: SummaryWriter, options: dict[str, Any], status: Path | None) -> None:
        """`options` is the config's `trainer`. A `status` file, for a sweep, replaces the bar."""
        self.earlier_seconds = 0.0
        """Spent before an interruption."""
        self.train_memory: int | None = None
        """The peak before any scoring."""
        self._started = time.perf_counter()
        self._board = board
        self._status = status
        self._show = status is None and options.get("enable_progress_bar", True)
        self._every = options["log_every_n_steps"]
        self._bar = tqdm(disable=True)
        self._losses: list[Tensor] = []
        self._means: list[tuple[Tensor, float, int]] = []
        self._latest: dict[str, float] = {}

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.earlier_seconds + time.perf_counter() - self._started}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.earlier_seconds = state_dict["seconds"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # TensorBoard drops the curves that an interrupted attempt drew from this step on.
        start = Event(session_log=SessionLog(status=SessionLog.START))
        events: Any = self._board.file_writer
        events.add_event(start, trainer.global_step + 1)
        if trainer.current_epoch:
            log.info("resuming after epoch %d", trainer.current_epoch)

    def _start(self, trainer: Trainer, title: str, batches: float) -> None:
        self._bar.close()
        self._title, self._batches, self._done = title, batches, 0
        self._tell_sweep()
        self._bar = tqdm(
            desc=title,
            total=batches,
            postfix=self._latest,
            unit="batch",
            leave=False,
            dynamic_ncols=True,
            disable=None if self._show else True,  # None: if not a terminal
        )

    def _advance(self) -> None:
        self._bar.update()
        self._done += 1
        if time.perf_counter() > self._told + 0.5:
            self._tell_sweep()

    def _tell_sweep(self) -> None:
        self._told = time.perf_counter()
        if self._status is not None:
            self._status.write_text(f"{self._done / max(1, self._batches):.3f} {self._title}")

    def _record(self, trainer: Trainer, values: dict[str, float], step: int) -> None:
        self.memory.sample()
        for tag, value in values.items():
            self._board.add_scalar(tag, value, step)
        for logger in trainer.loggers:  # a user's own, from `trainer.logger`
            logger.log_metrics(values, step)

    def _record_losses(self, trainer: Trainer, *, wait: bool) -> None:
        """Unless it may `wait` for the device, a loss that is not on the CPU is kept for later."""
        if self._losses:
            self._means.append((torch.stack(self._losses).mean(), self._lr, trainer.global_step))
            self._losses.clear()
        while self._means and (wait or self._means[0][0].is_cpu):
            mean, lr, step = self._means.pop(0)
            self._latest["loss"] = loss = mean.item() * trainer.accumulate_grad_batches
            self._bar.set_postfix(self._latest, refresh=False)
            self._record(trainer, {"train/loss": loss, "train/lr": lr}, step)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        title = f"epoch {trainer.current_epoch + 1}/{trainer.max_epochs}"
        self._start(trainer, title, trainer.num_training_batches)

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._lr = trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        self._advance()
        self._losses.append(outputs["loss"])
        if len(self._losses) >= self._every:
            self._record_losses(trainer, wait=False)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._record_losses(trainer, wait=True)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._record_losses(trainer, wait=True)
        if trainer.global_step and self.train_memory is None:
            self.train_memory = self.memory.megabytes

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        scores = cast(ForecastModule, pl_module).scores["val"]
        self._record(
            trainer,
            {f"val/{name}": scores[name] for name in ("loss", "mse", "mae")},
            trainer.global_step,
        )
        self._latest["val"] = scores["loss"]
        losses = ", ".join(f"{name} {value:.6f}" for name, value in self._latest.items())
        if trainer.state.fn == "fit":
            log.info("epoch %d: %s", trainer.current_epoch + 1, losses)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._bar.close()

    def on_exception(self, *_: Any, **__: Any) -> None:
        self._bar.close()
