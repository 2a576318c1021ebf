"""`varicast report`."""

import argparse
from pathlib import Path


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "report", help="rebuild the tables and the HTML report of a folder"
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="runs are looked for at any depth")
    for flag, text in (
        ("--models", "the columns, in this order (default: all)"),
        ("--datasets", "the rows (default: all)"),
        ("--metrics", "any that the runs have; the first one ranks (default: mse,mae)"),
    ):
        parser.add_argument(flag, type=_names, default=(), metavar="A,B", help=text)
    parser.add_argument(
        "--baseline", metavar="MODEL", help="what skill and the paired tests compare with"
    )
    parser.add_argument(
        "--own-lookback",
        action="store_true",
        help="compare each model at its best look-back on validation, not at equal look-backs",
    )
    parser.set_defaults(command=_report)


def _report(args: argparse.Namespace) -> int:
    from varicast.reporting import terminal
    from varicast.reporting.comparison import Comparison
    from varicast.reporting.files import write_reports
    from varicast.reporting.results import Results, Selection
    from varicast.reporting.runs import Runs
    from varicast.runs.folder import read_records

    metrics = tuple(map(str.lower, args.metrics)) or Selection.metrics
    selection = Selection(args.models, args.datasets, metrics, args.baseline, args.own_lookback)
    comparison = Comparison(Results(Runs(read_records(args.folder)), selection))
    terminal.print_results(comparison, tests=True)
    page, studies = write_reports(args.folder, comparison=comparison)
    terminal.print_studies(studies)
    terminal.say(f"Tables and report: {page}")
    return 0
