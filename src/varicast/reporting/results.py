"""The results tables: models side by side, by dataset and horizon."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varicast.errors import UserError, suggest
from varicast.reporting.names import metric_name
from varicast.reporting.pivot import in_natural_order, number, pivot, score_cells
from varicast.reporting.published import Published, published, published_average
from varicast.reporting.runs import (
    Runs,
    average,
    describe,
    lookback_labels,
    lookbacks_differ,
    rank_settings,
    span,
)
from varicast.reporting.table import Cell, Table
from varicast.runs.folder import Record

AVERAGE = "avg"
NAIVE = ("naive", "seasonal_naive")
"""Baselines whose scores every run records."""
_STANDARDISED = ("mse", "mae", "rmse")


@dataclass(frozen=True)
class Selection:
    """What the tables show. No models or datasets means all of them."""

    models: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ("mse", "mae")
    baseline: str | None = None
    own_lookback: bool = False
    """Compare each model at the look-back that is best for it on validation."""


def _require(kind: str, wanted: tuple[str, ...], known: list[str]) -> None:
    for name in wanted:
        if name not in known:
            raise UserError(f"These runs have no {kind} {name}. {suggest(name, known)}")


def _selected(runs: Runs, selection: Selection) -> Runs:
    _require("metric", selection.metrics, sorted({"mse", "mae", *runs.metrics}))
    baseline = (selection.baseline,) if selection.baseline else ()
    if selection.datasets:
        _require("dataset", selection.datasets, sorted(set(runs.current["dataset"])))
        runs = runs.where(runs.all["dataset"].isin(selection.datasets))
    models = sorted(set(runs.current["model"]))
    _require("model", selection.models, models)
    _require("model", baseline, [*models, *NAIVE])
    if selection.models:
        runs = runs.where(runs.all["model"].isin(selection.models + baseline))
    return runs


def _lookbacks_follow_models(runs: Runs, frame: pd.DataFrame, task: list[str]) -> bool:
    """Whether the runs are on users' files, with one look-back for each model but not for all."""
    return bool(
        (runs.option("dataset.source") == "table").all()
        and lookbacks_differ(frame, task).any()
        and not lookbacks_differ(frame, [*task, "model"]).any()
    )


