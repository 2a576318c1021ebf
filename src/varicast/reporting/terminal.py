"""Results as the terminal shows them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from varicast.reporting.results import Cell, Results, Table
from varicast.runs.folder import Record

if TYPE_CHECKING:  # studies bring Hydra, which forecasting does without
    from varicast.reporting.studies import Study


def console(*, quiet: bool = False) -> Console:
    # Names come from users, so nothing in them may be read as markup.
    return Console(markup=False, highlight=False, emoji=False, quiet=quiet)


def say(line: str) -> None:
    console().print(line, soft_wrap=True)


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
            drawing.add_row(*(Text(cell.text, "bold" if cell.bold else "") for cell in row))
        drawing.add_section()
    return drawing


def print_rows(header: Sequence[str], rows: Sequence[Sequence[str]], *, labels: int) -> None:
    """Print a table whose first `labels` columns are text and whose others are numbers."""
    cells = [[Cell(text) for text in row] for row in rows]
    console().print("", _drawn(Table("", [("", title) for title in header], labels, [cells])), "")


def outcome(record: Record) -> str:
    if record["status"] != "ok":
        return f"FAILED. {record['error']}"
    split = "test" if record["test"] else "val"
    scores = record[split]
    return f"{split} MSE {scores['mse']:.4f}, MAE {scores['mae']:.4f} ({record['seconds']:.0f} s)"


def print_scores(scored: Sequence[tuple[str, str, dict[str, Any] | None]]) -> None:
    """Each row is a forecast's name, a split's name and its scores."""
    rows = [
        [
            name,
            split,
            f"{s['mse']:.6f}",
            f"{s['mae']:.6f}",
            f"{s['original']['mae']:.6g}",
            f"{s['windows']:,}",
        ]
        for name, split, s in scored
        if s
    ]
    print_rows(["forecast", "split", "MSE", "MAE", "MAE in own units", "windows"], rows, labels=2)
    for _, split, scores in scored:
        if scores and "coverage" in scores:
            say(f"The 80% intervals hold {scores['coverage']['80']:.1%} of the values ({split}).")


def print_summary(record: Record) -> None:
    """One run's scores, beside those of repeating the last value."""
    model, last = record["model"], "test" if record["test"] else "validation"
    naive = ("repeat last value", last, record["naive"])
    print_scores([(model, "validation", record["val"]), (model, "test", record["test"]), naive])
    for note in record["notes"]:
        say(note)
    if record["params"]:
        place = record["environment"]
        best = f" (best: {record['best_epoch']})" if record["best_epoch"] is not None else ""
        say(
            f"{record['params']:,} parameters, {record['epochs']} epochs{best}, "
            f"{record['seconds']:.1f} s on {place['device']} at precision {place['precision']}"
        )
    say(f"Run folder: {record['folder']}")


def print_studies(studies: "Sequence[Study]") -> None:
    for study in studies:
        say(f"\n{study.table.title}")
        console().print(_drawn(study.table))
        for note in study.table.notes:
            say(note)
        say(f"Figure: {study.file('png')}")


def print_sweep(records: Sequence[Record], unfinished: int = 0) -> None:
    """The results tables, with the models side by side if the terminal is wide enough."""
    screen, results = console(), Results(records)
    tables = results.tables()
    unbounded = screen.options.update_width(10_000)
    if screen.measure(_drawn(tables[0]), options=unbounded).maximum > screen.width:
        tables = results.tables(stacked=True)
    for table in tables:
        say(f"\n{table.title}")
        screen.print(_drawn(table))
        for note in table.notes:
            say(note)
    failed = sum(record["status"] != "ok" for record in records)
    left = f", {unfinished} not finished" if unfinished else ""
    say(f"\n{len(records) - failed} finished, {failed} failed{left}.")
