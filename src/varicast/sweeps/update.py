"""`update=RUN`: the job that continues a finished run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from varicast.config.checks import check_section, flattened
from varicast.config.composer import Composer
from varicast.config.job import Job
from varicast.config.overrides import key_of, quoted
from varicast.config.schema import Settings
from varicast.config.stored import stored_dataset
from varicast.errors import NoRun, UserError
from varicast.inference.checkpoint import Checkpoint
from varicast.runs.folder import Record, RunFolder
from varicast.runs.identity import hashed_config
from varicast.runs.migrate import current_options
from varicast.sweeps.candidates import member_jobs
from varicast.sweeps.plan import checkpoint_to_update, loaded_data, split_dataset
from varicast.sweeps.sweep import note, report_single, run_single
from varicast.training.trainer import placement_of
from varicast.updating.backtest import refitted_stages
from varicast.updating.learning import Recipe
from varicast.updating.run import has_nothing_new

# They say where a run trains, which may change from one day to the next.
_PLACE = ("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "precision", "cuda_graphs")


def run_update(composer: Composer, overrides: Sequence[str], run: str) -> None:
    job, record, stored = update_job(composer, overrides, run)
    if record is None:
        note(f"{run} has no finished run yet, so this is its first.")
    elif loaded_data(job.settings).checksum == record["data"]["checksum"] or (
        stored and has_nothing_new(stored, split_dataset(job.settings))
    ):
        note("The data has no new values, so the run stays as it is.")
        if not job.settings.dry_run:
            report_single(record)
        return
    else:
        note(f"Updating {record['folder']}.")
    run_single([job], None)


def update_job(
    composer: Composer, overrides: Sequence[str], run: str
) -> tuple[Job, Record | None, Checkpoint | None]:
    """The job, with the record and the checkpoint of the run that it continues.

    If `run` is the command's own output folder and has no run yet, the job trains from scratch.
    """
    given = set(map(key_of, overrides))
    try:
        record = record_of(run)
    except NoRun:
        [job] = composer.jobs(overrides) if "dataset" in given else [None]
        if job and job.sweep_folder.resolve() == Path(run).expanduser().resolve():
            first = job.settings.model_copy(update={"update": None})
            return replace(job, settings=first), None, None
        raise
    folder = Path(record["folder"])
    if record["config"]["dataset"]["source"] != "table":
        raise UserError(
            f"update= is for a file of your own, and {record['dataset']} does not grow. To start "
            "from a run's weights, use ckpt_path=."
        )
    stored = checkpoint_to_update(folder)
    job = job_of(composer, record, overrides, stored.data_file() if stored else None)
    settings = job.settings.model_copy(update={"update": str(folder)})
    return replace(job, settings=settings), record, stored


def record_of(run: str | Path) -> Record:
    path = RunFolder.checkpoint_of(run)
    if record := path.is_file() and RunFolder(path.parent).finished(need_weights=True):
        return record
    raise NoRun(f"{run} is no finished run with its result.json and best.ckpt. Name its folder.")


def job_of(
    composer: Composer, record: Record, overrides: Sequence[str] = (), file: Path | None = None
) -> Job:
    """Rebuild a finished run's job from its record. `overrides` may change paths and devices."""
    config, given = record["config"], set(map(key_of, overrides))
    defaults = {} if "name" in given else {"output_dir": str(Path(record["folder"]).parent)}
    if (source := config["dataset"]["source"]) == "table":
        path = file or Path(record["data"].get("path") or record["data"]["file"])
        if not Path(record["data"]["file"]).is_absolute() and path.is_relative_to(Path.cwd()):
            path = path.relative_to(Path.cwd())  # so that the new run can move with its file too
        defaults["dataset.path"] = str(path)
    words = [f"{key}={quoted(value)}" for key, value in defaults.items() if key not in given]
    # The run's own config files may be out of reach. Its record has all their values.
    like = {"table": "csv", "benchmark": "etth1"}.get(source, source)
    for group, fallback in (("dataset", like), ("model", "naive")):
        name = record[group] if record[group] in composer.options(group) else fallback
        words += [f"{group}={name}"] * (group not in given)
    [job] = composer.jobs([*words, *overrides])

    now = job.settings.model_dump(mode="json")
    values = now | {key: config[key] for key in config.keys() & now.keys()}
    for section in ("choices", "dataset", "optimizer", "sampling", "early_stopping"):
        values[section] = now[section] | config[section]
    deciding = hashed_config(job.settings)["trainer"]
    shown = {key: value for key, value in now["trainer"].items() if key not in deciding}
    values |= {
        "trainer": shown | config["trainer"],
        "choices": values["choices"] | {"preset": record.get("preset")},
        "dataset": stored_dataset(values["dataset"]).model_dump(mode="json"),
        "model": current_options(config["model"]),
        "ckpt_path": None,
        "role": "run",
    }
    for key in given.intersection(_PLACE):
        section, _, name = key.rpartition(".")
        (values[section] if section else values)[name] = flattened(now)[key]
    settings = check_section(Settings, "", values)
    _require_same_task(job, settings, overrides)
    return replace(job, settings=settings, chooses_seq_len=None)


def refit_arguments(stored: Checkpoint, every: int, *, bar: bool) -> dict[str, Any]:
    """The arguments of `score_windows` that make it refit at `every` so many origins."""
    record, accelerator = record_of(str(stored.path)), "cpu" if stored.cpu_only else "auto"
    place = [f"trainer.accelerator={accelerator}", "trainer.devices=1", "trainer.num_nodes=1"]
    job = job_of(Composer.open(), record, place)
    members = member_jobs(job, stored.tail.series) if "members" in record else []
    recipe = Recipe.of(job.settings, record, [member.settings for _, member in members])
    stages = partial(refitted_stages, stored, recipe, every, bar=bar)
    return {"refits": stages, "device": placement_of(job.settings).device}


def _require_same_task(job: Job, stored: Settings, overrides: Sequence[str]) -> None:
    def by_key(settings: Settings) -> dict[str, Any]:
        config = hashed_config(settings)
        return flattened(config) | config["choices"] | {"inverted": settings.model.get("inverted")}

    asked, kept = by_key(job.settings), by_key(stored)
    for item in overrides:
        key = key_of(item)
        is_open = key == "ckpt_path" or (key == "seq_len" and job.chooses_seq_len)
        if key in asked and not is_open and asked[key] != kept.get(key):
            raise UserError(
                f"{item} differs from the run that is updated, which has {kept.get(key)}. Drop it, "
                "or drop update= to train afresh."
            )
