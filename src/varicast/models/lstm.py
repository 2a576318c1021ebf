"""A stacked LSTM."""

from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import DataShape
from varicast.layers.recurrent import AutocastSafeLSTM
from varicast.models.base.encoder_head import EncoderWithHead
from varicast.models.base.options import Rate


class LastState(nn.Module):
    """Maps [B, L, N] to the top layer's last hidden state, [B, D]."""

    def __init__(self, recurrent: nn.LSTM) -> None:
        super().__init__()
        self.recurrent = recurrent

    def forward(self, past: Tensor) -> Tensor:
        return self.recurrent(past.transpose(0, 1).contiguous())[0][-1]


def lstm(
    shape: DataShape, *, d_model: PositiveInt, e_layers: PositiveInt, dropout: Rate
) -> nn.Module:
    """Hochreiter and Schmidhuber 1997. `dropout` acts between layers."""
    recurrent = AutocastSafeLSTM(
        shape.variates, d_model, e_layers, dropout=dropout * (e_layers > 1)
    )
    return EncoderWithHead(shape, LastState(recurrent), d_model)
