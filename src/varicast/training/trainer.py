"""Make the Trainer from a run's settings, refusing what it cannot take."""

import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar, TQDMProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins import environments
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from varicast.config.checks import check_arguments
from varicast.config.schema import Settings
from varicast.devices.hardware import precision_on
from varicast.devices.probe import Placement, place
from varicast.errors import UserError
from varicast.runs.ranks import launched_rank
from varicast.training.components import instantiate

# Arguments of Trainer that varicast sets, or that would leave test windows unscored.
_RESERVED = {
    "precision": "use precision=auto, bf16 or 32",
    "default_root_dir": "use output_dir",
    "enable_checkpointing": "every run keeps its best weights",
    "limit_test_batches": "every test window is scored",
    "fast_dev_run": "use trainer.max_epochs=1 trainer.limit_train_batches=2",
    "overfit_batches": "use trainer.limit_train_batches",
    "barebones": "it would gain nothing here",
}


@contextmanager
def process_restored(placement: Placement) -> Iterator[None]:
    """Hide Lightning's advertisements and idle advice, and undo what it changes in the process."""
    with ExitStack() as stack:
        stack.enter_context(placement.in_use())
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        for logger in map(logging.getLogger, ("pytorch_lightning", "lightning_fabric")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        stack.callback(_restore_environment, dict(os.environ))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        if threading.current_thread() is threading.main_thread():
            handler = signal.getsignal(signal.SIGINT)
            stack.callback(signal.signal, signal.SIGINT, handler or signal.SIG_DFL)
        yield


def _restore_environment(before: dict[str, str]) -> None:
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)


def placement_of(settings: Settings) -> Placement:
    return place(settings.trainer.get("accelerator", "auto"), settings.trainer.get("devices", 1))


def _options(settings: Settings, folder: Path | None) -> dict[str, Any]:
    if reserved := sorted(settings.trainer.keys() & _RESERVED):
        raise UserError(f"trainer.{reserved[0]} cannot be set: {_RESERVED[reserved[0]]}.")
    plain = {key: x for key, x in settings.trainer.items() if key not in ("callbacks", "logger")}
    return check_arguments("trainer", Trainer, instantiate("trainer", plain, folder))


def check_trainer(settings: Settings, *, here: bool) -> tuple[str, ...]:
    """Check the options, and return a note on the device, unless the job will not run `here`."""
    if not here:
        _options(settings, None)
        return ()
    placement = placement_of(settings)
    with process_restored(placement):
        build_trainer(settings, None, [], [], bar=False)
    return (placement.note or f"Training on {placement.name}.",)


def build_trainer(
    settings: Settings,
    folder: Path | None,
    callbacks: Sequence[Callback],
    loggers: Sequence[Logger],
    *,
    bar: bool,
) -> Trainer:
    options, placement = _options(settings, folder), placement_of(settings)
    bar = bar and options.get("enable_progress_bar", True) and sys.stdout.isatty()
    callbacks = [x for x in callbacks if bar or not isinstance(x, ProgressBar)]
    if bar and not any(isinstance(x, ProgressBar) for x in callbacks):
        callbacks.append(TQDMProgressBar(refresh_rate=10))
    processes = len(placement.devices) * options.get("num_nodes", 1)
    if processes > 1 and options.get("strategy", "auto") in ("auto", "ddp"):
        options["strategy"] = DDPStrategy(process_group_backend=placement.backend)
    options = {
        "plugins": [_cluster()],
        "enable_model_summary": False,
        **options,
        **placement.trainer_options,
        "default_root_dir": folder,
        "callbacks": callbacks,
        "logger": list(loggers) or False,
        "enable_checkpointing": any(isinstance(x, Checkpoint) for x in callbacks),
        "enable_progress_bar": bar,
        "precision": {"bf16": "bf16-mixed", "32": "32-true"}[
            precision_on(placement.device, settings.precision)
        ],
    }
    try:
        trainer = Trainer(**options)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"trainer: {' '.join(str(error).split())}") from None
    if settings.batch_size % trainer.world_size:
        raise UserError(
            f"batch_size={settings.batch_size} is shared among {trainer.world_size} devices. "
            "Make it a multiple of their number."
        )
    return trainer


def _cluster() -> environments.ClusterEnvironment:
    """The cluster plugin. Lightning would take any Slurm job for a DDP run, and requeue it."""
    if environments.TorchElasticEnvironment.detect():
        return environments.TorchElasticEnvironment()
    if launched_rank() is not None and "RANK" not in os.environ:
        return environments.SLURMEnvironment(auto_requeue=False)
    return environments.LightningEnvironment()
