"""iTransformer's training step beside neuralforecast's: python -m benchmarks.throughput

Both train the published size on generated data of the benchmark's shape, through their public
interfaces. neuralforecast has no calendar tokens, so ours are off. Both progress bars are off.
"""

import argparse
import contextlib
import statistics
import tempfile
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.harness import (
    StepClock,
    in_fresh_process,
    long_format,
    peer_model,
    print_machine,
    print_row,
    spread,
    timed_steps,
    with_rows,
)


class Shape(NamedTuple):
    train_rows: int
    variates: int
    d_model: int
    e_layers: int
    batch_size: int
    steps: int


SHAPES = {
    "ETTh1": Shape(8640, 7, 256, 2, 32, steps=200),
    "Weather": Shape(36887, 21, 512, 3, 32, steps=30),
    "ECL": Shape(18412, 321, 512, 3, 16, steps=8),
}


def ours(shape, precision):
    milliseconds, _ = timed_steps(
        shape.steps,
        *with_rows(shape.train_rows),
        f"dataset.variates={shape.variates}",
        f"model.d_model={shape.d_model}",
        f"model.d_ff={shape.d_model}",
        f"model.e_layers={shape.e_layers}",
        f"batch_size={shape.batch_size}",
        f"precision={precision}",
    )
    return milliseconds


def peer(shape, precision):
    from neuralforecast import NeuralForecast

    values = np.random.default_rng(0).normal(size=(shape.train_rows, shape.variates))
    frame = long_format(
        pd.DataFrame(values).assign(date=pd.date_range("2020", periods=len(values), freq="h"))
    )
    model = peer_model(
        shape.variates,
        shape.d_model,
        shape.e_layers,
        windows_batch_size=shape.batch_size,
        max_steps=shape.steps,
        precision=precision,
        callbacks=[StepClock()],
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        NeuralForecast([model], freq="h").fit(frame)
    return StepClock.milliseconds()


CONTENDERS = {
    "varicast": (ours, "auto"),
    "neuralforecast": (peer, "32-true"),
    "varicast, fp32": (ours, 32),
    "neuralforecast, bf16": (peer, "bf16-mixed"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    print_machine()
    print_row("ms per step", *CONTENDERS, "speed-up, both with defaults", header=True)
    for name in args.shapes:
        times = {contender: [] for contender in CONTENDERS}
        for _ in range(args.rounds):  # interleaved, so that a busy spell hits all alike
            for contender, (measure, precision) in CONTENDERS.items():
                times[contender].append(in_fresh_process(measure, SHAPES[name], precision))
        ratio = statistics.median(times["neuralforecast"]) / statistics.median(times["varicast"])
        print_row(name, *map(spread, times.values()), f"{ratio:.1f}×")


if __name__ == "__main__":
    main()
