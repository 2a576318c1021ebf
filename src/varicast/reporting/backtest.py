"""The plot of a back-test."""

from typing import TYPE_CHECKING, Any

from varicast.reporting.pictures import COLOURS, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS, _MOST_MARKERS = 15, 60


def backtest_figure(scores: dict[str, Any]) -> "Figure":
    """The MAE by origin and by step, and that of the worst series."""
    from matplotlib.dates import ConciseDateFormatter

    figure, [[origins, steps, series]] = panels(1, 3, (4.4, 3.4))
    # Only one series' errors can be averaged in its own units.
    alone = len(scores["by_series"]) == 1
    metric, title = ("original_mae", "MAE") if alone else ("mae", "MAE, standardised")
    for axes, key in ((origins, "by_origin"), (steps, "by_step")):
        table = scores[key]
        marker = "." if len(table) <= _MOST_MARKERS else ""
        axes.plot(table.iloc[:, 0], table[metric], color=COLOURS[0], marker=marker)
        top = 1.1 * table[metric].max() or None
        axes.set(xlabel=table.columns[0].replace("_", " "), ylabel=title, ylim=(0, top))
    if (times := scores["by_origin"]["origin"]).dtype.kind == "M":
        locator = origins.xaxis.get_major_locator()
        origins.xaxis.set_major_formatter(ConciseDateFormatter(locator, times.dt.tz))
    worst = scores["by_series"].nlargest(_MOST_BARS, metric)[::-1]
    names = worst.iloc[:, : list(worst).index("values")].astype(str).agg("/".join, axis=1)
    series.barh(range(len(worst)), worst[metric], 0.6, color=COLOURS[0], tick_label=names.str[:30])
    series.set(xlabel=title, ylim=(-1, len(worst)))
    if len(worst) < len(scores["by_series"]):
        series.set_title(f"The worst {len(worst)} of {len(scores['by_series']):,} series")
    return figure
