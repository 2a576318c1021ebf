"""`report.html`: the tables and their plots in one file."""

import base64
import html
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from varicast.reporting.markup import html_table
from varicast.reporting.results import Results, Score, Table, Task
from varicast.runs.folder import RunFolder

# More would slow every sweep's end and bury the tables.
_MOST_PICTURES = 12
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv"
_STYLE = """
body { font: 15px system-ui, sans-serif; margin: 2em auto; max-width: 82em; padding: 0 1em }
h2 { font-size: 1.15em; margin-top: 2em } p, figcaption { color: #555; margin: .4em 0 }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .25em .7em; text-align: right; white-space: nowrap }
.text { text-align: left; white-space: normal } .group { text-align: center }
.group:not(:empty) { border-bottom: 1px solid #999; border-left: .7em solid #fff }
tbody { border-top: 1px solid #999 } tbody tr:hover { background: #f2f2f2 }
figure { display: inline-block; margin: 0 1em 1em 0; vertical-align: top }
figure { width: 39em; max-width: 100% } img { width: 100% } figcaption { overflow-wrap: anywhere }
"""


def page(title: str, results: Results, tables: Sequence[Table]) -> str:
    charts = (_figure(_chart(results, task), results.task_name(task)) for task in results.winners)
    parts = [f"<h1>{html.escape(title)}</h1>", *map(html_table, tables)]
    for heading, figures in (
        ("Error by horizon", charts),
        ("Forecasts of the best run on validation", _forecasts(results)),
    ):
        shown = list(islice(figures, _MOST_PICTURES))
        limit = f" (the first {_MOST_PICTURES})" * (len(shown) == _MOST_PICTURES)
        parts += [f"<h2>{heading}{limit}</h2>", *shown] if shown else []
    head = f'<meta charset="utf-8"><title>{html.escape(title)}</title><style>{_STYLE}</style>'
    return f'<!doctype html><html lang="en">{head}\n' + "\n".join(parts)


def _figure(png: bytes, caption: str) -> str:
    source, text = base64.b64encode(png).decode(), html.escape(caption)
    image = f'<img alt="{text}" src="data:image/png;base64,{source}">'
    return f"<figure><figcaption>{text}</figcaption>{image}</figure>"


def _chart(results: Results, task: Task) -> bytes:
    from matplotlib.figure import Figure  # a slow import, which a misspelt key need not wait for

    figure = Figure(figsize=(7, 3.2), dpi=110)
    axes = figure.subplots(gridspec_kw={"left": 0.1, "right": 0.68, "top": 0.96, "bottom": 0.16})
    horizons = results.winners[task]
    lines, names = [], []
    for index, variant in enumerate(results.variants):
        scores = {
            h: Score.of([row[variant]]).means for h, row in horizons.items() if variant in row
        }
        if points := [(h, means["mse"]) for h, means in scores.items() if means]:
            style = {
                "color": _COLOURS[index % len(_COLOURS)],
                "marker": _MARKERS[index % len(_MARKERS)],
            }
            lines += axes.plot(*zip(*points, strict=True), **style)  # type: ignore[arg-type]
            names.append(variant)
    axes.set(xlabel="horizon (steps)", ylabel="MSE, standardised", xticks=list(horizons))
    axes.spines[["top", "right"]].set_visible(False)
    legend = axes.legend(
        lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    with warnings.catch_warnings(action="ignore"):  # letters that the font lacks
        figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()


def _forecasts(results: Results) -> Iterator[str]:
    for horizons in results.winners.values():
        runs = [
            run
            for trial in horizons[min(horizons)].values()
            for run in trial.finished
            if run["val"]
        ]
        if runs:
            folder = RunFolder(Path(min(runs, key=lambda run: run["val"]["mse"])["folder"]))
            with suppress(OSError):
                yield _figure(folder.plot.read_bytes(), folder.path.name)
