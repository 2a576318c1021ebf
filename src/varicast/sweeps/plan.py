"""Check every job against its model, its training options and its data before any of them runs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from varicast import pipeline
from varicast.config.job import Job
from varicast.config.overrides import key_of
from varicast.config.schema import Settings
from varicast.data.dataset import SplitDataset
from varicast.data.lookback import DECIDING, choose_seq_len
from varicast.data.sources import Loaded, load
from varicast.errors import NotApplicable, UserError
from varicast.files import file_checksum
from varicast.inference.checkpoint import Checkpoint, load_weights
from varicast.inference.model import build_model, pinned_options, require_any_variates
from varicast.inference.targets import locate, targets_in
from varicast.runs.code import code_checksum, is_edited, part_checksums
from varicast.runs.folder import RunFolder
from varicast.runs.identity import Identity
from varicast.sweeps.candidates import member_jobs
from varicast.sweeps.planned import Planned
from varicast.sweeps.task import command
from varicast.training.components import check_components, import_target, unused_optimizer_keys
from varicast.training.trainer import check_trainer
from varicast.updating.run import load_if_compatible

T = TypeVar("T")

_COMPONENTS = {"loss", "optimizer", "callbacks", "logger", "trainer"}
_TRAINING = {"trainer", "batch_size", "precision"}
_SPLITTING = {
    "dataset",
    "data_dir",
    "features",
    "seq_len",
    "context",
    "pred_len",
    "sampling",
    "batch_size",
    "max_batch_series",
}


def once(name: str, settings: Settings, keys: set[str], work: Callable[[], T], *more: Any) -> T:
    """Do `work` once in a command or a worker, for all jobs that agree on `keys` and `more`."""
    return _cached((name, settings.model_dump_json(include=keys), *more), work)


def _cached(key: object, work: Callable[[], T]) -> T:
    memo = current.memo if (current := command.get(None)) else {}
    if key not in memo:
        memo[key] = work()
    return memo[key]


def checkpoint_to_update(run: Path) -> Checkpoint | None:
    """None if the run's weights cannot be continued."""
    return _cached(("checkpoint", run), lambda: load_if_compatible(run))


def loaded_data(settings: Settings) -> Loaded:
    """Load the data once, so that all runs of a command or a worker see one version of a file."""
    keys = {"dataset", "data_dir"}
    return once("data", settings, keys, lambda: load(settings.dataset, settings.data_folder))


def plan(jobs: Sequence[Job], *, here: bool = True) -> list[Planned]:
    """Plan each distinct job. Raises for a wrong key or value, and where no job can run.

    Jobs that will not run `here` may ask for devices that this machine lacks.
    """
    distinct: dict[tuple[Path, str], Planned] = {}
    left_out: list[NotApplicable] = []
    for job in jobs:
        planned = identify(job)
        _require_current_code(job.settings)
        place = (job.sweep_folder, planned.identity.id)
        try:
            planned = distinct.get(place) or _checked(planned, here)
        except NotApplicable as reason:
            left_out.append(reason)
            continue
        distinct[place] = (
            replace(planned, views=(*planned.views, job.view)) if job.view else planned
        )
    plans = list(distinct.values())
    if all(planned.problem for planned in plans):
        raise UserError(plans[0].problem) if plans else left_out[0]
    for item in jobs[0].overrides:
        if all(key_of(item) in unused_optimizer_keys(planned.job.settings) for planned in plans):
            raise UserError(f"{item} has no effect: the optimizer has no such argument.")
    named = [planned for planned in plans if planned.job.own_folder]
    for planned in named:
        planned.folder().require_own(planned.identity.id)
    if len({planned.folder().path for planned in named}) < len(named):
        raise UserError("hydra.sweep.subdir gives several runs one folder. Drop it.")
    return plans


