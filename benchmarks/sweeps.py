"""What sweeping costs, in whole commands: python -m benchmarks.sweeps"""

import itertools
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import command_seconds, print_machine, print_row

RUNS = 16


def seconds(*commands):
    return command_seconds(*(("-m", "varicast", *command) for command in commands))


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

    # All that a further run adds when it has nothing to train: checks, records, plot and logs.
    few, many = (seconds(sweep(runs, "model=naive", "jobs=1")) for runs in (2, 2 + 2 * RUNS))
    print(f"\nOverhead per run, one at a time: {(many - few) / (2 * RUNS):.2f} s")
    print(f"Report on 2,000 runs: {report_seconds():.1f} s")


if __name__ == "__main__":
    main()
