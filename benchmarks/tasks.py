"""Score a model on eighteen real tasks: python -m benchmarks.tasks model=itransformer_plus

The tasks lie in VARICAST_DATA_DIR/forecasting, and `tasks.csv` there describes them. The last
`windows` x `horizon` steps of each series are scored, as adjacent windows, after one training on
the rows before them. This follows GIFT-Eval and fev-bench. The scores are computed here, from what
`Forecaster.predict` returns.
"""

import argparse
import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import varicast
from benchmarks.harness import print_machine, print_row

FOLDER = Path(os.environ.get("VARICAST_DATA_DIR", ""), "forecasting")
QUANTILES = {"_lo80": 0.1, "": 0.5, "_hi80": 0.9}
# Models that refuse known-future columns are scored without them.
NO_COVARIATES = "cannot use known-future columns"


def read_tasks():
    tasks = pd.read_csv(FOLDER / "tasks.csv", index_col="task")
    for key in ("ids", "targets", "future"):
        tasks[key] = tasks[key].fillna("").str.split()
    return tasks


def read_rows(task):
    """The task's table on a regular grid, with `_left`: the later rows of each series."""
    frame = pd.read_csv(FOLDER / f"{task.name}.csv.gz", dtype=dict.fromkeys(task.ids, str))
    if frame[task.time].dtype.kind not in "iu":
        frame[task.time] = pd.to_datetime(frame[task.time])
    if task.name == "pasta":  # closed days are missing values
        days = frame.set_index(task.time).groupby(task.ids)[task.targets + task.future]
        frame = days.resample("D").mean().reset_index()
    frame["_series"] = frame.groupby(task.ids).ngroup() if task.ids else 0
    return frame.assign(_left=frame.groupby("_series").cumcount(ascending=False))


def overrides(task, future):
    listed = {"id_column": task.ids, "target": task.targets, "future": future}
    words = [f"dataset.{key}=[{','.join(names)}]" for key, names in listed.items() if names]
    words += [f"dataset.time_column={task.time}", f"dataset.period={task.season}"]
    return [*words, f"pred_len={task.horizon}"]


def window_errors(task, history, window, forecast):
    """For each scored value: the scaled error and pinball loss, and whether it is covered."""
    keys = [*task.ids, task.time]
    found = window[keys].merge(forecast, how="left", on=keys).set_axis(window.index)
    past = history.groupby("_series")[task.targets]
    scales = past.diff(task.season).abs().groupby(history["_series"]).mean()
    for target in task.targets:
        truth, scale = window[target], window["_series"].map(scales[target])
        scored = truth.notna() & (scale > 0)
        if found[target][scored].isna().any():
            raise varicast.UserError(
                f"{found[target][scored].isna().sum()} values got no forecast."
            )
        errors = {q: truth - found[target + end] for end, q in QUANTILES.items()}
        pinball = sum(2 * np.maximum(q * error, (q - 1) * error) for q, error in errors.items()) / 3
        covered = (errors[0.1] >= 0) & (errors[0.9] <= 0)
        scores = {
            "mase": errors[0.5].abs() / scale,
            "pinball": pinball / scale,
            "coverage": covered,
        }
        yield pd.DataFrame(scores)[scored]


def scored_windows(task, frame):
    """Each window's rows, after all rows before it."""
    for left in range(task.windows * task.horizon, 0, -task.horizon):
        yield (
            frame[frame["_left"] >= left],
            frame[frame["_left"].between(left - task.horizon, left - 1)],
        )


def score(task, options, *, develop):
    frame, span = read_rows(task), task.windows * task.horizon
    if develop:
        frame = frame[frame["_left"] >= span].assign(_left=lambda rows: rows["_left"] - span)
    started, future = time.perf_counter(), task.future

    def given(rows):
        return rows[[*task.ids, task.time, *task.targets, *future]]

    with tempfile.TemporaryDirectory() as folder:

        def train():
            words = [*overrides(task, future), f"output_dir='{folder}'", *options]
            return varicast.train(words, data=given(frame[frame["_left"] >= span]))

        try:
            record = train()
        except varicast.UserError as error:
            if NO_COVARIATES not in str(error):
                raise
            future = []
            record = train()
        forecaster, parts = varicast.Forecaster.load(record["folder"]), []
        trained = time.process_time()
        for history, window in scored_windows(task, frame):
            ahead = window.assign(**dict.fromkeys(task.targets, np.nan))
            with warnings.catch_warnings(action="ignore"):
                data = given(pd.concat([history, ahead]) if future else history)
                forecast = forecaster.predict(data, level=80)
            parts += window_errors(task, history, window, forecast)
    scores = pd.concat(parts).mean().to_dict() | {"forecasting": time.process_time() - trained}
    return scores | {"seconds": time.perf_counter() - started, "seq_len": record["seq_len"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*", help="as for train.py")
    parser.add_argument("--tasks", default="tables,panels", help="names, `tables` or `panels`")
    parser.add_argument(
        "--develop", action="store_true", help="score the windows before the scored ones instead"
    )
    args, tasks = parser.parse_intermixed_args(), read_tasks()
    kinds = tasks.ids.map(lambda ids: "panels" if ids else "tables")
    wanted = args.tasks.split(",")
    if unknown := set(wanted) - {*tasks.index, *kinds}:
        parser.error(f"there is no task {min(unknown)}")

    print_machine()
    # The stored scores are those of the scored windows, so development has its own reference.
    reference = "seasonal naive" if args.develop else "Chronos-2"
    titles = ["MASE", "pinball", "80% coverage", "seasonal naive MASE", f"MASE / {reference}"]
    print_row("task", *titles, f"pinball / {reference}", "look-back", "s", header=True)
    ratios = {}
    for name, task in tasks[tasks.index.isin(wanted) | kinds.isin(wanted)].iterrows():
        try:
            own = score(task, args.overrides, develop=args.develop)
        except varicast.UserError as error:
            print_row(name, f"refused: {error}")
            continue
        naive, others = task.seasonal_naive_mase, (task.chronos2_mase, task.chronos2_pinball)
        if args.develop:
            seasonal = score(task, ["model=seasonal_naive"], develop=True)
            naive, others = seasonal["mase"], (seasonal["mase"], seasonal["pinball"])
        ratios[name] = own["mase"] / others[0], own["pinball"] / others[1]
        numbers = (own["mase"], own["pinball"], own["coverage"], naive, *ratios[name])
        print_row(name, *(f"{x:.3f}" for x in numbers), own["seq_len"], f"{own['seconds']:.0f}")
    for kind, rows in pd.DataFrame(ratios, ["mase", "pinball"]).T.groupby(kinds):
        mase, pinball = np.exp(np.log(rows).mean())
        print(f"\n{len(rows)} {kind}, geometric mean over {reference}: ", end="")
        print(f"MASE {mase:.3f}, pinball {pinball:.3f}")


if __name__ == "__main__":
    main()
