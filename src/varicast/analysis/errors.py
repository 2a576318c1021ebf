"""Where the error lies: by step, by variate and by window. One pass over all test windows."""

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

from varicast.analysis.heatmaps import short
from varicast.analysis.subject import Finding, Subject
from varicast.models.base import as_model
from varicast.reporting.pictures import COLOURS, legend, panels

_MOST_BARS = 21


def errors(subject: Subject) -> dict[str, Finding]:
    shape = subject.shape
    # Squared errors, absolute errors, and their number.
    sums = torch.zeros(3, len(shape.scored), shape.pred_len, dtype=torch.float64)
    by_window, done = np.empty(len(subject.origins)), 0
    for batch, truth in subject.batches("errors", subject.origins):
        error = (subject.predict(batch) - subject.truth(batch, truth)).mT
        squared = error.square()
        sums += torch.stack([squared.nansum(0), error.abs().nansum(0), (~error.isnan()).sum(0)])
        by_window[done : done + len(error)] = squared.flatten(1).nanmean(1)
        done += len(error)

    def table(axis: int, name: str, labels: object) -> pd.DataFrame:
        squared, absolute, count = sums.sum(axis)
        return pd.DataFrame({name: labels, "mse": squared / count, "mae": absolute / count})

    by_step = table(1, "step", range(1, shape.pred_len + 1))
    by_variate = table(2, "variate", subject.stored.targets)
    squared, absolute, count = sums.sum((1, 2)).tolist()
    totals = {"mse": squared / count, "mae": absolute / count, "windows": done}
    tables = {"error_by_step": by_step, "error_by_variate": by_variate}
    findings = {"errors": Finding(_error_figure(by_step, by_variate), totals, tables)}
    if not as_model(subject.model).forecasts():
        return findings

    ranked = np.argsort(by_window)[: np.isfinite(by_window).sum()]
    chosen = {"best": ranked[0], "median": ranked[len(ranked) // 2], "worst": ranked[-1]}
    examples = {
        name: {
            "row": (row := int(subject.origins[i])),
            "at": subject.when(row),
            "mse": by_window[i],
        }
        for name, i in chosen.items()
    }
    return findings | {"forecasts": Finding(_example_figure(subject, examples), examples)}


def _error_figure(by_step: pd.DataFrame, by_variate: pd.DataFrame) -> Figure:
    many = len(by_variate) > _MOST_BARS
    figure, [[steps, bars, *rest]] = panels(1, 2 + many, (4.8, 4.4))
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


def _example_figure(subject: Subject, examples: dict[str, dict]) -> Figure:
    """A column per window, with its targets of the most, the median and the least error."""
    shape, count = subject.shape, min(3, len(subject.shape.scored))
    batch, truth = subject.store.gather(torch.tensor([case["row"] for case in examples.values()]))
    forecast = subject.predict(batch)
    error = (forecast - truth).square().nanmean(1).nan_to_num()
    forecast_values = subject.stored.scaler.select(shape.scored).undo(forecast.numpy())
    figure, grid = panels(count, len(examples), (4.5, 2.2 if count > 1 else 3.2), sharex=True)
    steps = np.arange(-shape.seq_len, shape.pred_len)
    places = np.linspace(0, len(shape.scored) - 1, count).round().astype(int)
    for column, (name, case) in enumerate(examples.items()):
        targets = error[column].argsort(descending=True)[places].tolist()
        for row, target in zip(grid, targets, strict=True):
            axes, guess = row[column], forecast_values[column, :, target]
            values = subject.series.values[case["row"] + steps, shape.scored[target]]
            axes.plot(steps + 1, values, color="0.25", linewidth=1, label="truth")
            marker = "o" if shape.pred_len == 1 else None
            axes.plot(
                steps[shape.seq_len :] + 1, guess, color=COLOURS[1], marker=marker, label="forecast"
            )
            axes.axvline(0, color="0.7", linewidth=0.8)
            axes.set_ylabel(short(subject.stored.targets[target]))
        grid[0][column].set_title(f"{name}: {case['at']}, MSE {case['mse']:.3f}", fontsize=10)
        grid[-1][column].set_xlabel("steps ahead")
    figure.suptitle("Test windows in original units; targets from the most error to the least")
    legend(figure)
    return figure
