"""Fine-tune trained weights on further rows, without validation."""

import torch

from varicast.config.schema import Settings
from varicast.data.dataset import SplitDataset
from varicast.data.module import ForecastData
from varicast.data.windows import CPU
from varicast.errors import UserError
from varicast.inference.predictor import Predictor
from varicast.layers.fast import fast_layers
from varicast.runs.result import TrainingStats
from varicast.training.callbacks import weight_averaging
from varicast.training.fit import interruptible
from varicast.training.module import ForecastModule
from varicast.training.trainer import build_trainer

# The arguments of Trainer that say where and how a step is taken, and not for how long.
_STEP_OPTIONS = (
    "accelerator",
    "devices",
    "num_nodes",
    "strategy",
    "deterministic",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "accumulate_grad_batches",
)


def refit_steps(stats: TrainingStats) -> int:
    """Half the steps that led to the scored weights."""
    useful = stats["epochs"] if stats["best_epoch"] is None else stats["best_epoch"]
    return stats["train_steps"] * useful // max(1, stats["epochs"]) // 2


def refit(
    predictor: Predictor,
    dataset: SplitDataset,
    settings: Settings,
    steps: int,
    *,
    lr_share: float = 0.5,
    parts: int = 1,
) -> Predictor:
    """A copy that has learned from the training split of `dataset`. Its intervals stay.

    The `estimate` and `fit_windows` hooks are called again. Weights take `steps` more steps, in one
    cycle up to `lr_share` of the run's learning rate.
    """
    refitted = predictor.to(CPU).copy()  # the hooks get data on the CPU, as they first did
    predictor.to(predictor.device)
    refitted.hooks.estimate(*dataset.training_rows())
    refitted.hooks.fit_windows(dataset.draw)
    if not any(weight.requires_grad for weight in refitted.model.parameters()):
        refitted.hooks.prepare(batch for batch, _ in dataset.train.batches())  # its only fit
        steps = 0
    if not steps:
        return refitted.to(predictor.device)
    options = {key: value for key, value in settings.trainer.items() if key in _STEP_OPTIONS}
    cycle = {"schedule": "one_cycle", "pct_start": 0.2, "lr": lr_share * settings.optimizer.lr}
    changes = {
        "trainer": options
        | {"max_epochs": 1, "max_steps": steps, "limit_val_batches": 0, "num_sanity_val_steps": 0},
        "min_epoch_steps": steps * options.get("accumulate_grad_batches", 1),
        "optimizer": settings.optimizer.model_copy(update=cycle),
        "seed": (settings.seed + 1) % 2**32,  # or the first epoch's draws would come again
    }
    settings = settings.model_copy(update=changes)
    module = ForecastModule(refitted, settings, masked=dataset.train.store.masked, parts=parts)
    decay = settings.optimizer.averaging
    averaging = [weight_averaging(decay, predictor.device)] if decay else []
    trainer = build_trainer(settings, None, averaging, [], bar=False)
    with interruptible(trainer), fast_layers(refitted.model.train()):
        trainer.fit(module, ForecastData(dataset, settings))
    if not all(torch.isfinite(weight).all() for weight in refitted.model.parameters()):
        raise UserError("Refitting diverged. Try a lower optimizer.lr, or refit=false.")
    return refitted.to(predictor.device)
