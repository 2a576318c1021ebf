"""`varicast analyze`."""

import argparse
from pathlib import Path


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "analyze", help="draw a finished run's attention, errors, lags and frequencies"
    )
    parser.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="a run's folder, or an output folder"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="for the plot across runs; default: beside them"
    )
    parser.set_defaults(command=_analyze)


def _analyze(args: argparse.Namespace) -> int:
    from varicast.analysis.analyze import analyze

    analyze([run.expanduser() for run in args.runs], args.out)
    return 0
