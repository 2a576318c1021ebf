"""The Hydra task: one composed config to its validation score."""

import math
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from varicast.config.job import Job, JobReader, run_place
from varicast.config.overrides import as_typed
from varicast.runs.folder import Record


@dataclass(frozen=True)
class Command:
    """What a task and a sweeper need to know of the command, which Hydra does not pass on."""

    show: bool = True
    """Whether plans and results are printed."""
    bar: bool = True
    """Whether a run draws its progress bar. Otherwise it writes its progress to a file."""
    shares_device: bool = False
    """Whether other runs use the same memory, so that running out is no reason to split batches."""
    records: list[Record] = field(default_factory=list)
    """Of the runs so far, since `hydra.main` returns nothing."""
    memo: dict[object, Any] = field(default_factory=dict)
    """What jobs have in common, such as their data."""


command: ContextVar[Command] = ContextVar("command")
WORKER = Command(show=False, bar=False)
"""That of a worker process, which keeps what it has read from one job to the next."""


def run_job(config: DictConfig) -> float:
    """Run the job unless it has finished. A failed run is recorded, and scores infinity."""
    from varicast.sweeps.execute import execute  # it brings torch

    current = command.get(Command())
    record = execute(_job(config), current)
    if record is None:  # one of several processes, and not the first
        return math.nan
    current.records.append(record)
    return score(record)


def score(record: Record) -> float:
    return record["val"]["mse"] if record["status"] == "ok" else math.inf


def _job(config: DictConfig) -> Job:
    hydra = HydraConfig.get()
    place = run_place(hydra, config.output_dir, multirun=hydra.mode == RunMode.MULTIRUN)
    real = hydra.runtime.output_dir
    try:
        return JobReader(config, hydra).read(as_typed(hydra.overrides.task), *place)
    finally:
        hydra.runtime.output_dir = real
