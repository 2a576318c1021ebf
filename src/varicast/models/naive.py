"""The naive forecast, which needs no training and which any model should beat."""

from torch import Tensor

from varicast.batch import Batch, DataShape
from varicast.models.base import Model


class Naive(Model):
    """Repeat the last value."""

    def __init__(self, shape: DataShape) -> None:
        super().__init__()
        self.pred_len = shape.pred_len

    def forward(self, batch: Batch) -> Tensor:
        return batch.past[:, -1:].expand(-1, self.pred_len, -1)
