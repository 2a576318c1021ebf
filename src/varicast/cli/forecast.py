"""`varicast forecast` and `varicast evaluate`."""

import argparse
import json
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from varicast.cli.data import add_reader_options, reader_options
from varicast.errors import UserError
from varicast.host import tune_short_process

if TYPE_CHECKING:
    from pandas import DataFrame

    from varicast.inference.checkpoint import Checkpoint
    from varicast.inference.forecaster import Forecast

DRIFT = 3
"""The exit code of `evaluate --drift` when it finds drift."""


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    forecast = commands.add_parser("forecast", help="continue a series with a finished run")
    forecast.set_defaults(command=_forecast)
    evaluate = commands.add_parser("evaluate", help="score a finished run again, or on other data")
    evaluate.set_defaults(command=_evaluate)
    for parser in (forecast, evaluate):
        parser.add_argument(
            "run",
            type=Path,
            metavar="RUN",
            help="a run's folder, its best.ckpt, or an output folder for its newest run",
        )
        parser.add_argument("--json", action="store_true", help="print JSON and not a table")
        parser.add_argument("--data", type=Path, metavar="FILE", help="default: the run's own data")
        parser.add_argument(
            "--force", action="store_true", help="let --out replace a file that is no forecast"
        )
        add_reader_options(parser)
    forecast.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=".csv, .tsv, .json or .parquet; a plot goes beside it",
    )
    forecast.add_argument(
        "--level",
        type=float,
        action="append",
        help="add an interval that holds this percentage; repeatable",
    )
    evaluate.add_argument(
        "--out",
        type=Path,
        metavar="PATH",
        help="a table of dated forecasts, or a folder for pred.npy and true.npy",
    )
    evaluate.add_argument(
        "--all-windows",
        action="store_true",
        help="score an unrelated --data file whole, and not only after the fitted rows",
    )
    evaluate.add_argument(
        "--stride",
        type=int,
        metavar="N",
        help="back-test at origins N steps apart (default: a horizon)",
    )
    evaluate.add_argument(
        "--origins", type=int, metavar="N", help="back-test at the last N origins"
    )
    evaluate.add_argument(
        "--refit",
        action="store_const",
        const=1,
        default=0,
        help="back-test, and refit at every origin",
    )
    evaluate.add_argument(
        "--refit-every", type=int, dest="refit", metavar="N", help="the same at every Nth origin"
    )
    evaluate.add_argument(
        "--drift",
        action="store_true",
        help=f"score the values since training, and exit with {DRIFT} if they show drift",
    )
    evaluate.epilog = (
        "dataset=NAME scores the run on that benchmark's test split, under its scaler."
    )


def print_notes(notes: Iterable[object]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Print warnings as plain lines on standard error, and send a model's prints there too."""
    with warnings.catch_warnings(record=True) as caught, redirect_stdout(sys.stderr):
        warnings.simplefilter("always", UserWarning)
        yield
    print_notes(warning.message for warning in caught if warning.category is UserWarning)


def load_run(args: argparse.Namespace) -> "Checkpoint":
    from varicast.inference.checkpoint import Checkpoint

    stored = Checkpoint.load(args.run)
    if stored.path and args.run.expanduser() not in (stored.path, stored.path.parent):
        print_notes([f"The newest run is {stored.path.parent}."])
    args.out = args.out and stored.as_output(args.out, args.data)
    return stored


def _forecast(args: argparse.Namespace) -> int:
    tune_short_process()
    import numpy as np

    from varicast.inference.forecaster import Forecaster
    from varicast.io.outputs import json_lines

    if args.options and not args.data:
        raise UserError(f"{args.options[0]} is for --data, which is not given.")
    with warnings_as_notes():
        stored = load_run(args)
        forecast = Forecaster(stored).forecast(args.data, level=args.level, **reader_options(args))
        print_notes(forecast.notes)
    frame, intervals = forecast.frame(), stored.predictor.intervals
    if args.level and intervals:
        print_notes([f"Intervals from {intervals.windows:,} validation windows."])
    written = args.out and _write(args, forecast, frame)
    if args.json:
        print_notes([written] if written else [])
        print(f"[\n{json_lines(frame)}\n]")
    else:
        digits = partial(np.format_float_positional, trim="0")
        print(written or frame.to_string(index=False, float_format=digits))
    return 0


def _write(args: argparse.Namespace, forecast: "Forecast", frame: "DataFrame") -> str:
    """Write the table and its plot, and return a line that says so."""
    from varicast.io.outputs import table_writer
    from varicast.reporting.pictures import save_figure

    plot, ids = args.out.with_name(f"{args.out.name}.png"), len(forecast.windows.series.ids.columns)
    if plot.is_file() and not args.force and b"Matplotlib" not in plot.read_bytes()[:1000]:
        raise UserError(f"{plot} exists, and is not an earlier plot. Add --force to replace it.")
    with table_writer(
        args.out, force=args.force, horizon=forecast.values.shape[1], ids=ids
    ) as write:
        write(frame)
    try:
        save_figure(forecast.figure(), plot)
    except OSError as error:
        raise UserError(f"Cannot write {plot}: {error.strerror}.") from None
    times = frame.iloc[:, ids]
    series = f" of {len(forecast.values):,} series" if ids else ""
    return f"{len(frame):,} rows{series}, {times.min()} to {times.max()}: {args.out} and {plot}"


def _evaluate(args: argparse.Namespace) -> int:
    from varicast.evaluating import TABLES, Request, evaluate_run
    from varicast.io.outputs import json_rows
    from varicast.reporting import terminal

    transfer = args.options if any(word.startswith("dataset=") for word in args.options) else []
    options = {} if transfer else reader_options(args)
    flags = ("data", "all_windows", "force", "drift", "stride", "origins", "refit")
    with warnings_as_notes():
        stored, given = load_run(args), {name: getattr(args, name) for name in flags}
        request = Request(options=options, transfer=transfer, out=args.out, bar=True, **given)
        scores = evaluate_run(stored, request)
        print_notes(scores["notes"])
    if args.json:
        tables = {name: json_rows(scores[name]) for name in TABLES if name in scores}
        print(json.dumps(scores | tables, indent=1))
    else:
        terminal.print_scores(scores)
        if request.is_rolling:
            for name in TABLES:
                terminal.print_breakdown(
                    scores[name], Path(scores["plot"]).with_name(f"{name}.csv")
                )
            terminal.say(f"Plot: {scores['plot']}")
        if args.drift:
            terminal.say(scores["drift"]["message"])
        if args.out:
            terminal.say(f"Forecasts: {args.out}")
    return DRIFT if args.drift and scores["drift"]["drifted"] else 0
