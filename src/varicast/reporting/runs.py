"""Run records as a DataFrame, and the two steps that every table takes: choose, then average.

Runs that differ in the seed alone share a *setting*. Of the settings that compete for one cell,
the best on validation is chosen.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any, Self

import pandas as pd

from varicast.config.checks import flattened
from varicast.config.unused_keys import ROOT_OPTIONS
from varicast.errors import listed
from varicast.reporting.published import variant
from varicast.reporting.versions import Versions, last_use
from varicast.runs.folder import Record

COSTS = ("train_ms", "test_ms", "memory_mb", "params")
_NOT_METRICS = ("windows", "values", "loss")
_RELATIVE = ("mape", "mspe")  # meaningless on standardised values, which cross zero


def _option_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def metrics_of(scores: Mapping[str, Any] | None) -> dict[str, float]:
    """A split's errors by name. Those in the data's own units start with `original_`."""
    found = dict(scores or {})
    for name, value in (found.get("original") or {}).items():
        found[name if name in _RELATIVE else f"original_{name}"] = value
    return {
        name: value
        for name, value in found.items()
        if type(value) in (int, float) and name not in _NOT_METRICS
    }


def _options(record: Record) -> dict[str, str]:
    """The config as text, by dotted key. A config group has the name of its chosen option."""
    config = dict(record["config"])
    choices = config.pop("choices", {})
    config.pop("seed", None)
    flat = flattened(config)
    for node in [key.removesuffix("._target_") for key in flat if key.endswith("._target_")]:
        if (group := node.rpartition(".")[2]) in (*ROOT_OPTIONS, *choices):
            flat[node] = record[group] if group in ROOT_OPTIONS else choices[group]
    flat |= {group: choices[group] for group in choices if isinstance(config.get(group), dict)}
    flat |= {key: record[key] for key in ("model", "seq_len", "pred_len", *ROOT_OPTIONS)}
    flat.pop("dataset", None)
    flat["dataset.max_windows"] = record.get("max_windows")  # only a limit that left windows out
    return {key: _option_text(value) for key, value in flat.items()}


def _row(record: Record, versions: Versions) -> dict[str, Any]:
    ok = record["status"] == "ok"
    change, newer = versions.change(record)
    config = {k: v for k, v in record["config"].items() if k not in ("seed", "choices")}
    return {
        "id": record["id"],
        "model": variant(record),
        "dataset": record["dataset"],
        "file": versions.file_name(record),
        "horizon": record["pred_len"],
        "lookback": record["seq_len"],
        "seed": record["seed"],
        "setting": json.dumps([record["seq_len"], record["pred_len"], config], sort_keys=True),
        "ok": ok,
        "used": last_use(record),
        "change": change,
        "superseded": newer or (ok and bool(change)),
        "tested": ok and bool(record["test"]),
        "val": record["val"]["mse"] if ok else None,
        "val_windows": record["val"].get("windows", 0) if ok else None,
    }


def _measures(record: Record) -> dict[str, float | None]:
    if record["status"] != "ok":
        return {}
    steps = record.get("step_ms", {})
    costs = (steps.get("train"), steps.get("test"), *map(record.get, ("train_memory_mb", "params")))
    return metrics_of(record["test"] or record["val"]) | dict(zip(COSTS, costs, strict=True))


class Runs:
    """The runs of a folder. Every frame is indexed by a run's position in `records`.

    In `all`, a run `counts` if the tables use it. It is `superseded` if its code or data is old or
    its seed was run again, and `outdated` if no current run has taken its place.
    """

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records
        versions = Versions(records)
        runs = pd.DataFrame([_row(record, versions) for record in records])
        runs = runs.astype({"val": float, "val_windows": float})
        several = runs.groupby("dataset")["file"].transform("nunique") > 1
        runs["dataset"] = (
            runs["dataset"]
            .mask(several, runs["dataset"] + " " + runs["file"])
            .mask((runs["dataset"] == "csv") & (runs["file"] != ""), runs["file"])
        )
        # An update is scored on other windows than a run that was trained afresh on its file.
        new_rows = (record.get("update", {}).get("new_rows") for record in records)
        runs["dataset"] += [f", {rows} new rows" if rows else "" for rows in new_rows]
        # A seed counts once: its latest finished run, or else its latest failure.
        seed = ["dataset", "model", "setting", "seed"]
        current = runs[~runs["superseded"]].sort_values(["ok", "used"])
        runs["counts"] = (~current.duplicated(seed, keep="last")).reindex(
            runs.index, fill_value=False
        )
        latest = runs.groupby(seed)["used"].transform("max") == runs["used"]
        runs["superseded"] |= ~runs["counts"] & (runs["ok"] | ~latest)
        # A seed that finished on old code or data, and has not been run since.
        replaced = runs.groupby(seed)["counts"].transform("any")
        runs["outdated"] = runs["ok"] & latest & ~replaced

        measures = pd.DataFrame(list(map(_measures, records)), runs.index, dtype=float)
        self.metrics = [
            name for name in measures.dropna(axis=1, how="all").columns if name not in COSTS
        ]
        """The errors that the records have."""
        names = dict.fromkeys(["mse", "mae", *COSTS, *measures])
        self.all = runs.join(measures.reindex(columns=list(names)))
        self.options = pd.DataFrame(list(map(_options, records)), dtype=object)
        """A key that a run's config lacks is NaN."""

    def where(self, kept: "pd.Series[bool]") -> Self:
        """Some of the runs. What is superseded stays as all of them decided it."""
        some = copy(self)
        some.all = self.all[kept]
        return some

    @property
    def current(self) -> pd.DataFrame:
        """The runs that the tables count, failed ones included."""
        return self.all[self.all["counts"]]

    def records_of(self, runs: pd.DataFrame) -> list[Record]:
        return [self.records[position] for position in runs.index]

    def option(self, key: str | None) -> "pd.Series[str]":
        """Each run's value of a config key; empty where it has none."""
        if key not in self.options:
            return pd.Series("", self.all.index)
        return self.options.loc[self.all.index, str(key)].fillna("").astype(str)

    def varying(self, runs: pd.DataFrame, within: Sequence[str], keys: Iterable[str]) -> list[str]:
        """Those of `keys` that take several values within some group of `runs`."""
        options = self.options.loc[runs.index, list(keys)]
        counts = options.groupby([runs[name] for name in within]).nunique()
        return [key for key in options.columns if (counts[key] > 1).any()]

    def task_keys(self) -> list[str]:
        """The swept keys, besides dataset and lengths, that change the forecasting task."""
        keys = [
            key
            for key in self.options.columns
            if key == "features" or key.startswith(("dataset.", "sampling."))
        ]
        return self.varying(self.current, ["dataset"], keys)

    def version_notes(self) -> list[str]:
        """What the tables leave out because code or data changed."""
        runs, notes = self.all, []
        causes = {"code": "the model's code", "data": "the data file"}
        for change, cause in causes.items():
            changed = runs[runs["change"] == change]
            if len(missing := changed[changed["outdated"]]):
                notes.append(
                    f"{len(missing)} finished run(s) are left out, because {cause} has changed "
                    f"since: {describe(missing)}. Their commands train them again."
                )
            if len(failed := changed[~changed["superseded"]]):
                notes.append(
                    f"Only failed runs have used the latest version of {cause}, so scores are "
                    f"from the one before: {describe(failed)}."
                )
        if repeated := (runs["superseded"] & ~runs["outdated"]).sum():
            notes.append(f"{repeated} repeated or outdated run(s) are in results.csv only.")
        return notes


