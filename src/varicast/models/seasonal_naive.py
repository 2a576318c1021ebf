"""The seasonal naive forecast, which needs no training."""

import torch
from torch import Tensor

from varicast.batch import Batch, DataShape
from varicast.models.base import Model


class SeasonalNaive(Model):
    """Repeat the last seasonal cycle."""

    rows: Tensor

    def __init__(self, shape: DataShape) -> None:
        super().__init__()
        if shape.period > shape.seq_len:
            raise ValueError(
                f"seq_len={shape.seq_len} does not hold one season of {shape.period} rows. "
                f"Set seq_len={shape.period} or more, or a shorter dataset.period."
            )
        rows = shape.seq_len - shape.period + torch.arange(shape.pred_len) % shape.period
        self.register_buffer("rows", rows, persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        return batch.past[:, self.rows]
