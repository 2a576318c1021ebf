"""How a training step grows: python -m benchmarks.scaling [--plot FILE]

Each attention in the inverted Transformer, by tokens; and JTFT, by look-back and by variates.
"""

import argparse
from pathlib import Path

from benchmarks.harness import in_fresh_process, print_machine, print_row, timed_steps, with_rows
from varicast.reporting.pictures import legend, line_style, panels, save_figure

TOKENS = (100, 250, 500, 1000, 2000, 4000)
ATTENTIONS = ("full", "flash", "probsparse", "lsh", "flow")


def attention_costs():
    size = ("model.d_model=256", "model.d_ff=256", "batch_size=2", *with_rows(300))
    print_row("tokens: ms per step, peak MB", *ATTENTIONS, header=True)
    costs = {name: [] for name in ATTENTIONS}
    for tokens in TOKENS:
        for name in ATTENTIONS:
            options = (f"attention={name}", f"dataset.variates={tokens}", *size)
            costs[name].append(in_fresh_process(timed_steps, 6 + 4000 // tokens, *options))
        print_row(
            f"{tokens:,}", *("{:,.0f} ms, {:,} MB".format(*own[-1]) for own in costs.values())
        )
    return costs


def plot(costs, path):
    figure, [row] = panels(1, 2, (4.4, 3.3))
    labels = ("training step (ms)", "peak memory (MB)")
    for index, (axes, label) in enumerate(zip(row, labels, strict=True)):
        for place, name in enumerate(ATTENTIONS):
            values = [cost[index] for cost in costs[name]]
            axes.plot(TOKENS, values, label=name, **line_style(place))
        axes.set(xscale="log", yscale="linear" if index else "log", xlabel="tokens", ylabel=label)
        axes.set_xticks(TOKENS, map(str, TOKENS))
        axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_ylim(bottom=0)
    legend(figure)
    save_figure(figure, Path(path))


def jtft_costs():
    print_row("JTFT: look-back", "variates", "ms per step", header=True)
    common = ("model=jtft", "preset=jtft/ettm2", "batch_size=32", *with_rows(5000))
    for seq_len, variates in ((256, 7), (512, 7), (1024, 7), (2048, 7), (512, 28), (512, 112)):
        options = (*common, f"seq_len={seq_len}", f"dataset.variates={variates}")
        milliseconds, _ = in_fresh_process(timed_steps, 8 + 280 // variates, *options)
        print_row(f"{seq_len:,}", variates, f"{milliseconds:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE")
    args = parser.parse_args()
    print_machine()
    costs = attention_costs()
    if args.plot:
        plot(costs, args.plot)
    jtft_costs()


if __name__ == "__main__":
    main()
