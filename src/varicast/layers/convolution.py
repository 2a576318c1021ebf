"""Operations along the time axis of [B, L, channels]."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from varicast.layers.linear import LinearMap
from varicast.layers.norm import TokenBatchNorm


class CircularConv(nn.Linear):
    """A circular convolution of width 3, as one product with each step and its neighbours."""

    def __init__(self, inputs: int, outputs: int, *, padding: int, bias: bool) -> None:
        super().__init__(3 * inputs, outputs, bias=bias)
        self.padding = padding
        self.product = LinearMap()

    def forward(self, x: Tensor) -> Tensor:
        length = x.shape[1]
        rows = torch.arange(-self.padding, length + self.padding, device=x.device) % length
        padded = x.index_select(1, rows)
        taps = torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], -1)
        return self.product(taps, self.weight, self.bias)


class Distil(nn.Sequential):
    """Informer's step between blocks: L tokens become (L + 1) // 2 + 1."""

    def __init__(self, d_model: int) -> None:
        # As published, the padding is one more than the width needs.
        convolution = CircularConv(d_model, d_model, padding=2, bias=True)
        super().__init__(convolution, TokenBatchNorm(d_model), nn.ELU())

    def forward(self, tokens: Tensor) -> Tensor:
        image = super().forward(tokens)[:, :, None].permute(0, 3, 1, 2)  # channels last: no copy
        return F.max_pool2d(image, (3, 1), (2, 1), (1, 0))[..., 0].mT


def moving_average(x: Tensor, width: int) -> Tensor:
    """The centred mean of `width` steps, with the edge values repeated."""
    padded = F.pad(x.mT, (width // 2, (width - 1) // 2), mode="replicate")
    return padded.unfold(-1, width, 1).mean(-1).mT


class Decomposition(nn.Module):
    """Split [B, L, channels] or [L, channels] into a seasonal part and the moving average."""

    average: Tensor

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        # As a matrix, it is far quicker than pooling, above all in the gradient.
        average = moving_average(torch.eye(length)[None], width)[0].contiguous()
        self.register_buffer("average", average, persistent=False)
        self.product = LinearMap()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if x.ndim == 2:
            trend = self.product(self.average, x.T)
        elif x.is_contiguous():
            trend = torch.bmm(self.average.to(x.dtype).expand(x.shape[0], -1, -1), x)
        else:
            trend = self.product(x.mT, self.average).mT
        return x - trend, trend


def patches(x: Tensor, length: int, stride: int, padding: int) -> Tensor:
    """[B, N, patches, length], cut after repeating the last step `padding` times."""
    return F.pad(x.mT, (0, padding), mode="replicate").unfold(-1, length, stride)
