"""Score a finished run again, or on other data."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from varicast.batch import Batch
from varicast.config.schema import data_folder
from varicast.data.dataset import store_of
from varicast.data.roles import cleaned
from varicast.data.rolling import ROWS_TO_SCALE, padded_origins, split_panel
from varicast.data.sources import load
from varicast.data.splits import window_origins
from varicast.data.thinning import thinned
from varicast.data.timeline import Rows, first_rows_after, interval_of, row_times, stretch_edges
from varicast.data.windows import CPU, Windows, WindowStore
from varicast.devices.hardware import precision_on
from varicast.devices.memory import scoring_batch_size
from varicast.devices.probe import place
from varicast.errors import UserError
from varicast.evaluation.metrics import naive_verdict
from varicast.evaluation.scoring import Observer, evaluate
from varicast.files import file_checksum
from varicast.inference.checkpoint import NEVER, Checkpoint
from varicast.inference.forecaster import Data, Forecaster, labelled
from varicast.inference.phase import matching_row
from varicast.inference.recent import Recent
from varicast.io import tables
from varicast.io.outputs import array_writer, table_writer
from varicast.io.panel import Panel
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
    replaces a table of another kind only with `force`.
    Returns `test` and the baselines as `result.json` has them, `by_series` and `notes`.
    """
    notes: list[str] = []
    if data is None:
        windows = own_test_split(stored)
    else:
        forecaster = Forecaster(stored)
        recent, notes = forecaster.read(data, **options)
        windows = _windows_of(forecaster, recent, notes, all_windows=all_windows)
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
        stack.enter_context(fast_layers(predictor.model))
        observer = _writer(stored, windows, out, stack, force=force) if out else None
        found = evaluate(predictor, windows, observer=observer, bar=bar)
    notes += naive_verdict(found.scores, found.baselines)
    return {"test": found.scores, **found.baselines, "by_series": found.breakdown, "notes": notes}


def own_test_split(stored: Checkpoint) -> Windows:
    """The windows that the run was last scored on: test, or else validation."""
    shape, dataset, trained = stored.shape, stored.dataset, stored.tail.series
    if dataset.source == "table" and (path := stored.data_file()):
        dataset = dataset.model_copy(update={"path": str(path)})
    checksum: str | None
    if dataset.source == "table" and trained.schema.format1:  # its columns may be named otherwise
        series, checksum = (
            tables.read(dataset.path, trained.schema)[0],
            file_checksum(Path(dataset.path)),
        )
    else:
        series, checksum, *_ = load(dataset, data_folder(stored.data_dir))
    if checksum != stored.data_checksum:
        raise UserError(
            "The run's data file has changed, so its test split is gone. Score a file with --data."
        )
    series = replace(series, static=series.static[trained.static.columns])
    series, ends, _ = cleaned(series.select(trained.columns), shape.scored, dataset)
    splits = split_panel(series, ends, dataset, shape)
    *_, last = splits.values()
    store = store_of(
        series,
        stored.predictor.scaler,
        shape,
        splits["val"],
        non_negative=stored.non_negative is not None,
    )
    return Windows(store, last.origins, stored.batch_size, stops=last.stops)


def _held_out_starts(stored: Checkpoint, panel: Panel) -> tuple[Rows, str]:
    """Each series' first row after those that the run was fitted on, and where that is."""
    known, until = stored.known(panel), stored.fitted_until
    if panel.clock is not None:  # dated series share their cut-off, new ones too
        until, where = np.full(len(known), until.max()), pd.Timestamp(until.max(), unit="us")
    elif panel.times is not None:
        until, where = np.where(known < 0, NEVER, until[known]), "their validation split's end"
    else:
        until = until - (matching_row(stored.tail, panel.values) or 0)
        where = f"row {until[0]}"
    return first_rows_after(panel, row_times, until), str(where)


def _windows_of(
    forecaster: Forecaster, recent: Recent, notes: list[str], *, all_windows: bool
) -> Windows:
    stored, (panel, ends, _) = forecaster.checkpoint, recent
    shape, starts, known = stored.shape, panel.offsets[:-1], stored.known(panel)
    firsts, where = (starts, "") if all_windows else _held_out_starts(stored, panel)
    # A series that training did not scale needs some rows to be scaled by.
    unscaled = (known < 0) | np.isnan(np.atleast_2d(stored.predictor.scaler.mean)[known, 0])
    scaled = np.where(
        unscaled, np.maximum(firsts, np.minimum(starts + ROWS_TO_SCALE, ends)), firsts
    )

    def whole(first: Rows) -> Rows:
        rows = range(first[0], ends[0])
        return window_origins(rows, shape.seq_len, shape.pred_len, panel.breaks, borrows=True)

    def cut_short(first: Rows) -> Rows:
        return padded_origins(panel, first, ends, shape.pred_len, 1)

    padded = panel.has_ids or shape.padded
    padded |= stored.dataset.split == "auto" and not len(whole(firsts))
    windows_from = cut_short if padded else whole
    origins = windows_from(scaled)
    if (firsts > starts).any():
        reason = f"the run was fitted on the rows up to {where}"
        remedy = "If this is an unrelated file, add --all-windows."
        if not len(origins):
            raise UserError(f"No window is left to score: {reason}. {remedy}")
        every = windows_from(starts)
        left_out = np.count_nonzero(every < firsts[interval_of(panel.offsets, every)])
        notes.append(f"Left out {left_out:,} windows: {reason}. {remedy}")
    if not len(origins):
        raise UserError(
            f"Too few rows without a long gap: {shape.seq_len + shape.pred_len} needed, "
            f"{(ends - starts).max()} found in all."
        )
    if len(kept := thinned(origins, panel, shape, stored.dataset.max_windows)) < len(origins):
        notes.append(f"Scored {len(kept):,} of {len(origins):,} windows, evenly spaced.")
    scaler = stored.predictor.scaler.completed(panel, known, starts, scaled, shape.variates)
    store = WindowStore(
        panel,
        scaler,
        shape,
        padded=padded,
        first_row=forecaster.first_tick(panel),
        non_negative=stored.floored(panel),
    )
    return Windows(store, kept, stored.batch_size, stops=ends)


def _writer(
    stored: Checkpoint, windows: Windows, out: Path, stack: ExitStack, *, force: bool
) -> Observer:
    if out.suffix and not out.is_dir():
        table = stack.enter_context(table_writer(out, force=force))
        return lambda batch, prediction, _truth: table(
            _dated(windows, stored.targets, batch, prediction.point)
        )
    size = (len(windows), stored.shape.pred_len, len(stored.targets))
    arrays = stack.enter_context(array_writer(out, size))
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
