"""A temporal convolutional network: causal, with dilations 1, 2, 4 and so on."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from varicast.batch import DataShape
from varicast.models.base.encoder_head import EncoderWithHead
from varicast.models.base.options import Rate


class Level(nn.Module):
    """A residual block of two causal convolutions, which returns every second step up to the last.

    Only the last step is read in the end, and a dilation of 2 skips the others on the way to it.
    So dropping them is the dilation, at half the cost for each level.
    """

    def __init__(self, inputs: int, d_model: int, kernel: int, dropout: float) -> None:
        super().__init__()
        self.kernel = kernel
        self.first = nn.Linear(kernel * inputs, d_model)
        self.second = nn.Linear(kernel * d_model, d_model)
        self.skip = nn.Linear(inputs, d_model) if inputs != d_model else nn.Identity()
        self.dropout = nn.Dropout(dropout)

    def _convolve(self, layer: nn.Linear, x: Tensor, steps: slice) -> Tensor:
        padded, length = F.pad(x, (0, 0, self.kernel - 1, 0)), x.shape[1]
        taps = [padded[:, tap : tap + length][:, steps] for tap in range(self.kernel)]
        return self.dropout(layer(torch.cat(taps, -1)).relu())

    def forward(self, x: Tensor) -> Tensor:
        kept = slice((x.shape[1] - 1) % 2, None, 2)
        change = self._convolve(self.second, self._convolve(self.first, x, slice(None)), kept)
        return (self.skip(x[:, kept]) + change).relu()


class Levels(nn.Sequential):
    def forward(self, past: Tensor) -> Tensor:
        return super().forward(past.contiguous())[:, -1]


def tcn(
    shape: DataShape,
    *,
    d_model: PositiveInt,
    kernel_size: Annotated[int, Field(ge=2)],
    dropout: Rate,
) -> nn.Module:
    """Bai et al. 2018, with as many levels as it takes to see the whole look-back."""
    levels = Levels(Level(shape.variates, d_model, kernel_size, dropout))
    while 1 + 2 * (kernel_size - 1) * (2 ** len(levels) - 1) < shape.seq_len:
        levels.append(Level(d_model, d_model, kernel_size, dropout))
    return EncoderWithHead(shape, levels, d_model)
