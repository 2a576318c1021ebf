"""`varicast report`."""

import argparse
from pathlib import Path


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "report", help="rebuild the tables and the HTML report of a folder"
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="runs are looked for at any depth")
    parser.set_defaults(command=_report)


def _report(args: argparse.Namespace) -> int:
    from varicast.reporting import terminal
    from varicast.reporting.files import write_reports
    from varicast.runs.folder import read_records

    terminal.print_sweep(read_records(args.folder))
    page, studies = write_reports(args.folder)
    terminal.print_studies(studies)
    terminal.say(f"Tables and report: {page}")
    return 0
