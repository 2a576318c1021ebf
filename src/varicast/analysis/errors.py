"""Where the error lies: by step, by variate and by window. One pass over all test windows."""

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from varicast.analysis.heatmaps import short
from varicast.analysis.run import AnalysedRun, Finding
from varicast.batch import Batch, Prediction
from varicast.evaluation.scoring import evaluate
from varicast.reporting.pictures import COLOURS, legend, panels

_MOST_BARS = 21


def errors(run: AnalysedRun) -> dict[str, Finding]:
    shape = run.shape
    # Squared errors, absolute errors, and their number.
    sums = torch.zeros(3, len(shape.scored), shape.pred_len, dtype=torch.float64)
    parts: list[float] = []

    def add(_batch: Batch, prediction: Prediction, truth: Tensor) -> None:
        error = (prediction.point - truth).mT
        squared = error.square()
        sums.add_(torch.stack([squared.nansum(0), error.abs().nansum(0), (~error.isnan()).sum(0)]))
        parts.extend(squared.flatten(1).nanmean(1).tolist())

    scores = evaluate(run.predictor, run.windows, observer=add, bar=True).scores
    by_window = np.array(parts)

    def table(axis: int, name: str, labels: object) -> pd.DataFrame:
        squared, absolute, count = sums.sum(axis)
        return pd.DataFrame({name: labels, "mse": squared / count, "mae": absolute / count})

    by_step = table(1, "step", range(1, shape.pred_len + 1))
    by_variate = table(2, "variate", run.targets)
    totals = {name: scores[name] for name in ("mse", "mae", "windows")}
    tables = {"error_by_step": by_step, "error_by_variate": by_variate}
    findings = {"errors": Finding(_error_figure(by_step, by_variate), totals, tables)}
    if not run.predictor.hooks.forecasts():
        return findings

    ranked = np.argsort(by_window)[: np.isfinite(by_window).sum()]
    chosen = {"best": ranked[0], "median": ranked[len(ranked) // 2], "worst": ranked[-1]}
    examples = {
        name: {
            "row": (row := int(run.origins[i])),
            "at": run.describe_row(row),
            "mse": by_window[i],
        }
        for name, i in chosen.items()
    }
    return findings | {"forecasts": Finding(_example_figure(run, examples), examples)}


def _error_figure(by_step: pd.DataFrame, by_variate: pd.DataFrame) -> Figure:
    many = len(by_variate) > _MOST_BARS
    figure, [[steps, bars, *rest]] = panels(1, 3 if many else 2, (4.8, 4.4))
    for metric, colour, dashes in zip(("mse", "mae"), COLOURS, ("-", "--"), strict=False):
        marker = "o" if len(by_step) < 30 else None
        steps.plot(
            by_step["step"],
            by_step[metric],
            dashes,
            color=colour,
            marker=marker,
            label=metric.upper(),
        )
    steps.set(title="By horizon step", xlabel="steps ahead", ylabel="error, standardised", ylim=0)
    steps.legend(frameon=False)
    ranked = by_variate.dropna().sort_values("mse", ascending=False)
    worst = ranked[:_MOST_BARS]
    bars.barh(range(len(worst)), worst["mse"], color=COLOURS[0])
    bars.set_yticks(range(len(worst)), map(short, worst["variate"]), fontsize=8)
    bars.invert_yaxis()
    title = f"The worst {len(worst)} variates" if many else "By variate"
    bars.set(title=title, xlabel="MSE, standardised", ylabel="variate")
    for axes in rest:
        axes.plot(range(1, len(ranked) + 1), ranked["mse"], color=COLOURS[0])
        axes.set(title="All variates", xlabel="rank", ylabel="MSE, standardised", ylim=0)
    return figure


def _example_figure(run: AnalysedRun, examples: dict[str, dict]) -> Figure:
    """A column per window, with its targets of the most, the median and the least error."""
    shape, count = run.shape, min(3, len(run.shape.scored))
    origins = torch.tensor([case["row"] for case in examples.values()])
    (batch, truth), rows = run.store.gather(origins), run.store.original_rows(origins.numpy())
    forecast = run.predictor(batch).point
    error = (forecast - truth).square().nanmean(1).nan_to_num()
    forecast_values = run.store.in_original_units(origins, forecast)
    figure, grid = panels(count, len(examples), (4.5, 2.2 if count > 1 else 3.2), sharex=True)
    steps = np.arange(-shape.seq_len, shape.pred_len)
    places = np.linspace(0, len(shape.scored) - 1, count).round().astype(int)
    for column, (name, case) in enumerate(examples.items()):
        targets = error[column].argsort(descending=True)[places].tolist()
        for row, target in zip(grid, targets, strict=True):
            axes, guess = row[column], forecast_values[column, :, target]
            values = rows[column, :, shape.scored[target]]
            axes.plot(steps + 1, values, color="0.25", linewidth=1, label="truth")
            marker = "o" if shape.pred_len == 1 else None
            axes.plot(
                steps[shape.seq_len :] + 1, guess, color=COLOURS[1], marker=marker, label="forecast"
            )
            axes.axvline(0, color="0.7", linewidth=0.8)
            axes.set_ylabel(short(run.targets[target]))
        grid[0][column].set_title(f"{name}: {case['at']}, MSE {case['mse']:.3f}", fontsize=10)
        grid[-1][column].set_xlabel("steps ahead")
    figure.suptitle("Test windows in original units; targets from the most error to the least")
    legend(figure)
    return figure
