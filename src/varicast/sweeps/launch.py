"""Send jobs to this process, to this machine's workers, or to any other launcher of Hydra."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import joblib
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import run_job, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict

from varicast.config.composer import Composer
from varicast.config.overrides import as_typed
from varicast.errors import UserError, describe
from varicast.host import tune_own_process
from varicast.inference.targets import targets_in
from varicast.runs.folder import Record
from varicast.runs.ranks import is_leader, launched_rank
from varicast.sweeps.monitor import Monitor
from varicast.sweeps.planned import Planned
from varicast.sweeps.pool import More, Pool, run_in_worker
from varicast.sweeps.task import WORKER, Command, command, score
from varicast.sweeps.worker import Worker


class Launch:
    """Runs a sweep's jobs. Under Hydra's `basic` launcher, `jobs` says how many run at once."""

    def __init__(
        self,
        context: HydraContext,
        task: TaskFunction,
        config: DictConfig,
        composer: Composer,
        jobs: int,
    ) -> None:
        self._context, self._config, self._composer = context, config, composer
        self._task = task
        self._name = config.hydra.runtime.choices["hydra/launcher"]
        self._lone = jobs == 1
        self.is_local = self._name == "basic"

    def describe(self, plans: Sequence[Planned]) -> str:
        return (
            str(self._pool(plans) or "in this process")
            if self.is_local
            else f"through {self._name}"
        )

    def width(self, plans: Sequence[Planned]) -> int:
        """How many jobs like these can run at once."""
        if not self.is_local:
            return jobs if isinstance(jobs := plans[0].job.settings.jobs, int) and jobs else 4
        pool = self._pool([*plans] * joblib.cpu_count())
        return pool.size if pool else 1

    def run(self, plans: Sequence[Planned], monitor: Monitor, more: More = list) -> None:
        """Run the jobs, and those that `more` gives when one has ended. Records reach `monitor`."""
        if self.is_local and (pool := self._pool(plans)):
            with monitor.watching(results=False):
                pool.run(self._send, monitor.report, more)
            return
        while plans:
            if self.is_local:
                for planned in plans:
                    own = replace(command.get(Command()), records=[])
                    config = self._config_of(planned)
                    monitor.report(planned, _run(self._task, config, self._context, own))
            else:
                with monitor.watching(results=True):
                    self._through_launcher(plans)
            plans = more()

    def _pool(self, plans: Sequence[Planned]) -> Pool | None:
        settings = plans[0].job.settings
        if settings.jobs == 0 or self._lone or launched_rank() is not None:
            return None
        targets = targets_in([planned.job.settings.model_dump() for planned in plans])
        if any(str(target).startswith("__main__.") for target in targets):
            return None  # a worker cannot import a script or a notebook
        return Pool(plans, None if settings.jobs == "auto" else settings.jobs)

    def _config_of(self, planned: Planned) -> DictConfig:
        config, folder = self._composer.config_of(planned.job), planned.folder().path
        OmegaConf.copy_cache(self._config, config)  # so that all jobs share one ${now:}
        config.hydra.sweep.dir, config.hydra.sweep.subdir = str(folder.parent), folder.name
        config.seq_len = planned.job.settings.seq_len
        return config

    def _send(self, worker: Worker, planned: Planned, shares_device: bool) -> None:
        arguments = self._task, self._config_of(planned), self._context
        worker.send(run_in_worker, _run, arguments, shares_device)

    def _through_launcher(self, plans: Sequence[Planned]) -> None:
        configs = [self._config_of(planned) for planned in plans]
        overrides = [as_typed(config.hydra.overrides.task) for config in configs]
        loader: Any = _PlannedConfigs(dict(zip(overrides, configs, strict=True)))
        config = copy.deepcopy(self._config)
        config.hydra.sweep.dir = str(plans[0].job.sweep_folder)
        try:
            Plugins.instance().instantiate_launcher(
                hydra_context=replace(self._context, config_loader=loader),
                task_function=_Supervised(self._task, plans),
                config=config,
            ).launch(overrides, initial_job_idx=0)
        except Exception as error:
            raise UserError(
                f"{self._name} stopped ({describe(error)[:300]}). Jobs that it had submitted go "
                "on; run the command again when they have ended."
            ) from error


def _run(
    task: TaskFunction, config: DictConfig, context: HydraContext, own: Command
) -> Record | None:
    """Run one job as Hydra's launchers do, with its callbacks and its `hydra.job` options."""
    setup_globals()
    token = command.set(own)
    try:
        keys = {"job_dir_key": "hydra.sweep.dir", "job_subdir_key": "hydra.sweep.subdir"}
        _ = run_job(task_function=task, config=config, hydra_context=context, **keys).return_value  # type: ignore[arg-type]
    finally:
        command.reset(token)
    return own.records.pop() if own.records else None


@dataclass(frozen=True)
class _PlannedConfigs:
    """A launcher's config loader that composes nothing, so an edit cannot change a queued job."""

    configs: dict[tuple[str, ...], DictConfig]

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        return self.configs[tuple(sweep_overrides)]


@dataclass(frozen=True)
class _Supervised:
    """Runs the task in a subprocess, so that a killed run is recorded and the others go on."""

    task: TaskFunction
    plans: Sequence[Planned]

    def __call__(self, config: DictConfig) -> float:
        planned, worker = self.plans[HydraConfig.get().job.num], Worker({})
        try:
            worker.send(_call, self.task, config, HydraConfig.instance().cfg, planned.job.number)
            return worker.receive()
        except Exception as error:  # submitit raises here when Slurm's time limit nears
            worker.stop()
            if not is_leader():
                raise
            with planned.folder().lock():
                return score(planned.fail(error))
        finally:
            worker.stop()


def _call(task: TaskFunction, config: DictConfig, hydra: Any, number: int) -> float:
    setup_globals()
    tune_own_process()
    OmegaConf.set_readonly(hydra.hydra, False)
    with open_dict(hydra):
        hydra.hydra.job.num = number  # the launcher did not count the finished jobs
    HydraConfig.instance().cfg = hydra
    command.set(WORKER)
    return task(config)
