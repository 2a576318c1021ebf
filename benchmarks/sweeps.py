"""What sweeping costs, in whole commands: python -m benchmarks.sweeps"""

import itertools
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import print_machine, print_row

RUNS = 16


def seconds(*commands):
    """Time `varicast` commands, one after another, in an empty folder."""
    with TemporaryDirectory() as folder:
        started = time.perf_counter()
        for command in commands:
            argv = [sys.executable, "-m", "varicast", *command]
            subprocess.run(argv, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started


def sweep(runs, *overrides):
    return "train", "-m", f"seed=range({runs})", *overrides


def report_seconds():
    """2,000 copies of one real record: 10 datasets, 10 models, 4 horizons and 5 seeds."""
    with TemporaryDirectory() as folder:
        seconds(("train", "trainer.max_epochs=1", f"output_dir='{folder}'"))
        [original] = Path(folder).glob("*/result.json")
        record = json.loads(original.read_text())
        original.unlink()
        grid = itertools.product(range(10), range(10), (96, 192, 336, 720), range(5))
        for number, (dataset, model, pred_len, seed) in enumerate(grid):
            record |= {
                "dataset": f"d{dataset}",
                "model": f"m{model}",
                "pred_len": pred_len,
                "seed": seed,
            }
            record["config"] |= {"pred_len": pred_len, "seed": seed}
            Path(folder, str(number)).mkdir()
            Path(folder, str(number), "result.json").write_text(json.dumps(record))
        return seconds(("report", folder))


def main():
    print_machine()
    print_row(f"{RUNS} runs on the demo data", "seconds", "against the default", header=True)
    default = seconds(sweep(RUNS))
    for name, taken in (
        ("sweep, default", default),
        ("sweep in one process (`jobs=0`)", seconds(sweep(RUNS, "jobs=0"))),
        ("one process per run", seconds(*(("train", f"seed={seed}") for seed in range(RUNS)))),
    ):
        print_row(name, f"{taken:.1f}", f"{taken / default:.2f}×")

    # All that a further run adds when it has nothing to train: checks, records, plot and logs.
    few, many = (seconds(sweep(runs, "model=naive", "jobs=1")) for runs in (2, 2 + 2 * RUNS))
    print(f"\nOverhead per run, one at a time: {(many - few) / (2 * RUNS):.2f} s")
    print(f"Report on 2,000 runs: {report_seconds():.1f} s")


if __name__ == "__main__":
    main()
