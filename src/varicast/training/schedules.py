"""Learning-rate schedules."""

import math

from pytorch_lightning import Trainer
from pytorch_lightning.utilities.types import LRSchedulerConfigType
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, OneCycleLR

from varicast.config.schema import OptimizerConfig


def make_scheduler(
    optimizer: Optimizer, config: OptimizerConfig, trainer: Trainer
) -> LRSchedulerConfigType:
    """Parameter groups after the first have a model's own rates, and no warm-up."""
    rates = [group["lr"] for group in optimizer.param_groups]
    if config.schedule == "one_cycle":
        steps = max(1, int(trainer.estimated_stepping_batches))
        # torch divides by the length of the rise, less one step.
        rise = config.pct_start or 0
        rise = rise if rise * steps != 1 else rise / 2
        momentum = bool(optimizer.defaults.keys() & {"betas", "momentum"})
        cycle = OneCycleLR(optimizer, rates, steps, pct_start=rise, cycle_momentum=momentum)
        return {"scheduler": cycle, "interval": "step"}

    epochs = trainer.max_epochs or 0
    warmup = config.warmup_epochs or 0
    warmup = warmup if epochs < 0 else min(warmup, epochs // 3)

    def share(epoch: int) -> float:
        """Of the rate, during an epoch counted from 0."""
        match config.schedule:
            case "halving":  # as in the published runs, the first two epochs get the full rate
                return 0.5 ** max(0, epoch - 1)
            case "decay":
                return (config.decay or 1) ** max(0, epoch - 3)
            case "cosine" if epochs > 0:
                return (1 + math.cos(math.pi * (epoch - warmup) / (epochs - warmup))) / 2
        return 1.0

    def warming(epoch: int) -> float:
        if epoch < warmup:
            return epoch / warmup
        return share(epoch) if epoch else config.first_epoch_share or 1

    by_epoch = LambdaLR(optimizer, [warming, *[share] * (len(rates) - 1)])
    return {"scheduler": by_epoch, "interval": "epoch"}
