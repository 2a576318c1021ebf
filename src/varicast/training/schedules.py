"""Learning-rate schedules."""

from collections.abc import Callable

from pytorch_lightning.utilities.types import LRSchedulerConfigType
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, OneCycleLR

from varicast.config.schema import OptimizerConfig

# The share of `optimizer.lr` in force during an epoch, counted from 0.
_BY_EPOCH: dict[str, Callable[[int], float]] = {
    # As in the published runs, the first two epochs both get the full rate.
    "halving": lambda epoch: 0.5 ** max(0, epoch - 1),
    "decay": lambda epoch: 0.9 ** max(0, epoch - 3),
    "constant": lambda epoch: 1.0,
}


def make_scheduler(
    optimizer: Optimizer, config: OptimizerConfig, total_steps: Callable[[], int]
) -> LRSchedulerConfigType:
    if config.schedule == "one_cycle":
        steps = total_steps()
        # torch divides by the length of the rise, less one step.
        rise = config.pct_start if config.pct_start * steps != 1 else config.pct_start / 2
        cycle = OneCycleLR(optimizer, config.lr, total_steps=steps, pct_start=rise)
        return {"scheduler": cycle, "interval": "step"}
    share = _BY_EPOCH[config.schedule]
    by_epoch = LambdaLR(
        optimizer, lambda epoch: share(epoch) if epoch else config.first_epoch_share
    )
    return {"scheduler": by_epoch, "interval": "epoch"}
