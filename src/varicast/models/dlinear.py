"""DLinear: one linear map for the trend, and one for the seasonal part."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.convolution import Decomposition
from varicast.layers.linear import TimeLinear
from varicast.models.base import Model


class DLinear(Model):
    """Zeng et al., AAAI 2023."""

    def __init__(
        self,
        shape: DataShape,
        *,
        moving_avg: PositiveInt,
        individual: bool,
        start: Literal["mean", "random"],
    ) -> None:
        super().__init__()
        self.decompose = Decomposition(shape.seq_len, moving_avg)
        size = (shape.seq_len, shape.pred_len, shape.variates if individual else 1)
        self.seasonal, self.trend = TimeLinear(*size), TimeLinear(*size)
        if start == "mean":
            for part in (self.seasonal, self.trend):
                nn.init.constant_(part.weight, 1 / shape.seq_len)

    def forward(self, batch: Batch) -> Tensor:
        seasonal, trend = self.decompose(batch.past)
        return self.seasonal(seasonal) + self.trend(trend)
