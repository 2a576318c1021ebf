"""The windows on which a finished run may be scored: those that its weights have not seen."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varicast.batch import DataShape
from varicast.config.schema import data_folder
from varicast.data.auto_splits import ROWS_TO_SCALE, padded_origins, split_panel
from varicast.data.dataset import window_store
from varicast.data.roles import cleaned
from varicast.data.sources import load
from varicast.data.splits import window_origins
from varicast.data.thinning import thinned
from varicast.data.timeline import Rows, first_rows_after, interval_of, row_times
from varicast.data.windows import Windows, WindowStore
from varicast.errors import UserError
from varicast.files import file_checksum
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.forecaster import Data, Forecaster
from varicast.inference.growth import first_new_rows, times_in
from varicast.io import tables
from varicast.io.panel import Panel


def held_out_windows(
    stored: Checkpoint,
    data: Data | None,
    notes: list[str],
    *,
    all_windows: bool = False,
    **options: Any,
) -> Windows:
    """The run's own test split, or the windows of `data` after the fitted rows. Adds to `notes`."""
    if data is None:
        return own_test_split(stored)
    forecaster, shape = Forecaster(stored), stored.shape
    (panel, ends, _), read = forecaster.read(data, **options)
    notes += read
    starts = panel.offsets[:-1]
    firsts, where = (starts, "") if all_windows else _held_out_starts(stored, panel)
    short = stored.dataset.split == "auto" or stored.rescaled is not None
    first_row = forecaster.first_tick(panel)
    windows = windows_between(stored, panel, firsts, ends, first_row, cut_short=short)
    if (firsts > starts).any():
        reason = f"the run was fitted on the rows up to {where}"
        remedy = "If this is an unrelated file, add --all-windows."
        if not len(windows):
            raise UserError(f"No window is left to score: {reason}. {remedy}")
        all_ = _origins(panel, shape, starts, ends, padded=windows.store.padded)
        left_out = np.count_nonzero(all_ < firsts[interval_of(panel.offsets, all_)])
        notes.append(f"Left out {left_out:,} windows: {reason}. {remedy}")
    if not len(windows):
        raise UserError(
            f"Too few rows without a long gap: {shape.seq_len + shape.pred_len} needed, "
            f"{(ends - starts).max()} found in all."
        )
    kept = at_most_max_windows(stored, windows)
    if len(kept) < len(windows):
        notes.append(f"Scored {len(kept):,} of {len(windows):,} windows, evenly spaced.")
    return kept


def windows_since_training(
    stored: Checkpoint, data: Data | None, notes: list[str], **options: Any
) -> Windows:
    """The windows of the run's series that follow the end of its file, with their look-backs."""
    remedy = "Add them to the run's file, or give --data with them and the look-back before them."
    if data is None:
        raise UserError(f"There are no values since the run was trained. {remedy}")
    forecaster, tail = Forecaster(stored), stored.tail
    (panel, ends, _), read = forecaster.read(data, **options)
    notes += read
    known = stored.series_indices(panel)
    # Forecasts from a shorter history than the run had would look like drift.
    after_history = panel.offsets[:-1] + (tail.ends - tail.series.offsets[:-1])[known]
    firsts = np.where(known < 0, ends, np.maximum(first_new_rows(stored, panel), after_history))
    windows = windows_between(stored, panel, firsts, ends, forecaster.first_tick(panel))
    if not len(windows):
        raise UserError(f"The data has no values since the run was trained. {remedy}")
    return at_most_max_windows(stored, windows)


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
    if stored.rescaled:  # an update is scored on the rows that were new to it
        firsts = first_rows_after(series, row_times, stored.fitted_until)
        return at_most_max_windows(stored, windows_between(stored, series, firsts, ends))
    splits = split_panel(series, ends, dataset, shape)
    *_, last = splits.values()
    store = window_store(
        series,
        stored.predictor.scaler,
        shape,
        splits["val"],
        non_negative=stored.non_negative is not None,
    )
    return Windows(store, last.origins, stored.batch_size, stops=last.stops)


def windows_between(
    stored: Checkpoint,
    panel: Panel,
    firsts: Rows,
    stops: Rows,
    first_row: int = 0,
    *,
    cut_short: bool = True,
) -> Windows:
    """The windows whose targets lie from `firsts` to `stops`. There may be none.

    Where no whole horizon fits, one is `cut_short`. Rows without times count from `first_row`.
    """
    shape, starts, known = stored.shape, panel.offsets[:-1], stored.series_indices(panel)
    # A series that training did not scale needs some rows to be scaled by.
    unscaled = (known < 0) | np.isnan(np.atleast_2d(stored.predictor.scaler.mean)[known, 0])
    scaled = np.where(
        unscaled, np.maximum(firsts, np.minimum(starts + ROWS_TO_SCALE, stops)), firsts
    )
    padded = panel.has_ids or shape.padded
    padded = padded or (cut_short and not len(_origins(panel, shape, firsts, stops, padded=False)))
    origins = _origins(panel, shape, scaled, stops, padded=padded)
    scaler = stored.predictor.scaler.completed(panel, known, starts, scaled, shape.variates)
    store = WindowStore(
        panel, scaler, shape, padded=padded, first_row=first_row, non_negative=stored.floored(panel)
    )
    return Windows(store, origins, stored.batch_size, stops=stops)


def at_most_max_windows(stored: Checkpoint, windows: Windows) -> Windows:
    """Thin the windows to the run's `dataset.max_windows`."""
    kept = thinned(windows.origins, windows.store.series, stored.shape, stored.dataset.max_windows)
    return replace(windows, origins=kept)


def _origins(panel: Panel, shape: DataShape, firsts: Rows, stops: Rows, *, padded: bool) -> Rows:
    if padded:
        return padded_origins(panel, firsts, stops, shape.pred_len, 1)
    rows = range(firsts[0], stops[0])
    return window_origins(rows, shape.seq_len, shape.pred_len, panel.breaks, borrows=True)


def _held_out_starts(stored: Checkpoint, panel: Panel) -> tuple[Rows, str]:
    """Each series' first row after those that the run was fitted on, and where that is."""
    until = times_in(panel, stored, stored.fitted_until)
    where = f"row {until[0]}" if panel.times is None else "their validation split's end"
    if panel.clock is not None:  # dated series share their cut-off
        until[:] = stored.fitted_until.max()
        where = str(pd.Timestamp(until[0], unit="us"))
    return first_rows_after(panel, row_times, until), where
