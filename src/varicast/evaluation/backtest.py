"""Score a finished run again, or on other data."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm import tqdm

from varicast.data.roles import assign_roles
from varicast.data.sources import load
from varicast.data.splits import make_splits, window_origins
from varicast.data.windows import WindowLoader, WindowStore
from varicast.errors import UserError
from varicast.evaluation.metrics import HeldOutScores
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.forecaster import Data, Forecaster, row_labels
from varicast.inference.model import predict
from varicast.io.outputs import array_writer, table_writer
from varicast.io.panel import Panel


def backtest(
    forecaster: Forecaster,
    data: Data | None = None,
    out: Path | None = None,
    *,
    bar: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Score every unseen window of `data`, or of the run's own test split.

    `out` takes the forecasts: dated if it is a table's name, else as arrays in that folder.
    Returns `test` and `naive` as `result.json` has them, and `notes`.
    """
    stored, shape = forecaster.checkpoint, forecaster.checkpoint.shape
    if data is None:
        series, origins, notes = own_test_split(stored)
    else:
        series, notes = forecaster.read(data, **options)
        rows = range(series.observed_until(shape.scored))
        origins = window_origins(rows, shape.seq_len, shape.pred_len, series.breaks)
        if not len(origins):
            needed = shape.seq_len + shape.pred_len
            raise UserError(
                f"Too few rows without a long gap: {needed} needed, {len(rows)} found in all."
            )
        unseen = origins[origins >= _first_held_out_row(stored, series)]
        if left_out := len(origins) - len(unseen):
            notes.append(f"Left out {left_out:,} windows that the run was fitted on.")
            origins = unseen

    on_gpu = torch.cuda.is_available() and stored.settings.trainer.get("accelerator") != "cpu"
    device = torch.device("cuda" if on_gpu else "cpu")
    store = WindowStore(series, stored.scaler, shape, device)
    scores = HeldOutScores(stored.scaler, shape, stored.intervals, store)
    with ExitStack() as stack:
        model = stored.model.to(device)
        stack.callback(model.cpu)
        arrays = table = None
        if out is not None and out.suffix and not out.is_dir():
            table = stack.enter_context(table_writer(out))
        elif out is not None:
            arrays = stack.enter_context(
                array_writer(out, (len(origins), shape.pred_len, len(shape.scored)))
            )
        size = store.scoring_size(stored.settings.batch_size)
        batches = WindowLoader(store, lambda: origins, size, 0, 1)
        for batch, truth in tqdm(
            batches, "scoring", unit="batch", leave=False, disable=None if bar else True
        ):
            forecast = predict(model, shape, batch, stored.settings.seed)
            scores.update(batch, forecast, truth)
            if arrays:
                arrays(forecast, truth)
            if table:
                table(_dated(stored, series, batch.position, forecast))
    return scores.compute() | {"notes": notes}


def _first_held_out_row(stored: Checkpoint, series: Panel) -> int:
    """0, unless `series` holds the end of the training file, and so is that file grown or cut."""
    seq_len, tail = stored.shape.seq_len, stored.tail
    start = stored.tail_start
    if series.times is not None and tail.times is not None:
        start = int(series.times.get_indexer(tail.times[:1])[0])
    found = series.values[start : start + seq_len]
    if (
        start < 0
        or len(found) < seq_len
        or not (np.isclose(found, tail.values[:seq_len]) | np.isnan(found)).all()
    ):
        return 0
    end = stored.tail_start + seq_len
    *_, held_out = make_splits(
        end, stored.settings.dataset, seq_len, stored.shape.pred_len
    ).values()
    return start - stored.tail_start + held_out.rows.start


def own_test_split(stored: Checkpoint) -> tuple[Panel, np.ndarray, list[str]]:
    settings = stored.settings
    loaded = load(settings.dataset, settings.data_folder)
    if loaded.checksum != stored.data_checksum:
        raise UserError(
            "The run's data file has changed, so its test split is gone. Score a file with --data."
        )
    series, end, _, _ = assign_roles(loaded.series, settings)
    *_, last = make_splits(
        end, settings.dataset, settings.seq_len, settings.pred_len, series.breaks
    ).values()
    return series, last.origins, []


def _dated(stored: Checkpoint, series: Panel, origins: Tensor, forecast: Tensor) -> pd.DataFrame:
    """A row per window and step: the time, the step, and each target's forecast and truth."""
    steps = np.arange(stored.shape.pred_len)
    rows = (origins.cpu().numpy()[:, None] + steps).ravel()
    guesses = stored.scaler.select(stored.shape.scored).undo(
        forecast.cpu().numpy().reshape(len(rows), -1)
    )
    pairs = np.stack([guesses, series.values[rows][:, stored.shape.scored]], -1)
    names = [target + end for target in stored.targets for end in ("", "_true")]
    frame = pd.DataFrame(pairs.reshape(len(rows), -1), columns=names)
    name, labels = row_labels(series)
    frame.insert(0, "steps_ahead", np.tile(steps + 1, len(origins)), allow_duplicates=True)
    frame.insert(0, name, labels[rows], allow_duplicates=True)
    return frame
