"""Sort runs into the cells of a results table.

Runs that differ in the seed alone form a trial. Trials of one variant on one task differ in their
hyper-parameters; the one with the best validation score stands for them.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, TypeVar

from varicast.reporting.published import variant
from varicast.runs.folder import Record

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat.update(flattened(value, f"{prefix}{name}."))
        else:
            flat[prefix + name] = value
    return flat


def varying(options: Iterable[Mapping[str, Any]]) -> list[str]:
    """The keys whose values are not all the same."""
    first, *others = options
    keys = dict.fromkeys(key for values in (first, *others) for key in values)
    return [key for key in keys if any(values.get(key) != first.get(key) for values in others)]


@dataclass
class Trial:
    options: dict[str, Any]
    """The flat config, without the seed."""
    runs: list[Record]

    @cached_property
    def finished(self) -> list[Record]:
        return [run for run in self.runs if run["status"] == "ok"]

    @property
    def variant(self) -> str:
        return variant(self.runs[0])

    @property
    def dataset(self) -> str:
        return self.runs[0]["dataset"]

    def scores(self, split: str, metric: str) -> dict[int, float]:
        """By seed."""
        return {run["seed"]: run[split][metric] for run in self.finished if run[split]}

    @property
    def validation(self) -> float:
        scores = self.scores("val", "mse")
        return fmean(scores.values()) if scores else float("inf")

    @property
    def rank(self) -> tuple[float, float]:
        """A score on part of the validation split, as in a smoke test, cannot beat one on all."""
        return -min(self.scores("val", "windows").values(), default=0), self.validation


def _last_use(record: Record) -> str:
    return str(record.get("used", record["finished"]))


def _options(record: Record) -> dict[str, Any]:
    options = flattened(
        {key: value for key, value in record["config"].items() if key not in ("seed", "choices")}
    )
    return options | {"dataset.path": record["data"]["file"]}


def trials(records: Iterable[Record]) -> tuple[list[Trial], list[Record]]:
    """The trials, and the runs that a later one with other data or code has superseded."""
    found, superseded = [], []
    with_options = [(record, _options(record)) for record in records]

    def same_but_for_seed(pair: tuple[Record, dict[str, Any]]) -> str:
        return json.dumps([variant(pair[0]), pair[0]["dataset"], pair[1]], sort_keys=True)

    # A table compares models on one version of each file: the latest.
    latest_data = {
        record["data"]["file"]: record["data"]["checksum"]
        for record, _ in sorted(with_options, key=lambda pair: _last_use(pair[0]))
    }
    for pairs in grouped(with_options, same_but_for_seed).values():
        runs = sorted((record for record, _ in pairs), key=_last_use)
        fresh = [run for run in runs if run["data"]["checksum"] == latest_data[run["data"]["file"]]]
        by_seed = {run["seed"]: run for run in fresh if run["code"] == fresh[-1]["code"]}
        superseded += [run for run in runs if by_seed.get(run["seed"]) is not run]
        if by_seed:
            found.append(Trial(pairs[0][1], list(by_seed.values())))
    return found, superseded


def mean_over(parts: Sequence[dict[int, float]]) -> tuple[float, dict[int, float]]:
    """The mean of parts that hold a score per seed; by seed too, if all have the same seeds."""
    seeds = parts[0] if all(part.keys() == parts[0].keys() for part in parts) else {}
    by_seed = {seed: fmean(part[seed] for part in parts) for seed in seeds}
    return fmean(fmean(part.values()) for part in parts), by_seed


def task_keys(all_trials: list[Trial]) -> list[str]:
    """The swept keys, besides dataset and horizon, that change what is forecast or from what."""
    keys: dict[str, None] = {}
    for group in grouped(all_trials, lambda trial: trial.dataset).values():
        for key in varying(trial.options for trial in group):
            if key == "features" or key.startswith(("dataset.", "sampling.")):
                keys[key] = None
    # Models that each have their own look-back still share a row, as in the papers.
    rest = ["pred_len", *keys]
    for group in grouped(
        all_trials, lambda t: repr((t.dataset, t.variant, [t.options.get(k) for k in rest]))
    ).values():
        if len({trial.options["seq_len"] for trial in group}) > 1:
            keys["seq_len"] = None
    return list(keys)
