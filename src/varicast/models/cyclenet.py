"""CycleNet: forecast what is left after subtracting a learned cycle."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.cycle import CycleLength, LearnedCycle
from varicast.layers.norm import InstanceNorm
from varicast.models.base import Model


class CycleNet(Model):
    """Lin et al., NeurIPS 2024. The variates share the map from past to future."""

    def __init__(
        self,
        shape: DataShape,
        *,
        form: Literal["mlp", "linear"],
        cycle: CycleLength,
        d_model: PositiveInt | None,
        use_norm: bool,
    ) -> None:
        super().__init__()
        self.lengths, self.use_norm = [shape.seq_len, shape.pred_len], use_norm
        self.cycle = LearnedCycle(shape, cycle)
        self.head = (
            nn.Sequential(
                nn.Linear(shape.seq_len, d_model), nn.ReLU(), nn.Linear(d_model, shape.pred_len)
            )
            if form == "mlp" and d_model
            else nn.Linear(shape.seq_len, shape.pred_len)
        )

    def forward(self, batch: Batch) -> Tensor:
        norm, past = None, batch.past
        if self.use_norm:
            norm, past = InstanceNorm.fit_apply(past, unbiased=True)  # as published
        before, after = self.cycle(batch, sum(self.lengths)).split(self.lengths, -1)
        forecast = (self.head(past.mT - before) + after).mT
        return forecast if norm is None else norm.undo(forecast)
