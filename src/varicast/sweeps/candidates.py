"""The jobs of an ensemble's members."""

from dataclasses import replace

from pydantic import ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt

from varicast.config.checks import check_section
from varicast.config.composer import Composer
from varicast.config.job import Job
from varicast.config.overrides import key_of
from varicast.config.schema import Section
from varicast.errors import UserError, listed
from varicast.io.panel import Panel
from varicast.models.base.extras import lacks_extra

# What members take from the ensemble's settings, and what they take only where it was typed.
_SHARED = ("data_dir", "features", "pred_len", "seed", "refit", "logger", "name", "output_dir")
_PASSED_ON = ("trainer", "batch_size", "precision", "cuda_graphs", "early_stopping", "isolate")


class Candidate(Section):
    """Further keys are options of the model."""

    model_config = ConfigDict(extra="allow")

    prior: NonNegativeFloat
    on_panels: PositiveFloat = 1
    """What its prior is multiplied by there."""
    longest: PositiveInt | None = None
    """It is tried only on series of at most so many rows, on average."""


def member_jobs(job: Job, panel: Panel) -> list[tuple[float, Job]]:
    """The prior and the job of each candidate that suits the data."""
    settings, sampling = job.settings, job.settings.sampling
    if settings.ckpt_path or sampling.varies_variates or sampling.windows < 1:
        raise UserError(f"model={settings.choices.model} takes neither ckpt_path nor sampling.")
    for item in job.overrides:
        if key_of(item).partition(".")[0] in ("loss", "optimizer", "callbacks"):
            raise UserError(f"{item} has no effect: each member of an ensemble has its own.")
    composer, found = Composer.open(), []
    for name, node in settings.model["candidates"].items():
        candidate = check_section(Candidate, f"model.candidates.{name}", node)
        if candidate.prior and len(panel) / panel.series_count <= (candidate.longest or len(panel)):
            prior = candidate.prior * (candidate.on_panels if panel.has_ids else 1)
            found.append((prior, _member_job(job, name, candidate, composer)))
    if not found:
        raise UserError("No candidate suits this data. Give one of model.candidates a prior.")
    names = [member.settings.choices.model for _, member in found]
    if lacking := list(filter(lacks_extra, names)):
        extra = "auto" if "chronos" in lacking else "auto-local"
        other = "auto_local" if lacking == ["chronos"] else "itransformer_plus"
        raise UserError(
            f"model={settings.choices.model} needs an extra for {listed(lacking)}: "
            f'pip install "varicast[{extra}]". Or use model={other}.'
        )
    return found


def _member_job(job: Job, name: str, candidate: Candidate, composer: Composer) -> Job:
    """The model with its own defaults for such data, on the ensemble's task."""
    settings = job.settings
    if settings.dataset.source == "table":
        data = ["dataset=csv", "dataset.path=any"]
    else:  # a benchmark has presets
        built_in = settings.choices.dataset in composer.options("dataset")
        data = [f"dataset={settings.choices.dataset if built_in else 'synthetic'}"]
    typed = [item for item in job.overrides if key_of(item).partition(".")[0] in _PASSED_ON]
    [member] = composer.jobs([f"model={name}", *data, f"pred_len={settings.pred_len}", *typed])
    own = member.settings
    if "candidates" in own.model:
        raise UserError(f"{name} is an ensemble, and cannot be a candidate of one.")
    options = {key: x for key, x in (candidate.model_extra or {}).items() if x is not None}
    # A cheap model keeps all its windows, to stop early and to calibrate by.
    most = own.dataset.max_windows and settings.dataset.max_windows
    named = settings.choices.model_dump(include={"dataset", "dataset_unchanged"})
    changes = {key: getattr(settings, key) for key in _SHARED} | {
        "role": "member",
        "seq_len": settings.seq_len,  # unless it chooses a shorter one
        "model": own.model | options,
        "dataset": settings.dataset.model_copy(update={"max_windows": most}),
        "choices": own.choices.model_copy(update=named),
    }
    return replace(
        member,
        settings=own.model_copy(update=changes),
        overrides=(),
        sweep_folder=job.sweep_folder / "members",
        origin=None,
    )
