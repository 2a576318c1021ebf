"""Reading a large file: python -m benchmarks.own_data"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import torch

from benchmarks.harness import (
    in_fresh_process,
    print_machine,
    print_row,
    spread,
)
from varicast.devices.hardware import PeakMemory
from varicast.io.tables import load

VARIATES = 21
BYTES_PER_ROW = 184


def table(rows):
    values = np.random.default_rng(0).normal(100, 20, (rows, VARIATES)).round(4)
    frame = pd.DataFrame(values).add_prefix("v")
    frame.insert(0, "date", pd.date_range("2000", periods=rows, freq="min", unit="s"))
    return frame


def plain(path):
    return pd.read_csv(path, engine="pyarrow")  # pandas' fastest engine


def reading_cost(reader, path):
    memory = PeakMemory(torch.device("cpu"))
    before, started = memory.megabytes, time.perf_counter()
    reader(path)
    return time.perf_counter() - started, memory.megabytes - before


def reading(folder):
    print_row("CSV", "varicast, s", "pandas, s", "ratio", "varicast, MB", "pandas, MB", header=True)
    for megabytes in (50, 500):
        path = folder / "large.csv"
        pa.csv.write_csv(pa.table(table(megabytes * 10**6 // BYTES_PER_ROW)), path)
        rounds = [
            [in_fresh_process(reading_cost, f, path) for f in (load, plain)] for _ in range(7)
        ]
        seconds, memory = np.transpose(rounds)  # each [reader, round]
        ratio = np.median(seconds[0]) / np.median(seconds[1])
        cells = [spread(own, 2) for own in seconds], [f"{np.median(own):,.0f}" for own in memory]
        print_row(f"{path.stat().st_size / 1e6:.0f} MB", *cells[0], f"{ratio:.2f}×", *cells[1])


def main():
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        reading(Path(folder))


if __name__ == "__main__":
    main()
