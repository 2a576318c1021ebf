"""`report.html`: the tables and their plots in one file."""

import base64
import html
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from varicast.reporting.markup import html_table
from varicast.reporting.pictures import legend, line_style, panels, png
from varicast.reporting.results import Results, Score, Table, Task
from varicast.reporting.studies import Study
from varicast.runs.folder import RunFolder

# More would slow every sweep's end and bury the tables.
_MOST_PICTURES = 12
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


def page(title: str, results: Results, tables: Sequence[Table], studies: Sequence[Study]) -> str:
    charts = (_figure(_chart(results, task), results.task_name(task)) for task in results.winners)
    parts = [f"<h1>{html.escape(title)}</h1>"]
    for study in studies:
        parts += [html_table(study.table), _figure(study.file("png").read_bytes(), study.view.name)]
    parts += map(html_table, tables)
    for heading, figures in (
        ("Error by horizon", charts),
        ("Forecasts of the best run on validation", _forecasts(results)),
    ):
        shown = list(islice(figures, _MOST_PICTURES))
        limit = f" (the first {_MOST_PICTURES})" * (len(shown) == _MOST_PICTURES)
        parts += [f"<h2>{heading}{limit}</h2>", *shown] if shown else []
    head = f'<meta charset="utf-8"><title>{html.escape(title)}</title><style>{_STYLE}</style>'
    return f'<!doctype html><!-- written by varicast --><html lang="en">{head}\n' + "\n".join(parts)


def _figure(image: bytes, caption: str) -> str:
    source, text = base64.b64encode(image).decode(), html.escape(caption)
    tag = f'<img alt="{text}" src="data:image/png;base64,{source}">'
    return f"<figure><figcaption>{text}</figcaption>{tag}</figure>"


def _chart(results: Results, task: Task) -> bytes:
    figure, [[axes]] = panels(1, 1, size=(7, 3.4))
    horizons = results.winners[task]
    for index, variant in enumerate(results.variants):
        scores = {
            h: Score.of([row[variant]]).means for h, row in horizons.items() if variant in row
        }
        if points := [(h, means["mse"]) for h, means in scores.items() if means]:
            axes.plot(*zip(*points, strict=True), label=variant, **line_style(index))
    axes.set(xlabel="horizon (steps)", ylabel="MSE, standardised", xticks=list(horizons))
    legend(figure)
    return png(figure)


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
