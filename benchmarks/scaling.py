"""How a training step grows: python -m benchmarks.scaling [--plot FILE]

Each attention in the inverted Transformer, by tokens; and JTFT, by look-back and by variates.
"""

import argparse

from matplotlib.figure import Figure

from benchmarks.harness import in_fresh_process, print_machine, print_row, timed_steps, with_rows

TOKENS = (100, 250, 500, 1000, 2000, 4000)
ATTENTIONS = {
    "full": ("#000000", "o"),
    "flash": ("#0072b2", "s"),
    "probsparse": ("#d55e00", "^"),
    "lsh": ("#009e73", "D"),
    "flow": ("#cc79a7", "v"),
}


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
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    labels = ("training step (ms)", "peak memory (MB)")
    for index, (axes, label) in enumerate(zip(figure.subplots(1, 2), labels, strict=True)):
        for name, (colour, marker) in ATTENTIONS.items():
            values = [cost[index] for cost in costs[name]]
            axes.plot(TOKENS, values, color=colour, marker=marker, label=name)
        axes.set(xscale="log", yscale="linear" if index else "log", xlabel="tokens", ylabel=label)
        axes.set_xticks(TOKENS, map(str, TOKENS))
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


def jtft_costs():
    print()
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
