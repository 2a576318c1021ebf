"""Training from Python. Hydra and torch are imported on the first call."""

import shlex
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from varicast.errors import UserError

if TYPE_CHECKING:
    from pandas import DataFrame


def train(
    overrides: str | Sequence[str] = (),
    *,
    data: "DataFrame | None" = None,
    config_dir: str | Path | None = None,
) -> dict[str, Any]:
    """Run one job, given overrides as on the command line: `train("dataset=etth1 pred_len=192")`.

    `data` stands in for the file of `dataset=csv`.
    Returns the run's `result.json`, with its `folder` added. Raises `UserError` if it fails.
    """
    [record] = _run(overrides, data, config_dir, multirun=False) or [{}]  # a dry run has none
    if "error" in record:
        raise UserError(f"{record['error']} (log: {Path(record['folder'], 'run.log')})")
    return record


def sweep(
    overrides: str | Sequence[str],
    *,
    data: "DataFrame | None" = None,
    config_dir: str | Path | None = None,
) -> list[dict[str, Any]]:
    """Run every combination, as `-m` does. Returns a record per run, failed ones included."""
    return _run(overrides, data, config_dir, multirun=True)


def _run(
    overrides: str | Sequence[str],
    data: "DataFrame | None",
    config_dir: str | Path | None,
    *,
    multirun: bool,
) -> list[dict[str, Any]]:
    from varicast.sweeps.command import parse_flags, run_command

    if isinstance(overrides, str):
        words = shlex.shlex(overrides, posix=True)
        words.whitespace_split, words.escape, words.commenters = True, "", ""  # for paths
        overrides = list(words)
    flags = parse_flags(overrides)
    flags.multirun, flags.config_dir = multirun, config_dir or flags.config_dir
    if data is not None:
        flags.overrides[:0] = _as_dataset(data, flags)
    return run_command(flags, show=False)[0]


def _as_dataset(data: "DataFrame", flags: Namespace) -> list[str]:
    """Keep the frame beside the runs, where workers and `varicast evaluate` can read it."""
    from varicast.config.overrides import quoted
    from varicast.io.files import save_frame
    from varicast.sweeps.command import open_composer

    probe = ["dataset=csv", "dataset.path=frame", *flags.overrides]
    jobs = open_composer(flags).jobs(probe, multirun=True)
    datasets = [job.settings.dataset for job in jobs]
    if any(dataset.source != "table" or dataset.path != "frame" for dataset in datasets):
        raise UserError("data= is the dataset. Drop dataset= and dataset.path=.")
    folder = jobs[0].settings.output_folder
    return ["dataset=csv", f"dataset.path={quoted(save_frame(data, folder / 'frames').as_posix())}"]
