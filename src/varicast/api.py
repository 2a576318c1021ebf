"""Training and scoring from Python. Hydra and torch are imported on the first call."""

import re
import shlex
from argparse import Namespace
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from varicast.errors import UserError

if TYPE_CHECKING:
    from pandas import DataFrame

    from varicast.reporting.summary import Summaries, Summary


def train(
    overrides: str | Sequence[str] = (),
    *,
    data: "DataFrame | None" = None,
    config_dir: str | Path | None = None,
    **keywords: Any,
) -> "Summary":
    """Run one job, given overrides as on the command line: `train("dataset=etth1 pred_len=192")`.

    Keywords are overrides too, and a dict sets a section's keys: `dataset={"target": "sales"}`.
    `data` stands in for the file of `dataset=csv`.
    Returns the run's `result.json`, with its `folder` added. Raises `UserError` if it fails.
    """
    from varicast.reporting.summary import Summary

    records = _run(overrides, data, config_dir, keywords, multirun=False)
    [record] = records or [{}]  # a dry run has none
    if "error" in record:
        raise UserError(f"{record['error']} (log: {Path(record['folder'], 'run.log')})")
    return Summary(record)


def sweep(
    overrides: str | Sequence[str] = (),
    *,
    data: "DataFrame | None" = None,
    config_dir: str | Path | None = None,
    **keywords: Any,
) -> "Summaries":
    """Run every combination, as `-m` does. Returns a record per run, failed ones included.

    A keyword's list or range is swept. A tuple is one value, as is any list of a `dataset` key.
    """
    from varicast.reporting.summary import Summaries, Summary

    return Summaries(map(Summary, _run(overrides, data, config_dir, keywords, multirun=True)))


def evaluate(
    run: str | PathLike[str],
    data: "DataFrame | str | PathLike[str] | None" = None,
    *,
    dataset: str | None = None,
    stride: int | None = None,
    origins: int | None = None,
    refit: bool | int = False,
    drift: bool = False,
    all_windows: bool = False,
    out: str | PathLike[str] | None = None,
    force: bool = False,
    **options: Any,
) -> "Summary":
    """Score a finished run, as `varicast evaluate` does with the flags of these names.

    `refit=N` refits at every Nth origin. `options` are `dataset.*` keys, for reading `data` or for
    the benchmark `dataset`. Returns what `--json` prints, with the tables as DataFrames.
    """
    from varicast.evaluating import Request, evaluate_run
    from varicast.inference.checkpoint import Checkpoint
    from varicast.reporting.summary import Summary

    stored, file = Checkpoint.load(run), Path(data) if isinstance(data, str | PathLike) else None
    transfer = [f"dataset={dataset}", *_overrides({"dataset": options})] if dataset else []
    request = Request(
        data=file or data,
        options={} if dataset else options,
        transfer=transfer,
        out=None if out is None else stored.as_output(Path(out), file),
        all_windows=all_windows,
        force=force,
        drift=drift,
        stride=stride,
        origins=origins,
        refit=int(refit),
    )
    return Summary(evaluate_run(stored, request))


def _overrides(keywords: Mapping[str, Any], *, multirun: bool = False) -> list[str]:
    from varicast.config.checks import flattened

    words = []
    for key, value in flattened(keywords).items():
        swept = multirun and isinstance(value, list | range) and not key.startswith("dataset.")
        words.append(f"{key}={','.join(map(_spelt, value)) if swept else _spelt(value)}")
    return words


def _spelt(value: Any) -> str:
    """A value in the grammar of Hydra's overrides. Text stays text."""
    from varicast.config.overrides import quoted

    value = value.tolist() if hasattr(value, "tolist") else value  # of NumPy or pandas
    if isinstance(value, list | tuple | range):
        return f"[{','.join(map(_spelt, value))}]"
    if value is None or isinstance(value, int | float):
        return "null" if value is None else str(value).lower()
    is_name = re.fullmatch(r"(?!(null|true|false|inf|nan)$)[a-z][\w./]*", str(value), re.I | re.A)
    return str(value) if is_name else quoted(str(value))


def _run(
    overrides: str | Sequence[str],
    data: "DataFrame | None",
    config_dir: str | Path | None,
    keywords: Mapping[str, Any],
    *,
    multirun: bool,
) -> list[dict[str, Any]]:
    from varicast.sweeps.command import parse_flags, run_command

    if isinstance(overrides, str):
        words = shlex.shlex(overrides, posix=True)
        words.whitespace_split, words.escape, words.commenters = True, "", ""  # for paths
        overrides = list(words)
    flags = parse_flags([*overrides, *_overrides(keywords, multirun=multirun)])
    flags.multirun, flags.config_dir = multirun, config_dir or flags.config_dir
    if data is not None:
        flags.overrides[:0] = _as_dataset(data, flags)
    return run_command(flags, show=False)[0]


def _as_dataset(data: "DataFrame", flags: Namespace) -> list[str]:
    """Keep the frame beside the runs, where workers and `varicast evaluate` can read it."""
    from varicast.config.overrides import quoted
    from varicast.io.files import save_frame
    from varicast.sweeps.command import open_composer

    composer = open_composer(flags)
    update = {item.key_or_group: item for item in composer.parse(flags.overrides)}.get("update")
    probe = ["dataset=csv", "dataset.path=frame", *flags.overrides]
    if update and update.value() is not None:
        from varicast.sweeps.update import update_job

        jobs = [update_job(composer, probe, str(update.value()))[0]]
    else:
        jobs = composer.jobs(probe, multirun=True)
    datasets = [job.settings.dataset for job in jobs]
    if any(dataset.source != "table" or dataset.path != "frame" for dataset in datasets):
        raise UserError("data= is the dataset. Drop dataset= and dataset.path=.")
    folder = jobs[0].settings.output_folder
    return ["dataset=csv", f"dataset.path={quoted(save_frame(data, folder / 'frames').as_posix())}"]
