"""A picture of one forecast."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib import dates
from matplotlib.figure import Figure

from varicast.data.scaler import Floats
from varicast.data.timeline import interval_of, series_names, stretch_edges
from varicast.data.windows import Windows
from varicast.files import written_whole
from varicast.inference.predictor import Predictor
from varicast.inference.recent import Recent

_PANELS = 4
_PAST = 192  # or six horizons: a longer look-back would crowd out the forecast
_ORANGE = "#d55e00"


def forecast_figure(
    title: str,
    windows: Recent,
    targets: Sequence[str],
    forecast: Floats,
    levels: Sequence[float] = (),
    bounds: Sequence[Floats] = (),
) -> Figure:
    """Draw up to four evenly spaced pairs of a series and a target, in original units.

    Each series ends with its horizon. `forecast` and its `bounds` are [S, T, targets].
    """
    panel, steps = windows.series, forecast.shape[1]
    x = windows.first_rows[0] + np.arange(len(panel)) if panel.times is None else panel.times
    if isinstance(x, pd.DatetimeIndex):
        x = x.tz_localize(None)
    pairs = np.linspace(0, len(forecast) * len(targets) - 1, _PANELS).round().astype(int)
    shown = [divmod(pair, len(targets)) for pair in np.unique(pairs)]

    # Fixed margins: a layout engine would draw everything twice.
    height = 1.2 + max(2.5, 1.5 * len(shown))
    figure = Figure(figsize=(8, height), dpi=100)
    margins = {"left": 0.12, "right": 0.98, "top": 1 - 0.65 / height, "bottom": 0.55 / height}
    margins["hspace"] = 0.35 if panel.has_ids else 0.2
    grid = figure.subplots(len(shown), sharex=not panel.has_ids, squeeze=False, gridspec_kw=margins)
    for axes, (series, target) in zip(grid[:, 0], shown, strict=True):
        start, stop = panel.offsets[series : series + 2]
        rows = slice(max(start, stop - steps - max(_PAST, 6 * steps)), stop)
        own, guess = np.asarray(x[rows]), forecast[series, :, target]
        truth = panel.values[rows, panel.columns.index(targets[target])]
        axes.plot(own, truth, color="0.25", linewidth=1, label="truth")
        marker = "o" if steps == 1 else None
        axes.plot(own[-steps:], guess, color=_ORANGE, marker=marker, label="forecast")
        for index, level in enumerate(levels):
            low, high = (bound[series, :, target] for bound in bounds[2 * index : 2 * index + 2])
            label = f"{level:g}% interval"
            axes.fill_between(
                own[-steps:], low, high, color=_ORANGE, alpha=0.2 / (1 + index), lw=0, label=label
            )
        axes.axvline(own[-steps - 1], color="0.7", linewidth=0.8)
        [name] = series_names(panel, np.array([series]))
        axes.set_ylabel(f"{name}\n{targets[target]}".strip(), parse_math=False)
        axes.locator_params(axis="y", nbins=4)
        axes.spines[["top", "right"]].set_visible(False)
        if panel.clock is not None:
            locator = dates.AutoDateLocator(minticks=3, maxticks=9)
            axes.xaxis.set(
                major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator)
            )
    if panel.clock is None:
        grid[-1, 0].set_xlabel("row" if panel.times is None else "step")
    grid[0, 0].legend(
        loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2 + len(levels), frameon=False
    )
    figure.suptitle(title, x=0.12, y=1 - 0.1 / height, ha="left", parse_math=False)
    return figure


def save_example(title: str, predictor: Predictor, windows: Windows, path: Path) -> None:
    """Plot the forecast of the middle window, against the truth."""
    store, shape, edges = windows.store, predictor.shape, stretch_edges(windows.store.series)
    origin = windows.origins[[len(windows) // 2]]
    [stretch] = interval_of(edges, origin)
    start = max(edges[stretch], origin[0] - shape.seq_len)
    stop = min(edges[stretch + 1], origin[0] + shape.pred_len)
    on_device = torch.from_numpy(origin).to(predictor.device)
    forecast = store.in_original_units(on_device, predictor(store.gather(on_device)[0]).point)
    window = Recent(store.series.rows(start, stop), origin - start, np.array([start]))
    targets = [store.series.columns[index] for index in shape.scored]
    figure = forecast_figure(title, window, targets, forecast[:, : stop - origin[0]])
    with written_whole(path) as file:
        figure.savefig(file, format="png", pil_kwargs={"compress_level": 1})
