"""Compare `chronos` with its package, and `auto` with AutoGluon-TimeSeries, on the real tasks.

    python -m benchmarks.pretrained azure_cpu,fuel
    python -m benchmarks.pretrained azure_cpu,fuel --autogluon OTHER_VENV/bin/python

AutoGluon needs pandas 2, so it is installed apart. Times are core-seconds, which a busy machine
changes little. So `auto` runs its members in this process.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.harness import print_machine, print_row
from benchmarks.tasks import QUANTILES, read_rows, read_tasks, score, scored_windows, window_errors

WEIGHTS = "amazon/chronos-2"


def core_seconds():
    return sum(os.times()[:4])


def dated(task, rows):
    """With the peers' names for ids and times. An integer clock becomes hours."""
    times = rows[task.time]
    times = times if times.dtype.kind == "M" else pd.to_datetime(times, unit="h")
    return rows[[*task.targets, *task.future]].assign(item_id=rows["_series"], timestamp=times)


def for_peer(task, rows):
    """Each target of each series as an item of its own."""
    long = dated(task, rows).melt(["item_id", "timestamp", *task.future], value_name="target")
    return long.assign(item_id=long["item_id"].astype(str) + "/" + long.pop("variable"))


def peer_scores(task, windows, forecasts):
    """`forecasts` have the rows of `for_peer`, in any order, and a column for each quantile."""
    parts = []
    for (history, window), forecast in zip(windows, forecasts, strict=True):
        found = for_peer(task, window).merge(forecast, how="left", on=["item_id", "timestamp"])
        columns = {
            target + end: values
            for end, level in QUANTILES.items()
            for target, values in zip(
                task.targets, found[str(level)].to_numpy().reshape(-1, len(window)), strict=True
            )
        }
        parts += window_errors(
            task, history, window, window[[*task.ids, task.time]].assign(**columns)
        )
    return pd.concat(parts).mean().to_dict()


def package(task, windows):
    """chronos-forecasting with its defaults. The targets of a series are forecast together."""
    from chronos import BaseChronosPipeline

    pipeline, forecasts = BaseChronosPipeline.from_pretrained(WEIGHTS), []
    started = time.process_time()
    for history, window in windows:
        found = pipeline.predict_df(
            dated(task, history),
            dated(task, window).drop(columns=task.targets) if task.future else None,
            target=task.targets,
            prediction_length=task.horizon,
            quantile_levels=list(QUANTILES.values()),
        )
        forecasts.append(
            found.assign(item_id=found["item_id"].astype(str) + "/" + found["target_name"])
        )
    return peer_scores(task, windows, forecasts), time.process_time() - started


def autogluon(task, windows, python):
    with tempfile.TemporaryDirectory() as folder:
        for index, (history, window) in enumerate(windows):
            for_peer(task, history).to_parquet(Path(folder, f"past{index}"))
            for_peer(task, window).drop(columns="target").to_parquet(Path(folder, f"future{index}"))
        script, started = Path(__file__).with_name("autogluon_peer.py"), core_seconds()
        numbers = map(str, (task.horizon, task.season, len(windows)))
        subprocess.run([python, script, WEIGHTS, *numbers], cwd=folder, check=True)
        seconds = core_seconds() - started
        forecasts = [pd.read_parquet(Path(folder, f"forecast{i}")) for i in range(len(windows))]
    return peer_scores(task, windows, forecasts), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", help="names, with commas between them")
    parser.add_argument("--autogluon", metavar="PYTHON", help="an interpreter that has it")
    args = parser.parse_args()
    print_machine()
    print_row("task", "forecaster", "MASE", "pinball", "core-seconds", header=True)
    for name, task in read_tasks().loc[args.tasks.split(",")].iterrows():
        windows, started = list(scored_windows(task, read_rows(task))), core_seconds()
        if args.autogluon:
            rows = {
                "auto": (
                    score(task, ["model=auto", "jobs=0"], develop=False),
                    core_seconds() - started,
                )
            }
            rows["AutoGluon"] = autogluon(task, windows, Path(args.autogluon).absolute())
        else:
            own = score(task, ["model=chronos", "dataset.max_windows=1"], develop=False)
            rows = {"chronos": (own, own["forecasting"]), "its package": package(task, windows)}
        for forecaster, (scores, seconds) in rows.items():
            print_row(
                name,
                forecaster,
                f"{scores['mase']:.4f}",
                f"{scores['pinball']:.4f}",
                f"{seconds:.1f}",
            )


if __name__ == "__main__":
    main()
