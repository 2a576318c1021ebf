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
        self._seconds: dict[str, deque[float]] = {
            stage: deque(maxlen=1000) for stage in ("train", "test")
        }
        self._last = 0.0

    def _tick(self, stage: str, index: int) -> None:
        now = time.perf_counter()
        if index and self._last:
            self._seconds[stage].append(now - self._last)
        self._last = now

    def on_train_batch_end(self, *arguments: Any, **_: Any) -> None:
        self._tick("train", arguments[4])

    def on_test_batch_end(self, *arguments: Any, **_: Any) -> None:
        self._tick("test", arguments[4])

    def milliseconds(self) -> dict[str, float | None]:
        """The median per batch, or None for a stage of fewer than two."""
        return {
            stage: round(1e3 * statistics.median(list(spans)[_WARM_UP:] or spans), 3)
            if spans
            else None
            for stage, spans in self._seconds.items()
        }