def identify(job: Job) -> Planned:
    """Compute the job's identity from its config, and the data and code that this process sees."""
    settings = job.settings
    model = once("model options", settings, {"model"}, lambda: pinned_options(settings.model))
    job = replace(job, settings=(settings := settings.model_copy(update={"model": model})))
    once("components", settings, _COMPONENTS, lambda: check_components(settings))
    parts = once("code", settings, {"model", *_COMPONENTS}, lambda: _code_of(settings))
    loaded = loaded_data(settings)
    if rule := job.chooses_seq_len:
        seq_len = once(
            "look-back",
            settings,
            DECIDING,
            lambda: choose_seq_len(loaded, job.settings, rule),
            rule,
        )
        settings = settings.model_copy(update={"seq_len": seq_len})
        overrides = (*(x for x in job.overrides if key_of(x) != "seq_len"), f"seq_len={seq_len}")
        job = replace(job, settings=settings, overrides=overrides, chooses_seq_len=None)
    start = settings.ckpt_path and once(
        "start", settings, {"ckpt_path"}, lambda: _start_of(settings)
    )
    if settings.update:
        path = RunFolder.checkpoint_of(settings.update)
        start = f"update of {_cached(('checksum', path), lambda: file_checksum(path))}"
    members, code_parts = _members(job) if "candidates" in model else (), dict(parts[1])
    for _, member in members:  # an ensemble starts from their weights
        start = f"{start or ''}{member.identity.id}"
        code_parts |= member.identity.code_parts
    identity = Identity.of(settings, loaded.checksum, loaded.published, parts[0], start)
    identity = replace(identity, code_parts=code_parts)
    return Planned(job, identity, notes=loaded.notes, members=members)


def _members(job: Job) -> tuple[tuple[float, Planned], ...]:
    """An ensemble's members with their priors. None looks back further than the ensemble."""
    settings = job.settings

    def planned(member: Job) -> Planned:
        try:
            own = identify(member)
        except UserError as error:
            name = member.settings.choices.model
            local = (
                " Or use model=auto_local, without pretrained weights." if name == "chronos" else ""
            )
            raise UserError(
                f"{name}, a member of {settings.choices.model}: {error}{local}"
            ) from None
        fits = own.job.settings.seq_len <= settings.seq_len
        return own if fits else identify(replace(member, chooses_seq_len=None))

    def work() -> tuple[tuple[float, Planned], ...]:
        jobs = member_jobs(job, loaded_data(settings).series)
        return tuple((prior, planned(member)) for prior, member in jobs)

    return once("members", settings, set(Settings.model_fields), work, job.sweep_folder)


def _code_of(settings: Settings) -> tuple[str, dict[str, str]]:
    """The checksum of the training path with all that the config names, and of each part."""
    parts = (pipeline.run, *_named_parts(settings))
    return code_checksum(parts), part_checksums(parts)


def _named_parts(settings: Settings) -> tuple[Any, ...]:
    trainer = {key: value for key, value in settings.trainer.items() if key != "logger"}
    named = [settings.loss, settings.optimizer.model_dump(), settings.callbacks, trainer]
    return (*map(locate, targets_in(settings.model)), *map(import_target, targets_in(named)))


def _require_current_code(settings: Settings) -> None:
    """Or a notebook would get the scores of the code before an edit. Checked once a command."""
    for part in _named_parts(settings):
        if _cached(("edited", part), partial(is_edited, part)):
            raise UserError(
                f"The code of {part.__module__} has changed since it was imported. Restart Python, "
                f"or importlib.reload the edited modules and then {part.__module__}."
            )


def _start_of(settings: Settings) -> str:
    path = RunFolder.checkpoint_of(str(settings.ckpt_path))
    if not path.is_file():
        raise UserError(f"ckpt_path: there is no {path}. Name the folder of a finished run.")
    return file_checksum(path)


def split_dataset(settings: Settings) -> SplitDataset:
    """Jobs that differ only in their seed share one, so its `sampling` is that of the first."""
    calendar = settings.model.get("embed")
    return once(
        "splits",
        settings,
        _SPLITTING,
        lambda: SplitDataset(loaded_data(settings), settings),
        calendar,
    )


def _checked(planned: Planned, here: bool) -> Planned:
    """With a description of its data and notes, or with the `problem` that stops it."""
    settings = planned.job.settings
    notes = once("trainer", settings, _TRAINING, lambda: check_trainer(settings, here=here))
    try:
        data = split_dataset(settings)
        keys = {"model", "ckpt_path", "sampling"}
        once("model", settings, keys, lambda: _check_model(settings, data), data.shape)
    except NotApplicable:
        raise
    except UserError as error:
        return replace(planned, problem=str(error))
    return replace(planned, data=data.describe(), notes=(*data.notes, *notes))


def _check_model(settings: Settings, data: SplitDataset) -> None:
    if settings.ckpt_path:
        with torch.random.fork_rng(devices=[]):
            load_weights(build_model(settings.model, data.shape), settings.ckpt_path)
    # Any other error, if it is not the `meta` device's doing, is the run's to report.
    with suppress(RuntimeError, TypeError, LookupError, AssertionError), torch.device("meta"):
        if settings.sampling.varies_variates:
            require_any_variates(settings.model, data.shape)
        build_model(settings.model, data.shape)
