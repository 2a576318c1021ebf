"""`varicast train` and `python train.py`."""

import sys
from pathlib import Path


def main(argv: list[str]) -> int:
    from varicast.config import flags

    args = flags.parse(argv)
    if flags.asks_about_config(args):
        flags.answer(args)
        return 0

    from varicast.sweeps.driver import drive

    records = drive(args.overrides, config_dir=args.config_dir, multirun=args.multirun, show=True)
    failed = [record for record in records if record["status"] != "ok"]
    if failed and not args.multirun:
        print(
            f"error: {failed[0]['error']} (log: {Path(failed[0]['folder'], 'run.log')})",
            file=sys.stderr,
        )
    return 1 if failed else 0
