"""What the benchmarks share: fresh processes, a step clock and tables."""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

import torch
from pytorch_lightning import Callback


def in_fresh_process(function, *args):
    """Call `function` alone, so that one contender's allocator and caches cannot help another."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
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
