"""The results tables, as text that each format only has to lay out."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import stdev
from typing import Any, NamedTuple

from varicast.reporting.grouping import Trial, grouped, mean_over, task_keys, trials, varying
from varicast.reporting.published import Published, published, published_average
from varicast.runs.folder import Record

METRICS = ("mse", "mae")


class Cell(NamedTuple):
    text: str
    bold: bool = False


@dataclass
class Table:
    title: str
    header: list[tuple[str, str]]
    """Each column's group, which may be empty, and its own title."""
    labels: int
    """How many columns, from the left, hold text and not numbers."""
    sections: list[list[list[Cell]]]
    """Rows, in groups that a rule sets apart."""
    notes: list[str] = field(default_factory=list)


@dataclass
class Score:
    """One variant on one row of the table."""

    means: dict[str, float]
    by_seed: dict[str, dict[int, float]]
    failed: int
    paper: Published | None

    @classmethod
    def of(cls, parts: Sequence[Trial]) -> "Score":
        """The score of one trial, or the mean over one trial per horizon."""
        means, by_seed = {}, {}
        for metric in METRICS:
            scores = [
                trial.scores("test", metric) or trial.scores("val", metric) for trial in parts
            ]
            if all(scores):
                means[metric], by_seed[metric] = mean_over(scores)
        runs = [trial.runs[0] for trial in parts]
        paper = published(runs[0]) if len(runs) == 1 else published_average(runs)
        return cls(means, by_seed, sum(len(t.runs) - len(t.finished) for t in parts), paper)

    def text(self, metric: str) -> str:
        if not self.means:
            return "failed"
        values = list(self.by_seed[metric].values())
        mean = self.means[metric]
        digits = 3 if mean >= 0.01 or mean == 0 else 5
        return f"{mean:.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(values) > 1 else "")

    def count(self) -> str:
        seeds = len(self.by_seed.get("mse", ()))
        return " ".join(
            filter(None, [str(seeds or ""), f"({self.failed} failed)" * bool(self.failed)])
        )

    def beside_paper(self, metric: str) -> str:
        if self.paper is None:
            return ""
        theirs = getattr(self.paper, metric)
        return f"{theirs:.3f}" + (
            f" ({self.means[metric] / theirs - 1:+.1%})" if self.means else ""
        )


Task = tuple[str, ...]
"""A dataset's name, and its values of the other swept keys that make rows."""
Scores = dict[Task, dict[str, dict[str, Score]]]
"""By task, horizon and variant."""

_TITLE = "Test scores, standardised"


def natural(words: Iterable[str]) -> list[Any]:
    return [
        int(part) if index % 2 else part
        for index, part in enumerate(re.split(r"(\d+)", "\0".join(words)))
    ]


