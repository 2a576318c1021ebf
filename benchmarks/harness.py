"""What the benchmarks share: fresh processes, a step clock and tables."""

import logging
import multiprocessing
import os
import statistics
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

import torch
from pytorch_lightning import Callback

import varicast


def in_fresh_process(function, *args):
    """Call `function` alone, so that one contender's allocator and caches cannot help another."""
    context = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
    context.set_forkserver_preload(["varicast.sweeps.execute", "neuralforecast"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *args).result()


class StepClock(Callback):
    """Times whole training steps, from one start to the next: data, framework and update."""

    WARM_UP = 3
    starts: list[float]

    def on_train_start(self, *_):
        StepClock.starts = []

    def on_train_batch_start(self, *_):
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        StepClock.starts.append(time.perf_counter())

    @classmethod
    def milliseconds(cls):
        return 1e3 * statistics.median(b - a for a, b in pairwise(cls.starts[cls.WARM_UP :]))


def timed_steps(steps, *overrides):
    """Train on generated data; returns the milliseconds per step and the peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        record = varicast.train(
            [
                "dataset=synthetic",
                "dataset.calendar=null",
                f"trainer.max_steps={steps}",
                "trainer.enable_progress_bar=false",
                "trainer.callbacks=[{_target_:benchmarks.harness.StepClock}]",
                f"output_dir='{folder}'",
                *overrides,
            ]
        )
    return StepClock.milliseconds(), record["peak_memory_mb"]


def with_rows(train_rows):
    """A long training split, and one window in each of the others at horizon 96."""
    return f"dataset.rows={train_rows + 192}", f"dataset.split=[{train_rows},96,96]"


def peer_model(variates, d_model, e_layers, **options):
    """neuralforecast's iTransformer at 96 to 96, with its messages and bars off."""
    from neuralforecast.models import iTransformer

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    size = {"hidden_size": d_model, "d_ff": d_model, "e_layers": e_layers}
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    return iTransformer(h=96, input_size=96, n_series=variates, **size, **quiet, **options)


def long_format(frame):
    return frame.melt("date", var_name="unique_id", value_name="y").rename(columns={"date": "ds"})


def spread(values, digits=1):
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def print_row(*cells, header=False):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")


def print_machine():
    cpu = f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.get_num_threads()} threads"
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else cpu
    print(f"{device}; torch {torch.__version__}\n")
