"""The one loop that scores a predictor."""

import math
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from varicast.batch import Batch, Prediction, pick
from varicast.data.windows import Windows
from varicast.evaluation.breakdown import by_series, by_target
from varicast.evaluation.metrics import (
    PINBALL_LEVEL,
    Coverage,
    ForecastErrors,
    Truth,
    seasonal_scales,
)
from varicast.inference.predictor import Predictor

Loss = Callable[[Prediction, Tensor], Tensor]
"""The mean loss of a prediction, over the values whose truth is known."""
Observer = Callable[[Batch, Prediction, Tensor], None]
"""Called with each batch, its prediction and its truth."""
Stages = Iterable[tuple[Predictor, Windows]]
"""Consecutive parts of the windows, each with the predictor that forecasts it."""

_WARM_UP = 5


class Evaluation(NamedTuple):
    scores: dict[str, Any]
    """`val` or `test`, as `result.json` has them."""
    baselines: dict[str, dict[str, Any]]
    """The scores of the naive forecasts, by name."""
    step_ms: float | None
    """The median time per `batch_size` windows; None for a single batch."""
    breakdown: pd.DataFrame
    """The scores of each series and target."""
    covered: NDArray[np.int64]
    """For each held-out window, how many of its values lie within the 80% interval."""


def all_of(*observers: Observer | None) -> Observer:
    def observe(batch: Batch, prediction: Prediction, truth: Tensor) -> None:
        for observer in filter(None, observers):
            observer(batch, prediction, truth)

    return observe


def evaluate(
    predictor: Predictor,
    windows: Windows,
    *,
    held_out: bool = True,
    baselines: bool = True,
    loss: Loss | None = None,
    observer: Observer | None = None,
    bar: bool = False,
    stages: Stages | None = None,
) -> Evaluation:
    """Score every window. `held_out` adds MAPE, MSPE and the coverage of the intervals."""
    store, shape = windows.store, windows.store.shape
    deviation = store.scaler.select(shape.scored).deviation
    errors = ForecastErrors(deviation, relative=held_out)
    naive, seasonal = ForecastErrors(deviation), ForecastErrors(deviation)
    all_scales = torch.from_numpy(seasonal_scales(store)).to(predictor.device)
    # Validation on a share of the variates has no intervals: they belong to the whole set.
    bounded = shape == predictor.shape
    coverage = Coverage(len(windows), predictor.device)
    losses = 0.0
    spans, started = [], time.perf_counter()
    batches = (
        (current, sample)
        for current, part in stages or [(predictor, windows)]
        for sample in part.batches(current.device)
    )
    count, hidden = len(windows.batches(predictor.device)), None if bar and not stages else True
    for current, (batch, future) in tqdm(
        batches, "scoring", count, unit="batch", leave=False, disable=hidden
    ):
        prediction, values = current(batch), current.truth(batch, future)
        assert batch.series is not None
        origins, zero = store.origins(batch), pick(batch.zero_level(), shape.targets)
        truth = Truth.of(values, zero, all_scales[origins - 1], batch.series, masked=store.masked)
        spread = current.spread(batch, prediction)
        bounds = current.interval(batch, prediction, PINBALL_LEVEL, spread) if bounded else None
        errors.update(prediction.point, truth, bounds)
        if baselines:
            naive.update(pick(batch.past[:, -1:], shape.targets), truth)
            repeated = store.inputs_at(store.seasonal_rows(origins))
            seasonal.update(pick(repeated, shape.targets), truth)
        if held_out:
            coverage.update(current, spread.ratios(values - prediction.point), truth)
        if loss:
            losses += truth.counts.long().sum().item() * loss(prediction, values).item()
        if observer:
            observer(batch, prediction, values)
        before, started = started, time.perf_counter()
        spans.append(1e3 * (started - before) * windows.batch_size / len(values))

    scores = errors.compute() | by_target(errors, store)
    if held_out:
        scores["coverage"] = coverage.compute()
    if loss:
        scores["loss"] = losses / scores["values"] if scores["values"] else math.nan
    steady = spans[1 + _WARM_UP :] or spans[1:]
    step_ms = round(statistics.median(steady), 3) if steady else None
    others = {"naive": naive.compute(), "seasonal_naive": seasonal.compute()} if baselines else {}
    return Evaluation(scores, others, step_ms, by_series(errors, store), coverage.by_window())
