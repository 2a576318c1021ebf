"""A study's runs, summed up as its view asks."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from statistics import stdev
from typing import Any, NamedTuple

from varicast.config.experiments import Measure, View
from varicast.config.options import ROOT_OPTIONS
from varicast.files import write_text
from varicast.reporting.grouping import Trial, grouped, mean_over, task_keys, trials
from varicast.reporting.results import Cell, Table, natural, shown
from varicast.runs.folder import Record


class Scale(NamedTuple):
    title: str
    axis: str
    pattern: str
    read: Callable[[Record], float | None]


def _error(metric: str) -> Scale:
    name = metric.upper()
    return Scale(name, f"{name}, standardised", ".3f", lambda r: (r["test"] or r["val"])[metric])


SCALES: dict[Measure, Scale] = {
    "mse": _error("mse"),
    "mae": _error("mae"),
    "train_ms": Scale("train ms", "ms per training step", ",.1f", lambda r: r["step_ms"]["train"]),
    "test_ms": Scale("test ms", "ms per test batch", ",.1f", lambda r: r["step_ms"]["test"]),
    "memory_mb": Scale(
        "MB", "peak memory in training (MB)", ",.0f", lambda r: r["train_memory_mb"]
    ),
    "params": Scale("parameters", "parameters", ",.0f", lambda r: r["params"]),
}
_VARIANT_KEYS = ("model", *ROOT_OPTIONS)
_AVERAGED = ("pred_len", "sampling.fold")


class Estimate(NamedTuple):
    mean: float
    deviation: float | None
    """Over seeds."""

    @classmethod
    def of(cls, parts: Sequence[Trial], scale: Scale) -> "Estimate | None":
        """The mean over one trial for each horizon and fold."""
        found = [
            {run["seed"]: x for run in trial.finished if (x := scale.read(run)) is not None}
            for trial in parts
        ]
        if not all(found):
            return None
        mean, by_seed = mean_over(found)
        return cls(mean, stdev(by_seed.values()) if len(by_seed) > 1 else None)


Place = tuple[str, str, str]
"""A dataset with any other swept key that changes the task, a row and a column."""


class Study:
    def __init__(self, folder: Path, view: View, records: Sequence[Record]) -> None:
        self.folder, self.view = folder, view
        self._trials, _ = trials(records)
        axes = (view.rows, view.columns, *_AVERAGED)
        self._by_horizon = "pred_len" in (view.rows, view.columns)
        self._keys = [key for key in task_keys(self._trials) if key not in axes]
        # Different models are never rivals for one cell, as settings are.
        for key in () if "variant" in axes else _VARIANT_KEYS:
            if key not in axes and len({t.runs[0][key] for t in self._trials} - {None}) > 1:
                self._keys.append(key)
        self.cells: dict[Place, list[Trial]] = {}
        """For each horizon and fold, the trial that is best on validation."""
        for place, group in grouped(self._trials, self._place).items():
            parts = grouped(group, lambda trial: tuple(map(trial.options.get, _AVERAGED)))
            self.cells[place] = [min(rivals, key=lambda t: t.rank) for rivals in parts.values()]
        self.tasks, self.row_names, self.column_names = (
            self._ordered({place[axis] for place in self.cells}) for axis in range(3)
        )

    def _place(self, trial: Trial) -> Place:
        def value(key: str | None) -> str:
            if key in ("variant", *_VARIANT_KEYS):
                return trial.variant if key == "variant" else shown(trial.runs[0][key])
            return shown(trial.options.get(key or ""))

        options = [f"{key}={value(key)}" for key in self._keys if value(key)]
        return " ".join([trial.dataset, *options]), value(self.view.rows), value(self.view.columns)

    def _ordered(self, names: set[str]) -> list[str]:
        """As the view's labels stand, or else by number or name."""
        labelled = [name for name in self.view.labels if name in names]
        try:
            return labelled + sorted(names.difference(labelled), key=float)
        except ValueError:
            return labelled + sorted(names.difference(labelled), key=lambda name: natural([name]))

    def label(self, name: str | None) -> str:
        return self.view.labels.get(name or "", name or "")

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.view.name}.{suffix}"

    def _covered(self, task: str, key: str) -> list[int]:
        cells = (cell for place, cell in self.cells.items() if place[0] == task)
        return sorted({trial.options[key] for cell in cells for trial in cell})

    def estimate(self, place: Place, measure: Measure) -> Estimate | None:
        """None unless the cell has all horizons and folds of its task, so that means compare."""
        if not (parts := self.cells.get(place)):
            return None
        horizons, folds = (len(self._covered(place[0], key)) for key in _AVERAGED)
        if parts[0].options["sampling.variates"] == 1:
            folds = 1
        whole = len(parts) == (1 if self._by_horizon else horizons) * folds
        return Estimate.of(parts, SCALES[measure]) if whole else None

    def rows(self) -> list[dict[str, Any]]:
        """The numbers in long form."""
        keys = ("dataset", self.view.rows, self.view.columns)
        return [
            {key: name for key, name in zip(keys, place, strict=True) if key}
            | {"measure": measure, **found._asdict()}
            for place in self.cells
            for measure in self.view.values
            if (found := self.estimate(place, measure))
        ]

    def _compared(self, column: str) -> str | None:
        base = self.view.gain_over or self.view.increase_over
        return base if base in self.column_names and base != column else None

    def _cells(self, task: str, row: str, column: str) -> Iterator[Cell]:
        view, place = self.view, (task, row, column)
        for measure in view.values:
            if (own := self.estimate(place, measure)) is None:
                ran = self.cells.get(place)
                whole = ran and self.estimate(place, "mse")
                yield Cell("incomplete" if ran and not whole else "")
                continue
            rivals = [(task, row, other) for other in self.column_names]
            rivals = rivals if view.columns else [(task, other, "") for other in self.row_names]
            means = [found.mean for other in rivals if (found := self.estimate(other, measure))]
            numbers = (f"{x:{SCALES[measure].pattern}}" for x in own if x is not None)
            yield Cell(" ± ".join(numbers), len(means) > 1 and own.mean == min(means))
        for measure in view.values if (base := self._compared(column)) else ():
            own, other = (self.estimate((task, row, c or ""), measure) for c in (column, base))
            if not (own and other and other.mean):
                yield Cell("")
            elif view.gain_over:
                yield Cell(f"{1 - own.mean / other.mean:.1%}")
            else:
                yield Cell(f"{own.mean - other.mean:+.3f} ({own.mean / other.mean - 1:+.1%})")

    @cached_property
    def table(self) -> Table:
        titles = [SCALES[measure].title for measure in self.view.values]
        changes = [f"{title} {'gain' if self.view.gain_over else 'increase'}" for title in titles]
        header = [("", "dataset"), ("", self.label(self.view.rows))]
        for column in self.column_names:
            own = titles + changes * bool(self._compared(column))
            header += [(self.label(column), title) for title in own]
        sections = [
            [
                [Cell(task), Cell(self.label(row))]
                + [cell for column in self.column_names for cell in self._cells(task, row, column)]
                for row in self.row_names
                if any((task, row, column) in self.cells for column in self.column_names)
            ]
            for task in self.tasks
        ]
        return Table(self.view.title, header, 2, sections, self._notes())

    def _notes(self) -> list[str]:
        notes = []
        if not self._by_horizon:
            by_horizons = grouped(self.tasks, lambda task: tuple(self._covered(task, "pred_len")))
            for horizons, tasks in by_horizons.items():
                start = "Mean over horizons" if len(horizons) > 1 else "Horizon"
                notes.append(f"{start} {', '.join(map(str, horizons))}: {', '.join(tasks)}.")
        if len(folds := sorted({trial.options["sampling.fold"] for trial in self._trials})) > 1:
            notes.append(f"A share of the variates: mean over folds {', '.join(map(str, folds))}.")
        if any(len(trial.finished) > 1 for trial in self._trials):
            notes.append("± is the sample deviation over seeds.")
        if sum(map(len, self.cells.values())) < len(self._trials):
            notes.append("Of several settings, each cell has the one that is best on validation.")
        if failed := sum(len(trial.runs) - len(trial.finished) for trial in self._trials):
            notes.append(f"{failed} run(s) failed, so some cells have fewer seeds or none.")
        if {"train_ms", "test_ms", "memory_mb"}.intersection(self.view.values):
            places = (run["environment"] for trial in self._trials for run in trial.finished)
            machines = {"{hardware}, {threads} thread(s), {precision}".format(**p) for p in places}
            notes.append(f"Measured on: {'; '.join(sorted(machines))}.")
        if any(not run["test"] for trial in self._trials for run in trial.finished):
            notes.append("Validation scores where there is no test split.")
        return notes


def _roll(folder: Path) -> Path:
    return folder / "studies.json"


def _stored(folder: Path) -> dict[str, Any]:
    try:
        return json.loads(_roll(folder).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def enrol(folder: Path, members: Sequence[tuple[View, str]]) -> None:
    """Record which runs belong to which study. Narrowed commands add up."""
    stored = _stored(folder)
    for pairs in grouped(members, lambda pair: pair[0].name).values():
        view, ids = pairs[0][0], {run for _, run in pairs}
        ids.update(stored.get(view.name, {}).get("runs", ()))
        stored[view.name] = {"view": view.model_dump(), "runs": sorted(ids)}
    if members:
        write_text(_roll(folder), json.dumps(stored, indent=1))


def read_studies(folder: Path, records: Sequence[Record]) -> list[Study]:
    studies = []
    for stored in _stored(folder).values():
        ids = set(stored["runs"])
        if own := [record for record in records if record["id"] in ids]:
            studies.append(Study(folder, View.model_validate(stored["view"]), own))
    return studies
