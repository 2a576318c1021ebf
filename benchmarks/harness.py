"""What the benchmarks share: fresh processes, a step clock, the peers and tables."""

import contextlib
import logging
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback

import varicast
from benchmarks.plain import PlainLoop
from varicast.host import tune_own_process

ON_GPU = torch.cuda.is_available()
WARM_UP, TIMED = 10, 40
GENERATED = ("dataset=synthetic", "dataset.calendar=null")


def in_fresh_process(function, *args):
    """Call `function` alone, so that one contender's allocator and caches cannot help another."""
    # A forked process cannot use CUDA once its parent has looked for it.
    context = multiprocessing.get_context("spawn" if os.name == "nt" or ON_GPU else "forkserver")
    context.set_forkserver_preload(["varicast.sweeps.execute", "neuralforecast"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *args).result()


def interleaved(contenders, rounds):
    """Each contender is a function with its arguments. In turns, a busy spell hits all alike."""
    results = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            results[name].append(in_fresh_process(*call))
    return results


def command_seconds(*commands):
    """Time Python commands, one after another, in an empty folder."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        for command in commands:
            argv = [sys.executable, *command]
            subprocess.run(argv, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started


def step_milliseconds(starts):
    """The median, without the first third of the steps."""
    return 1e3 * statistics.median(b - a for a, b in pairwise(starts[len(starts) // 3 :]))


class StepClock(Callback):
    """Times whole training steps, from one start to the next: data, framework and update."""

    starts: list[float]

    def on_train_start(self, *_):
        StepClock.starts = []

    def on_train_batch_start(self, *_):
        if ON_GPU:
            torch.cuda.synchronize()
        StepClock.starts.append(time.perf_counter())


def gpu_time():
    torch.cuda.synchronize()
    return time.perf_counter()


class Span(Callback):
    """Times the GPU steps after the warm-up as a whole, so that the host may run ahead as usual."""

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == WARM_UP:
            Span.started = gpu_time()

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == WARM_UP + TIMED:
            Span.milliseconds = 1e3 * (gpu_time() - Span.started) / TIMED


@contextlib.contextmanager
def trained(steps, *overrides):
    """Train on generated data, and yield the record while its folder exists."""
    tune_own_process()  # as the command does
    with tempfile.TemporaryDirectory() as folder:
        yield varicast.train(
            [
                *GENERATED,
                f"trainer.max_steps={steps}",
                "cuda_graphs=true",  # auto would leave them off, since the clock is not built in
                "trainer.enable_progress_bar=false",
                "trainer.callbacks=[{_target_:benchmarks.harness.StepClock}]",
                f"output_dir='{folder}'",
                *overrides,
            ]
        )


def timed_steps(steps, *overrides):
    """The milliseconds per step and the peak megabytes."""
    with trained(steps, *overrides) as record:
        return step_milliseconds(StepClock.starts), record["peak_memory_mb"]


def our_step(steps, *overrides):
    return timed_steps(steps, *overrides)[0]


def plain_step(steps, *overrides):
    return step_milliseconds(list(islice(PlainLoop([*GENERATED, *overrides]).epoch(), steps)))


def with_rows(train_rows, test_windows=1):
    """A long training split, and one validation window at horizon 96."""
    split = [train_rows, 96, 95 + test_windows]
    return f"dataset.rows={sum(split)}", f"dataset.split={split}".replace(" ", "")


def peer_model(name, **options):
    """A model of neuralforecast at 96 to 96, with its messages and bars off."""
    from neuralforecast import models

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    return getattr(models, name)(h=96, input_size=96, **quiet, **options)


def peer_itransformer(variates, d_model, e_layers, **options):
    size = {"hidden_size": d_model, "d_ff": d_model, "e_layers": e_layers}
    return peer_model("iTransformer", n_series=variates, **size, **options)


def fitted_peer(model, rows, variates):
    from neuralforecast import NeuralForecast

    peer = NeuralForecast([model], freq="h")
    peer.fit(noise(rows, variates))
    return peer


def noise(rows, variates):
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, variates)))
    return long_format(values.assign(date=pd.date_range("2020", periods=rows, freq="h")))


def long_format(frame):
    return frame.melt("date", var_name="unique_id", value_name="y").rename(columns={"date": "ds"})


def spread(values, digits=1):
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:,.{digits}f}" + f" ({low:,.{digits}f} to {high:,.{digits}f})" * (low < high)


def ratio(slower, faster):
    return statistics.median(slower) / statistics.median(faster)


def print_row(*cells, header=False):
    print("\n" * header + "| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")


def print_machine():
    cpu = f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.get_num_threads()} threads"
    print(f"{torch.cuda.get_device_name() if ON_GPU else cpu}; torch {torch.__version__}")
