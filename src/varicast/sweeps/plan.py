"""Check every job against its model, trainer and data before any of them trains."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from hydra.utils import get_object

from varicast.config.composer import Job
from varicast.config.schema import Settings
from varicast.data.dataset import SplitDataset
from varicast.data.lookback import DECIDING, choose_seq_len
from varicast.data.sampling import NoSuchFold
from varicast.data.sources import load
from varicast.errors import UserError
from varicast.inference.model import build_model, model_factory, require_any_variates
from varicast.inference.targets import targets_in
from varicast.pipeline import run
from varicast.runs.code import code_checksum, part_checksums
from varicast.runs.identity import Identity
from varicast.sweeps.planned import Planned
from varicast.training.build import build_trainer, quiet_frameworks, trainer_options


@quiet_frameworks()
def plan(jobs: Sequence[Job], *, here: bool = True) -> list[Planned]:
    """Plan each distinct job. Raises for a wrong key or value, and where no job can run.

    Jobs that will not run `here` may ask for devices that this machine lacks.
    """
    distinct: dict[tuple[Path, str], Planned] = {}
    chosen: dict[str, int] = {}
    for job in jobs:
        (build_trainer if here else trainer_options)(job.settings)
        planned = identify(_with_seq_len(job, chosen))
        place = (job.settings.output_folder, planned.identity.id)
        if place not in distinct:
            try:
                distinct[place] = _examine(planned)
            except NoSuchFold:
                if len(jobs) == 1:
                    raise
                continue  # a sweep over folds suits data with fewer
        if job.view:
            distinct[place] = replace(distinct[place], views=(*distinct[place].views, job.view))
    plans = list(distinct.values())
    if all(planned.problem for planned in plans):
        raise UserError(plans[0].problem if plans else "The data has none of these folds.")
    return plans


def _with_seq_len(job: Job, chosen: dict[str, int]) -> Job:
    if not job.chooses_seq_len:
        return job
    task = job.settings.model_dump_json(include=DECIDING)
    chosen[task] = chosen.get(task) or choose_seq_len(
        load(job.settings.dataset, job.settings.data_folder), job.settings
    )
    settings = job.settings.model_copy(update={"seq_len": chosen[task]})
    return replace(job, settings=settings, chooses_seq_len=False)


def identify(job: Job) -> Planned:
    """Name the job after the data and the code as this process finds them."""
    settings = job.settings
    model_factory(settings.model)
    loaded = load(settings.dataset, settings.data_folder)
    parts = (run, *map(get_object, targets_in([settings.model, settings.trainer])))
    identity = Identity.of(settings, loaded.checksum, loaded.published, code_checksum(parts))
    identity = replace(identity, code_parts=part_checksums(parts))
    return Planned(job, identity, notes=loaded.notes)


def _examine(planned: Planned) -> Planned:
    settings = planned.job.settings
    weights = 0
    try:
        data = SplitDataset(load(settings.dataset, settings.data_folder), settings)
        # Any other error, if it is not the `meta` device's doing, is the run's to report.
        with suppress(RuntimeError, TypeError, LookupError, AssertionError), torch.device("meta"):
            if settings.sampling.varies_variates:
                require_any_variates(settings.model, data.shape)
            weights = sum(
                weight.numel() for weight in build_model(settings.model, data.shape).parameters()
            )
    except NoSuchFold:
        raise
    except UserError as error:
        return replace(planned, problem=str(error))
    return replace(
        planned, data=data.describe(), notes=data.notes, memory=_memory(settings, data, weights)
    )


def _memory(settings: Settings, data: SplitDataset, weights: int) -> int:
    """Libraries, the series' copies, the weights with Adam's state, and what a step keeps.

    That is put at 120 values per token and unit of width, plus full attention among variates.
    """

    def option(name: str, default: int) -> int:
        return value if isinstance(value := settings.model.get(name), int) and value else default

    variates = data.shape.variates
    patches = variates * min(64, settings.seq_len // option("stride", settings.seq_len))
    tokens = max(patches, settings.seq_len + settings.pred_len)
    scores = 2 * option("e_layers", 0) * option("n_heads", 0) * variates**2
    step = 4 * settings.batch_size * (120 * tokens * option("d_model", 64) + scores)
    return 800_000_000 + 3 * data.series.values.nbytes + 24 * weights + step
