"""Draw a study: a panel for each dataset and measure."""

from itertools import product
from typing import TYPE_CHECKING

from varicast.config.experiments import Measure
from varicast.reporting.pictures import COLOURS, legend, line_style, panels
from varicast.reporting.studies import SCALES, Estimate, Study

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
    across = len(measures) if len(measures) > 1 else min(_ACROSS, len(wanted))
    bars = len(study.row_names) * (len(study.column_names) + 0.5 * bool(view.columns))
    height = {"bars": max(2.6, 1.3 + 0.2 * bars), "lines": 3.5, "scatter": 4.8}[view.figure]
    width = 7 if across == 1 else 5.2 if view.figure == "scatter" else 4.4
    if view.figure == "bars":  # room for long names
        width += 0.07 * max(len(study.label(row)) for row in study.row_names)
    figure, grid = panels(-(-len(wanted) // across), across, (width, height))
    free = [axes for row in grid for axes in row]
    for task, measure in wanted:
        axes = free.pop(0)
        {"bars": _bars, "lines": _lines, "scatter": _scatter}[view.figure](
            axes, study, task, measure
        )
        axes.set_title(task, fontsize=11)
    for axes in free:
        axes.remove()
    figure.suptitle(view.title)
    legend(figure, study.label(view.columns))
    return figure


def _series(study: Study, task: str, column: str, measure: Measure) -> dict[str, Estimate]:
    found = {row: study.estimate((task, row, column), measure) for row in study.row_names}
    return {row: estimate for row, estimate in found.items() if estimate}


def _bars(axes: "Axes", study: Study, task: str, measure: Measure) -> None:
    thickness = 0.8 / len(study.column_names)
    for index, column in enumerate(study.column_names):
        found = _series(study, task, column, measure)
        bars = axes.barh(
            [study.row_names.index(row) - 0.4 + (index + 0.5) * thickness for row in found],
            [estimate.mean for estimate in found.values()],
            thickness,
            xerr=[estimate.deviation or float("nan") for estimate in found.values()] or None,
            color=COLOURS[index % len(COLOURS)],
            label=study.label(column),
        )
        texts = [f"{estimate.mean:{SCALES[measure].pattern}}" for estimate in found.values()]
        axes.bar_label(bars, texts, padding=3, fontsize=8)
    axes.set_yticks(range(len(study.row_names)), map(study.label, study.row_names))
    axes.set(xlabel=SCALES[measure].axis, ylabel=study.label(study.view.rows))
    axes.set_ylim(len(study.row_names) - 0.4, -0.6)
    axes.margins(x=0.18)


def _lines(axes: "Axes", study: Study, task: str, measure: Measure) -> None:
    try:
        places = {row: float(row) for row in study.row_names}
    except ValueError:
        places = {row: float(index) for index, row in enumerate(study.row_names)}
    means = []
    for index, column in enumerate(study.column_names):
        if found := _series(study, task, column, measure):
            plain = study.cells[task, next(iter(found)), column][0].runs[0]["inverted"] is False
            means += (own := [estimate.mean for estimate in found.values()])
            axes.errorbar(
                [places[row] for row in found],
                own,
                [estimate.deviation or 0 for estimate in found.values()],
                linestyle="--" if plain else "-",
                label=study.label(column),
                **line_style(index),
            )
    if _spans_decades(list(places.values())):
        axes.set_xscale("log")
        axes.xaxis.minorticks_off()
    if _spans_decades(means):
        axes.set_yscale("log")
        _plain_ticks(axes.yaxis)
    elif measure not in ("mse", "mae"):
        axes.set_ylim(bottom=0)
    axes.set_xticks(list(places.values()), list(places))
    axes.set(xlabel=study.label(study.view.rows), ylabel=SCALES[measure].axis)


def _scatter(axes: "Axes", study: Study, task: str, measure: Measure) -> None:
    against, column = study.view.values[0], study.column_names[0]
    costs, errors = (_series(study, task, column, name) for name in (measure, against))
    for index, row in enumerate(study.row_names):
        if row in costs and row in errors:
            point = (costs[row].mean, errors[row].mean)
            axes.plot(*point, ls="", markersize=8, label=study.label(row), **line_style(index))
    if _spans_decades([cost.mean for cost in costs.values()]):
        axes.set_xscale("log")
        _plain_ticks(axes.xaxis)
    axes.set(xlabel=SCALES[measure].axis, ylabel=SCALES[against].axis)


def _spans_decades(values: list[float]) -> bool:
    return bool(values) and 0 < 8 * min(values) <= max(values)


def _plain_ticks(axis: "Axis") -> None:
    from matplotlib.ticker import LogLocator

    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter("{x:,g}")
    axis.minorticks_off()
