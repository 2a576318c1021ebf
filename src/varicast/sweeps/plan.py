"""Check every job against its model, trainer and data before any of them trains."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from varicast.config.composer import Job
from varicast.config.schema import Settings
from varicast.data.module import ForecastData
from varicast.data.sources import load
from varicast.errors import UserError
from varicast.runs.code import code_checksum
from varicast.runs.identity import Identity
from varicast.sweeps.planned import Planned
from varicast.training import run
from varicast.training.build import build_model, build_trainer, model_factory, quiet_frameworks


@quiet_frameworks()
def plan(jobs: Sequence[Job]) -> list[Planned]:
    """Plan each distinct job. Raises for a wrong key or value, and where no job can run."""
    distinct: dict[tuple[Path, str], Planned] = {}
    for job in jobs:
        build_trainer(job.settings)
        planned = identify(job)
        place = (job.settings.output_folder, planned.identity.id)
        if place not in distinct:
            distinct[place] = _examine(planned)
    plans = list(distinct.values())
    if all(planned.problem for planned in plans):
        raise UserError(plans[0].problem)
    return plans


def identify(job: Job) -> Planned:
    """Name the job after the data and the code as this process finds them."""
    settings = job.settings
    model = model_factory(settings.model).func
    loaded = load(settings.dataset, settings.data_folder)
    code = code_checksum((run.__name__, model.__module__))
    identity = Identity.of(settings, loaded.checksum, loaded.published, code)
    return Planned(job, identity, notes=loaded.notes)


def _examine(planned: Planned) -> Planned:
    settings = planned.job.settings
    weights = 0
    try:
        data = ForecastData(settings)
        # Any other error, if it is not the `meta` device's doing, is the run's to report.
        with suppress(RuntimeError, TypeError, LookupError, AssertionError), torch.device("meta"):
            weights = sum(
                weight.numel() for weight in build_model(settings.model, data.shape).parameters()
            )
    except UserError as error:
        return replace(planned, problem=str(error))
    return replace(planned, data=data.describe(), memory=_memory(settings, data, weights))


def _memory(settings: Settings, data: ForecastData, weights: int) -> int:
    """Libraries, the series' copies, the weights with Adam's state, and some 120 values a token."""
    width = settings.model.get("d_model")
    tokens = settings.batch_size * max(data.shape.variates, settings.seq_len + settings.pred_len)
    activations = 480 * tokens * (width if isinstance(width, int) else 64)
    return 800_000_000 + 3 * data.series.values.nbytes + 24 * weights + activations
