"""Whole runs, their start, their scoring and their memory: python -m benchmarks.whole_runs"""

import argparse
import statistics
import time

import varicast
from benchmarks.harness import (
    GENERATED,
    ON_GPU,
    command_seconds,
    fitted_peer,
    in_fresh_process,
    interleaved,
    noise,
    peer_itransformer,
    plain_step,
    print_machine,
    print_row,
    ratio,
    spread,
    trained,
    with_rows,
)
from benchmarks.throughput import SHAPES
from varicast.evaluation.backtest import backtest

TRAIN = ("-m", "varicast", "train")
ETTH1 = (
    *("dataset=synthetic", "dataset.variates=7", "dataset.rows=14400"),
    *(
        "dataset.split=[8640,2880,2880]",
        "preset=itransformer/etth1",
        "early_stopping.patience=null",
    ),
)
SMALL = ("preset=itransformer/demo", "attention=flow")


def whole():
    """Ten epochs and the test. On a GPU also the wide shape."""
    peers = {"plain loop": (), "testing every epoch": ("--tests-every-epoch",)}
    print_row("seconds", "varicast", *peers, header=True)
    cases = {"ETTh1": ETTH1}
    if ON_GPU:
        wide = (*GENERATED, *SHAPES["ECL"].overrides(), "trainer.max_epochs=2")
        cases["ECL, two epochs"] = wide
    for name, options in cases.items():
        own = (*TRAIN, *options)
        ours, theirs = [command_seconds(own)], []
        for flags in peers.values():
            theirs.append(command_seconds(("-m", "benchmarks.plain", *flags, *options)))
            ours.append(command_seconds(own))
        print_row(name, spread(ours), *(f"{s:.1f} ({ratio([s], ours):.1f}×)" for s in theirs))


def plus():
    """The plain loop's published run is too long to wait for, so its steps are timed."""
    weather = SHAPES["Weather"]
    data = ("dataset=synthetic", "dataset.variates=21", "dataset.rows=52696", "dataset.period=144")
    step = in_fresh_process(plain_step, 30, *weather.overrides(), "dataset.calendar=h") / 1e3
    ours = command_seconds((*TRAIN, *data, "model=itransformer_plus", "pred_len=96"))
    print_row("seconds", "itransformer_plus", "plain loop, per epoch", header=True)
    epoch = step * ((weather.train_rows - 191) // weather.batch_size)
    print_row("Weather's shape", f"{ours:.0f}", f"{epoch:.0f}")
    wide = ("dataset.variates=862", "dataset.rows=17544", "pred_len=96")
    seconds, peak = in_fresh_process(whole_run, "model=itransformer_plus", *wide)
    print_row("Traffic's shape", f"{seconds:.0f}, in {peak:,} MB", "")


def start():
    """Both processes leave at once: after the imports, and as the first step starts."""
    imports = ("-c", "import os, torch, pytorch_lightning; os._exit(0)")
    leave = "trainer.callbacks=[{_target_:benchmarks.leave.AtFirstStep}]"
    rounds = [
        (command_seconds(imports), command_seconds((*TRAIN, *ETTH1, leave))) for _ in range(5)
    ]
    floor, ours = zip(*rounds, strict=True)
    print_row("seconds", "to the first step", "to import torch and Lightning", "gap", header=True)
    gap = statistics.median(ours) - statistics.median(floor)
    print_row("ETTh1", spread(ours, 2), spread(floor, 2), f"{gap:.2f}")


def our_scoring(shape, windows):
    with trained(1, *shape.overrides(), *with_rows(500, windows)) as record:
        forecaster, started = varicast.Forecaster.load(record["folder"]), time.perf_counter()
        backtest(forecaster.checkpoint)
        return time.perf_counter() - started


def peer_scoring(shape, windows):
    peer = fitted_peer(peer_itransformer(*shape[1:4], max_steps=1), 500, shape.variates)
    frame, started = noise(595 + windows, shape.variates), time.perf_counter()
    found = peer.cross_validation(frame, n_windows=windows, step_size=1)
    ((found["iTransformer"] - found["y"]) ** 2).mean()
    return time.perf_counter() - started


def scoring():
    print_row("seconds to score", "varicast", "neuralforecast", "speed-up", header=True)
    for name, windows in (("ETTh1", 2785), ("Weather", 2000)):
        call = (SHAPES[name], windows)
        found = interleaved({"ours": (our_scoring, *call), "peer": (peer_scoring, *call)}, 3)
        cells = (spread(seconds, 2) for seconds in found.values())
        gain = ratio(found["peer"], found["ours"])
        print_row(f"{name}, {windows:,} windows", *cells, f"{gain:.1f}×")


def whole_run(*overrides):
    with trained(-1, *overrides) as record:
        return record["seconds"], record["peak_memory_mb"]


def cost(*overrides):
    return whole_run(*SMALL, "trainer.max_epochs=1", *overrides)


def memory():
    print_row("Traffic's shape at horizon 720: test windows", "peak MB", header=True)
    for windows in (279, 2789):
        split = f"dataset.split=[12280,1756,{719 + windows}]"
        options = ("dataset.variates=862", "dataset.rows=17544", split, "pred_len=720")
        brief = ("batch_size=4", "trainer.limit_train_batches=2", "trainer.limit_val_batches=2")
        print_row(f"{windows:,}", f"{in_fresh_process(cost, *options, *brief)[1]:,}")


def growth():
    print_row("one epoch and the test, `flow`", "seconds", "peak MB", header=True)
    for rows, variates in ((2000, 40), (20_000, 40), (2000, 400)):
        seconds, peak = in_fresh_process(
            cost, f"dataset.rows={rows}", f"dataset.variates={variates}"
        )
        print_row(f"{rows:,} rows, {variates} variates", f"{seconds:.1f}", f"{peak:,}")


def main():
    parts = {part.__name__: part for part in (whole, plus, start, scoring, memory, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    print_machine()
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
