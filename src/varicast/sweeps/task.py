"""What a Hydra launcher runs for each job. It hands the work to a process that may die."""

import atexit
import os
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

import psutil
from filelock import BaseFileLock, FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from varicast.config.composer import Job
from varicast.runs.folder import Record
from varicast.runs.ranks import is_leader
from varicast.sweeps.imports import heavy_imports
from varicast.sweeps.planned import Planned
from varicast.sweeps.worker import Worker

_workers: list[Worker] = []


def execute(job: Job, bar: bool = False) -> Record | None:
    with heavy_imports():  # here, so that torch stays out of the supervising process
        from varicast.sweeps.execute import execute

    return execute(job, bar)


@dataclass(frozen=True)
class Seats:
    """How this machine is shared out: one environment for each job that runs at a time."""

    environments: Sequence[Mapping[str, str]]
    claims: Path
    """A folder in which the launcher's processes each claim one."""
    owner: int
    """The process of the sweep."""


@dataclass(frozen=True)
class Task:
    plans: Sequence[Planned]
    seats: Seats | None
    """None on a cluster, which does the sharing itself."""

    def __call__(self, _config: DictConfig) -> Record | None:
        planned = self.plans[HydraConfig.get().job.num]
        if not _workers or not _workers[0].alive:
            _workers[:] = [Worker(self._environment())]
        try:
            _workers[0].send(execute, planned.job)
            record = _workers[0].receive()
            # After an error of CUDA, its context may be unusable.
            if planned.job.settings.isolate or (record and "CUDA" in record.get("error", "")):
                stop_worker()
            return record
        except Exception as error:  # submitit raises here when Slurm's time limit nears
            stop_worker()
            if not is_leader():
                return None
            with planned.folder().lock():
                return planned.fail(error)

    def _environment(self) -> Mapping[str, str]:
        if self.seats is None:
            return {}
        if os.getpid() != self.seats.owner:
            _follow(self.seats.owner)
        return self.seats.environments[_claim(self.seats.claims)[0] % len(self.seats.environments)]


@atexit.register
def stop_worker() -> None:
    while _workers:
        _workers.pop().stop()


@cache
def _claim(folder: Path) -> tuple[int, BaseFileLock]:
    """The lowest number that no other process holds. The cache keeps its lock alive."""
    for seat in count():
        lock = FileLock(folder / str(seat))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        break
    return seat, lock


@cache
def _follow(owner: int) -> None:
    """Leave Ctrl-C to the sweep's process, and end when it does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = psutil.Process(owner)

    def watch() -> None:
        with suppress(psutil.Error):
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