def describe(runs: pd.DataFrame) -> str:
    """Such as `dlinear on etth1, naive on etth1`."""
    return listed((runs["model"] + " on " + runs["dataset"]).unique())


def rank_settings(runs: pd.DataFrame, cell: Sequence[str]) -> pd.DataFrame:
    """Add `choice`: the place of each run's setting in its cell, from 0 for the best on validation.

    A score on part of the validation split, as in a smoke test, cannot beat one on all of it.
    """
    keys = [*cell, "setting"]
    rivals = runs.groupby(list(cell))
    # Where a split borrows no rows from the one before, a longer look-back leaves fewer windows.
    longer = runs["lookback"] - rivals["lookback"].transform("min")
    windows = (runs["val_windows"] + longer).clip(upper=rivals["val_windows"].transform("max"))
    settings = (
        runs.assign(windows=windows)
        .groupby(keys)
        .agg(tested=("tested", "any"), windows=("windows", "min"), val=("val", "mean"))
    )
    ordered = settings.sort_values(["tested", "windows", "val"], ascending=[False, False, True])
    return runs.join(ordered.groupby(list(cell)).cumcount().rename("choice"), on=keys)


def average(
    runs: pd.DataFrame, cell: Sequence[str], measures: Sequence[str], over: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for each cell and measure: the mean over seeds, then over the parts that `over` names.

    `mean` is NaN if a part has no score. `deviation` is over seeds, if all parts have the same.
    `parts` counts the parts, and `fewest` and `most` their seeds.
    """
    values = runs.melt([*cell, *over, "seed"], list(measures), var_name="measure")
    keys = [*cell, "measure"]
    parts = values.groupby([*keys, *over])["value"].agg(["mean", "count"]).groupby(keys)
    found = parts["count"].agg(parts="size", fewest="min", most="max")
    found["mean"] = parts["mean"].mean(skipna=False)
    seeds = values.dropna().groupby([*keys, "seed"])["value"].agg(["mean", "size"]).groupby(keys)
    found["deviation"] = seeds["mean"].std()
    same_seeds = seeds["size"].min().reindex(found.index) == found["parts"]
    return found.assign(deviation=found["deviation"].where(same_seeds)).reset_index()


def lookback_labels(runs: pd.DataFrame, group: Sequence[str]) -> "pd.Series[str]":
    """For each run, the look-back of its group, such as `96` or `180–252`."""
    lengths = runs.groupby(list(group))["lookback"]
    return span(lengths.transform("min"), lengths.transform("max"))


def span(low: "pd.Series[int]", high: "pd.Series[int]") -> "pd.Series[str]":
    return low.astype(str).where(low == high, low.astype(str) + "–" + high.astype(str))


def lookbacks_differ(runs: pd.DataFrame, task: Sequence[str]) -> "pd.Series[bool]":
    """For each run, whether its task has several look-backs at one horizon."""
    several = runs.groupby([*task, "horizon"])["lookback"].transform("nunique") > 1
    return several.groupby([runs[key] for key in task]).transform("any")
