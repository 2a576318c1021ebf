"""`report.html`: the tables and charts in one file that needs no network."""

import base64
import gzip
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from varicast.reporting.charts import error_curves, forecast_samples
from varicast.reporting.choices import choices
from varicast.reporting.comparison import Comparison
from varicast.reporting.names import in_print, metric_name, proper_name
from varicast.reporting.pictures import COLOURS
from varicast.reporting.results import Results
from varicast.reporting.table import Table
from varicast.runs.folder import RunFolder

# Black is the truth's. After Okabe and Ito's colours come some of Paul Tol's.
_COLOURS = (*COLOURS[:-1], "#332288", "#999933", "#882255", "#44aa99", "#aa4499", "#888888")
_MOST_PICTURES = 6


def page(title: str, comparison: Comparison, studies: Sequence[tuple[Table, bytes]]) -> str:
    """Render the page. `studies` are the table and the PNG figure of each."""
    results = comparison.results
    samples, without_room = forecast_samples(results)
    curves = error_curves(results)
    models = {
        proper_name(model): _COLOURS[index % len(_COLOURS)]
        for index, model in enumerate(comparison.ranked)
    }
    # A list, since JavaScript would reorder names that are numbers.
    data = {"models": list(models.items()), "curves": curves, "samples": samples}
    charted = bool(samples) or results.chosen["horizon"].nunique() > 1
    scores = results.for_print()
    counts = set(results.scores["count"]) - {""}
    return _template().render(
        title=title,
        extent=_extent,
        runs=results.runs.current,
        models=models,
        metrics=list(map(metric_name, results.metrics)),
        leaderboards={
            metric_name(metric): in_print(table)
            for metric, table in comparison.leaderboards.items()
            if table.sections
        },
        studies=[(in_print(table), _base64(picture)) for table, picture in studies],
        scores=in_print(scores),
        seeds=in_print(results.seeds(deviations=False)) if len(counts) > 1 else None,
        tests=in_print(comparison.paired_tests()),
        published=in_print(results.published()),
        choices=in_print(choices(results)),
        failures=results.failures(),
        has_samples=bool(samples),
        without_room=without_room,
        pictures=[] if samples else list(islice(_pictures(results), _MOST_PICTURES)),
        data=_compressed(json.dumps(data)) if charted and curves else None,
        plotly=_plotly() if charted and curves else None,
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("varicast.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")


def _extent(table: Table, title: str) -> tuple[float, float]:
    """The range that the bars of a column span. It includes 0."""
    cells = (
        cell
        for row in table.sections[0]
        for (_, name), cell in zip(table.header, row, strict=True)
        if name == title
    )
    values = [x for cell in cells for x in (cell.value or 0, *(cell.bounds or ()))]
    return min([0, *values]), max([0.01, *values])


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _compressed(text: str) -> str:
    return _base64(gzip.compress(text.encode(), compresslevel=3, mtime=0))


@cache
def _plotly() -> str:
    from plotly.offline import get_plotlyjs

    return _compressed(get_plotlyjs())


def _pictures(results: Results) -> Iterator[tuple[str, str]]:
    """For runs that kept no sample: `forecast.png` of each task's best run on validation."""
    finished = results.chosen[results.chosen["ok"]].sort_values(["horizon", "val"])
    for record in results.runs.records_of(finished.drop_duplicates(results.task)):
        folder = RunFolder(Path(record["folder"]))
        with suppress(OSError):
            yield folder.path.name, _base64(folder.plot.read_bytes())
