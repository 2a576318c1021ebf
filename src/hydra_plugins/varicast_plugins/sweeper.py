"""varicast's default sweeper."""

from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class VaricastSweeper(Sweeper):
    """Checks every job, merges equal ones, skips finished ones, launches the rest and reports."""

    config: DictConfig

    def __init__(self, params: Any = None) -> None:
        """`params` is read from the config of each experiment, since those can be swept too."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.config, self._context, self._task = config, hydra_context, task_function

    def sweep(self, arguments: list[str]) -> Any:
        from varicast.sweeps.sweep import run_sweep

        return run_sweep(self._context, self._task, self.config, arguments)
