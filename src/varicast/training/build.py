"""Make the Trainer from a run's settings, refusing what it cannot take."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from varicast.config.checks import check_arguments
from varicast.config.schema import Settings
from varicast.devices.hardware import precision_on
from varicast.devices.probe import Placement, place
from varicast.errors import UserError, describe
from varicast.runs.ranks import launched_rank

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
def quiet_frameworks() -> Iterator[None]:
    """Hide Lightning's device lines, advertisements and advice that does not apply here."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def trainer_options(settings: Settings) -> dict[str, Any]:
    for key in settings.trainer.keys() & _RESERVED:
        raise UserError(f"trainer.{key} cannot be set: {_RESERVED[key]}.")
    try:
        options = instantiate(settings.trainer, _convert_="all")
    except InstantiationException as error:
        raise UserError(f"trainer: {describe(error.__cause__ or error)}") from None
    return check_arguments("trainer", Trainer, options)


def build_trainer(settings: Settings, callbacks: Sequence[Callback] = ()) -> Trainer:
    options = trainer_options(settings)
    own = options.pop("callbacks", None) or []
    placed = placement(settings)
    if len(placed.devices) > 1 and options.get("strategy", "auto") in ("auto", "ddp"):
        options["strategy"] = DDPStrategy(process_group_backend=placed.backend)
    options = {
        "plugins": [_cluster()],
        "enable_model_summary": False,
        **options,
        **placed.trainer_options,
        "callbacks": [*callbacks, *(own if isinstance(own, list) else [own])],
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "precision": "bf16-mixed"
        if precision_on(placed.device, settings.precision) == "bf16"
        else "32-true",
    }
    if options.get("logger") in (None, True):
        options["logger"] = False  # or Lightning would make a second TensorBoard folder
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


def _cluster() -> ClusterEnvironment:
    """Left to itself, Lightning takes any Slurm job for a distributed run, and requeues it."""
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    if launched_rank() is not None and "RANK" not in os.environ:
        return SLURMEnvironment(auto_requeue=False)
    return LightningEnvironment()


def placement(settings: Settings) -> Placement:
    return place(settings.trainer.get("accelerator", "auto"), settings.trainer.get("devices", 1))
