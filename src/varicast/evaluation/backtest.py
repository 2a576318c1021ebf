"""Score a finished run again, or on other data."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from varicast.batch import Batch, Prediction
from varicast.config.schema import data_folder
from varicast.data.roles import filled_within_splits
from varicast.data.sources import load
from varicast.data.splits import make_splits, window_origins
from varicast.data.windows import CPU, Windows, WindowStore
from varicast.devices.hardware import precision_on
from varicast.devices.memory import scoring_batch_size
from varicast.devices.probe import place
from varicast.errors import UserError
from varicast.evaluation.scoring import Observer, evaluate
from varicast.inference.checkpoint import Checkpoint, row_times
from varicast.inference.forecaster import Data, Forecaster, row_labels
from varicast.io.outputs import array_writer, table_writer
from varicast.io.panel import Panel
from varicast.layers.fast import fast_layers


def backtest(
    stored: Checkpoint,
    data: Data | None = None,
    out: Path | None = None,
    *,
    all_windows: bool = False,
    bar: bool = False,
    device: torch.device | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score the run's own test split, or the windows of `data` that follow the fitted rows.

    `out` takes the forecasts: dated if it is a table's name, else as arrays in that folder.
    Returns `test` and the baselines as `result.json` has them, and `notes`.
    """
    notes: list[str] = []
    if data is None:
        windows = own_test_split(stored)
    else:
        series, notes = Forecaster(stored).read(data, **options)
        windows = _windows_of(stored, series, notes, all_windows=all_windows)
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
        stack.enter_context(fast_layers(predictor.model))
        observer = _writer(stored, windows, out, stack) if out else None
        found = evaluate(predictor, windows, observer=observer, bar=bar)
    return {"test": found.scores, **found.baselines, "notes": notes}


def own_test_split(stored: Checkpoint) -> Windows:
    """The windows that the run was last scored on: test, or else validation."""
    shape = stored.shape
    loaded = load(stored.dataset, data_folder(stored.data_dir))
    if loaded.checksum != stored.data_checksum:
        raise UserError(
            "The run's data file has changed, so its test split is gone. Score a file with --data."
        )
    series = loaded.series.select(stored.tail.columns)
    end = series.observed_until(shape.scored)
    series = filled_within_splits(series, end, stored.dataset)
    *_, last = make_splits(
        end, stored.dataset, shape.seq_len, shape.pred_len, series.breaks
    ).values()
    store = WindowStore(series, stored.predictor.scaler, shape)
    return Windows(store, last.origins, stored.batch_size)


def _windows_of(
    stored: Checkpoint, series: Panel, notes: list[str], *, all_windows: bool
) -> Windows:
    shape = stored.shape
    rows = range(series.observed_until(shape.scored))
    origins = window_origins(rows, shape.seq_len, shape.pred_len, series.breaks)
    if not len(origins):
        needed = shape.seq_len + shape.pred_len
        raise UserError(
            f"Too few rows without a long gap: {needed} needed, {len(rows)} found in all."
        )
    unseen = origins if all_windows else origins[row_times(series)[origins] > stored.fitted_until]
    if left_out := len(origins) - len(unseen):
        dated = series.clock is not None
        last = (
            pd.Timestamp(stored.fitted_until, unit="us") if dated else f"row {stored.fitted_until}"
        )
        reason = f"the run was fitted on the rows up to {last}"
        remedy = "If this is an unrelated file, add --all-windows."
        if not len(unseen):
            raise UserError(f"No window is left to score: {reason}. {remedy}")
        notes.append(f"Left out {left_out:,} windows: {reason}. {remedy}")
    return Windows(WindowStore(series, stored.predictor.scaler, shape), unseen, stored.batch_size)


def _writer(stored: Checkpoint, windows: Windows, out: Path, stack: ExitStack) -> Observer:
    if out.suffix and not out.is_dir():
        table = stack.enter_context(table_writer(out))

        def write(batch: Batch, prediction: Prediction, _truth: Tensor) -> None:
            table(_dated(stored, windows.store.series, batch.position, prediction.point))

        return write
    size = (len(windows), stored.shape.pred_len, len(stored.targets))
    arrays = stack.enter_context(array_writer(out, size))
    return lambda _batch, prediction, truth: arrays(prediction.point, truth)


def _dated(stored: Checkpoint, series: Panel, origins: Tensor, forecast: Tensor) -> pd.DataFrame:
    """A row per window and step: the time, the step, and each target's forecast and truth."""
    steps = np.arange(stored.shape.pred_len)
    rows = (origins.cpu().numpy()[:, None] + steps).ravel()
    guesses = stored.predictor.scaler.select(stored.shape.scored).undo(
        forecast.cpu().numpy().reshape(len(rows), -1)
    )
    pairs = np.stack([guesses, series.values[rows][:, stored.shape.scored]], -1)
    names = [target + end for target in stored.targets for end in ("", "_true")]
    frame = pd.DataFrame(pairs.reshape(len(rows), -1), columns=names)
    name, labels = row_labels(series)
    frame.insert(0, "steps_ahead", np.tile(steps + 1, len(origins)), allow_duplicates=True)
    frame.insert(0, name, labels[rows], allow_duplicates=True)
    return frame
