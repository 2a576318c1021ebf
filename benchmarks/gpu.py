"""Steps and memory on a CUDA device: python -m benchmarks.gpu [steps] [runs] [memory]

The contenders take turns in this process. All but `runs` train on generated data.
"""

import argparse
import gc
import time
from functools import partial
from itertools import islice
from tempfile import TemporaryDirectory

import torch

import varicast
from benchmarks.harness import (
    GENERATED,
    TIMED,
    WARM_UP,
    Span,
    print_machine,
    print_row,
    spread,
    trained,
    with_rows,
)
from benchmarks.plain import PlainLoop, settings_of
from benchmarks.throughput import SHAPES
from varicast.batch import DataShape
from varicast.devices.memory import memory_need, random_sample
from varicast.inference.model import build_model, forecast_targets

NARROW, WIDE = ("dataset.variates=7",), ("dataset.variates=321", "batch_size=16")
STEPS = {
    **{f"`itransformer`, {name}'s size": shape.overrides() for name, shape in SHAPES.items()},
    **{
        f"`{model}`, {shape[0].partition('=')[2]} variates": (f"model={model}", *shape)
        for model in ("itransformer_plus", "jtft", "patchtst", "transformer", "dlinear")
        for shape in (NARROW, WIDE)
    },
}
AT_TRAFFIC = {
    "itransformer": ("preset=itransformer/traffic",),
    "crossformer": ("preset=crossformer/traffic", "pred_len=720"),
    "tide": ("pred_len=720",),
    "patchtst_authors": ("preset=patchtst_authors/traffic",),
    "jtft": ("preset=jtft/traffic",),
}


def our_step(overrides, graphs):
    gc.collect()
    span = "trainer.callbacks=[{_target_:benchmarks.harness.Span}]"
    with trained(WARM_UP + TIMED, *overrides, f"cuda_graphs={graphs}", span):
        return Span.milliseconds


def plain_step(overrides):
    starts = list(islice(PlainLoop([*GENERATED, *overrides]).epoch(), WARM_UP + TIMED + 1))
    return 1e3 * (starts[-1] - starts[WARM_UP]) / TIMED


def steps(rounds):
    print_row("ms per step", "graphs", "eager", "plain loop", header=True)
    for name, own in STEPS.items():
        own = (*own, "max_batch_series=null", *with_rows(4000))
        times = [
            (our_step(own, graphs=True), our_step(own, graphs=False), plain_step(own))
            for _ in range(rounds)
        ]
        print_row(name, *map(spread, zip(*times, strict=True)))


def runs(rounds):
    """On the real ETTh1, with its published settings."""
    own = ("dataset=etth1", "trainer.max_epochs=3")

    def ours(graphs):
        with TemporaryDirectory() as folder:
            quiet = (f"output_dir='{folder}'", "trainer.enable_progress_bar=false")
            return varicast.train([*own, *quiet, f"cuda_graphs={graphs}"])["test"]["mse"]

    contenders = {
        "graphs": partial(ours, "auto"),
        "eager": partial(ours, False),
        "plain loop": lambda: PlainLoop(own).run(),
    }
    print_row("three epochs and the test", "seconds", "MSE", header=True)
    for name, call in contenders.items():
        seconds = []
        for _ in range(rounds):
            started, mse = time.perf_counter(), call()
            seconds.append(time.perf_counter() - started)
        print_row(name, spread(seconds), f"{mse:.4f}")


def memory(_rounds):
    print_row(
        "GB at 862 variates",
        "training",
        "estimate",
        "scoring",
        "estimate",
        "whole run",
        header=True,
    )
    for name, own in AT_TRAFFIC.items():
        own = (f"model={name}", *own, "dataset.variates=862", "dataset.calendar=h")
        own += ("dataset.rows=3040", "dataset.split=[1600,720,720]", "cuda_graphs=false")
        own += ("trainer.limit_train_batches=3", "trainer.max_epochs=1")
        settings = settings_of(own := (*GENERATED, *own))
        shape = DataShape(862, settings.seq_len, settings.pred_len, ("hour",) * 4)
        build, size = partial(build_model, settings.model), settings.batch_size
        need = partial(memory_need, build, shape, size, device_type="cuda")
        gc.collect()
        with trained(-1, *own) as record:
            training, whole = (1e6 * record[key] for key in ("train_memory_mb", "peak_memory_mb"))
        found = (
            training,
            need("bf16"),
            scoring_peak(build(shape), shape, size),
            need("32", training=False),
            whole,
        )
        print_row(f"`{name}`, horizon {shape.pred_len}", *(f"{size / 1e9:.2f}" for size in found))


@torch.no_grad()
def scoring_peak(model, shape, windows):
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    batch, truth = random_sample(shape, windows, torch.device("cuda"))
    (forecast_targets(model.cuda().eval(), shape, batch) - truth).square().mean()
    return torch.cuda.max_memory_allocated() - before


def main():
    tables = {"steps": steps, "runs": runs, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print_machine()
    for name in args.tables:
        tables[name](args.rounds)


if __name__ == "__main__":
    main()
