"""The channel-independent strategy."""

from collections.abc import Callable

from torch import Tensor

from varicast.batch import Batch
from varicast.models.base import Wrapper


class Independent(Wrapper):
    """Show `net` each variate as a window of its own, with the calendar of the whole window."""

    def transform(self, batch: Batch) -> tuple[Batch, Callable[[Tensor], Tensor]]:
        windows, _, variates = batch.past.shape
        shared = (field.repeat_interleave(variates, 0) for field in batch[1:])
        inputs = Batch(self.transform_targets(batch, batch.past), *shared)
        return inputs, lambda output: output[..., 0].unflatten(-2, (windows, variates)).mT

    def transform_targets(self, batch: Batch, values: Tensor) -> Tensor:
        return values.mT.flatten(0, 1)[..., None]  # [B * N, steps, 1]

    def estimate(self, rows: Tensor, ticks: Tensor) -> None:
        super().estimate(rows.T.reshape(-1, 1), ticks.repeat(rows.shape[1]))
