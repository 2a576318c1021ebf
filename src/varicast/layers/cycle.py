"""A learned cycle, as in CycleNet and TQNet."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.seasons import over_window

CycleLength = PositiveInt | Literal["auto"]


class LearnedCycle(nn.Module):
    """One cycle for each variate, which starts at zero. `auto` is the data's period."""

    def __init__(self, shape: DataShape, length: CycleLength) -> None:
        super().__init__()
        length = shape.period if length == "auto" else length
        self.table = nn.Parameter(torch.zeros(shape.variates, length))

    def forward(self, batch: Batch, steps: int) -> Tensor:
        """[B, N, steps], from each window's first past step on."""
        return over_window(self.table, batch.tick - batch.past.shape[1], steps)
