"""The training stage. Of the stages of a run, it alone knows Lightning."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, NamedTuple

import torch
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.utilities.seed import isolate_rng
from torch.utils.tensorboard import SummaryWriter

from varicast.config.schema import Settings
from varicast.data.dataset import SplitDataset
from varicast.data.module import ForecastData
from varicast.devices.hardware import PeakMemory, device_name, keep_freed_memory
from varicast.evaluation.scoring import Loss
from varicast.inference.predictor import Predictor
from varicast.runs.folder import RunFolder
from varicast.training.averaging import Averaging
from varicast.training.best_epoch import BestEpoch
from varicast.training.build import build_trainer, quiet_frameworks
from varicast.training.clock import StepClock
from varicast.training.module import ForecastModule
from varicast.training.progress import Progress
from varicast.training.resume import LastEpoch


class Fitted(NamedTuple):
    predictor: Predictor
    """On the device that it was trained on, and not yet calibrated."""
    loss: Loss
    facts: dict[str, Any]
    """What `result.json` says of the training."""
    step_ms: float | None
    earlier_seconds: float
    """Spent before an interruption."""
    memory: PeakMemory


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, and give the caller's state and thread count back afterwards."""
    threads = torch.get_num_threads()  # a resumed run takes those of its first attempt
    try:
        with isolate_rng(include_cuda=False):
            seed_everything(seed, verbose=False)
            yield
    finally:
        os.environ.pop("PL_GLOBAL_SEED", None)  # it would reseed the caller's own Trainers
        torch.set_num_threads(threads)


@quiet_frameworks()
def fit(
    predictor: Predictor,
    dataset: SplitDataset,
    settings: Settings,
    folder: RunFolder,
    board: SummaryWriter | None,
    *,
    bar: bool,
) -> Fitted:
    """Train the predictor's weights, if it has any. Only the first process has a `board`."""
    keep_freed_memory()
    module = ForecastModule(predictor, settings, masked=dataset.train.store.has_missing)
    best, last, clock = (
        BestEpoch(settings.early_stopping),
        LastEpoch(folder.last_epoch),
        StepClock(),
    )
    progress = board and Progress(board, settings.trainer, None if bar else folder.progress)
    # First, so that the best weights have the last word when training ends.
    averaging = [Averaging(decay)] if (decay := settings.optimizer.averaging) else []
    shown = [progress] if progress else []
    trainer = build_trainer(settings, [*averaging, best, *shown, clock, last])
    memory = PeakMemory(trainer.strategy.root_device)
    if progress:
        progress.memory = memory
    if module.params:
        with _interruptible(trainer):
            data = ForecastData(dataset, settings)
            trainer.fit(module, data, ckpt_path=last.saved(), weights_only=True)
    facts = {
        "params": module.params,
        "epochs": trainer.current_epoch,
        "best_epoch": best.epoch,
        "train_steps": trainer.global_step,
        "train_memory_mb": progress.train_memory if progress else None,
        "notes": best.notes,
        "environment": _environment(trainer),
    }
    earlier = progress.earlier_seconds if progress else 0
    trained = predictor.to(trainer.strategy.root_device)
    return Fitted(trained, module.loss, facts, clock.milliseconds(), earlier, memory)


@contextmanager
def _interruptible(trainer: Trainer) -> Iterator[None]:
    """Lightning turns Ctrl-C into a plain exit, which a sweep could not tell from a failure."""
    try:
        yield
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        # Its answer to SIGTERM would exit with code 0.
        raise SystemExit(143 if trainer.received_sigterm else stop.code) from None


def _environment(trainer: Trainer) -> dict[str, Any]:
    return {
        "device": str(trainer.strategy.root_device),
        "hardware": device_name(trainer.strategy.root_device),
        "processes": trainer.world_size,
        "threads": torch.get_num_threads(),
        "precision": "bf16" if trainer.precision == "bf16-mixed" else "32",
        "python": platform.python_version(),
        **{name: version(name) for name in ("varicast", "torch", "pytorch-lightning")},
    }
