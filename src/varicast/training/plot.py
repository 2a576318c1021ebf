"""A run's picture: one forecast against the truth."""

import numpy as np
import torch
from matplotlib import dates
from matplotlib.figure import Figure

from varicast.data.module import ForecastData
from varicast.training.module import ForecastModule

_PANELS = 4


@torch.no_grad()
def forecast_figure(module: ForecastModule, data: ForecastData, title: str) -> Figure:
    """Draw the middle held-out window, in original units, for up to four evenly spaced variates."""
    origins = data.splits[data.held_out].origins
    origin = origins[len(origins) // 2]
    batch, _ = data.store.gather(torch.tensor([origin], device=data.store.device))
    standardised = module.to(data.store.device).eval().predict(batch)[0].cpu().numpy()
    forecast = data.target_scaler.undo(standardised)  # [T, targets]

    seq_len, names, series = data.shape.seq_len, data.target_names, data.series
    rows = np.arange(origin - seq_len, origin + data.shape.pred_len)
    x = rows if series.times is None else series.times[rows].tz_localize(None).to_numpy()
    shown = np.unique(np.linspace(0, len(names) - 1, _PANELS).round().astype(int))

    # Fixed margins: a layout engine would draw everything twice.
    height = 1.2 + 1.5 * len(shown)
    figure = Figure(figsize=(8, height), dpi=100)
    margins = {"left": 0.12, "right": 0.98, "top": 1 - 0.65 / height, "bottom": 0.55 / height}
    panels = figure.subplots(len(shown), sharex=True, squeeze=False, gridspec_kw=margins)[:, 0]
    marker = "o" if len(forecast) == 1 else None
    for axes, target in zip(panels, shown, strict=True):
        truth = series.values[rows, series.columns.index(names[target])]
        axes.plot(x, truth, color="0.25", linewidth=1, label="truth")
        axes.plot(
            x[seq_len:], forecast[:, target], color="#d55e00", marker=marker, label="forecast"
        )
        axes.axvline(x[seq_len - 1], color="0.7", linewidth=0.8)
        axes.set_ylabel(names[target], parse_math=False)
        axes.locator_params(axis="y", nbins=4)
        axes.spines[["top", "right"]].set_visible(False)
    if series.times is None:
        panels[-1].set_xlabel("row")
    else:
        locator = dates.AutoDateLocator(maxticks=9)
        panels[-1].xaxis.set(
            major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator)
        )
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2, frameon=False)
    figure.suptitle(title, x=0.12, y=1 - 0.1 / height, ha="left", parse_math=False)
    return figure
