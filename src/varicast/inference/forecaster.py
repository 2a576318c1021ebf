"""Load a trained run and forecast."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from varicast.batch import Batch
from varicast.data.outliers import without_glitches
from varicast.data.scaler import Floats
from varicast.data.timeline import (
    Rows,
    from_first_values,
    interval_of,
    never_negative,
    observed_ends,
    series_numbers,
)
from varicast.data.windows import Windows, WindowStore
from varicast.errors import UserError
from varicast.files import file_checksum
from varicast.host import exclusive
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.phase import best_phase, matching_row
from varicast.inference.recent import Recent, forecast_windows
from varicast.io.panel import Panel
from varicast.layers.fast import fast_layers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Data = pd.DataFrame | str | PathLike[str]

Levels = float | Sequence[float] | None

_SERIES_AT_ONCE = 256


class Forecast(NamedTuple):
    windows: Recent
    """Each series' look-back, then its horizon with whatever is known of it."""
    targets: list[str]
    values: Floats
    """[S, T, targets], in original units."""
    levels: tuple[float, ...]
    bounds: tuple[Floats, ...]
    """The lower and the upper one of each level in turn."""
    notes: list[str]
    """How the data was read."""

    def frame(self) -> pd.DataFrame:
        """The ids, the time, then each target with its bounds."""
        rows = (self.windows.ends[:, None] + np.arange(self.values.shape[1])).ravel()
        ends = ["", *(f"_{end}{level:g}" for level in self.levels for end in ("lo", "hi"))]
        values = np.stack([self.values, *self.bounds], -1).reshape(len(rows), -1)
        names = [target + end for target in self.targets for end in ends]
        frame = pd.DataFrame(values, columns=names, copy=False)
        return labelled(frame, self.windows.series, rows, self.windows.first_rows[0])

    def figure(self) -> "Figure":
        from varicast.inference.plot import forecast_figure  # matplotlib is slow to import

        return forecast_figure(
            "Forecast", self.windows, self.targets, self.values, self.levels, self.bounds
        )


def labelled(frame: pd.DataFrame, panel: Panel, rows: Rows, first_row: int = 0) -> pd.DataFrame:
    """Put the ids and the times of the panel's `rows` in front of the columns of `frame`."""
    names = panel.schema.time_columns
    own = len(names) == 1 and not names[0].startswith("Unnamed")
    if panel.times is None:
        frame.insert(0, "row", first_row + rows, allow_duplicates=True)
    else:
        frame.insert(0, names[0] if own else "time", panel.times[rows], allow_duplicates=True)
    series = interval_of(panel.offsets, rows)
    for place, (name, ids) in enumerate(panel.ids.items()):
        frame.insert(place, name, ids.array[series], allow_duplicates=True)
    return frame


def _in_zone_of(trained: Panel, series: Panel) -> Panel:
    """Convert timestamps to the training data's time zone."""
    if not (
        isinstance(trained.times, pd.DatetimeIndex) and isinstance(series.times, pd.DatetimeIndex)
    ) or not (trained.times.tz and series.times.tz):
        return series
    if series.step and series.step.on_wall_clock:
        return series
    # Where both files give local offsets, the new one knows best when the clocks changed.
    if trained.times.tz.utcoffset(None) and series.times.tz.utcoffset(None):
        return series
    times = series.times.tz_convert(trained.times.tz)
    return replace(series, times=times, local_times=times.tz_localize(None))


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=5)


