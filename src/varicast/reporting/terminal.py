"""Results as the terminal shows them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from varicast.reporting.table import Table
from varicast.runs.folder import Record

if TYPE_CHECKING:  # these bring pandas and Hydra, which most commands start without
    from pandas import DataFrame

    from varicast.reporting.comparison import Comparison
    from varicast.reporting.studies import Study

_MOST_DETAIL_ROWS = 50
SCORE_TITLES = ("forecast", "split", "MSE", "MAE", "unscaled MAE", "MASE", "windows")
Scored = Sequence[tuple[str, str, dict[str, Any] | None]]
"""Each row is a forecast's name, a split's name and its scores."""


def console(*, quiet: bool = False, stderr: bool = False) -> Console:
    # Names come from users, so nothing in them may be read as markup.
    return Console(markup=False, highlight=False, emoji=False, quiet=quiet, stderr=stderr)


def say(line: str) -> None:
    """Print a result."""
    console().print(line, soft_wrap=True)


def note(line: str) -> None:
    """Print anything but a result, on standard error."""
    console(stderr=True).print(line, soft_wrap=True)


def _drawn(table: Table) -> rich.table.Table:
    drawing = rich.table.Table(
        box=box.HORIZONTALS, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0)
    )
    before = ""
    for index, (group, title) in enumerate(table.header):
        heading = f"{group}\n{title}" if group != before else title
        drawing.add_column(
            heading, justify="left" if index < table.labels else "right", overflow="fold"
        )
        before = group
    for section in table.sections:
        for row in section:
            drawing.add_row(*(Text(str(cell), "bold" if cell.rank == 1 else "") for cell in row))
        drawing.add_section()
    return drawing


def print_rows(header: Sequence[str], rows: Sequence[Sequence[str]], *, labels: int) -> None:
    """Print a table whose first `labels` columns are text and whose others are numbers."""
    console().print("", _drawn(Table.of_rows("", header, labels, rows)), "")


def outcome(record: Record) -> str:
    if record["status"] != "ok":
        return f"FAILED. {record['error']}"
    split = "test" if record["test"] else "val"
    scores = record[split]
    return f"{split} MSE {scores['mse']:.4f}, MAE {scores['mae']:.4f} ({record['seconds']:.0f} s)"


def score_rows(scored: Scored) -> list[list[str]]:
    return [
        [
            name,
            split,
            f"{s['mse']:.6f}",
            f"{s['mae']:.6f}",
            f"{s['original']['mae']:.6g}",
            f"{s['mase']:.3f}" if s.get("mase") is not None else "",
            f"{s['windows']:,}",
        ]
        for name, split, s in scored
        if s
    ]


def print_scores(record: Record) -> None:
    """A run's scores or those of `evaluate`, beside those of the naive forecasts."""
    print_rows(SCORE_TITLES, score_rows(scored := scored_of(record)), labels=2)
    for _, split, scores in scored:
        if scores and "coverage" in scores:
            say(f"The 80% intervals hold {scores['coverage']['80']:.1%} of the values ({split}).")


def _is_update(record: Record) -> bool:
    return "new_rows" in record.get("update", {})


def scored_of(record: Record) -> Scored:
    """The model's scores and the naive ones. Without a season, the naive forecasts are equal."""
    is_update = _is_update(record)
    naive, seasonal = record["naive"], record.get("seasonal_naive")
    last = record.get("split") or (
        "new rows" if is_update else "test" if record["test"] else "validation"
    )
    return [
        (record["model"], "validation", None if is_update else record.get("val")),
        (record["model"], last, record["test"]),
        ("repeat last value", last, naive),
        ("repeat last season", last, None if seasonal == naive else seasonal),
    ]


