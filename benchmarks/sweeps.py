"""What sweeping costs, in whole commands: python -m benchmarks.sweeps [PART ...]"""

import argparse
import itertools
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import command_seconds, print_machine, print_row, ratio, spread
from benchmarks.whole_runs import ETTH1

RUNS = 16


def seconds(*commands):
    return command_seconds(*(("-m", "varicast", *command) for command in commands))


def sweep(runs, *overrides):
    return "train", "-m", f"seed=range({runs})", *overrides


def start_seconds():
    """From the command until a worker has begun a run, by writing its `config.yaml`."""
    with TemporaryDirectory() as folder:
        started = time.time()
        seconds(sweep(2, "model=naive", f"output_dir='{folder}'"))
        return min(path.stat().st_mtime for path in Path(folder).glob("*/config.yaml")) - started


def further_run_seconds():
    """All that a run adds when it has nothing to train: checks, scores, plot, logs and records."""
    few, many = (seconds(sweep(runs, "model=naive", "jobs=1")) for runs in (2, 2 + 3 * RUNS))
    return (many - few) / (3 * RUNS)


def overhead(args):
    starts, further = (
        [measure() for _ in range(args.rounds)] for measure in (start_seconds, further_run_seconds)
    )
    print_row("a sweep's overhead", "seconds", header=True)
    print_row("starting workers", spread(starts))
    print_row("each further run", spread(further, 3))


def etth1(args):
    """At ETTh1's shape and published size. The plain loop runs before and after the sweep."""
    options = (*ETTH1, f"trainer.max_epochs={args.epochs}")
    plain = ("-m", "benchmarks.plain", *options)
    before = command_seconds(plain)
    ours = seconds(sweep(RUNS, *options, f"precision={args.precision}"))
    theirs = [RUNS * before, RUNS * command_seconds(plain)]
    titles = f"sweep, precision={args.precision}, s", f"{RUNS} × one run of the plain loop, s"
    print_row(f"{RUNS} runs of ETTh1", *titles, "speed-up", header=True)
    print_row(
        f"{args.epochs} epochs", f"{ours:.1f}", spread(theirs), f"{ratio(theirs, [ours]):.1f}×"
    )


def report(_args):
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
        print(f"\nReport on 2,000 runs: {seconds(('report', folder)):.1f} s")


def demo(_args):
    titles = ("sweep, s", "one process (`jobs=0`), s", "one process per run, s")
    print_row(f"{RUNS} runs on the demo data", *titles, header=True)
    for epochs in (5, 15):
        options = (f"trainer.max_epochs={epochs}", "early_stopping.patience=null")
        rivals = [[sweep(RUNS, *options, "jobs=0")]]
        if epochs == 5:
            rivals.append([("train", f"seed={seed}", *options) for seed in range(RUNS)])
        default = seconds(sweep(RUNS, *options))
        others = (seconds(*commands) for commands in rivals)
        cells = (f"{taken:.1f} ({taken / default:.2f}×)" for taken in others)
        print_row(f"{epochs} epochs each", f"{default:.1f}", *cells)


def main():
    parts = {part.__name__: part for part in (overhead, etth1, demo, report)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(parts)}")
    parser.add_argument("--rounds", type=int, default=3, help="of overhead")
    parser.add_argument("--epochs", type=int, default=2, help="of etth1; 10 are published")
    parser.add_argument("--precision", default="auto", help="of etth1's sweep: bf16 or 32")
    args = parser.parse_args()
    print_machine()
    for name in args.parts or parts:
        parts[name](args)


if __name__ == "__main__":
    main()
