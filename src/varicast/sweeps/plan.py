"""Check every job against its model, trainer and data before any of them trains."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from varicast.config.composer import Job
from varicast.data.module import ForecastData
from varicast.data.sources import load
from varicast.errors import UserError
from varicast.runs.code import code_checksum
from varicast.runs.folder import RunFolder
from varicast.runs.identity import run_id, run_label
from varicast.training import run
from varicast.training.build import build_model, build_trainer, model_factory, quiet_frameworks


@dataclass(frozen=True)
class Planned:
    job: Job
    label: str
    folder: RunFolder
    data: str
    """A line on the data and its windows."""
    notes: tuple[str, ...]
    problem: str | None
    """Why the job cannot run, where its settings do not fit one another or the data."""


@quiet_frameworks()
def plan(jobs: Sequence[Job]) -> list[Planned]:
    """Plan each distinct job. Raises for a wrong key or value, and where no job can run."""
    distinct: dict[tuple[Path, str], Planned] = {}
    for job in jobs:
        planned = _plan(job)
        distinct.setdefault((planned.folder.path.parent, planned.folder.id), planned)
    plans = list(distinct.values())
    if all(planned.problem for planned in plans):
        raise UserError(plans[0].problem)
    return plans


def _plan(job: Job) -> Planned:
    settings = job.settings
    factory = model_factory(settings.model)
    build_trainer(settings)
    loaded = load(settings.dataset, settings.data_folder)
    description, problem = "", None
    try:
        data = ForecastData(settings)
        description = data.describe()
        with torch.device("meta"):
            build_model(settings.model, data.shape)
    except UserError as error:
        problem = str(error)

    label = run_label(settings, job.overrides)
    code = code_checksum((run.__name__, factory.func.__module__))
    output_dir = Path(settings.output_dir).expanduser()
    folder = RunFolder.find(output_dir, label, run_id(settings, loaded.checksum, code))
    return Planned(job, label, folder, description, loaded.notes, problem)
