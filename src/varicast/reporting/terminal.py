"""Results as the terminal shows them."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from varicast.runs.folder import Record


def console() -> Console:
    # Names come from users, so nothing in them may be read as markup.
    return Console(markup=False, highlight=False, emoji=False)


def say(line: str) -> None:
    console().print(line, soft_wrap=True)


def print_rows(header: Sequence[str], rows: Sequence[Sequence[str]], *, labels: int) -> None:
    """Print a table whose first `labels` columns are text and whose others are numbers."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console().print(table)


def outcome(record: Record) -> str:
    if record["status"] != "ok":
        return f"FAILED. {record['error']}"
    split = "test" if record["test"] else "val"
    scores = record[split]
    return f"{split} MSE {scores['mse']:.4f}, MAE {scores['mae']:.4f} ({record['seconds']:.0f} s)"


def print_summary(record: Record) -> None:
    """One run's scores, beside those of repeating the last value."""
    names = {"val": (record["model"], "validation"), "test": (record["model"], "test")}
    rows = [
        [*name, f"{scores['mse']:.6f}", f"{scores['mae']:.6f}", f"{scores['windows']:,}"]
        for split, name in (
            names | {"naive": ("repeat last value", "test" if record["test"] else "validation")}
        ).items()
        if (scores := record[split])
    ]
    print_rows(["forecast", "split", "MSE", "MAE", "windows"], rows, labels=2)
    for note in record["notes"]:
        say(note)
    if record["params"]:
        place = record["environment"]
        best = f" (best: {record['best_epoch']})" if record["best_epoch"] else ""
        say(
            f"{record['params']:,} parameters, {record['epochs']} epochs{best}, "
            f"{record['seconds']:.1f} s on {place['device']} at precision {place['precision']}"
        )
    say(f"Run folder: {record['folder']}")


def print_table(records: Sequence[Record]) -> None:
    keys = ("model", "dataset", "pred_len", "seed")
    rows = [
        [str(record[key]) for key in keys]
        + [
            f"{record[split][name]:.3f}" if record["status"] == "ok" else "failed"
            for split, name in (("test", "mse"), ("test", "mae"), ("naive", "mse"))
        ]
        for record in records
    ]
    print_rows([*keys, "MSE", "MAE", "naive MSE"], rows, labels=2)