class Forecaster:
    """A trained model with its scaler, column names and step. It runs on the CPU.

    Threads may share one. Their calls take turns.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        if not checkpoint.predictor.hooks.forecasts():
            raise UserError(f"model={checkpoint.name} does not forecast.")
        self.checkpoint = checkpoint

    @classmethod
    def load(cls, run: str | PathLike[str]) -> Self:
        """`run` is a run's folder, its `best.ckpt`, or an output folder for its newest run."""
        return cls(Checkpoint.load(run))

    def predict(
        self, data: Data | None = None, *, level: Levels = None, **options: Any
    ) -> pd.DataFrame:
        """Continue `data`, or the training file: any ids, the time, then each target.

        `level=80` adds `<target>_lo80` and `<target>_hi80`, and `level=[80, 95]` both pairs.
        `options` are `dataset.*` keys for a table that is written otherwise than the training file
        was. A warning names any series that gets no forecast.
        """
        return self.forecast(data, level=level, **options).frame()

    def read(self, data: Data, **options: Any) -> tuple[Recent, list[str]]:
        """Read a table into the model's columns, with notes on how it was read."""
        from varicast.io import tables  # a forecast from the stored rows starts sooner without it

        stored, trained = self.checkpoint, self.checkpoint.tail.series
        panel, notes = tables.read(data, trained.schema, **options)
        panel = panel.select(trained.columns, "The model needs all its inputs")
        if (empty := np.isnan(panel.values).all(axis=0)).any():
            raise UserError(
                f"Column {panel.columns[empty.argmax()]} has no value. The model needs it."
            )
        if len(panel.static.columns):
            panel = replace(panel, static=panel.static[trained.static.columns])
        panel = from_first_values(_in_zone_of(trained, panel), stored.shape.scored)
        ends = observed_ends(panel, stored.shape.scored)
        if options.get("missing", trained.schema.options.get("missing")) not in ((), []):
            known, deviation = (
                stored.series_indices(panel),
                np.atleast_2d(stored.predictor.scaler.deviation),
            )
            units = np.nan_to_num(deviation[known]) * (known >= 0)[:, None]
            panel, glitches = without_glitches(panel, units)
            _warn(glitches)
        return Recent(panel, ends, np.zeros_like(ends)), notes

    def first_tick(self, panel: Panel) -> int:
        """For rows without times: the first one's tick, which gives their seasonal phase."""
        stored = self.checkpoint
        if stored.season is None:
            return 0
        if (row := matching_row(stored.tail, panel.values)) is not None:
            return row
        values = stored.predictor.scaler.apply(panel.values)[:, : stored.shape.variates]
        return best_phase(stored.season, values)

    @exclusive()
    def forecast(
        self, data: Data | None = None, *, level: Levels = None, **options: Any
    ) -> Forecast:
        stored, shape = self.checkpoint, self.checkpoint.shape
        levels = tuple(sorted({float(x) for x in np.atleast_1d([] if level is None else level)}))
        recent, shift = stored.tail, 0
        notes: list[str] = []
        if data is None:
            data, notes = self.changed_file()
        if data is not None:
            recent, read = self.read(data, **options)
            notes, shift = notes + read, self.first_tick(recent.series)
        whole = not (recent.series.has_ids or shape.padded)
        if whole and (found := recent.ends[0]) < stored.tail.ends[0]:
            raise UserError(f"Too few rows: {stored.tail.ends[0]} needed, {found} found.")
        windows, remarks = forecast_windows(recent, shape)
        _warn(remarks)

        panel = windows.series
        starts, known = panel.offsets[:-1], stored.series_indices(panel)
        scaler = stored.predictor.scaler.completed(
            panel, known, starts, windows.ends, shape.variates
        )
        # A value below zero counts wherever it lies in the input, and not only in the look-back.
        floored = stored.floored(recent.series) & never_negative(recent.series, shape.scored)
        store = WindowStore(
            panel,
            scaler,
            shape,
            padded=True,
            first_row=int(windows.first_rows[0]) + shift,
            non_negative=floored[series_numbers(panel, recent.series)],
        )
        parts = []
        for batch, _ in Windows(store, windows.ends, _SERIES_AT_ONCE).batches():
            origins = store.origins(batch)
            batch = batch._replace(
                position=batch.position + torch.from_numpy(windows.first_rows)[batch.series]
            )
            parts.append(
                [store.in_original_units(origins, x) for x in self._outputs(batch, levels)]
            )
        values, *bounds = np.concatenate(parts, 1)
        # Rounding must not move a bound past the forecast.
        bounds = [(np.maximum if i % 2 else np.minimum)(x, values) for i, x in enumerate(bounds)]
        return Forecast(windows, stored.targets, values, levels, tuple(bounds), notes)

    def _outputs(self, batch: Batch, levels: Sequence[float]) -> list[torch.Tensor]:
        predictor = self.checkpoint.served
        with self.checkpoint.blaming_edited_code(), fast_layers(predictor.model):
            prediction = predictor(batch)
        intervals = (predictor.interval(batch, prediction, level) for level in levels)
        return [prediction.point, *(bound for interval in intervals for bound in interval)]

    def changed_file(self) -> tuple[Data | None, list[str]]:
        """The training file, if it has changed. Otherwise the stored rows serve."""
        stored = self.checkpoint
        if stored.dataset.source != "table":
            return None, []
        if (path := stored.data_file()) is None:
            return None, [
                f"{stored.dataset.path} is gone. This continues it as it was at training."
            ]
        try:
            if file_checksum(path) == stored.data_checksum:
                return None, []
        except OSError as error:
            raise UserError(f"Cannot open {path}: {error.strerror}.") from None
        return path, [
            f"{path} has changed since training. This continues it from where it ends now."
        ]