def shown(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


class Results:
    def __init__(self, records: Iterable[Record]) -> None:
        self.trials, self.superseded = trials(records)
        self.keys = task_keys(self.trials)
        self.variants = sorted({trial.variant for trial in self.trials})
        self.candidates = {
            place: sorted(group, key=lambda trial: trial.rank)
            for place, group in sorted(
                grouped(self.trials, self._place).items(),
                key=lambda item: (natural(item[0][0]), *item[0][1:]),
            )
        }
        """By task, horizon and variant: the trials, from the best on validation to the worst."""
        self.winners: dict[Task, dict[int, dict[str, Trial]]] = {}
        for (task, horizon, variant), [best, *_] in self.candidates.items():
            self.winners.setdefault(task, {}).setdefault(horizon, {})[variant] = best

    def _place(self, trial: Trial) -> tuple[Task, int, str]:
        task = (trial.dataset, *(shown(trial.options.get(key)) for key in self.keys))
        return task, trial.options["pred_len"], trial.variant

    def task_name(self, task: Task) -> str:
        options = (
            f"{key}={value}" for key, value in zip(self.keys, task[1:], strict=True) if value
        )
        return " ".join([task[0], *options])

    def tables(self, *, stacked: bool = False) -> list[Table]:
        """Variants stand side by side, or `stacked` one under another."""
        scores = {task: self._rows(task) for task in self.winners}
        main = self._stacked(scores) if stacked else self._side_by_side(scores)
        main.notes = self._notes()
        return [table for table in (main, self._choices(), self._failures()) if table.sections]

    def _rows(self, task: Task) -> dict[str, dict[str, Score]]:
        horizons = self.winners[task]
        rows = {str(h): {v: Score.of([t]) for v, t in row.items()} for h, row in horizons.items()}
        if len(horizons) > 1:
            whole = [v for v in self.variants if all(v in row for row in horizons.values())]
            rows["avg"] = {v: Score.of([row[v] for row in horizons.values()]) for v in whole}
        return rows

    def _side_by_side(self, scores: Scores) -> Table:
        everything = [row for rows in scores.values() for row in rows.values()]
        columns = [
            (variant, title)
            for variant in self.variants
            for title in _titles([row[variant] for row in everything if variant in row])
        ]
        sections = [
            [
                [*map(Cell, (*task, horizon)), *(_cell(row, *column) for column in columns)]
                for horizon, row in rows.items()
                if row
            ]
            for task, rows in scores.items()
        ]
        labels = [("", name) for name in ("dataset", *self.keys, "pred_len")]
        return Table(_TITLE, labels + columns, len(labels), sections)

    def _stacked(self, scores: Scores) -> Table:
        rows = {(*task, h): row for task in scores for h, row in scores[task].items() if row}
        titles = _titles([score for row in rows.values() for score in row.values()])
        sections = [
            [[*map(Cell, (*place, v)), *(_cell(row, v, title) for title in titles)] for v in row]
            for place, row in rows.items()
        ]
        labels = ["dataset", *self.keys, "pred_len", "model"]
        return Table(_TITLE, [("", name) for name in labels + titles], len(labels), sections)

    def _notes(self) -> list[str]:
        best = [group[0] for group in self.candidates.values()]
        notes = []
        if any(len(trial.finished) > 1 for trial in best):
            notes.append("Mean ± sample deviation over n seeds.")
        if "seq_len" not in self.keys:
            lengths = grouped(best, lambda trial: trial.options["seq_len"])
            usual = max(lengths, key=lambda length: len(lengths[length]))
            note = f"Look-back {usual}"
            for length in lengths.keys() - {usual}:
                who = {f"{trial.variant} on {trial.dataset}": None for trial in lengths[length]}
                note += f"; {length} for {', '.join(who)}"
            notes.append(f"{note}.")
        if sources := {
            figure.source: None for trial in best if (figure := published(trial.runs[0]))
        }:
            notes.append(
                f"Paper: the published score and our distance from it ({'; '.join(sources)})."
            )
        if untested := {
            t.dataset: None for t in best if t.finished and not t.scores("test", "mse")
        }:
            notes.append(f"Validation scores where there is no test split: {', '.join(untested)}.")
        remarks = [(t, note) for t in best for run in t.finished for note in run.get("notes", ())]
        for note, affected in grouped(remarks, lambda remark: remark[1]).items():
            names = {f"{trial.variant} on {trial.dataset}": None for trial, _ in affected}
            notes.append(f"{', '.join(names)}: {note}")
        for name, group in grouped(self.trials, lambda trial: trial.variant).items():
            if len({trial.runs[0]["code"] for trial in group}) > 1:
                notes.append(f"The runs of {name} come from more than one version of the code.")
        if self.superseded:
            notes.append(
                f"{len(self.superseded)} repeated or outdated run(s) are in results.csv only."
            )
        return notes

    def _choices(self) -> Table:
        sections = []
        for (task, horizon, variant), group in self.candidates.items():
            if len(group) > 1:
                keys = varying(trial.options for trial in group)
                sections.append(
                    [
                        [
                            *map(Cell, (self.task_name(task), str(horizon), variant)),
                            Cell(
                                " ".join(f"{key}={shown(trial.options.get(key))}" for key in keys)
                            ),
                            Cell(
                                f"{trial.validation:.4f}" if trial.scores("val", "mse") else "",
                                trial is group[0],
                            ),
                            Cell((score := Score.of([trial])).text("mse")),
                            Cell(score.count()),
                        ]
                        for trial in group
                    ]
                )
        titles = ("dataset", "pred_len", "model", "options", "val MSE", "test MSE", "n")
        title = "Hyper-parameters: the first of each group, the best on validation, is shown above"
        return Table(title, [("", name) for name in titles], 4, sections)

    def _failures(self) -> Table:
        rows = [
            [Cell(Path(run["folder"]).name), Cell(run["error"][:300])]
            for trial in self.trials
            for run in trial.runs
            if run["status"] != "ok"
        ]
        return Table("Failed runs", [("", "folder"), ("", "error")], 2, [rows] if rows else [])


def _titles(scores: Sequence[Score]) -> list[str]:
    titles = ["MSE", "MAE", *["n"] * any(score.count() not in ("", "1") for score in scores)]
    return titles + ["paper MSE", "paper MAE"] * any(score.paper for score in scores)


def _cell(row: dict[str, Score], variant: str, title: str) -> Cell:
    if (score := row.get(variant)) is None:
        return Cell("")
    if title == "n":
        return Cell(score.count())
    metric = title[-3:].lower()
    if title.startswith("paper"):
        return Cell(score.beside_paper(metric))
    rivals = [other.means[metric] for other in row.values() if other.means]
    return Cell(score.text(metric), len(rivals) > 1 and score.means.get(metric) == min(rivals))
