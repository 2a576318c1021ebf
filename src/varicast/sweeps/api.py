"""Training from Python. Hydra and torch are imported on the first call."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from varicast.errors import UserError


def train(
    overrides: str | Sequence[str] = (), *, config_dir: str | Path | None = None
) -> dict[str, Any]:
    """Run one job, given overrides as on the command line: `train("dataset=etth1 pred_len=192")`.

    Returns the run's `result.json`, with its `folder` added. Raises `UserError` if it fails.
    """
    [record] = _run(overrides, config_dir, multirun=False) or [{}]  # a dry run has none
    if "error" in record:
        raise UserError(f"{record['error']} (log: {Path(record['folder'], 'run.log')})")
    return record


def sweep(
    overrides: str | Sequence[str], *, config_dir: str | Path | None = None
) -> list[dict[str, Any]]:
    """Run every combination, as `-m` does. Returns a record per run, failed ones included."""
    return _run(overrides, config_dir, multirun=True)


def _run(
    overrides: str | Sequence[str], config_dir: str | Path | None, *, multirun: bool
) -> list[dict[str, Any]]:
    from varicast.sweeps.driver import drive

    if isinstance(overrides, str):
        # Backslashes stay, for Windows paths.
        overrides = shlex.split(overrides.replace("\\", "\\\\"))
    return drive(overrides, config_dir=config_dir, multirun=multirun, show=False)
