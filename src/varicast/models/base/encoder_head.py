"""The base of the LSTM and the TCN: encode the look-back as one vector, then a linear head."""

from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.norm import InstanceNorm
from varicast.models.base import Model


class EncoderWithHead(Model):
    """`encoder` maps a normalised window [B, L, N] to [B, D]."""

    def __init__(self, shape: DataShape, encoder: nn.Module, d_model: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = nn.Linear(d_model, shape.variates * shape.pred_len)

    def forward(self, batch: Batch) -> Tensor:
        norm, past = InstanceNorm.fit_apply(batch.past)
        return norm.undo(self.head(self.encoder(past)).unflatten(1, (past.shape[2], -1)).mT)
