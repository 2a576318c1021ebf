"""A study's runs, summed up as its view asks."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel, TypeAdapter, ValidationError

from varicast.config.experiments import Measure, StudyView
from varicast.config.unused_keys import ROOT_OPTIONS
from varicast.errors import UserError
from varicast.files import atomic_write
from varicast.reporting.pivot import natural, pivot, score_cells
from varicast.reporting.runs import (
    Runs,
    average,
    lookback_labels,
    lookbacks_differ,
    rank_settings,
)
from varicast.reporting.table import Cell, Table


class Scale(NamedTuple):
    title: str
    axis: str
    pattern: str


SCALES: dict[Measure, Scale] = {
    "mse": Scale("MSE", "MSE, standardised", ".3f"),
    "mae": Scale("MAE", "MAE, standardised", ".3f"),
    "train_ms": Scale("train ms", "ms per training step", ",.1f"),
    "test_ms": Scale("test ms", "ms per test batch", ",.1f"),
    "memory_mb": Scale("MB", "peak memory in training (MB)", ",.0f"),
    "params": Scale("parameters", "parameters", ",.0f"),
}
_CELL = ["task", "row", "column"]
_AVERAGED = ["horizon", "fold"]


class Study:
    """One part of an experiment: its runs, averaged into the cells of its view."""

    def __init__(self, folder: Path, view: StudyView, runs: Runs) -> None:
        self.folder, self.view, self._runs = folder, view, runs
        self._axes = (view.rows, view.columns)
        frame = runs.all.assign(
            row=self._axis(view.rows),
            column=self._axis(view.columns),
            fold=runs.option("sampling.fold"),
            all_variates=runs.option("sampling.variates") == "1.0",
            plain=runs.option("inverted") == "false",
        ).loc[runs.current.index]
        frame["task"] = self._tasks(frame)
        self._candidates = rank_settings(frame, [*_CELL, *_AVERAGED])
        self.chosen = self._candidates[self._candidates["choice"] == 0]
        """For each cell, horizon and fold, the runs of the setting that is best on validation."""
        self.tasks, self.row_names, self.column_names = (self._ordered(axis) for axis in _CELL)

    def _axis(self, key: str | None) -> "pd.Series[str]":
        return self._runs.all["model"] if key == "variant" else self._runs.option(key)

    def _tasks(self, frame: pd.DataFrame) -> "pd.Series[str]":
        """Each run's dataset, with any other swept key that would make its rivals unlike."""
        runs = self._runs
        keys = [key for key in runs.task_keys() if key != "sampling.fold"]
        if "variant" not in self._axes:  # models never compete for one cell, as settings do
            own = {key: set(runs.option(key)[frame.index]) for key in ("model", *ROOT_OPTIONS)}
            keys += [key for key, values in own.items() if len(values - {""}) > 1]
        tasks = frame["dataset"]
        for key in keys:
            if key not in self._axes:
                values = runs.option(key)[frame.index]
                tasks = tasks.mask(values != "", tasks + f" {key}=" + values)
        if "seq_len" in self._axes or self.view.own_lookback or frame.empty:
            return tasks
        apart = lookbacks_differ(frame.assign(task=tasks), ["task"])
        return tasks.mask(apart, tasks + " seq_len=" + frame["lookback"].astype(str))

    def _ordered(self, axis: str) -> list[str]:
        """As the view's labels stand, or else by number or name."""
        names = set(self.chosen[axis])
        labelled = [name for name in self.view.labels if name in names]
        return labelled + sorted(names.difference(labelled), key=natural)

    def label(self, name: str | None) -> str:
        return self.view.labels.get(name or "", name or "")

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.view.name}.{suffix}"

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """A row for each cell and measure, in the table's order.

        `mean` is NaN unless the cell has all horizons and folds of its task, so that means compare.
        """
        chosen = self.chosen
        tasks = chosen.groupby("task")
        horizons = 1 if "pred_len" in self._axes else tasks["horizon"].transform("nunique")
        folds = 1 if "sampling.fold" in self._axes else tasks["fold"].transform("nunique")
        labels = chosen["row"].map(self.label)
        if self.view.own_lookback and len(chosen):
            labels = labels + " (L=" + lookback_labels(chosen, ["task", "row"]) + ")"
        cells = chosen.assign(folds=folds, label=labels)
        cells["needed"] = horizons * cells["folds"].mask(cells["all_variates"], 1)
        facts = cells.groupby(_CELL)[["needed", "label", "plain"]].first()

        found = average(chosen, _CELL, self.view.values, _AVERAGED).join(facts, on=_CELL)
        finished = chosen[chosen["ok"]].drop_duplicates([*_CELL, *_AVERAGED]).groupby(_CELL).size()
        found = found.join(finished.rename("finished"), on=_CELL)
        found["whole"] = found["finished"] == found["needed"]
        found.loc[~found["whole"], ["mean", "deviation"]] = float("nan")
        orders = dict(zip(_CELL, (self.tasks, self.row_names, self.column_names), strict=True))
        return found.sort_values(_CELL, key=lambda names: names.map(orders[str(names.name)].index))

    def numbers(self) -> pd.DataFrame:
        """The contents of the study's CSV file."""
        names = dict(zip(_CELL, ("dataset", *self._axes), strict=True))
        kept = [name for name in _CELL if names[name]] + ["measure", "mean", "deviation"]
        return self.estimates.dropna(subset="mean")[kept].rename(columns=names)

    def _changes(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Each column's gain or increase over the view's base column."""
        view = self.view
        base = cells["column"] == (view.gain_over or view.increase_over)
        keys = ["task", "row", "measure"]
        others = cells[~base & bool(base.any())].join(
            cells[base].set_index(keys)["mean"].rename("base"), keys
        )

        def change(own: float, other: float) -> Cell:
            if pd.isna(own + other) or not other:
                return Cell()
            if view.gain_over:
                return Cell(f"{1 - own / other:.1%}")
            return Cell(f"{own - other:+.3f} ({own / other - 1:+.1%})")

        return others.assign(
            title=others["title"] + (" gain" if view.gain_over else " increase"),
            cell=np.array(list(map(change, others["mean"], others["base"]))),
        )

    @cached_property
    def table(self) -> Table:
        view, cells = self.view, self.estimates.copy()
        rows = {"task": "dataset", "label": self.label(view.rows)}
        if cells.empty:
            return Table.of_rows(view.title, list(rows.values()), 2, [], self._notes())
        for column, text in (("mean", "text"), ("deviation", "deviation_text")):
            cells[text] = [
                format(value, SCALES[measure].pattern) if pd.notna(value) else ""
                for value, measure in zip(cells[column], cells["measure"], strict=True)
            ]
        cells["text"] = cells["text"].where(cells["whole"], "incomplete")
        cells = score_cells(cells, ["task", "measure", *(["row"] if view.columns else [])])
        cells["group"] = cells["column"]
        cells["title"] = cells["measure"].map(lambda measure: SCALES[measure].title)
        titles = [SCALES[measure].title for measure in view.values]
        titles += [f"{title} {change}" for change in ("gain", "increase") for title in titles]
        columns = [(column, title) for column in self.column_names for title in titles]
        cells = pd.concat([cells, self._changes(cells)])
        table = pivot(view.title, cells, rows, columns, sections_by=1, unique_by=["task", "row"])
        table.header = [(group and self.label(group), title) for group, title in table.header]
        table.notes = self._notes()
        return table

    def _notes(self) -> list[str]:
        runs, chosen, notes = self._candidates, self.chosen, []
        if "pred_len" not in self._axes:
            covered = {t: tuple(sorted(set(own))) for t, own in chosen.groupby("task")["horizon"]}
            for horizons in dict.fromkeys(covered[task] for task in self.tasks):
                start = "Mean over horizons" if len(horizons) > 1 else "Horizon"
                tasks = ", ".join(task for task in self.tasks if covered[task] == horizons)
                notes.append(f"{start} {', '.join(map(str, horizons))}: {tasks}.")
        if self.view.own_lookback:
            notes.append("L is the look-back.")
        if len(folds := sorted(set(runs["fold"]), key=natural)) > 1:
            notes.append(f"A share of the variates: mean over folds {', '.join(folds)}.")
        if self.estimates["deviation"].notna().any():
            notes.append("± is the sample deviation over seeds.")
        if len(chosen) < len(runs):
            notes.append("Of several settings, each cell has the one that is best on validation.")
        if failed := (~runs["ok"]).sum():
            notes.append(f"{failed} run(s) failed, so some cells have fewer seeds or none.")
        finished = chosen[chosen["ok"]]
        if {"train_ms", "test_ms", "memory_mb"}.intersection(self.view.values):
            places = (run.get("environment", {}) for run in self._runs.records_of(finished))
            machines = {
                f"{p.get('hardware')}, {p.get('threads')} thread(s), {p.get('precision')}"
                for p in places
            }
            notes.append(f"Measured on: {'; '.join(sorted(machines))}.")
        if not finished["tested"].all():
            notes.append("Validation scores where there is no test split.")
        return notes + self._runs.version_notes()


class _Members(BaseModel):
    view: StudyView
    runs: list[str]


_INDEX = TypeAdapter(dict[str, _Members])


def update_studies(
    folder: Path, runs: Runs, joining: Sequence[tuple[StudyView, str]]
) -> list[Study]:
    """Add the ids `joining` to `studies.json`, and return all of the folder's studies."""
    path = folder / "studies.json"
    try:
        index = _INDEX.validate_json(path.read_bytes())
    except FileNotFoundError:
        index = {}
    except ValidationError:
        raise UserError(
            f"{path} is damaged or not varicast's, and stays as it is. Move it, then give the "
            "study's command again."
        ) from None
    for view, run in joining:
        members = index.setdefault(view.name, _Members(view=view, runs=[]))
        members.view = view
        members.runs.append(run)
    if joining:
        for members in index.values():
            members.runs = sorted(set(members.runs))
        with atomic_write(path) as file:
            file.write(_INDEX.dump_json(index, indent=1))
    own = [(members.view, runs.all["id"].isin(members.runs)) for members in index.values()]
    return [Study(folder, view, runs.where(kept)) for view, kept in own if kept.any()]
