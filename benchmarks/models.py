"""Every model's training step and forecast, beside neuralforecast's: python -m benchmarks.models

Both sides get the same number of series in a batch. neuralforecast's Autoformer, FEDformer,
TimesNet, LSTM and TCN take one variate at a time, so they match ours only at one variate.
"""

import argparse
import gc
import statistics
import timeit
from dataclasses import replace

import numpy as np
import torch

import varicast
from benchmarks.harness import (
    ON_GPU,
    StepClock,
    fitted_peer,
    in_fresh_process,
    peer_model,
    print_machine,
    print_row,
    step_milliseconds,
    trained,
    with_rows,
)
from varicast.evaluation.held_out import own_test_split
from varicast.layers.fast import fast_layers

ROWS = 1200
REDUCED = "model.d_model=64 model.d_ff=128"
SIZES = {
    "itransformer": "model.d_model=128 model.d_ff=128",
    **dict.fromkeys(("transformer", "autoformer", "fedformer", "stationary", "patchtst"), REDUCED),
    "tide": "model.d_ff=64",
    "crossformer": "model.d_model=32 model.d_ff=32",
    "timesnet": "model.d_model=16",
    **dict.fromkeys(("patchtst_authors", "tsmixer", "tsmixer_authors", "jtft", "dlinear"), ""),
    **dict.fromkeys(("rlinear", "scinet", "film", "deeptime", "lstm", "tcn"), ""),
    **dict.fromkeys(("query_transformer", "arima"), ""),
    "timexer": REDUCED,
    "olinear": "model.d_model=128 model.d_ff=128",
    "nhits": "max_batch_series=null",
    **dict.fromkeys(("timemixer", "softs", "cyclenet", "tqnet"), ""),
}
DECOMPOSING = {"hidden_size": 64, "conv_hidden_size": 128, "n_head": 8, "dropout": 0.1}
# By how they batch: all variates in a window, each as a window, or a single one.
JOINT = {
    "itransformer": ("iTransformer", {"hidden_size": 128, "d_ff": 128}),
    "tsmixer_authors": ("TSMixer", {}),
    "timemixer": (
        "TimeMixer",
        {"d_model": 16, "e_layers": 2, "channel_independence": 1, "down_sampling_layers": 3},
    ),
    "timexer": ("TimeXer", {"hidden_size": 64, "d_ff": 128, "e_layers": 1}),
    "softs": ("SOFTS", {"hidden_size": 128, "d_core": 64, "d_ff": 128, "dropout": 0.0}),
}
SEPARATE = {
    "dlinear": ("DLinear", {}),
    "nhits": (  # with one hidden map in a block, it has the sizes of the authors' form
        "NHITS",
        {"mlp_units": [[512, 512]], "n_pool_kernel_size": [8, 4, 1]}
        | {"n_freq_downsample": [24, 12, 1]},
    ),
    "patchtst_authors": (
        "PatchTST",
        {"hidden_size": 16, "linear_hidden_size": 128, "n_heads": 4, "batch_normalization": True},
    ),
    "tide": (
        "TiDE",
        {"hidden_size": 256, "decoder_output_dim": 8, "temporal_decoder_dim": 64}
        | {"num_encoder_layers": 2, "num_decoder_layers": 2},
    ),
}
SINGLE = {
    "autoformer": ("Autoformer", DECOMPOSING),
    "fedformer": ("FEDformer", DECOMPOSING | {"modes": 32}),
    "timesnet": ("TimesNet", {"hidden_size": 16, "conv_hidden_size": 32}),
    "lstm": ("LSTM", {}),
    "tcn": ("TCN", {"encoder_hidden_size": 64, "decoder_hidden_size": 64, "kernel_size": 3}),
}
PEERS = JOINT | SEPARATE | SINGLE
# By variates: windows in a batch, training steps, and batches to forecast.
WORK = {1: (32, 9, 8), 7: (32, 15, 16), 321: (8, 5, 4)}


def per_batch(forecast, batches):
    """Milliseconds, in the quickest of three calls."""
    return 1e3 * min(timeit.repeat(forecast, gc.enable, repeat=3, number=1)) / batches


def ours(name, variates):
    size, steps, batches = WORK[variates]
    options = [f"model={name}", "preset=none", "seq_len=96", *SIZES[name].split()]
    options += ["model.order=[1,1,0]", "model.max_rows=50"] if name == "arima" else []
    options += [f"dataset.variates={variates}", f"batch_size={size}", *with_rows(ROWS)]
    with trained(steps, *options) as record:
        stored = varicast.Forecaster.load(record["folder"]).checkpoint
    predictor = stored.predictor.to(torch.device("cuda" if ON_GPU else "cpu"))
    origins = stored.shape.seq_len + np.arange(size * batches)
    loader = replace(own_test_split(stored), origins=origins).batches(predictor.device)

    def forecast():
        with fast_layers(predictor.model):
            return [predictor(batch).point.cpu() for batch, _ in loader]

    step = step_milliseconds(StepClock.starts) if record["params"] else None
    return step, per_batch(forecast, batches)


def peer(name, variates):
    size, steps, batches = WORK[variates]
    title, options = PEERS[name]
    if name in JOINT:
        options = options | {"n_series": variates}
    windows = size if name in JOINT else size * variates
    sizes = {"windows_batch_size": windows, "inference_windows_batch_size": windows}
    model = peer_model(
        title, batch_size=variates, max_steps=steps, callbacks=[StepClock()], **sizes, **options
    )
    fitted = fitted_peer(model, ROWS, variates)
    [model] = fitted.models
    model.set_test_size(95 + size * batches)
    forecast = per_batch(lambda: model.predict(fitted.dataset, step_size=1), batches)
    return step_milliseconds(StepClock.starts), forecast


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--with-peer", action="store_true", help="only what neuralforecast has too")
    args = parser.parse_args()
    names = [name for name in args.models if name in PEERS or not args.with_peer]
    print_machine()
    titles = (f"{task}, {variates}" for variates in WORK for task in ("train", "forecast"))
    print_row("ms per batch, by variates (speed-up)", *titles, header=True)
    gains = [], []
    for name in names:
        cells = []
        for variates in WORK:
            has_peer = name in (SINGLE if variates == 1 else JOINT | SEPARATE)
            if not has_peer and (variates == 1 or args.with_peer):
                cells += ["", ""]
                continue
            own = in_fresh_process(ours, name, variates)
            texts = ["" if ms is None else f"{ms:,.{int(ms < 100)}f}" for ms in own]
            if has_peer:
                for task, theirs in enumerate(in_fresh_process(peer, name, variates)):
                    gains[task].append(theirs / own[task])
                    texts[task] += f" ({gains[task][-1]:.1f}×)"
            cells += texts
        print_row(f"`{name}`", *cells)
    for task, found in zip(("Training", "Forecasting"), gains, strict=True):
        if found:
            mean = statistics.geometric_mean(found)
            print(f"\n{task}: {mean:.1f}× as the geometric mean, and {min(found):.1f}× at least.")


if __name__ == "__main__":
    main()
