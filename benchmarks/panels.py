"""Memory and speed on panels: python -m benchmarks.panels [--series 3000,30000] [--no-peer]"""

import argparse
import logging
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import torch

import varicast
from benchmarks import tasks
from benchmarks.harness import (
    in_fresh_process,
    interleaved,
    print_machine,
    print_row,
    ratio,
    spread,
)
from varicast.devices.hardware import PeakMemory

STEPS, HORIZON = 1000, 28
# Both sides train an iTransformer of this size on the same number of windows.
D_MODEL, LAYERS, TRAINING_STEPS, WINDOWS = 128, 2, 1000, 256
ROUNDS = 3


def write_panel(path, series):
    """Daily series with a weekly season, a thousand at a time."""
    rng, days = np.random.default_rng(0), pd.date_range("2020", periods=STEPS).to_numpy()
    schema = pa.schema(
        {"unique_id": pa.string(), "ds": pa.from_numpy_dtype(days.dtype), "y": pa.float64()}
    )
    with pa.parquet.ParquetWriter(path, schema) as writer:
        for first in range(0, series, 1000):
            ids = np.array([f"item{n}" for n in range(first, min(series, first + 1000))])
            week = rng.uniform(1, 2, (len(ids), 7))[:, np.arange(STEPS) % 7]
            values = rng.lognormal(3, 1, (len(ids), 1)) * (week + rng.normal(0, 0.1, week.shape))
            columns = [ids.repeat(STEPS), np.tile(days, len(ids)), values.round(2).ravel()]
            writer.write_table(pa.table(columns, schema=schema))


def train(path):
    memory, started = PeakMemory(torch.device("cpu")), time.perf_counter()
    varicast.train(
        f"model=itransformer_plus pred_len={HORIZON} dataset=csv dataset.path={path} "
        f"output_dir={path.parent / 'runs'} trainer.enable_progress_bar=false"
    )
    return f"{time.perf_counter() - started:.1f} s, {memory.megabytes:,} MB"


def forecast(path, series):
    memory, started = PeakMemory(torch.device("cpu")), time.perf_counter()
    frame = varicast.Forecaster.load(path.parent / "runs").predict(level=80)
    assert len(frame) == series * HORIZON
    return f"{time.perf_counter() - started:.1f} s, {memory.megabytes:,} MB"


def scaling(counts):
    """Each step has a process of its own, as each command has."""
    print_row("series", "rows", "training", "forecast", header=True)
    for series in counts:
        with tempfile.TemporaryDirectory() as folder:
            write_panel(path := Path(folder, "panel.parquet"), series)
            cells = in_fresh_process(train, path), in_fresh_process(forecast, path, series)
        print_row(f"{series:,}", f"{series * STEPS:,}", *cells)


def training_rows(task):
    frame = tasks.read_rows(task)
    return frame[frame["_left"] >= task.horizon][["unique_id", "ds", "y"]]


def ours(task):
    frame = training_rows(task)
    size = f"model.d_model={D_MODEL} model.d_ff={D_MODEL} model.e_layers={LAYERS}"
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        record = varicast.train(
            f"model=itransformer {size} seq_len={2 * task.horizon} pred_len={task.horizon} "
            f"dataset.period={task.season} batch_size={WINDOWS} min_epoch_steps={TRAINING_STEPS} "
            f"trainer.max_steps={TRAINING_STEPS} trainer.enable_progress_bar=false "
            f"refit=false output_dir={folder}",
            data=frame,
        )
        varicast.Forecaster.load(record["folder"]).predict()
        assert record["train_steps"] == TRAINING_STEPS
        return time.perf_counter() - started


def peer(task):
    """Its iTransformer takes all series as variates, so each is shown as a panel of one variate."""
    from neuralforecast import NeuralForecast
    from neuralforecast.models import iTransformer

    class OneVariate(iTransformer):
        MULTIVARIATE = False

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    frame, started = training_rows(task), time.perf_counter()
    model = OneVariate(
        h=task.horizon,
        input_size=2 * task.horizon,
        n_series=1,
        hidden_size=D_MODEL,
        d_ff=D_MODEL,
        e_layers=LAYERS,
        max_steps=TRAINING_STEPS,
        windows_batch_size=WINDOWS,
        enable_progress_bar=False,
        enable_model_summary=False,
        logger=False,
    )
    forecaster = NeuralForecast([model], freq=1)
    forecaster.fit(frame)
    forecaster.predict()
    return time.perf_counter() - started


def speed():
    print_row("fit and forecast", "varicast, s", "neuralforecast, s", "ratio", header=True)
    for name, task in tasks.read_tasks().loc[["m4_hourly", "m3_monthly"]].iterrows():
        own, theirs = interleaved({"ours": (ours, task), "peer": (peer, task)}, ROUNDS).values()
        print_row(name, spread(own), spread(theirs), f"{ratio(theirs, own):.1f}×")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", default="3000,30000", help="the sizes of the generated panels")
    parser.add_argument("--no-peer", action="store_true", help="leave out neuralforecast")
    args = parser.parse_args()
    print_machine()
    scaling([int(count) for count in args.series.split(",") if count])
    if not args.no_peer:
        speed()


if __name__ == "__main__":
    main()
