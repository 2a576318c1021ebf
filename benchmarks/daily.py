"""A fortnight of daily updates and forecasts: python -m benchmarks.daily model=itransformer_plus

A task of `benchmarks.tasks` is trained once. Then its file grows by a horizon a day, and each day
runs the commands of docs/daily.md. With --kill, one update is first killed from outside. At the
end, the updated model and one trained afresh on the same rows forecast as many further days.
All this happens on the rows before the task's scored windows. Times are CPU seconds, after imports.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import print_machine, print_row
from benchmarks.tasks import overrides, read_rows, read_tasks, window_errors
from varicast import cli
from varicast.runs.folder import RunFolder


def command(*words):
    """Run it in this process. Returns its output and its CPU seconds."""
    out, notes, started = io.StringIO(), io.StringIO(), time.process_time()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(notes):
        if cli.main(words):
            sys.exit(notes.getvalue())
    return out.getvalue(), time.process_time() - started


def kill_an_update():
    """Kill it once it has begun to write its folder."""
    serving, logs = RunFolder.checkpoint_of("daily"), set(Path("daily").glob("*/run.log"))
    words = [sys.executable, "-m", "varicast", "train", "update=daily"]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as update:
        while update.poll() is None and set(Path("daily").glob("*/run.log")) == logs:
            time.sleep(0.02)
        update.kill()
    if RunFolder.checkpoint_of("daily") != serving:
        sys.exit("Another run serves after the kill.")


def simulate(task, options, days, *, kill):
    frame, horizon = read_rows(task), task.horizon
    frame["_day"] = (frame["_left"] // horizon - task.windows).rsub(2 * days - 1)
    columns = [*task.ids, task.time, *task.targets, *task.future]

    def write_file(day):
        """The file as it is on that morning: the known columns reach a horizon further."""
        rows = frame[frame["_day"] < day + bool(task.future)].copy()
        rows.loc[rows["_day"] == day, task.targets] = np.nan
        rows[columns].to_csv("load.csv", index=False)

    def errors(day, run):
        write_file(day)
        command("forecast", run, "--level", "80", "--out", "next.parquet")
        history, window = frame[frame["_day"] < day], frame[frame["_day"] == day]
        return pd.concat(window_errors(task, history, window, pd.read_parquet("next.parquet")))

    train = ["train", "dataset=csv", "dataset.path=load.csv", *overrides(task, task.future)]
    write_file(0)
    command(*train, *options, "output_dir=daily")
    first, served, seconds = str(RunFolder.checkpoint_of("daily")), [], []
    for day in range(days):
        served.append(errors(day, "daily"))
        write_file(day + 1)
        if kill and day == days // 2:
            kill_an_update()
        seconds.append(command("train", "update=daily")[1])
    full = command(*train, *options, "output_dir=afresh")[1]
    updated, afresh, stale = (
        pd.concat(errors(day, run) for day in range(days, 2 * days)).mean()
        for run in ("daily", "afresh", first)
    )
    served, update = pd.concat(served).mean(), np.median(seconds)
    return [
        *(f"{x:.1f}" for x in (full, update)),
        f"{update / full:.2f}",
        *(
            f"{x:.3f}"
            for x in (served.mase, served.coverage, stale.mase, updated.mase, afresh.mase)
        ),
        f"{updated.mase / afresh.mase - 1:+.1%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*", help="as for train.py")
    parser.add_argument("--tasks", default="vic_electricity")
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--kill", action="store_true")
    args, tasks = parser.parse_intermixed_args(), read_tasks()
    print_machine()
    times = ["full run, s", "update, s", "share"]
    errors = ["never updated", "updated", "afresh", "updated / afresh"]
    print_row("task", *times, "daily MASE", "80% coverage", *errors, header=True)
    for name in args.tasks.split(","):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            print_row(name, *simulate(tasks.loc[name], args.overrides, args.days, kill=args.kill))


if __name__ == "__main__":
    main()