def _print_members(record: Record) -> None:
    """An ensemble's leaderboard. The served weights have learned from the test windows too."""
    splits = ["val", "test"] if record["test"] else ["val"]
    scores = [(split, metric) for split in splits for metric in ("mase", "pinball")]
    weights = {"prior": "prior", "weight": "weight", "served_weight": "served"}

    def cells(run: Record) -> list[str]:
        values = [run.get(split, {}).get(metric) for split, metric in scores]
        return [
            run["model"] + ("" if run["status"] == "ok" else f" ({run['status']})"),
            *(f"{run[key]:.0%}" if key in run else "" for key in weights),
            *("" if value is None else f"{value:.3f}" for value in values),
            f"{run['seconds']:.0f}" if "seconds" in run else "",
        ]

    titles = (f"{split}\n{metric.replace('mase', 'MASE')}" for split, metric in scores)
    rows = [cells(run) for run in (record, *record["members"])]
    print_rows(["model", *weights.values(), *titles, "s"], rows, labels=1)


def print_summary(record: Record) -> None:
    if "members" in record and not _is_update(record):
        _print_members(record)
    print_scores(record)
    for line in record["notes"]:
        note(line)
    if _is_update(record):
        update = record["update"]
        say(f"{update['new_rows']:,} new rows, {update['steps']} steps, {record['seconds']:.1f} s")
    elif record["params"]:
        place = record["environment"]
        best = f" (best: {record['best_epoch']})" if record["best_epoch"] is not None else ""
        say(
            f"{record['params']:,} parameters, {record['epochs']} epochs{best}, "
            f"{record['seconds']:.1f} s on {place['device']} at precision {place['precision']}"
        )
    say(f"Run folder: {record['folder']}")


def print_breakdown(table: "DataFrame", path: Path) -> None:
    """A back-test's scores by origin, step or series. A long table is left to its file."""
    if len(table) > _MOST_DETAIL_ROWS:
        say(f"{len(table):,} rows of scores: {path}")
        return
    rows = table.map(lambda x: f"{x:.4g}" if isinstance(x, float) else str(x)).to_numpy().tolist()
    header = list(map(str, table))
    print_rows(header, rows, labels=header.index("values"))


def _print_table(table: Table) -> None:
    say(f"\n{table.title}")
    console().print(_drawn(table))
    for footnote in table.notes:
        say(footnote)


def print_studies(studies: Sequence["Study"]) -> None:
    for study in studies:
        _print_table(study.table)
        say(f"Figure: {study.file('png')}")


def _fitting(table: Callable[..., Table]) -> Table:
    """The table with its models side by side if the terminal is wide enough, or else stacked."""
    wide = table()
    rows = (map(str, row) for section in wide.sections for row in section)
    headings = (max(column, key=len) for column in wide.header)
    width = sum(max(map(len, column)) + 2 for column in zip(headings, *rows, strict=True))
    return wide if width - 2 <= console().width else table(stacked=True)


def print_results(comparison: "Comparison", unfinished: int = 0, *, tests: bool = False) -> None:
    from varicast.reporting.choices import choices

    results = comparison.results
    board = comparison.leaderboards[results.metrics[0]]
    _print_table(_fitting(results.main))
    for details in (results.published, *([comparison.paired_tests] if tests else [])):
        table = _fitting(details)
        if sum(map(len, table.sections)) > _MOST_DETAIL_ROWS:
            say(f"\n{table.title}: see results.md or report.html.")
        elif table.sections:
            _print_table(table)
    several_rows = results.chosen.groupby(results.row).ngroups > 1
    for table in (choices(results), results.failures(), *([board] if several_rows else [])):
        if table.sections:
            _print_table(table)
    runs = results.runs.all
    counts = [f"{runs['ok'].sum()} finished", f"{(~runs['ok']).sum()} failed"]
    if unfinished:
        counts.append(f"{unfinished} not finished")
    left_out = (runs["ok"] & runs["superseded"]).sum()
    rest = f" The tables leave out {left_out} of the finished, as superseded." if left_out else ""
    say(f"\n{', '.join(counts)}.{rest}")


def print_sweep(records: Sequence[Record], unfinished: int = 0) -> None:
    """The tables of a sweep's own runs, and the best run of each task."""
    from varicast.reporting.comparison import Comparison
    from varicast.reporting.results import Results
    from varicast.reporting.runs import Runs

    results = Results(Runs(records))
    print_results(Comparison(results), unfinished)
    for task, record in results.best_runs():
        say(f"Best on validation ({task}; MSE {record['val']['mse']:.4f}): {record['folder']}")
