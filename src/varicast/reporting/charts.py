"""The numbers behind the report's charts, in a form that is small in a page."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varicast.reporting.names import proper_name
from varicast.reporting.results import AVERAGE, Results
from varicast.runs.windows import WindowSample

MOST_VALUES = 1_500_000
"""Of all the forecasts in a page, at under three bytes each."""
_MISSING = -32768


def error_curves(results: Results) -> list[dict[str, Any]]:
    """For each task, the points of each metric and model."""
    scores = results.scores
    scores = scores[scores["pred_len"] != AVERAGE].dropna(subset="mean")
    tasks: dict[str, list[list[Any]]] = {}
    columns = ["title", "model", "pred_len", "mean", *results.task]
    for metric, model, horizon, mean, *task in scores[columns].to_numpy():
        point = [metric, proper_name(model), int(horizon), float(f"{mean:.5g}")]
        tasks.setdefault(proper_name(results.task_name(task)), []).append(point)
    return [{"task": task, "points": points} for task, points in tasks.items()]


def forecast_samples(results: Results) -> tuple[list[dict[str, Any]], int]:
    """The rows' sample windows, shortest horizons first, and how many rows found no room."""
    finished = results.chosen[results.chosen["mse"].notna()]
    runs = finished.drop_duplicates([*results.row, "model"])  # the lowest seed
    # Every task gets its first horizon before any gets its second.
    runs = runs.assign(turn=runs.groupby(results.task)["horizon"].rank(method="dense"))
    rows = runs.sort_values("turn", kind="stable").groupby(results.row, sort=False)
    found: list[dict[str, Any]] = []
    values = 0
    for done, ((*task, horizon), own) in enumerate(rows):
        if values > MOST_VALUES:
            return found, rows.ngroups - done
        if samples := dict(_samples(results, own)):
            values += sum(sample.forecast.size for sample in samples.values())
            name = proper_name(results.task_name(list(map(str, task))))
            found.append({"task": name, "horizon": int(str(horizon)), **_packed(samples)})
    return found, 0


def _samples(results: Results, runs: pd.DataFrame) -> Iterator[tuple[str, WindowSample]]:
    """Those of the runs' samples that show the same windows as the first."""
    first = None
    for model, record in zip(runs["model"], results.runs.records_of(runs), strict=True):
        if sample := WindowSample.read(Path(record["folder"])):
            first = first or sample
            if np.array_equal(sample.starts, first.starts) and np.array_equal(
                sample.variates, first.variates
            ):
                yield proper_name(model), sample


def _packed(samples: dict[str, WindowSample]) -> dict[str, Any]:
    """Values as 16-bit multiples of a power of ten, about a centre for each window and variate."""
    first = next(iter(samples.values()))
    truth = np.concatenate([first.past, first.truth], axis=1)  # [K, steps, V]
    lines = np.ma.masked_invalid(
        np.concatenate([truth, *(s.forecast for s in samples.values())], 1)
    )
    real = lines[:, : truth.shape[1]]
    centre = real.mean(axis=1, keepdims=True).filled(0)
    reach = abs(lines - centre).max(axis=1, keepdims=True).filled(0)
    spread = abs(real - centre).max(axis=1, keepdims=True).filled(0)
    finest = np.maximum.reduce([spread / 3000, reach / 32000, abs(centre) * 1e-12 + 1e-30])
    exponent = np.ceil(np.log10(finest))
    step = 10**exponent
    centre = np.round(centre / step) * step

    def encoded(values: NDArray[np.float64]) -> str:
        steps = np.ma.masked_invalid(np.round((values - centre) / step)).filled(_MISSING)
        return base64.b64encode(steps.astype("<i2").transpose(0, 2, 1).tobytes()).decode()

    return {
        "starts": first.starts.tolist(),
        "variates": first.variates.tolist(),
        "past": first.past.shape[1],
        "centre": centre.ravel().tolist(),
        "exponent": exponent.astype(int).ravel().tolist(),
        "truth": encoded(truth),
        "forecasts": {model: encoded(sample.forecast) for model, sample in samples.items()},
    }
