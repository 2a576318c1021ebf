"""Learning-rate schedules."""

from collections.abc import Callable

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from varicast.config.schema import OptimizerConfig

# The share of `optimizer.lr` in force during an epoch, counted from 0.
_BY_EPOCH: dict[str, Callable[[int], float]] = {
    # As in the published runs, the first two epochs both get the full rate.
    "halving": lambda epoch: 0.5 ** max(0, epoch - 1),
    "constant": lambda epoch: 1.0,
}


def make_scheduler(optimizer: Optimizer, config: OptimizerConfig) -> LRScheduler:
    return LambdaLR(optimizer, _BY_EPOCH[config.schedule])
