"""A picture of one forecast."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib import dates
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from varicast.data.scaler import Floats
from varicast.data.timeline import interval_of, series_names, stretch_edges
from varicast.data.windows import Windows
from varicast.files import atomic_write
from varicast.inference.predictor import Predictor
from varicast.inference.recent import Recent

_PANELS = 4
_PAST = 192  # or six horizons: a longer look-back would crowd out the forecast
_ORANGE = "#d55e00"


def _blank_figure(panels: int, *, share_x: bool, dated: bool) -> Figure:
    # Fixed margins: a layout engine would draw everything twice.
    height = 1.2 + max(2.5, 1.5 * panels)
    figure = Figure(figsize=(8, height), dpi=100)
    FigureCanvasAgg(figure)
    margins = {"left": 0.12, "right": 0.98, "top": 1 - 0.65 / height, "bottom": 0.55 / height}
    margins["hspace"] = 0.2 if share_x else 0.35
    figure.subplots(panels, sharex=share_x, gridspec_kw=margins)
    for axes in figure.axes:
        axes.locator_params(axis="y", nbins=4)
        axes.spines[["top", "right"]].set_visible(False)
        if dated:
            locator = dates.AutoDateLocator(minticks=3, maxticks=9)
            axes.xaxis.set(
                major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator)
            )
            axes.xaxis.set_label_coords(0.5, 0)  # there is none, and placing it takes long
    return figure


_kept_figure = cache(_blank_figure)


def _reused_figure(panels: int, *, share_x: bool, dated: bool) -> Figure:
    """An earlier run's figure, emptied. Making axes and ticks is most of a plot's cost."""
    figure = _kept_figure(panels, share_x=share_x, dated=dated)
    for axes in figure.axes:
        for artist in (*axes.lines, *axes.collections):
            artist.remove()
        axes.relim()
    return figure


def forecast_figure(
    title: str,
    windows: Recent,
    targets: Sequence[str],
    forecast: Floats,
    levels: Sequence[float] = (),
    bounds: Sequence[Floats] = (),
    blank: Callable[..., Figure] = _blank_figure,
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

    figure = blank(len(shown), share_x=not panel.has_ids, dated=panel.clock is not None)
    for axes, (series, target) in zip(figure.axes, shown, strict=True):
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
    if panel.clock is None:
        figure.axes[-1].set_xlabel("row" if panel.times is None else "step")
    figure.axes[0].legend(
        loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2 + len(levels), frameon=False
    )
    figure.suptitle(title, x=0.12, y=1 - 0.1 / figure.get_figheight(), ha="left", parse_math=False)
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
    figure = forecast_figure(
        title, window, targets, forecast[:, : stop - origin[0]], blank=_reused_figure
    )
    canvas: Any = figure.canvas
    canvas.draw()
    # With a palette the file is half the size, and TensorBoard checksums it in plain Python.
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).quantize()
    with atomic_write(path) as file:
        picture.save(file, "png", compress_level=3)
