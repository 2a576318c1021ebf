"""Compare models across the rows of the results: a leaderboard, and paired tests."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.errors import UserError
from varicast.reporting.names import metric_name
from varicast.reporting.results import AVERAGE, NAIVE, Results
from varicast.reporting.runs import metrics_of
from varicast.reporting.significance import diebold_mariano
from varicast.reporting.table import Cell, Table
from varicast.runs.windows import WindowErrors

_RESAMPLES = 2000
_FEWEST_DATASETS = 4
_FEWEST_ROWS = 3
_LEVEL = 0.05


class Interval(NamedTuple):
    mean: "pd.Series[float]"
    low: "pd.Series[float]"
    high: "pd.Series[float]"


def bootstrap(values: pd.DataFrame, units: NDArray[np.intp]) -> Interval:
    """Each column's mean with its 95% percentile interval. Rows of one unit are drawn together."""
    sums, counts = values.groupby(units).sum(), values.groupby(units).count()
    draws = np.random.default_rng(0).multinomial(
        len(sums), np.full(len(sums), 1 / len(sums)), _RESAMPLES
    )
    with np.errstate(invalid="ignore"):  # a draw may lack all of a model's rows
        means = pd.DataFrame(draws @ sums.to_numpy() / (draws @ counts.to_numpy()))
    bounds = means.set_axis(values.columns, axis=1).quantile([0.025, 0.975])
    bounds.loc[:, (counts > 0).sum() < _FEWEST_ROWS] = np.nan
    return Interval(values.mean(), bounds.iloc[0], bounds.iloc[1])


