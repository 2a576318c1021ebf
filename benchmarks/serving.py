"""One forecast of 21 variates, from a loaded model and from nothing: python -m benchmarks.serving

Peak memory is read from /proc, so this needs Linux.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnxruntime
import torch

import varicast
from benchmarks.harness import long_format, peer_itransformer, print_machine, print_row, spread
from benchmarks.own_data import VARIATES, table
from varicast.inference.export.convert import to_onnx

STEPS = 96
SIZES = {"Weather's size": (512, 3), "small": (128, 2)}  # iTransformer's width and layers

# A child's ru_maxrss would start at its parent's.
PEAK = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
EXPORTED = f"""
import numpy as np, onnxruntime
model = onnxruntime.InferenceSession("model.onnx")
rows = np.loadtxt("recent.csv", str, delimiter=",", skiprows=1)
times = np.datetime64(rows[0, 0], "us") + np.arange({2 * STEPS}) * np.timedelta64(1, "m")
model.run(None, dict(values=rows[None, :, 1:].astype(float), times=times[None].astype("int64")))
"""
PEER = """
import pandas as pd
from neuralforecast import NeuralForecast
NeuralForecast.load("peer").predict(pd.read_csv("long.csv", parse_dates=["ds"]))
"""


def prepared(d_model, e_layers):
    """Train both for a step, save them in the working folder, and return their loaded calls."""
    from neuralforecast import NeuralForecast

    frame = table(1200)
    size = f"model.d_model={d_model} model.d_ff={d_model} model.e_layers={e_layers}"
    size += f" seq_len={STEPS} pred_len={STEPS}"
    run = varicast.train(f"preset=itransformer/weather trainer.max_steps=1 {size}", data=frame)
    forecaster = varicast.Forecaster.load(run["folder"])
    Path("model.onnx").write_bytes(to_onnx(forecaster.checkpoint, [80, 95]).contents)
    peer = NeuralForecast([peer_itransformer(VARIATES, d_model, e_layers, max_steps=1)], freq="min")
    peer.fit(long_format(frame))
    peer.save("peer", save_dataset=False)

    recent = frame[-2 * STEPS : -STEPS]
    long = long_format(recent)
    recent.to_csv("recent.csv", index=False)
    long.to_csv("long.csv", index=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    model = onnxruntime.InferenceSession("model.onnx", options)
    inputs = {
        "values": recent.drop(columns="date").to_numpy()[None],
        "times": frame.date[-2 * STEPS :].to_numpy("datetime64[us]").astype("int64")[None],
    }
    return run["folder"], {
        "exported, from arrays": lambda: model.run(None, inputs),
        "`Forecaster`": lambda: forecaster.predict(recent),
        "neuralforecast": lambda: peer.predict(long),
    }


def loaded(calls, rounds):
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.5)  # the threads of the one before spin for a while
            for _ in range(20):
                started = time.perf_counter()
                call()
                times[name].append(1e3 * (time.perf_counter() - started))
    medians = {name: statistics.median(values) for name, values in times.items()}
    print_row("loaded", "ms", "speed-up", header=True)
    for name, median in medians.items():
        print_row(name, f"{median:.2f}", f"{medians['neuralforecast'] / median:.1f}×")


def process_cost(script):
    """The seconds and the peak megabytes of a whole process."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", script + PEAK], check=True, capture_output=True)
    return time.perf_counter() - started, int(done.stdout.split()[-1]) * 1024 / 1e6


def cold(run, rounds):
    def command(*words):
        return f"from varicast.cli import main\nassert not main({['forecast', run, *words]})"

    scripts = {
        "exported": EXPORTED,
        "`import torch`": "import torch",
        "`varicast forecast`": command(),
        "with `--data`": command("--data", "recent.csv"),
        "with `--data` and `--out`, which plots": command("--data", "recent.csv", "--out", "f.csv"),
        "neuralforecast": PEER,
    }
    found = [[process_cost(script) for script in scripts.values()] for _ in range(rounds)]
    print_row("a whole process", "seconds", "peak MB", header=True)
    for name, costs in zip(scripts, zip(*found, strict=True), strict=True):
        seconds, memory = zip(*costs, strict=True)
        print_row(name, spread(seconds, 2), f"{statistics.median(memory):,.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    args = parser.parse_args()
    print_machine()
    for name in args.sizes:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            run, calls = prepared(*SIZES[name])
            print(f"\n{name}: model.onnx has {Path('model.onnx').stat().st_size / 1e6:.1f} MB")
            loaded(calls, args.rounds)
            cold(str(run), args.rounds)


if __name__ == "__main__":
    main()
