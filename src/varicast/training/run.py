"""The course of one run: train, pick the best weights, score the test split once, record."""

import logging
import math
import platform
import time
from importlib.metadata import version
from typing import Any

import torch
from omegaconf import OmegaConf
from pytorch_lightning import seed_everything

from varicast.config.schema import Settings
from varicast.data.module import ForecastData
from varicast.errors import UserError
from varicast.runs.files import write_text
from varicast.runs.folder import Record, RunFolder
from varicast.training import board
from varicast.training.best_epoch import BestEpoch
from varicast.training.build import build_model, build_trainer, quiet_frameworks
from varicast.training.checkpoint import save_checkpoint
from varicast.training.hardware import keep_freed_memory
from varicast.training.module import ForecastModule
from varicast.training.plot import forecast_figure
from varicast.training.progress import Progress

log = logging.getLogger(__name__)


@quiet_frameworks()
def run(settings: Settings, folder: RunFolder) -> Record:
    started = time.perf_counter()
    keep_freed_memory()
    config_text = OmegaConf.to_yaml(settings.model_dump(mode="json"))
    write_text(folder.config, config_text)

    data = ForecastData(settings)
    seed_everything(settings.seed, verbose=False)
    model = build_model(settings.model, data.shape)
    module = ForecastModule(model, settings, data)
    params = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)

    best = BestEpoch(settings.early_stopping)
    with board.open_board(folder.path, config_text) as writer:
        progress = Progress(writer, settings.trainer)
        trainer = build_trainer(settings, [best, progress])
        if params:
            trainer.fit(module, data)
        if "val" not in module.scores:
            trainer.validate(module, data, verbose=False)
        _require_finite(module.scores.get("val"), "validation")
        save_checkpoint(folder.checkpoint, model, data)
        trainer.test(module, data, verbose=False)
        _require_finite(module.scores["test"], "test")
        if data.held_out != "test":  # that pass was for the naive score alone
            del module.scores["test"]

        title = f"{settings.choices.model} on {settings.choices.dataset}"
        board.add_figure(
            writer, forecast_figure(module, data, title), folder.plot, trainer.global_step
        )
        record = folder.write(
            settings,
            "ok",
            notes=best.notes,
            params=params,
            epochs=trainer.current_epoch,
            best_epoch=best.epoch,
            train_steps=trainer.global_step,
            seconds=round(time.perf_counter() - started, 3),
            peak_memory_mb=progress.memory.megabytes,
            **{split: module.scores.get(split) for split in ("val", "test", "naive")},
            data={
                "checksum": data.checksum,
                "rows": len(data.series),
                "variates": data.shape.variates,
            },
            environment={
                "device": str(trainer.strategy.root_device),
                "precision": "bf16" if trainer.precision == "bf16-mixed" else "32",
                "threads": torch.get_num_threads(),
                "python": platform.python_version(),
                **{name: version(name) for name in ("varicast", "torch", "pytorch-lightning")},
            },
        )
        board.add_summary(writer, settings, record)
        log.info("test: %s", record["test"])
        return record


def _require_finite(scores: dict[str, Any] | None, split: str) -> None:
    if scores is not None and not math.isfinite(scores["mse"]):
        raise UserError(
            f"The {split} loss is {scores['mse']}: training diverged, so there is no score. "
            "Try a lower optimizer.lr."
        )