class Comparison:
    """The leaderboard and the paired tests of some results."""

    def __init__(self, results: Results) -> None:
        self.results = results
        labels = {name: label for label, name in results.models.items()}
        self.baseline = labels.get(results.selection.baseline or "")
        """The label of the model that was asked for as the baseline, if it is among the runs."""

    def _scores(self, metric: str) -> pd.DataFrame:
        """The mean scores, with a row for each task and horizon and a column for each model."""
        results = self.results
        scores = results.scores
        scores = scores[(scores["measure"] == metric) & (scores["pred_len"] != AVERAGE)]
        scores = scores.dropna(subset="mean")
        return scores.pivot(index=results.row, columns="model", values="mean")

    def _baseline_scores(self, scores: pd.DataFrame, metric: str) -> "tuple[str, pd.Series[float]]":
        if self.baseline:
            return self.baseline, scores.reindex(columns=[self.baseline])[self.baseline]
        results = self.results
        name = results.selection.baseline or NAIVE[0]
        runs = results.chosen[results.chosen[metric].notna()]
        stored = [metrics_of(run.get(name)).get(metric) for run in results.runs.records_of(runs)]
        found = runs.assign(stored=pd.array(stored, float)).groupby(results.row)["stored"].mean()
        if results.selection.baseline and found.isna().all():
            raise UserError(f"These runs have no scores of {name}. Add model={name} to the sweep.")
        return name, found.reindex(scores.index)

    def leaderboard(self, metric: str) -> Table:
        """Average rank, win rate and skill of each model. Empty unless some row has two models."""
        title = f"Leaderboard by {metric_name(metric)}"
        scores = self._scores(metric)
        scores = scores[scores.count(axis=1) > 1].dropna(axis=1, how="all")
        if scores.empty:
            return Table.of_rows(title, [], 0, [])
        datasets = pd.factorize(scores.index.get_level_values("dataset"))[0]
        by_dataset = datasets.max() + 1 >= _FEWEST_DATASETS
        units = datasets if by_dataset else np.arange(len(scores))

        rivals = scores.count(axis=1) - 1
        beaten = 1 - (scores.rank(axis=1) - 1).div(rivals, axis=0)
        wins = bootstrap(beaten, units)
        # Ranks in a row that lacks some models are stretched to the whole field.
        rank = bootstrap(1 + (1 - beaten) * (scores.shape[1] - 1), units)
        baseline, base = self._baseline_scores(scores, metric)
        # As in fev-bench (Shchur et al. 2025), no single row counts for more than a factor of 100.
        ratios = scores.div(base, axis=0).clip(0.01, 100)
        log = bootstrap(ratios.apply(np.log), units)
        skill = Interval(*(1 - part.apply(np.exp) for part in (log.mean, log.high, log.low)))

        standing = pd.DataFrame({"rows": scores.count(), "rank": rank.mean, "log": log.mean})
        standing["partial"] = standing["rows"] < len(scores) / 2
        order = standing.sort_values(["partial", "rank", "log"], kind="stable").index
        columns = {"average rank": (rank, ".2f"), "win rate": (wins, ".0%")}
        if skill.mean.notna().any():
            columns["skill"] = (skill, ".1%")
        rows = [
            [
                model,
                *(_interval_cell(found, model, pattern) for found, pattern in columns.values()),
                Cell(f"{standing['rows'][model]} of {len(scores)}", value=standing["rows"][model]),
            ]
            for model in order
        ]
        notes = ["Win rate: the share of other models beaten, averaged over the rows."]
        if "skill" in columns:
            notes.append(f"Skill: 1 minus the geometric mean of error relative to {baseline}.")
        if rank.low.notna().any():
            unit = "datasets" if by_dataset else "rows"
            notes.append(f"In brackets: 95% bootstrap intervals over {units.max() + 1} {unit}.")
        if standing["partial"].any():
            notes.append("Models with fewer than half of the rows come last.")
        return Table.of_rows(title, ["model", *columns, "rows"], 1, rows, [" ".join(notes)])

    @cached_property
    def leaderboards(self) -> dict[str, Table]:
        return {metric: self.leaderboard(metric) for metric in self.results.metrics}

    @cached_property
    def ranked(self) -> list[str]:
        """All models, in the first leaderboard's order."""
        board = self.leaderboards[self.results.metrics[0]]
        best = [row[0].text for section in board.sections for row in section]
        return list(dict.fromkeys([*best, *self.results.models]))

    def _window_errors(self, runs: pd.DataFrame) -> WindowErrors | None:
        """Each window's error averaged over the seeds, or None unless all of them have kept it."""
        records = self.results.runs.records_of(runs)
        found = [own for run in records if (own := WindowErrors.read(Path(run["folder"])))]
        if len(found) < len(records) or len({own.mse.shape for own in found}) != 1:
            return None
        return WindowErrors(*np.mean([(own.mse, own.mae) for own in found], axis=0, dtype=float))

    @cached_property
    def _reference(self) -> str:
        return self.baseline or next(iter(self.ranked), "")

    @cached_property
    def _test_cells(self) -> pd.DataFrame:
        results, reference = self.results, self._reference
        metrics = [name for name in results.metrics if name in ("mse", "mae")] or ["mse"]
        cells = []
        finished = results.chosen[results.chosen["mse"].notna()]
        for labels, runs in finished.groupby(results.row, sort=False):
            models = dict(iter(runs.groupby("model")))
            own = models.pop(reference, None)
            if own is None or not models or not (base := self._window_errors(own)):
                continue
            row = dict(zip(results.row, labels, strict=True))
            for model, others in models.items():
                errors = self._window_errors(others)
                if errors is None or errors.mse.shape != base.mse.shape:
                    continue
                for metric in metrics:
                    differences = getattr(errors, metric) - getattr(base, metric)
                    p_value = diebold_mariano(differences, own["horizon"].max())
                    with np.errstate(divide="ignore", invalid="ignore"):
                        change = others[metric].mean() / own[metric].mean() - 1
                    cell = _test_cell(change, p_value)
                    cells.append(row | {"model": model, "title": metric_name(metric), "cell": cell})
        return pd.DataFrame(cells, columns=[*results.row, "model", "title", "cell"])

    def paired_tests(self, *, stacked: bool = False) -> Table:
        """The baseline, or else the leader, against each other model in each row."""
        title = f"Paired tests against {self._reference}"
        table = self.results.laid_out(title, self._test_cells, stacked)
        table.notes = [
            f"How much higher each model's error is than that of {self._reference}, and the "
            f"p-value of a Diebold-Mariano test on the windows' errors. Bold: p < {_LEVEL}, not "
            "corrected for the number of tests. A test needs three times as many windows as the "
            "horizon has steps."
        ]
        return table


def _interval_cell(found: Interval, model: str, pattern: str) -> Cell:
    mean, low, high = (part[model] for part in found)
    if pd.isna(mean):
        return Cell()
    if pd.isna(low):
        return Cell(format(mean, pattern), value=mean)
    detail = f"[{low:{pattern}}, {high:{pattern}}]"
    return Cell(format(mean, pattern), value=mean, detail=detail, bounds=(low, high))


def _test_cell(change: float, p_value: float | None) -> Cell:
    text = f"{change:+.1%}" if np.isfinite(change) else ""
    if p_value is None:
        return Cell(text, value=change, detail="(no test)")
    detail = "(p<0.001)" if p_value < 0.001 else f"(p={p_value:.{3 if p_value < 0.1 else 2}f})"
    return Cell(text, rank=int(p_value < _LEVEL), value=change, detail=detail)
