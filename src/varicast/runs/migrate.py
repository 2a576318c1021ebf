"""Bring what earlier releases stored to today's format. Nothing here imports torch."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

from varicast.errors import UserError

Stored = dict[str, Any]
Steps = Mapping[int, Callable[[Stored], Stored]]
"""By format, the function that makes the next one of it."""

MOVED_TARGETS: dict[str, str] = {}
"""The old dotted path of a model or a part, to today's."""
ADDED_OPTIONS: dict[str, Stored] = {}
"""By today's `_target_`: the options that it has gained, at the values that act as before."""


def migrate(stored: Stored, steps: Steps, path: Path) -> Stored:
    """Apply the `steps` from the format of `stored` on. `path` names it in messages."""
    if stored["format"] > max(steps) + 1:
        raise UserError(f"{path} is from a newer varicast. Upgrade to read it.")
    while stored["format"] in steps:
        stored = steps[stored["format"]](stored) | {"format": stored["format"] + 1}
    return stored


def current_options(node: Any) -> Any:
    """A model's stored options, with today's `_target_`s and every option that those now need."""
    if isinstance(node, list):
        return [current_options(item) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(target := node.get("_target_"), str):
        target = MOVED_TARGETS.get(target, target)
        node = ADDED_OPTIONS.get(target, {}) | node | {"_target_": target}
    return {key: current_options(value) for key, value in node.items()}


def _checkpoint_1_to_2(stored: Stored) -> Stored:
    """Format 1 held the whole config, and not where the fitted rows end."""
    settings = stored["settings"]
    return {key: value for key, value in stored.items() if key != "settings"} | {
        "name": settings["choices"]["model"],
        "model": settings["model"],
        "model_code": None,
        "seed": settings["seed"],
        "batch_size": settings["batch_size"],
        "cpu_only": settings["trainer"].get("accelerator") == "cpu",
        "dataset": settings["dataset"],
        "data_dir": settings["data_dir"],
        "data_from_run": None,
        "fitted_until": _end_of_validation(stored),
    }


def _end_of_validation(stored: Stored) -> int:
    """Counted back from the end of the file. Past a long gap it comes out late, which is safe."""
    import pandas as pd

    tail, seq_len = stored["tail"], stored["shape"]["seq_len"]
    rows, split = tail["start"] + seq_len, stored["settings"]["dataset"]["split"]
    counts = all(isinstance(part, int) for part in split)
    later = rows - sum(split[:2]) if counts else int(Fraction(str(split[2])) * rows)
    if "clock" not in tail:
        return rows - later - 1
    last = pd.Timestamp(int(tail["clock"][seq_len - 1]), unit="us")
    if stored["freq"]:
        step: Any = pd.tseries.frequencies.to_offset(stored["freq"])
        last -= step * later
    return int(last.as_unit("us").to_datetime64().astype("int64"))


CHECKPOINT_STEPS: Steps = {1: _checkpoint_1_to_2}
CHECKPOINT_FORMAT = max(CHECKPOINT_STEPS) + 1
