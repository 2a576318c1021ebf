"""Draw a study: a panel for each dataset and measure."""

import math
from itertools import product
from typing import TYPE_CHECKING

import pandas as pd

from varicast.config.experiments import Measure
from varicast.reporting.names import proper_name
from varicast.reporting.pictures import COLOURS, legend, line_style, panels
from varicast.reporting.studies import SCALES, Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

_ACROSS = 3


def study_figure(study: Study) -> "Figure":
    view = study.view
    measures = [measure for measure in view.values if measure not in ("mae", "params")]
    if view.figure == "scatter":  # the first is what the others are plotted against
        measures = measures[1:]
    wanted = list(product(study.tasks, measures or view.values))
    across = len(measures) if len(measures) > 1 else min(_ACROSS, len(wanted) or 1)
    bars = len(study.row_names) * (len(study.column_names) + (0.5 if view.columns else 0))
    height = {"bars": max(2.6, 1.3 + 0.2 * bars), "lines": 3.5, "scatter": 4.8}[view.figure]
    width = 7 if across == 1 else 5.2 if view.figure == "scatter" else 4.4
    if view.figure == "bars":  # room for long names
        width += 0.07 * max(map(len, study.estimates["label"]), default=0)
    figure, grid = panels(math.ceil(len(wanted) / across) or 1, across, (width, height))
    free = [axes for row in grid for axes in row]
    draw = {"bars": _bars, "lines": _lines, "scatter": _scatter}[view.figure]
    for task, measure in wanted:
        axes = free.pop(0)
        draw(axes, study, study.estimates[study.estimates["task"] == task], measure)
        axes.set_title(proper_name(task), fontsize=11)
    for axes in free:
        axes.remove()
    figure.suptitle(view.title)
    legend(figure, study.label(view.columns))
    return figure


def _series(cells: pd.DataFrame, column: str, measure: Measure) -> pd.DataFrame:
    own = cells[(cells["column"] == column) & (cells["measure"] == measure)]
    return own.dropna(subset="mean").set_index("row")


def _numeric(names: list[str]) -> dict[str, float] | None:
    try:
        return {name: float(name) for name in names}
    except ValueError:
        return None


def _bars(axes: "Axes", study: Study, cells: pd.DataFrame, measure: Measure) -> None:
    rows = cells[cells["measure"] == measure].groupby("row", sort=False)
    labels = rows["label"].first()
    if not _numeric(study.row_names):  # ranked, with the best on top; numbers keep their order
        labels = labels[rows["mean"].min().sort_values(kind="stable").index]
    thickness = 0.8 / len(study.column_names)
    for index, column in enumerate(study.column_names):
        found = _series(cells, column, measure)
        bars = axes.barh(
            labels.index.get_indexer(found.index) - 0.4 + (index + 0.5) * thickness,
            found["mean"],
            thickness,
            xerr=found["deviation"] if found["deviation"].notna().any() else None,
            color=COLOURS[index % len(COLOURS)],
            label=proper_name(study.label(column)),
        )
        texts = [format(mean, SCALES[measure].pattern) for mean in found["mean"]]
        axes.bar_label(bars, texts, padding=3, fontsize=8)
    axes.set_yticks(range(len(labels)), map(proper_name, labels))
    axes.set(xlabel=SCALES[measure].axis, ylabel=study.label(study.view.rows))
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.margins(x=0.18)


def _lines(axes: "Axes", study: Study, cells: pd.DataFrame, measure: Measure) -> None:
    names = study.row_names
    places = _numeric(names) or {row: float(index) for index, row in enumerate(names)}
    for index, column in enumerate(study.column_names):
        if len(found := _series(cells, column, measure)):
            axes.errorbar(
                [places[row] for row in found.index],
                found["mean"],
                found["deviation"].fillna(0),
                linestyle="--" if found["plain"].all() else "-",
                label=proper_name(study.label(column)),
                **line_style(index),
            )
    if _spans_decades(pd.Series(places)):
        axes.set_xscale("log")
        axes.xaxis.minorticks_off()
    if _spans_decades(means := cells.loc[cells["measure"] == measure, "mean"]):
        axes.set_yscale("log")
        _plain_ticks(axes.yaxis)
    elif measure not in ("mse", "mae") and means.max() > 0:
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    axes.set_xticks(list(places.values()), list(places))
    axes.set(xlabel=study.label(study.view.rows), ylabel=SCALES[measure].axis)


def _scatter(axes: "Axes", study: Study, cells: pd.DataFrame, measure: Measure) -> None:
    against, column = study.view.values[0], study.column_names[0]
    costs, errors = (_series(cells, column, name) for name in (measure, against))
    for index, row in enumerate(study.row_names):
        if row in costs.index and row in errors.index:
            point = (costs["mean"][row], errors["mean"][row])
            label = proper_name(costs["label"][row])
            axes.plot(*point, ls="", markersize=8, label=label, **line_style(index))
    if _spans_decades(costs["mean"]):
        axes.set_xscale("log")
        _plain_ticks(axes.xaxis)
    axes.set(xlabel=SCALES[measure].axis, ylabel=SCALES[against].axis)


def _spans_decades(values: "pd.Series[float]") -> bool:
    return bool(0 < 8 * values.min() <= values.max())


def _plain_ticks(axis: "Axis") -> None:
    from matplotlib.ticker import LogLocator

    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter("{x:,g}")
    axis.minorticks_off()
