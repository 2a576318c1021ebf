"""Attention between variates, beside their correlation in the look-back and in the future."""

import pandas as pd
import torch
from torch import Tensor

from varicast.analysis.heatmaps import Heatmaps
from varicast.analysis.run import AnalysedRun, Finding
from varicast.analysis.similarity import correlations, off_diagonal_correlation
from varicast.batch import Batch
from varicast.data.timeline import interval_of
from varicast.errors import NotApplicable
from varicast.layers.attention import Kernel, SelfAttention, attention_maps
from varicast.layers.blocks import Residual, Stack
from varicast.models.base import as_model
from varicast.reporting.pictures import panels

_MOST_WINDOWS, _FEWEST_WINDOWS, _MOST_PAIRS = 256, 32, 20_000_000


def _kernels(run: AnalysedRun) -> list[Kernel]:
    """The attention kernels of the first and of the last block."""
    stacks = (module for module in run.model.modules() if isinstance(module, Stack))
    blocks = next(stacks, Stack()) if as_model(run.model).tokens_are_variates else Stack()
    mixers = [block.mix.branch for block in blocks if isinstance(block.mix, Residual)]
    kernels = [mixer.kernel for mixer in mixers if isinstance(mixer, SelfAttention)]
    if not kernels:
        raise NotApplicable("the model has no attention between variates")
    if not kernels[0].has_map:
        raise NotApplicable("only attention=full and probsparse form a map")
    if run.shape.variates < 3:
        raise NotApplicable("it takes three variates or more")
    return [kernels[0], kernels[-1]]


def _matrices(run: AnalysedRun, kernels: list[Kernel], batch: Batch) -> dict[str, Tensor]:
    """The two blocks' scores, and the correlations of look-back and future, each [B, N, N]."""
    count = run.shape.variates
    torch.manual_seed(run.predictor.seed)  # the draws of ProbSparse, as in a forecast
    maps = list(attention_maps(run.model, batch, only=kernels).values())
    # From the series, since a batch's truth holds the targets alone.
    origins = run.store.origins(batch).numpy()
    scaler = run.store.scaler.of(interval_of(run.series.offsets, origins))
    future = scaler.apply(run.store.original_rows(origins))[:, run.shape.seq_len :, :count]
    return {
        "first": maps[0].scores.mean(1)[:, :count, :count],
        "last": maps[-1].scores.mean(1)[:, :count, :count],
        "past": correlations(batch.past.mT),
        "future": correlations(torch.from_numpy(future).mT),
    }


def attention(run: AnalysedRun) -> Finding:
    kernels, pairs = _kernels(run), run.shape.variates**2
    origins = run.evenly_spaced(max(_FEWEST_WINDOWS, min(_MOST_WINDOWS, _MOST_PAIRS // pairs)))
    similarity = {(layer, span): 0.0 for layer in ("first", "last") for span in ("past", "future")}
    for batch, _ in run.batches("attention", origins, max(1, min(32, 500_000 // pairs))):
        found = _matrices(run, kernels, batch)
        for layer, span in similarity:
            by_window = off_diagonal_correlation(found[layer], found[span])
            similarity[layer, span] += float(by_window.sum()) / len(origins)

    origin = int(origins[len(origins) // 2])
    example = _matrices(run, kernels, run.store.gather(torch.tensor([origin]))[0])
    maps = Heatmaps(run.variates, example["past"][0].numpy())
    figure, grid = panels(2, 2, (5, 4.6))
    for (left, right), layer, span in zip(grid, ("first", "last"), ("past", "future"), strict=True):
        window = "look-back" if span == "past" else "future"
        maps.draw(left, example[span][0].numpy(), f"Correlation in the {window}")
        scores = example[layer][0]
        scaled = 2 * (scores - scores.min()) / (scores.max() - scores.min()).clamp(min=1e-12) - 1
        title = (
            f"Scores of the {layer} block (row attends to column)\nsimilarity: look-back "
            f"{similarity[layer, 'past']:.2f}, future {similarity[layer, 'future']:.2f}"
        )
        image = maps.draw(right, scaled.numpy(), title)
    figure.colorbar(image, ax=figure.axes, shrink=0.5, label="correlation, or score rescaled")
    figure.suptitle(
        f"The window at {run.describe_row(origin)}; mean similarity over {len(origins)} windows"
    )
    tables = {
        f"attention_{name}": pd.DataFrame(matrix[0].numpy(), run.variates, run.variates)
        .rename_axis("variate")
        .reset_index(allow_duplicates=True)
        for name, matrix in example.items()
    }
    numbers = {f"{layer}_{span}": value for (layer, span), value in similarity.items()}
    return Finding(figure, numbers | {"windows": len(origins)}, tables)
