"""Score a finished run again, or on other data."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from varicast.batch import Batch
from varicast.data.timeline import interval_of, stretch_edges
from varicast.data.windows import CPU, Windows
from varicast.devices.hardware import precision_on
from varicast.devices.memory import scoring_batch_size
from varicast.devices.probe import place
from varicast.evaluation.held_out import held_out_windows
from varicast.evaluation.metrics import naive_verdict
from varicast.evaluation.scoring import Evaluation, Observer, Stages, all_of, evaluate
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.forecaster import Data, labelled
from varicast.io.outputs import array_writer, table_writer
from varicast.layers.fast import fast_layers


def backtest(
    stored: Checkpoint,
    data: Data | None = None,
    out: Path | None = None,
    *,
    all_windows: bool = False,
    force: bool = False,
    bar: bool = False,
    device: torch.device | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score the run's own test split, or the windows of `data` that follow the fitted rows.

    `out` takes the forecasts: dated if it is a table's name, else as arrays in that folder. It
    replaces anything but an earlier output only with `force`.
    Returns `test` and the baselines as `result.json` has them, `by_series` and `notes`.
    """
    notes: list[str] = []
    windows = held_out_windows(stored, data, notes, all_windows=all_windows, **options)
    return score_windows(stored, windows, notes, out, force=force, bar=bar, device=device)[0]


def score_windows(
    stored: Checkpoint,
    windows: Windows,
    notes: list[str],
    out: Path | None,
    *,
    force: bool,
    bar: bool,
    device: torch.device | None = None,
    observer: Observer | None = None,
    refits: Callable[[Windows], Stages] | None = None,
) -> tuple[dict[str, Any], Evaluation]:
    """Score the windows. Returns the result of `backtest`, and the `Evaluation` behind it."""
    if device is None:
        placed = place("cpu" if stored.cpu_only else "auto")
        device = placed.device
        notes += [placed.note] if placed.note else []
    most = scoring_batch_size(
        stored.model,
        stored.shape,
        stored.batch_size,
        precision_on(device),
        device_type=device.type,
        most=windows.scoring_size(device),
    )
    windows = replace(windows, most_scored=most)
    with ExitStack() as stack:
        predictor = stored.predictor.to(device)
        stack.callback(predictor.to, CPU)
        stack.enter_context(stored.blaming_edited_code())
        if not refits:  # a refit swaps the layers of its own copy
            stack.enter_context(fast_layers(predictor.model))
        observer = all_of(observer, _writer(windows, out, stack, force=force) if out else None)
        stages = refits(windows) if refits else None
        found = evaluate(predictor, windows, observer=observer, bar=bar, stages=stages)
    notes += naive_verdict(found.scores, found.baselines)
    scores = {"test": found.scores, **found.baselines, "by_series": found.breakdown}
    return scores | {"notes": notes}, found


def _writer(windows: Windows, out: Path, stack: ExitStack, *, force: bool) -> Observer:
    shape = windows.store.shape
    targets = [windows.store.series.columns[index] for index in shape.scored]
    if out.suffix and not out.is_dir():
        table = stack.enter_context(table_writer(out, force=force))
        return lambda batch, prediction, _truth: table(
            _dated(windows, targets, batch, prediction.point)
        )
    size = (len(windows), shape.pred_len, len(targets))
    arrays = stack.enter_context(array_writer(out, size, force=force))
    return lambda _batch, prediction, truth: arrays(prediction.point, truth)


def _dated(windows: Windows, targets: list[str], batch: Batch, forecast: Tensor) -> pd.DataFrame:
    """A row per window and step: any ids, the time, the step, and each forecast with its truth."""
    store, shape = windows.store, windows.store.shape
    origins = store.origins(batch)
    first, steps = origins.cpu().numpy(), np.arange(shape.pred_len)
    truth = store.original_rows(first)[:, shape.seq_len :, shape.scored]
    pairs = np.stack([store.in_original_units(origins, forecast), truth], -1)
    rows, kept = first[:, None] + steps, np.ones((len(first), len(steps)), bool)
    if store.padded and windows.stops is not None:  # a horizon may have been cut short
        edges = np.union1d(stretch_edges(store.series), windows.stops)
        kept = rows < edges[interval_of(edges, first) + 1, None]
    names = [target + end for target in targets for end in ("", "_true")]
    frame = pd.DataFrame(pairs[kept].reshape(-1, len(names)), columns=names)
    frame.insert(0, "steps_ahead", (rows - first[:, None] + 1)[kept], allow_duplicates=True)
    return labelled(frame, store.series, rows[kept])