class Results:
    """The chosen setting of each model on each task, with its scores averaged over seeds."""

    def __init__(self, runs: Runs, selection: Selection | None = None) -> None:
        self.selection = selection = selection or Selection()
        self.all_runs = runs
        self.runs = runs = _selected(runs, selection)
        self.metrics = list(dict.fromkeys(selection.metrics))
        keys = runs.task_keys()
        frame = runs.current.assign(
            **{key: runs.option(key) for key in keys}, pred_len=runs.option("pred_len")
        )
        self.task = ["dataset", *keys]
        """The columns that say what is forecast, apart from the horizon."""
        if _lookbacks_follow_models(runs, frame, self.task):
            self.selection = selection = replace(selection, own_lookback=True)
        if not selection.own_lookback and runs.varying(frame, ["dataset"], ["seq_len"]):
            apart = lookbacks_differ(frame, self.task)
            frame["seq_len"] = runs.option("seq_len").where(
                apart, lookback_labels(frame, self.task)
            )
            self.task.append("seq_len")
        self.row = [*self.task, "pred_len"]
        # A validation score never stands beside test scores.
        beside_tests = frame.groupby(self.row)["tested"].transform("any") & ~frame["tested"]
        frame.loc[beside_tests, runs.metrics] = float("nan")

        frame = rank_settings(frame, [*self.row, "model"])
        frame["variant"] = frame["model"]
        chosen = frame[frame["choice"] == 0]
        if selection.own_lookback:
            labels = chosen["model"] + " (L=" + lookback_labels(chosen, ["model"]) + ")"
            frame["model"] = frame["model"].map(dict(zip(chosen["model"], labels, strict=True)))
        self.candidates = in_natural_order(frame, [*self.row, "model", "choice", "seed"])
        self.chosen = self.candidates[self.candidates["choice"] == 0]
        """The runs behind the cells."""
        names = dict(zip(frame["variant"], frame["model"], strict=True))
        order = dict.fromkeys([*selection.models, *sorted(names)])
        self.models = {names[name]: name for name in order}
        """The columns' labels, in order, with each one's name on the command line."""

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each cell and metric, those of the means over horizons included."""
        chosen = self.chosen
        horizons = chosen.groupby(self.task)["horizon"].transform("nunique")
        own = chosen.groupby([*self.task, "model"])["horizon"].transform("nunique")
        whole = chosen[(horizons > 1) & (own == horizons)].assign(pred_len=AVERAGE)
        runs, cell = pd.concat([chosen, whole]), [*self.row, "model"]

        outdated = self.runs.all[self.runs.all["outdated"]]
        setting = ["dataset", "model", "setting"]
        missing = outdated.groupby(setting).size().rename("outdated_runs")
        runs = runs.join(missing, on=["dataset", "variant", "setting"]).assign(failed=~runs["ok"])
        parts = runs.reset_index(names="run").groupby([*cell, "horizon"])
        facts = parts.agg(
            failed=("failed", "sum"), outdated_runs=("outdated_runs", "max"), run=("run", "first")
        )
        facts = facts.groupby(cell).agg({"failed": "sum", "outdated_runs": "sum", "run": list})
        facts["paper"] = pd.Series(map(self._published, facts["run"]), facts.index, dtype=object)

        scores = average(runs, cell, self.metrics, ["horizon"]).join(facts, on=cell)
        lacking = scores["failed"].map(lambda failed: "failed" if failed else "")
        scores["text"] = scores["mean"].map(number, na_action="ignore").astype(object)
        scores["text"] = scores["text"].fillna(lacking).astype(str)
        scores["deviation_text"] = [
            number(deviation, like=mean) if pd.notna(deviation + mean) else ""
            for mean, deviation in zip(scores["mean"], scores["deviation"], strict=True)
        ]
        scores["count"] = seed_counts(scores)
        scores["title"] = scores["measure"].map(metric_name)
        return in_natural_order(score_cells(scores, [*self.row, "measure"]), self.row)

    def best_runs(self) -> list[tuple[str, Record]]:
        """For each task with rivals, its name and the best seed of the best setting."""
        task = [key for key in self.row if key != "seq_len"]
        runs = self.candidates[self.candidates["ok"]].drop(columns="choice")
        runs = runs[runs.duplicated(task, keep=False)]
        if runs.empty:
            return []
        ranked = rank_settings(runs.assign(setting=runs["model"] + runs["setting"]), task)
        best = ranked[ranked["choice"] == 0].groupby(task, sort=False)["val"].idxmin()
        return [
            (" ".join(f"{key}={runs.at[run, key]!s}" for key in task), self.runs.records[run])
            for run in best
        ]

    def _published(self, positions: list[int]) -> Published | None:
        records = [self.runs.records[position] for position in positions]
        return published(records[0]) if len(records) == 1 else published_average(records)

    def task_name(self, labels: Sequence[str]) -> str:
        """Such as `etth1 seq_len=336`, from the values of the `task` columns."""
        pairs = zip(self.task[1:], labels[1:], strict=False)
        return " ".join([labels[0], *(f"{key}={value}" for key, value in pairs if value)])

    def laid_out(self, title: str, cells: pd.DataFrame, stacked: bool = False) -> Table:
        """A table with the results' rows, of the `cell` of each `model` and `title`."""
        titles = dict.fromkeys([*map(metric_name, self.metrics), *cells["title"]])
        keys = [*self.row, "model"] if stacked else self.row
        cells = in_natural_order(cells.assign(group="" if stacked else cells["model"]), keys)
        columns = list(product([""] if stacked else self.models, titles))
        return pivot(title, cells, {key: key for key in keys}, columns, sections_by=len(keys) - 1)

    def _count_cells(self) -> pd.DataFrame:
        counts = self.scores[self.scores["measure"] == self.metrics[0]]
        return counts.assign(title="n", cell=counts["count"].map(Cell))

    @property
    def _title(self) -> str:
        standardised = all(metric in _STANDARDISED for metric in self.metrics)
        return "Test scores, standardised" if standardised else "Test scores"

    def main(self, *, stacked: bool = False) -> Table:
        """Scores and their counts. Models stand side by side, or `stacked` one under another."""
        counts = self._count_cells()
        informative = (~counts["count"].isin(["", "1"])).groupby(counts["model"]).transform("any")
        cells = pd.concat(
            [self.scores, counts if stacked and informative.any() else counts[informative]]
        )
        table = self.laid_out(self._title, cells, stacked)
        if self.scores["deviation"].notna().any():
            table.notes.append("Mean ± sample deviation over n seeds.")
        table.notes += self._notes
        return table

    def for_print(self) -> Table:
        """The scores without their counts, over a row of wins."""
        table = self.laid_out(self._title, self.scores)
        seeds = self.scores[self.scores["mean"].notna()]
        fewest, most = seeds["fewest"].min(), seeds["most"].max()
        if most > 1:
            count = most if fewest == most else f"{fewest} to {most}"
            table.notes.append(f"Mean over {count} seeds.")
        table.notes += self._notes
        scores = self.scores[self.scores["pred_len"] != AVERAGE]
        if scores["rank"].any():
            wins = (scores["rank"] == 1).groupby([scores["model"], scores["title"]]).sum()
            best = wins == wins.groupby("title").transform("max")
            table.footer = [Cell("Wins"), *[Cell()] * (table.labels - 1)]
            table.footer += [
                Cell(str(wins[k]), rank=int(best[k])) for k in table.header[table.labels :]
            ]
            second = " Underlined: the second." if (scores["rank"] == 2).any() else ""
            table.notes.insert(0, f"Bold: the best of a row.{second}")
        return table

    def seeds(self, *, deviations: bool = True) -> Table:
        """Each cell's number of seeds, and the deviation over them. Empty if all have just one."""
        counts = self._count_cells()
        spread = self.scores[(self.scores["deviation_text"] != "") & deviations]
        cells = pd.concat([counts, spread.assign(cell=spread["deviation_text"].map(Cell))])
        if counts["count"].isin(["", "1"]).all():
            cells = cells[:0]
        table = self.laid_out("Seeds", cells)
        if len(spread):
            table.notes = ["Each score's sample deviation over its n seeds."]
        return table

    def published(self, *, stacked: bool = False) -> Table:
        scores = self.scores
        scores = scores[scores["paper"].notna() & scores["measure"].isin(["mse", "mae"])]
        cells = []
        for paper, metric, ours in scores[["paper", "measure", "mean"]].to_numpy():
            theirs = getattr(paper, metric)
            distance = f"({ours / theirs - 1:+.1%})" if pd.notna(ours) else ""
            cells.append(Cell(f"{theirs:.3f}", value=theirs, detail=distance))
        table = self.laid_out("Published scores", scores.assign(cell=np.array(cells)), stacked)
        sources = "; ".join(dict.fromkeys(paper.source for paper in scores["paper"]))
        table.notes = [f"The published score, and our distance from it. Sources: {sources}."]
        return table

    @cached_property
    def _notes(self) -> list[str]:
        chosen, notes = self.chosen, []
        if self.selection.own_lookback:
            notes.append("Each model has its own look-back L, the best on validation.")
        elif "seq_len" not in self.task and len(chosen):
            lengths = chosen.groupby("lookback")["dataset"].unique()
            usual = chosen["lookback"].mode()[0]
            others = (f"; {n} on {', '.join(on)}" for n, on in lengths.items() if n != usual)
            notes.append(f"Look-back {usual}{''.join(others)}.")
        finished = chosen[chosen["ok"]]
        if len(untested := finished[~finished["tested"] & finished["mse"].notna()]):
            names = ", ".join(untested["dataset"].unique())
            notes.append(f"Validation scores where there is no test split: {names}.")
        # Without its figures, a naive forecast's win is one note for all seeds and horizons.
        remarks: Any = [
            [re.sub("beats this model:.*", "is better in at least one run.", x) for x in own]
            for own in (record.get("notes", []) for record in self.runs.records_of(finished))
        ]
        for remark, runs in finished.assign(remark=remarks).explode("remark").groupby("remark"):
            notes.append(f"{describe(runs)}: {remark!s}")
        return notes + self.runs.version_notes()

    def failures(self) -> Table:
        runs = self.runs.all
        failed = self.runs.records_of(runs[~runs["ok"] & ~runs["superseded"]])
        rows = [[Path(run["folder"]).name, run["error"][:300]] for run in failed]
        return Table.of_rows("Failed runs", ["folder", "error"], 2, rows)


def seed_counts(scores: pd.DataFrame) -> list[str]:
    """Such as `3`, `2–3` or `1 (1 failed, 1 outdated)`."""
    counts = []
    seeds = span(scores["fewest"], scores["most"]).where(scores["fewest"] > 0, "")
    for count, failed, outdated_runs in zip(
        seeds, scores["failed"], scores["outdated_runs"], strict=True
    ):
        missing = [
            f"{n:.0f} {why}" for n, why in ((failed, "failed"), (outdated_runs, "outdated")) if n
        ]
        counts.append(f"{count} ({', '.join(missing)})".strip() if missing else count)
    return counts
