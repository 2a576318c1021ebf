"""Training steps beside the peers': python -m benchmarks.throughput [--plot FILE]

iTransformer trains at its published sizes, on generated data of each benchmark's shape.
neuralforecast has no calendar tokens, so ours are off. All progress bars are off.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.harness import (
    ON_GPU,
    StepClock,
    fitted_peer,
    in_fresh_process,
    interleaved,
    our_step,
    peer_itransformer,
    plain_step,
    print_machine,
    print_row,
    ratio,
    spread,
    step_milliseconds,
    with_rows,
)
from varicast.devices.hardware import has_bf16
from varicast.layers.fast.linear import FastLinearMap
from varicast.reporting.pictures import COLOURS, legend, panels, save_figure


class Shape(NamedTuple):
    train_rows: int
    variates: int
    d_model: int
    e_layers: int
    batch_size: int
    steps: int
    rounds: int

    def overrides(self):
        sizes = {"d_model": self.d_model, "d_ff": self.d_model, "e_layers": self.e_layers}
        return (
            *with_rows(self.train_rows),
            *(f"model.{key}={value}" for key, value in sizes.items()),
            f"dataset.variates={self.variates}",
            f"batch_size={self.batch_size}",
        )

    @property
    def flops(self):
        """Of a step's matrix products: forward, and twice that backward, but for the input's."""
        block = 6 * self.d_model**2 + 2 * self.variates * self.d_model
        tokens, embed_or_head = self.batch_size * self.variates, 96 * self.d_model
        return tokens * (6 * self.e_layers * block + 10 * embed_or_head)

    def share(self, rate, milliseconds):
        """The part of a step that its products would take at `rate`."""
        return f"{1e3 * self.flops / rate / statistics.median(milliseconds):.0%}"


SHAPES = {
    "ETTh1": Shape(8640, 7, 256, 2, 32, steps=150, rounds=5),
    "Weather": Shape(36887, 21, 512, 3, 32, steps=15, rounds=3),
    "ECL": Shape(18412, 321, 512, 3, 16, steps=4, rounds=2),
    "Traffic": Shape(12280, 862, 512, 4, 16, steps=3, rounds=1),
}
FP32_SHAPES = [
    Shape(8640, 8, 128, 2, 32, steps=150, rounds=2),
    Shape(8640, 30, 384, 2, 32, steps=25, rounds=2),
    Shape(8640, 137, 512, 2, 16, steps=8, rounds=2),
]
VARIANTS = {
    **{
        f"plain `{kind}`": (4, "model=transformer", f"attention={kind}")
        for kind in ("full", "flash", "probsparse", "lsh", "flow")
    },
    "JTFT": (15, "model=jtft", "preset=jtft/ettm2"),
}


def peer_step(steps, shape, precision):
    options = {"windows_batch_size": shape.batch_size, "max_steps": steps, "precision": precision}
    model = peer_itransformer(*shape[1:4], callbacks=[StepClock()], **options)
    fitted_peer(model, shape.train_rows, shape.variates)
    return step_milliseconds(StepClock.starts)


def matmul_rate(fp32=False):
    """The best of several large products, in FLOP per second, by the kernel that trains."""
    device, size = torch.device("cuda" if ON_GPU else "cpu"), 8192 if ON_GPU else 2048
    dtype = torch.bfloat16 if has_bf16(device) and not fp32 else torch.float32
    x, seconds = torch.randn(size, size, device=device, dtype=dtype), []
    for _ in range(30):
        started = time.perf_counter()
        FastLinearMap()(x, x)[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)


def contenders(shape):
    steps, own = 100 if ON_GPU else shape.steps, shape.overrides()
    return {
        "varicast": (our_step, steps, *own),
        "neuralforecast": (peer_step, steps, shape, "32-true"),
        "varicast, fp32": (our_step, steps, *own, "precision=32"),
        "neuralforecast, bf16": (peer_step, steps, shape, "bf16-mixed"),
        "plain loop": (plain_step, steps, *own),
    }


def itransformer(names, rounds):
    rate = in_fresh_process(matmul_rate)
    print_row("ms per step", *contenders(SHAPES["ETTh1"]), header=True)
    times = {}
    for name in names:
        times[name] = interleaved(contenders(SHAPES[name]), rounds or SHAPES[name].rounds)
        print_row(name, *map(spread, times[name].values()))

    pairs = [
        ("neuralforecast", "varicast"),
        ("neuralforecast, bf16", "varicast"),
        ("neuralforecast", "varicast, fp32"),
        ("plain loop", "varicast"),
    ]
    print_row("speed-up", *names, "geometric mean", header=True)
    for peer, own in pairs:
        gains = [ratio(found[peer], found[own]) for found in times.values()]
        cells = (f"{gain:.1f}×" for gain in [*gains, statistics.geometric_mean(gains)])
        print_row(f"{own} over {peer}", *cells)
    shares = (SHAPES[name].share(rate, times[name]["varicast"]) for name in names)
    print_row(f"share of {rate / 1e9:,.0f} GFLOP/s", *shares, "")
    return times


def fp32_alone(rounds):
    rate, gains = in_fresh_process(matmul_rate, True), []
    titles = ("varicast, ms", "neuralforecast, ms", "ratio", f"share of {rate / 1e9:,.0f} GFLOP/s")
    print_row("variates, width, batch", *titles, header=True)
    for shape in FP32_SHAPES:
        pair = {name: contenders(shape)[name] for name in ("varicast, fp32", "neuralforecast")}
        own, peer = interleaved(pair, rounds or shape.rounds).values()
        name = f"{shape.variates}, {shape.d_model}, {shape.batch_size}"
        gains.append(ratio(peer, own))
        print_row(name, spread(own), spread(peer), f"{gains[-1]:.2f}×", shape.share(rate, own))
    print(f"\n{statistics.geometric_mean(gains):.2f}× as the geometric mean.")


def variants(rounds):
    print_row("ms per step, 7 variates", "varicast", "plain loop", "speed-up", header=True)
    for name, (steps, *own) in VARIANTS.items():
        call = (50 if ON_GPU else steps, *own, "dataset.variates=7", *with_rows(8640))
        found = interleaved({"ours": (our_step, *call), "plain": (plain_step, *call)}, rounds or 2)
        print_row(
            name, *map(spread, found.values()), f"{ratio(found['plain'], found['ours']):.1f}×"
        )


def plot(times, path):
    figure, [[axes]] = panels(1, 1, (8, 3.4))
    names = list(next(iter(times.values())))
    for index, name in enumerate(names):
        gains = [ratio(found["neuralforecast"], found[name]) for found in times.values()]
        places = [shape + 0.8 * ((index + 0.5) / len(names) - 0.5) for shape in range(len(times))]
        bars = axes.bar(places, gains, 0.8 / len(names), color=COLOURS[index], label=name)
        axes.bar_label(bars, fmt="%.1f", fontsize=8)
    axes.set_xticks(range(len(times)), [f"{n}\n{SHAPES[n].variates} variates" for n in times])
    axes.set(ylabel="speed, relative to neuralforecast", title="Training iTransformer")
    legend(figure)
    save_figure(figure, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--rounds", type=int, help="default: fewer for the slower shapes")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    parser.add_argument("--fp32", action="store_true", help="three other shapes, without bf16")
    parser.add_argument("--no-variants", action="store_true", help="iTransformer alone")
    args = parser.parse_args()
    print_machine()
    if args.fp32:
        fp32_alone(args.rounds)
        return
    times = itransformer(args.shapes, args.rounds)
    if args.plot:
        plot(times, args.plot)
    if not args.no_variants:
        variants(args.rounds)


if __name__ == "__main__":
    main()
