"""The training stage. Of the stages of a run, it alone knows Lightning."""

import logging
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.seed import isolate_rng

from varicast.config.schema import Settings
from varicast.data.dataset import SplitDataset
from varicast.data.module import ForecastData
from varicast.devices.hardware import PeakMemory, device_name, precision_on
from varicast.evaluation.scoring import Loss
from varicast.files import is_intact_archive
from varicast.inference.predictor import Predictor
from varicast.runs.folder import RunFolder
from varicast.runs.ranks import is_leader
from varicast.runs.result import TrainingStats
from varicast.training.callbacks import (
    BestWeights,
    HeldOffEarlyStopping,
    ResumeCheckpoint,
    RunStats,
    weight_averaging,
)
from varicast.training.components import instantiate, named_nodes
from varicast.training.module import ForecastModule
from varicast.training.trainer import build_trainer, placement_of, process_restored

log = logging.getLogger(__name__)

_VERSIONS = {name: version(name) for name in ("varicast", "torch", "pytorch-lightning")}


class Fitted(NamedTuple):
    predictor: Predictor
    """On the device that it was trained on, and not yet calibrated."""
    loss: Loss
    stats: TrainingStats
    step_ms: float | None
    earlier_seconds: float
    """Spent before an interruption."""
    memory: PeakMemory


@contextmanager
def seeded(settings: Settings) -> Iterator[None]:
    """Seed the global generators, and give the caller's state back afterwards."""
    placement = placement_of(settings)
    with process_restored(placement), isolate_rng(include_cuda=placement.device.type == "cuda"):
        seed_everything(settings.seed, verbose=False)
        yield


def fit(
    predictor: Predictor,
    dataset: SplitDataset,
    settings: Settings,
    folder: RunFolder,
    loggers: Sequence[Logger],
    *,
    bar: bool,
    parts: int,
) -> Fitted:
    """Train the predictor's weights, if it has any, from where an earlier attempt stopped."""
    device = placement_of(settings).device
    params = sum(weight.numel() for weight in predictor.model.parameters() if weight.requires_grad)
    module = ForecastModule(predictor, settings, masked=dataset.train.store.masked, parts=parts)
    memory, best = PeakMemory(device), BestWeights(settings.early_stopping)
    stats = RunStats(memory, None if bar or not is_leader() else folder.progress)
    callbacks: list[Callback] = [
        *([weight_averaging(decay, device)] if (decay := settings.optimizer.averaging) else []),
        *(best, HeldOffEarlyStopping(settings.early_stopping), stats),
        *(instantiate(key, node, folder.path) for key, node in named_nodes(settings, "callbacks")),
        ResumeCheckpoint(folder.last_epoch),
    ]
    trainer = build_trainer(settings, folder.path, callbacks, loggers, bar=bar)
    if params:
        with interruptible(trainer):
            state = _resumable(folder.last_epoch)
            trainer.fit(module, ForecastData(dataset, settings), ckpt_path=state, weights_only=True)
    split = [f"Memory was short, so each batch was taken in {parts} parts."] if parts > 1 else []
    found = TrainingStats(
        params=params,
        epochs=trainer.current_epoch,
        best_epoch=best.epoch,
        train_steps=trainer.global_step,
        train_memory_mb=stats.train_memory,
        notes=[*best.notes, *split],
        environment=_environment(trainer, precision_on(device, settings.precision)),
    )
    device = trainer.strategy.root_device
    loss = module.objective.to(device).of
    return Fitted(predictor.to(device), loss, found, stats.step_ms, stats.earlier_seconds, memory)


def _resumable(state: Path) -> Path | None:
    if is_intact_archive(state):
        return state
    if state.exists():
        log.warning("%s is damaged: training starts again.", state.name)
    return None


@contextmanager
def interruptible(trainer: Trainer) -> Iterator[None]:
    """Raise Ctrl-C as KeyboardInterrupt. Lightning makes it an exit, like that of a failure."""
    try:
        yield
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        # Its answer to SIGTERM would exit with code 0.
        raise SystemExit(143 if trainer.received_sigterm else stop.code) from None


def _environment(trainer: Trainer, precision: str) -> dict[str, Any]:
    return {
        "device": str(trainer.strategy.root_device),
        "hardware": device_name(trainer.strategy.root_device),
        "processes": trainer.world_size,
        "threads": torch.get_num_threads(),
        "precision": precision,
        "python": platform.python_version(),
        **_VERSIONS,
    }
