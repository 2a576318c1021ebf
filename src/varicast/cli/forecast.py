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
from varicast.files import file_checksum
from varicast.host import tune_short_process

if TYPE_CHECKING:
    from pandas import DataFrame

    from varicast.inference.checkpoint import Checkpoint
    from varicast.inference.forecaster import Forecast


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


def tell(notes: Iterable[object]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Whatever a model prints goes to standard error too."""
    with warnings.catch_warnings(record=True) as caught, redirect_stdout(sys.stderr):
        warnings.simplefilter("always", UserWarning)
        yield
    tell(warning.message for warning in caught if warning.category is UserWarning)


def load_run(args: argparse.Namespace) -> "Checkpoint":
    from varicast.inference.checkpoint import Checkpoint

    if not args.data and (args.options or getattr(args, "all_windows", False)):
        raise UserError(f"{[*args.options, '--all-windows'][0]} is for --data, which is not given.")
    stored = Checkpoint.load(args.run)
    if stored.path and args.run.expanduser() not in (stored.path, stored.path.parent):
        tell([f"The newest run is {stored.path.parent}."])
    if args.out:
        args.out = args.out.expanduser()
        if ".." in args.out.parts:  # it may pass through a folder that does not exist yet
            args.out = args.out.resolve()
        _require_no_input(args.out, args.data, stored)
    return stored


def _require_no_input(out: Path, data: Path | None, stored: "Checkpoint") -> None:
    """A moved training file is told by its checksum."""
    if not out.is_file():
        return
    inputs = [path.expanduser() for path in (data, stored.path, *stored.data_paths()) if path]
    is_input = any(path.exists() and out.samefile(path) for path in inputs)
    if is_input or file_checksum(out) == stored.data_checksum:
        raise UserError(f"--out {out} would overwrite the data. Name another file.")


def _forecast(args: argparse.Namespace) -> int:
    tune_short_process()
    import numpy as np

    from varicast.inference.forecaster import Forecaster
    from varicast.io.outputs import json_lines

    with warnings_as_notes():
        stored = load_run(args)
        forecast = Forecaster(stored).forecast(args.data, level=args.level, **reader_options(args))
        tell(forecast.notes)
    frame, intervals = forecast.frame(), stored.predictor.intervals
    if args.level and intervals:
        tell([f"Intervals from {intervals.windows:,} validation windows."])
    written = args.out and _write(args, forecast, frame)
    if args.json:
        tell([written] if written else [])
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
    from varicast.evaluation.backtest import backtest
    from varicast.io.outputs import json_rows
    from varicast.reporting import terminal

    flags = {"all_windows": args.all_windows, "force": args.force, "bar": True}
    with warnings_as_notes():
        stored = load_run(args)
        scores = backtest(stored, args.data, args.out, **flags, **reader_options(args))
        tell(scores["notes"])
    if args.json:
        print(json.dumps(scores | {"by_series": json_rows(scores["by_series"])}, indent=1))
        return 0
    where = args.data.name if args.data else "held out"
    terminal.print_scores(
        [(stored.name, where, scores["test"]), *terminal.baselines(scores, where)]
    )
    if args.out:
        terminal.say(f"Forecasts: {args.out}")
    return 0
