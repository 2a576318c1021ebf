"""RLinear: one linear map within reversible instance normalisation (RevIN)."""

from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.linear import TimeLinear
from varicast.layers.norm import AffineInstanceNorm
from varicast.models.base import Model
from varicast.models.base.options import Rate


class RLinear(Model):
    """Li et al., Revisiting Long-term Time Series Forecasting, 2023."""

    def __init__(self, shape: DataShape, *, dropout: Rate, individual: bool) -> None:
        super().__init__()
        self.norm = AffineInstanceNorm(shape.variates)
        self.dropout = nn.Dropout(dropout)
        self.head = TimeLinear(shape.seq_len, shape.pred_len, shape.variates if individual else 1)

    def forward(self, batch: Batch) -> Tensor:
        norm, past = self.norm(batch.past)
        return norm.undo(self.head(self.dropout(past.mT).mT))
