"""A picture of one forecast."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib import dates
from matplotlib.figure import Figure
from numpy.typing import NDArray

from varicast.data.windows import Windows
from varicast.files import written_whole
from varicast.inference.predictor import Predictor
from varicast.io.panel import Panel

_PANELS = 4
_ORANGE = "#d55e00"


def forecast_figure(
    title: str,
    window: Panel,
    first_row: int,
    targets: Sequence[str],
    forecast: NDArray[np.float64],
    band: tuple[str, Sequence[NDArray[np.float64]]] | None = None,
) -> Figure:
    """Draw up to four evenly spaced targets, in original units.

    `window` holds the look-back and the horizon; `forecast` and the band's bounds are [T, targets].
    """
    seq_len = len(window) - len(forecast)
    x = (
        first_row + np.arange(len(window))
        if window.times is None
        else pd.DatetimeIndex(window.times).tz_localize(None).to_numpy()
    )
    shown = np.unique(np.linspace(0, len(targets) - 1, _PANELS).round().astype(int))

    # Fixed margins: a layout engine would draw everything twice.
    height = 1.2 + max(2.5, 1.5 * len(shown))
    figure = Figure(figsize=(8, height), dpi=100)
    margins = {"left": 0.12, "right": 0.98, "top": 1 - 0.65 / height, "bottom": 0.55 / height}
    panels = figure.subplots(len(shown), sharex=True, squeeze=False, gridspec_kw=margins)[:, 0]
    marker = "o" if len(forecast) == 1 else None
    for axes, target in zip(panels, shown, strict=True):
        truth, guess = window.values[:, window.columns.index(targets[target])], forecast[:, target]
        axes.plot(x, truth, color="0.25", linewidth=1, label="truth")
        axes.plot(x[seq_len:], guess, color=_ORANGE, marker=marker, label="forecast")
        if band is not None:
            name, (low, high) = band
            axes.fill_between(
                x[seq_len:],
                low[:, target],
                high[:, target],
                color=_ORANGE,
                alpha=0.2,
                lw=0,
                label=name,
            )
        axes.axvline(x[seq_len - 1], color="0.7", linewidth=0.8)
        axes.set_ylabel(targets[target], parse_math=False)
        axes.locator_params(axis="y", nbins=4)
        axes.spines[["top", "right"]].set_visible(False)
    if window.times is None:
        panels[-1].set_xlabel("row")
    else:
        locator = dates.AutoDateLocator(maxticks=9)
        panels[-1].xaxis.set(
            major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator)
        )
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, frameon=False)
    figure.suptitle(title, x=0.12, y=1 - 0.1 / height, ha="left", parse_math=False)
    return figure


def save_example(title: str, predictor: Predictor, windows: Windows, path: Path) -> None:
    """Plot the forecast of the middle window, against the truth."""
    store, shape = windows.store, predictor.shape
    origin = int(windows.origins[len(windows) // 2])
    batch, _ = store.gather(torch.tensor([origin], device=predictor.device))
    forecast = store.scaler.select(shape.scored).undo(predictor(batch).point[0].cpu().numpy())
    start = origin - shape.seq_len
    window = store.series.rows(start, origin + shape.pred_len)
    targets = [window.columns[index] for index in shape.scored]
    with written_whole(path) as file:
        figure = forecast_figure(title, window, start, targets, forecast)
        figure.savefig(file, format="png", pil_kwargs={"compress_level": 1})
