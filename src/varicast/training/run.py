"""The course of one run: train, pick the best weights, score the test split once, record."""

import logging
import math
import os
import platform
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any

import torch
from matplotlib.figure import Figure
from omegaconf import OmegaConf
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.utilities.seed import isolate_rng

from varicast.config.schema import Settings
from varicast.data.module import ForecastData
from varicast.errors import UserError
from varicast.files import write_text
from varicast.inference.checkpoint import Checkpoint, tail_of
from varicast.inference.model import build_model
from varicast.inference.plot import forecast_figure
from varicast.layers.fast import fast_layers
from varicast.models.base import as_model
from varicast.runs.folder import Record, RunFolder
from varicast.runs.identity import Identity
from varicast.runs.log import logging_to
from varicast.runs.ranks import is_leader
from varicast.training import board
from varicast.training.averaging import Averaging
from varicast.training.best_epoch import BestEpoch
from varicast.training.build import build_trainer, quiet_frameworks
from varicast.training.clock import StepClock
from varicast.training.hardware import device_name, keep_freed_memory
from varicast.training.module import ForecastModule
from varicast.training.progress import Progress
from varicast.training.resume import LastEpoch

log = logging.getLogger(__name__)


@contextmanager
def _own_random_state() -> Iterator[None]:
    """A caller's loop of runs would otherwise draw the same numbers after each of them."""
    try:
        with isolate_rng(include_cuda=False):
            yield
    finally:
        os.environ.pop("PL_GLOBAL_SEED", None)  # it would reseed the caller's own Trainers


@quiet_frameworks()
@_own_random_state()
def run(settings: Settings, identity: Identity, folder: RunFolder, *, bar: bool) -> Record | None:
    """Returns the record; on all ranks but the first, None."""
    started = time.perf_counter()
    keep_freed_memory()
    data = ForecastData(settings)
    if data.checksum != identity.data_checksum:
        raise UserError("The data file changed as the run began. Run it again.")
    seed_everything(settings.seed, verbose=False)
    module = ForecastModule(build_model(settings.model, data.shape), settings, data)
    best, last = BestEpoch(settings.early_stopping), LastEpoch(folder.last_epoch)
    # First, so that the best weights have the last word when training ends.
    averaging = [Averaging(decay)] if (decay := settings.optimizer.averaging) else []
    if not is_leader():
        _train_and_test(build_trainer(settings, [*averaging, best, last]), module, data, last)
        return None

    config_text = OmegaConf.to_yaml(settings.model_dump(mode="json"))
    folder.path.mkdir(parents=True, exist_ok=True)
    write_text(folder.config, config_text)
    with ExitStack() as stack:
        stack.enter_context(logging_to(folder.log))
        writer = stack.enter_context(board.open_board(folder.path, config_text))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(folder.clear_progress)
        progress = Progress(writer, settings.trainer, None if bar else folder.progress)
        clock = StepClock()
        trainer = build_trainer(settings, [*averaging, best, progress, clock, last])
        _train_and_test(trainer, module, data, last)

        start = data.end - settings.seq_len
        tail = tail_of(data.series, start, data.end + settings.pred_len)
        trained = (settings, data.shape, module.model, data.scaler, module.intervals)
        Checkpoint(*trained, tail, start, data.checksum).save(folder.checkpoint)
        if as_model(module.model).forecasts():
            board.add_figure(writer, _figure(module, data), folder.plot, trainer.global_step)
        facts = {
            "params": module.params,
            "epochs": trainer.current_epoch,
            "best_epoch": best.epoch,
            "train_steps": trainer.global_step,
            "seconds": round(time.perf_counter() - started + progress.earlier_seconds, 3),
            "step_ms": clock.milliseconds(),
            "train_memory_mb": progress.train_memory,
            "peak_memory_mb": progress.memory.megabytes,
            **{split: module.scores.get(split) for split in ("val", "test", "naive")},
            "notes": best.notes,
            "rows": data.end,
            "variates": data.shape.variates,
            "environment": _environment(trainer),
        }
        board.add_summary(writer, settings, facts)
        log.info("val: %s; test: %s", facts["val"], facts["test"])
    # Last of all, so that a run with a record has everything else.
    record = folder.write(settings, identity, "ok", **facts)
    folder.last_epoch.unlink(missing_ok=True)
    return record


def _train_and_test(
    trainer: Trainer, module: ForecastModule, data: ForecastData, last: LastEpoch
) -> None:
    with _interruptible(trainer), fast_layers(module.model):
        if module.params:
            trainer.fit(module, data, ckpt_path=last.saved(), weights_only=True)
        else:
            trainer.validate(module, data, verbose=False)
        module.calibrate()
        if "val" not in module.scores:
            trainer.validate(module, data, verbose=False)
        _require_finite(module.scores.get("val"), "validation")
        trainer.test(module, data, verbose=False)
    _require_finite(module.scores["test"], "test")
    if data.held_out != "test":  # that pass was for the naive score alone
        del module.scores["test"]


def _figure(module: ForecastModule, data: ForecastData) -> Figure:
    """The middle held-out window."""
    origins, shape, choices = data.splits[data.held_out].origins, data.shape, data.settings.choices
    origin = int(origins[len(origins) // 2])
    batch, _ = data.store.gather(torch.tensor([origin], device=data.store.device))
    forecast = data.target_scaler.undo(
        module.to(data.store.device).eval().predict(batch)[0].cpu().numpy()
    )
    start = origin - shape.seq_len
    window = data.series.rows(start, origin + shape.pred_len)
    return forecast_figure(
        f"{choices.model} on {choices.dataset}", window, start, data.target_names, forecast
    )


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


def _require_finite(scores: dict[str, Any] | None, split: str) -> None:
    if scores is not None and not math.isfinite(scores["mse"]):
        raise UserError(
            f"The {split} loss is {scores['mse']}: training diverged, so there is no score. "
            "Try a lower optimizer.lr."
        )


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
