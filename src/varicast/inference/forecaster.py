"""Load a trained run and forecast."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from varicast.data.windows import WindowStore
from varicast.errors import UserError
from varicast.files import file_checksum
from varicast.inference.checkpoint import Checkpoint, tail_of
from varicast.io import tables
from varicast.io.panel import Panel
from varicast.io.steps import Step

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Data = pd.DataFrame | str | PathLike[str]


class Forecast(NamedTuple):
    window: Panel
    """The look-back, then the horizon with whatever is known of it."""
    first_row: int
    targets: list[str]
    values: NDArray[np.float64]
    """[T, targets], in original units."""
    level: float | None
    bounds: tuple[NDArray[np.float64], ...]
    """The lower and the upper one, if there is a level."""
    notes: list[str]

    def frame(self) -> pd.DataFrame:
        steps = len(self.values)
        name, labels = row_labels(self.window, self.first_row)
        names, values = self.targets, self.values
        if self.bounds:
            ends = ("", f"_lo{self.level:g}", f"_hi{self.level:g}")
            names = [target + end for target in names for end in ends]
            values = np.stack([values, *self.bounds], -1).reshape(steps, -1)
        frame = pd.DataFrame(values, columns=names)
        frame.insert(0, name, labels[-steps:], allow_duplicates=True)
        return frame

    def figure(self) -> "Figure":
        from varicast.inference.plot import forecast_figure  # matplotlib is slow to import

        band = (f"{self.level:g}% interval", self.bounds) if self.bounds else None
        return forecast_figure(
            "Forecast", self.window, self.first_row, self.targets, self.values, band
        )


def row_labels(series: Panel, first_row: int = 0) -> tuple[str, pd.Index]:
    """The name and the contents of an output's first column."""
    if series.times is None:
        return "row", pd.RangeIndex(first_row, first_row + len(series))
    names = series.schema.time_columns
    return names[0] if len(names) == 1 and not names[0].startswith(
        "Unnamed"
    ) else "time", series.times


def _in_zone_of(trained: Panel, series: Panel) -> Panel:
    """Convert timestamps to the training data's time zone."""
    if not (
        isinstance(trained.times, pd.DatetimeIndex) and isinstance(series.times, pd.DatetimeIndex)
    ) or not (trained.times.tz and series.times.tz):
        return series
    if Step(str(series.schema.freq)).on_wall_clock:
        return series
    # Where both files give local offsets, the new one knows best when the clocks changed.
    if trained.times.tz.utcoffset(None) and series.times.tz.utcoffset(None):
        return series
    times = series.times.tz_convert(trained.times.tz)
    return replace(series, times=times, local_times=times.tz_localize(None))


def _file_has_changed(stored: Checkpoint) -> bool:
    dataset = stored.dataset
    try:
        return (
            dataset.source == "table" and file_checksum(Path(dataset.path)) != stored.data_checksum
        )
    except OSError:  # a checkpoint needs no file
        return False


class Forecaster:
    """A trained model with its scaler, column names and step. It runs on the CPU."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        if not checkpoint.predictor.hooks.forecasts():
            raise UserError(f"model={checkpoint.name} does not forecast.")
        self.checkpoint = checkpoint

    @classmethod
    def load(cls, run: str | PathLike[str]) -> Self:
        """`run` is a run's folder, or its `best.ckpt` from anywhere."""
        return cls(Checkpoint.load(run))

    def predict(
        self, data: Data | None = None, *, level: float | None = None, **options: Any
    ) -> pd.DataFrame:
        """Continue `data`, or the training file: the time, then each target in original units.

        `level=80` adds `<target>_lo80` and `<target>_hi80`. `options` are `dataset.*` keys for a
        table that is written otherwise than the training file was.
        """
        return self.forecast(data, level=level, **options).frame()

    def read(self, data: Data, **options: Any) -> tuple[Panel, list[str]]:
        """Read a table into the model's columns, with notes on how it was understood."""
        stored = self.checkpoint
        series, notes = tables.read(data, stored.tail.schema, **options)
        series = series.select(stored.tail.columns, "The model needs all its inputs")
        if (empty := np.isnan(series.values).all(axis=0)).any():
            raise UserError(
                f"Column {series.columns[empty.argmax()]} has no value. The model needs it."
            )
        return _in_zone_of(stored.tail, series), notes

    def forecast(
        self, data: Data | None = None, *, level: float | None = None, **options: Any
    ) -> Forecast:
        stored, shape = self.checkpoint, self.checkpoint.shape
        predictor = stored.predictor
        if data is None and _file_has_changed(stored):
            warnings.warn(
                "The data file has changed since training. This continues it as it was then; "
                "give it as data (--data) to continue it from where it ends now.",
                stacklevel=3,
            )
        series, notes = (stored.tail, []) if data is None else self.read(data, **options)
        start = series.observed_until(shape.scored) - shape.seq_len
        window = self._window(series, start)
        # The first row may hold what was carried forward into it.
        if (
            shape.seq_len > 1
            and (stale := np.isnan(window.values[1 : shape.seq_len]).all(axis=0)).any()
        ):
            names = ", ".join(np.array(window.columns)[stale])
            warnings.warn(f"No recent value, so an older one stands in: {names}.", stacklevel=3)
        first_row = start + (stored.tail_start if data is None else 0)
        store = WindowStore(window, predictor.scaler, shape, first_row)
        batch, _ = store.gather(torch.tensor([shape.seq_len]))
        batch = batch._replace(position=batch.position + first_row)

        prediction = predictor(batch)
        interval = () if level is None else predictor.interval(batch, prediction, level)
        scaler = predictor.scaler.select(shape.scored)
        values, *bounds = (scaler.undo(x[0].numpy()) for x in (prediction.point, *interval))
        return Forecast(window, first_row, stored.targets, values, level, tuple(bounds), notes)

    def _window(self, series: Panel, start: int) -> Panel:
        shape = self.checkpoint.shape
        end, stop = start + shape.seq_len, start + shape.seq_len + shape.pred_len
        first = max((row for row in series.breaks if row < end), default=0)
        if start < first:
            where = " after the last long gap (see dataset.max_gap)" * bool(first)
            raise UserError(f"Too few rows{where}: {shape.seq_len} needed, {end - first} found.")
        known = tail_of(series, start, min([stop, *(row for row in series.breaks if row >= end)]))
        for index in range(shape.variates, len(series.columns)):
            ahead = np.count_nonzero(~np.isnan(known.values[shape.seq_len :, index]))
            if ahead < shape.pred_len:
                raise UserError(
                    f"The model needs {series.columns[index]} for {shape.pred_len} rows past the "
                    f"last target value, and {ahead} are there. Add them, without targets."
                )

        values = np.full((stop - start, len(series.columns)), np.nan)
        values[: len(known)] = known.values
        times, clock = known.times, known.clock
        if isinstance(times, pd.DatetimeIndex) and clock is not None and len(known) < len(values):
            ahead_times = Step(str(series.schema.freq)).after(
                times[-1], np.arange(1, len(values) - len(known) + 1)
            )
            times, clock = (
                pd.DatetimeIndex(times.append(ahead_times)),
                pd.DatetimeIndex(clock.append(ahead_times.tz_localize(None))),
            )
        return replace(known, values=values, times=times, local_times=clock, breaks=())
