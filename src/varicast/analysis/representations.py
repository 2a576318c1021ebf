"""CKA between the features of the first and of the last encoder block."""

from contextlib import ExitStack
from itertools import combinations_with_replacement
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from varicast.analysis.run import AnalysedRun, Finding
from varicast.analysis.similarity import cka
from varicast.errors import NotApplicable
from varicast.layers.blocks import Block
from varicast.reporting.pictures import legend, line_style, panels

_MOST_WINDOWS, _FEWEST_WINDOWS, _MOST_VALUES = 1024, 32, 500_000_000
_VALUES_AT_ONCE = 20_000_000


def _first_and_last_block(model: nn.Module) -> tuple[Block, Block]:
    for stack in model.modules():
        if isinstance(stack, nn.ModuleList | nn.Sequential):
            blocks = [layer for layer in stack if isinstance(layer, Block)]
            if len(blocks) > 1 and blocks[0].read is None:
                return blocks[0], blocks[-1]
    raise NotApplicable("the model has no encoder of two Transformer blocks or more")


def gram(file: IO[bytes], rows: int) -> Tensor:
    """XXᵀ of the fp32 matrix in `file`, which at 862 variates would take gigabytes of memory."""
    width = file.tell() // 4 // rows
    step = max(1, _VALUES_AT_ONCE // width)

    def read(start: int) -> Tensor:
        file.seek(4 * width * start)
        values = np.frombuffer(file.read(4 * width * step), np.float32)
        return torch.from_numpy(values.astype(np.float64)).view(-1, width)

    product = torch.empty(rows, rows, dtype=torch.float64)
    for a, b in combinations_with_replacement(range(0, rows, step), 2):
        if a == b:
            held = read(a)
        part = held @ (held if a == b else read(b)).T
        product[a : a + step, b : b + step], product[b : b + step, a : a + step] = part, part.T
    return product


def representations(run: AnalysedRun) -> Finding:
    ends = _first_and_last_block(run.model)
    outputs: list[tuple[Tensor, slice | None]] = []

    def record(_block: nn.Module, _inputs: Any, options: dict[str, Any], output: Tensor) -> None:
        outputs.append((output, options.get("keep")))

    with ExitStack() as stack:
        files = [stack.enter_context(TemporaryFile()) for _ in ends]
        for block in ends:
            stack.enter_context(block.register_forward_hook(record, with_kwargs=True))
        run.predictor(run.store.gather(torch.from_numpy(run.origins[:1]))[0])
        room = _MOST_VALUES // outputs[-1][0].numel()
        origins = run.evenly_spaced(max(_FEWEST_WINDOWS, min(_MOST_WINDOWS, room)))
        for batch, _ in run.batches("CKA", origins):
            outputs.clear()
            run.predictor(batch)
            (first, _), (last, keep) = outputs
            # The last block leaves out the tokens that nothing is forecast from.
            for file, features in zip(files, (first[:, keep or slice(None)], last), strict=True):
                file.write(features.contiguous().numpy().tobytes())
        value = cka(*(gram(file, len(origins)) for file in files))
    return Finding(numbers={"cka": value, "windows": len(origins)})


def cka_figure(runs: pd.DataFrame) -> Figure:
    """`runs` has a row for each run, with `dataset`, `variant`, `cka` and `mse`."""
    datasets, variants = (sorted(set(runs[key])) for key in ("dataset", "variant"))
    figure, grid = panels(len(datasets), 1, (7.5, 4.2))
    for [axes], dataset in zip(grid, datasets, strict=True):
        for variant, points in runs[runs["dataset"] == dataset].groupby("variant"):
            x, y = points["cka"], points["mse"]
            axes.plot(
                x, y, ls="", markersize=9, label=variant, **line_style(variants.index(variant))
            )
        axes.set(
            title=dataset, xlabel="CKA of the first and the last block", ylabel="MSE, standardised"
        )
    legend(figure)
    return figure
