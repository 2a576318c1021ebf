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
        self._spans: deque[float] = deque(maxlen=1000)
        self._last = 0.0

    def on_train_batch_end(self, *arguments: Any, **_: Any) -> None:
        now = time.perf_counter()
        if arguments[4] and self._last:  # an epoch's first batch follows a validation
            self._spans.append(1e3 * (now - self._last))
        self._last = now

    def milliseconds(self) -> float | None:
        """The median, or None where every epoch was a single batch."""
        steady = list(self._spans)[_WARM_UP:] or self._spans
        return round(statistics.median(steady), 3) if steady else None
