"""The one loop that scores a predictor."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor
from tqdm import tqdm

from varicast.batch import Batch, Prediction, pick
from varicast.data.windows import Windows
from varicast.evaluation.metrics import Coverage, ForecastErrors, total
from varicast.inference.predictor import Predictor

Loss = Callable[[Prediction, Tensor], Tensor]
"""The mean loss of a prediction, over the values whose truth is known."""
Observer = Callable[[Batch, Prediction, Tensor], None]
"""Is given each batch with its prediction and its truth."""

_WARM_UP = 5


class Evaluation(NamedTuple):
    scores: dict[str, Any]
    """`val` or `test`, as `result.json` has them."""
    baselines: dict[str, dict[str, Any]]
    """The scores of the naive forecasts, by name."""
    step_ms: float | None
    """The median time per `batch_size` windows; None for a single batch."""


def evaluate(
    predictor: Predictor,
    windows: Windows,
    *,
    held_out: bool = True,
    loss: Loss | None = None,
    observer: Observer | None = None,
    bar: bool = False,
) -> Evaluation:
    """Score every window. `held_out` adds MAPE, MSPE and the coverage of the intervals."""
    store, shape = windows.store, windows.store.shape
    errors, naive = (
        ForecastErrors(store.scaler.select(shape.scored), relative=own, masked=store.has_missing)
        for own in (held_out, False)
    )
    coverage = Coverage(predictor) if held_out else None
    losses: Any = 0
    spans, started = [], time.perf_counter()
    batches = windows.batches(predictor.device)
    for batch, future in tqdm(
        batches, "scoring", unit="batch", leave=False, disable=None if bar else True
    ):
        prediction, truth = predictor(batch), predictor.truth(batch, future)
        errors.update(prediction.point, truth)
        naive.update(pick(batch.past[:, -1:], shape.targets), truth)
        if coverage:
            coverage.update(predictor.spread(batch, prediction).ratios(truth - prediction.point))
        if loss:
            losses += total(~truth.mT.isnan()).sum() * loss(prediction, truth).item()
        if observer:
            observer(batch, prediction, truth)
        before, started = started, time.perf_counter()
        spans.append(1e3 * (started - before) * windows.batch_size / len(truth))

    scores = errors.compute()
    if coverage:
        scores["coverage"] = coverage.compute()
    if loss:
        scores["loss"] = float(losses / scores["values"])
    steady = spans[1 + _WARM_UP :] or spans[1:]
    step_ms = round(statistics.median(steady), 3) if steady else None
    return Evaluation(scores, {"naive": naive.compute()}, step_ms)
