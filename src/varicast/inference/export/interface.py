"""An exported model's inputs and metadata, and made-up windows to trace and check it with."""

from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from varicast.inference.checkpoint import Checkpoint

_EXAMPLE_START = "2024-02-26"  # near a leap day
_EXAMPLE_GAPS = 0.1


class Input(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    """Without the batch axis, which comes first."""
    meaning: str


def _is_dated(stored: Checkpoint) -> bool:
    return stored.tail.series.clock is not None and stored.tail.series.step is not None


def _known_columns(stored: Checkpoint) -> list[str]:
    shape = stored.shape
    holidays = [f"holidays of {shape.holidays}"] if shape.holidays else []
    return [*stored.tail.series.columns[shape.variates :], *holidays]


def inputs_of(stored: Checkpoint) -> dict[str, Input]:
    shape, panel = stored.shape, stored.tail.series
    steps, known = shape.seq_len + shape.pred_len, len(_known_columns(stored))
    unit = "numbers on the file's clock"
    if _is_dated(stored):
        unit = "microseconds since 1970 on the wall clock"
    elif panel.times is None or panel.step is None:
        unit = "row numbers, from 0 at the training file's first row"
    fractional = panel.times is not None and panel.times.dtype.kind == "f"
    inputs = {
        "values": Input(
            "float64", (shape.seq_len, shape.variates), "the look-back of `columns`; NaN is a gap"
        ),
        "times": Input(
            "float64" if fractional else "int64", (steps,), f"look-back and horizon, as {unit}"
        ),
    }
    if known:
        meaning = "look-back and horizon of `known`; a label is its index in `labels`"
        inputs["known"] = Input("float64", (steps, known), meaning)
    if panel.has_ids:
        inputs["series"] = Input("int64", (), "the number of each window's series; -1 if it is new")
    if shape.static:
        meaning = "the attributes in `static`; a label is its code, and NaN is unknown"
        inputs["static"] = Input("float64", (len(shape.static),), meaning)
    inputs["position"] = Input("int64", (), "the rows that the series had before the horizon")
    return inputs


def metadata(
    stored: Checkpoint, inputs: dict[str, Input], levels: tuple[float, ...]
) -> dict[str, Any]:
    """Names and sizes. The labels of static attributes stay out, since they can name a series."""
    shape, panel = stored.shape, stored.tail.series
    known, zone = _known_columns(stored), getattr(panel.times, "tz", None)
    return {
        "version": version("varicast"),
        "model": stored.name,
        "seq_len": shape.seq_len,
        "pred_len": shape.pred_len,
        "step": panel.schema.freq,
        "time_zone": zone and str(zone),
        "columns": panel.columns[: shape.variates],
        "targets": stored.targets,
        "known": known,
        "labels": {name: labels for name, labels in panel.categories.items() if name in known},
        "static": list(panel.static.columns),
        "levels": levels,
        "inputs": {
            name: spec._replace(shape=("batch", *spec.shape))._asdict()  # type: ignore[arg-type]
            for name, spec in inputs.items()
        },
    }


def series_table(stored: Checkpoint) -> pd.DataFrame:
    """A panel's ids, with the `series` and `static` inputs of each, and the labels of the codes."""
    panel = stored.tail.series
    parts = [panel.ids, pd.Series(range(panel.series_count), name="series_number")]
    for name, values in panel.static.items():
        if labels := panel.categories.get(str(name)):
            if name not in panel.ids:
                parts.append(values.map(dict(enumerate(labels))))
            values = values.astype("Int64").rename(f"{name}_code")
        parts.append(values)
    return pd.concat(parts, axis=1)


def example(stored: Checkpoint, windows: int) -> tuple[dict[str, Tensor], np.ndarray]:
    """Random inputs on the data's scale, and that scale [B, 1, targets].

    A trace can keep its inputs as constants, so it must never see the user's rows.
    """
    shape, panel, specs = stored.shape, stored.tail.series, inputs_of(stored)
    random, steps = np.random.default_rng(windows), shape.seq_len + shape.pred_len
    series, scaler = random.integers(panel.series_count, size=windows), stored.predictor.scaler
    mean = np.nan_to_num(np.atleast_2d(scaler.mean))[series, None]
    deviation = np.atleast_2d(scaler.deviation)[series, None]
    deviation = np.where(deviation > 0, deviation, np.where(mean == 0, 1, np.abs(mean)))
    cells = mean + deviation * random.normal(size=(windows, steps, len(panel.columns)))
    for place, name in enumerate(panel.columns):
        if labels := panel.categories.get(name):
            cells[..., place] = random.integers(len(labels), size=(windows, steps))
    if shape.holidays:
        cells = np.concatenate([cells, random.integers(2, size=(windows, steps, 1))], 2)
    earlier = cells[:, : shape.seq_len - 1]
    earlier[random.random(earlier.shape) < _EXAMPLE_GAPS] = np.nan

    times = rows = random.integers(1000, size=(windows, 1)) + np.arange(steps)
    if _is_dated(stored) and panel.step:
        start = np.array([_EXAMPLE_START], "datetime64[us]")
        times = panel.step.shift(start, rows.ravel()).astype("datetime64[us]").reshape(rows.shape)
    static = [
        random.integers(labels, size=windows) if labels else random.normal(middle, spread, windows)
        for labels, middle, spread in zip(
            shape.static, scaler.static_mean, scaler.static_deviation, strict=True
        )
    ]
    arrays = {
        "values": cells[:, : shape.seq_len, : shape.variates],
        "times": times,
        "known": cells[..., shape.variates :],
        "series": series,
        "static": np.transpose(static),
        "position": rows[:, shape.seq_len],
    }
    inputs = {name: torch.tensor(arrays[name].astype(spec.dtype)) for name, spec in specs.items()}
    return inputs, deviation[..., shape.scored]
