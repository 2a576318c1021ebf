"""`varicast train` and `python train.py`."""

import sys
from collections.abc import Callable
from pathlib import Path

from varicast.host import tune_own_process


def main(argv: list[str], app: Callable[[], object] | None) -> int:
    from varicast.sweeps.command import parse_flags, run_command

    tune_own_process()
    records, reported = run_command(parse_flags(argv), app, show=True)
    failed = [record for record in records if record["status"] != "ok"]
    if not reported:
        for record in failed:
            log = Path(record["folder"], "run.log")
            print(f"error: {record['error']} (log: {log})", file=sys.stderr)
    return 1 if failed else 0
