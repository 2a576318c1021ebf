"""Time a run's steps."""

import statistics
import time
from collections import deque
from typing import Any

from pytorch_lightning import Callback

_WARM_UP = 5


class StepClock(Callback):
    """From the end of one batch to the end of the next, so a device's queue cannot hide work."""

    def __init__(self) -> None:
        self._spans: dict[str, deque[float]] = {s: deque(maxlen=1000) for s in ("train", "test")}
        self._last = 0.0

    def _tick(self, stage: str, index: int, share: float) -> None:
        now = time.perf_counter()
        if index and self._last:
            self._spans[stage].append(1e3 * (now - self._last) / share)
        self._last = now

    def on_train_batch_end(self, *arguments: Any, **_: Any) -> None:
        self._tick("train", arguments[4], 1)

    def on_test_batch_end(self, *arguments: Any, **_: Any) -> None:
        trainer, module, _outputs, (_batch, truth), index = arguments[:5]
        if len(truth):  # scored batches have a size of their own
            self._tick("test", index, len(truth) * trainer.world_size / module.settings.batch_size)

    def milliseconds(self) -> dict[str, float | None]:
        """The median per `batch_size` windows, or None for a stage of a single batch."""
        steady = {stage: list(spans)[_WARM_UP:] or spans for stage, spans in self._spans.items()}
        return {stage: round(statistics.median(x), 3) if x else None for stage, x in steady.items()}
