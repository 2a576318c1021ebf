"""`varicast forecast` and `varicast evaluate`."""

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from varicast.cli.data import add_reader_options, reader_options
from varicast.config.schema import data_folder
from varicast.errors import UserError

if TYPE_CHECKING:
    from varicast.inference.forecaster import Forecaster


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    forecast = commands.add_parser("forecast", help="continue a series with a finished run")
    forecast.set_defaults(command=_forecast)
    evaluate = commands.add_parser("evaluate", help="score a finished run again, or on other data")
    evaluate.set_defaults(command=_evaluate)
    for parser in (forecast, evaluate):
        parser.add_argument(
            "run", type=Path, metavar="RUN", help="a run's folder, or its best.ckpt"
        )
        parser.add_argument("--data", type=Path, metavar="FILE", help="default: the run's own data")
        add_reader_options(parser)
    forecast.add_argument(
        "--out", type=Path, metavar="FILE", help=".csv, .tsv or .parquet; a plot goes beside it"
    )
    forecast.add_argument(
        "--level", type=float, help="add an interval that should hold this percentage"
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


def _load(args: argparse.Namespace) -> "Forecaster":
    from varicast.inference.forecaster import Forecaster

    if args.options and not args.data:
        raise UserError(f"{args.options[0]} says how to read --data, which is not given.")
    forecaster = Forecaster.load(args.run)
    stored = forecaster.checkpoint
    inputs = [args.data, data_folder(stored.data_dir) / getattr(stored.dataset, "path", "")]
    if (
        args.out
        and args.out.is_file()
        and any(p and p.exists() and args.out.samefile(p) for p in inputs)
    ):
        raise UserError(f"--out {args.out} would overwrite the data. Name another file.")
    return forecaster


def _forecast(args: argparse.Namespace) -> int:
    from varicast.io.outputs import table_writer
    from varicast.reporting import terminal
    from varicast.reporting.pictures import save_figure

    forecaster = _load(args)
    with warnings.catch_warnings(record=True) as caught:
        forecast = forecaster.forecast(args.data, level=args.level, **reader_options(args))
    frame = forecast.frame()
    for note in (*forecast.notes, *(str(w.message) for w in caught if w.category is UserWarning)):
        terminal.say(note)
    if args.out is None:
        print(frame.to_string(index=False))
    else:
        with table_writer(args.out) as write:
            write(frame)
        plot = args.out.with_name(f"{args.out.name}.png")
        try:
            save_figure(forecast.figure(), plot)
        except OSError as error:
            raise UserError(f"Cannot write {plot}: {error.strerror}.") from None
        times = frame.iloc[:, 0].tolist()
        terminal.say(f"{len(frame)} rows, {times[0]} to {times[-1]}: {args.out} and {plot}")
    if args.level and (intervals := forecaster.checkpoint.predictor.intervals):
        terminal.say(f"Intervals from {intervals.windows:,} validation windows.")
    return 0


def _evaluate(args: argparse.Namespace) -> int:
    from varicast.evaluation.backtest import backtest
    from varicast.reporting import terminal

    forecaster = _load(args)
    scores = backtest(
        forecaster.checkpoint,
        args.data,
        args.out,
        all_windows=args.all_windows,
        bar=True,
        **reader_options(args),
    )
    for note in scores["notes"]:
        terminal.say(note)
    model, where = (
        forecaster.checkpoint.name,
        args.data.name if args.data else "held out",
    )
    terminal.print_scores(
        [(model, where, scores["test"]), ("repeat last value", where, scores["naive"])]
    )
    if args.out:
        terminal.say(f"Forecasts: {args.out}")
    return 0
