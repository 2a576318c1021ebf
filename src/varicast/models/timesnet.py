"""TimesNet: 2-D convolutions over a series that is folded by its strongest periods."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.embedding import Embed
from varicast.layers.linear import TimeLinear
from varicast.layers.norm import InstanceNorm
from varicast.models.base import Model
from varicast.models.base.encoder_decoder import step_embedding
from varicast.models.base.options import Rate


class Inception(nn.Module):
    """The mean of square convolutions of width 1, 3, 5 and so on, which is one convolution."""

    def __init__(self, inputs: int, outputs: int, count: int) -> None:
        super().__init__()
        kernels = [
            torch.empty(outputs, inputs, 2 * half + 1, 2 * half + 1) for half in range(count)
        ]
        self.kernels = nn.ParameterList(nn.init.kaiming_normal_(k, mode="fan_out") for k in kernels)
        self.biases = nn.Parameter(torch.zeros(count, outputs))

    def forward(self) -> tuple[Tensor, Tensor]:
        """That convolution's weight and bias."""
        weight, *wider = self.kernels
        for kernel in wider:
            weight = kernel + F.pad(weight, (1, 1, 1, 1))
        return weight / len(self.kernels), self.biases.mean(0)


def _convolve(image: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Taps that could only ever meet the padding are cut off."""
    half = weight.shape[-1] // 2
    rows, columns = (min(half, size - 1) for size in image.shape[2:])
    cut = weight[:, :, half - rows : half + rows + 1, half - columns : half + columns + 1]
    return F.conv2d(image, cut, bias, padding=(rows, columns))


def _convolve_folded(
    tokens: Tensor, period: int, layers: Sequence[tuple[Tensor, Tensor]]
) -> Tensor:
    length = tokens.shape[1]
    image = F.pad(tokens, (0, 0, 0, -length % period)).unflatten(1, (-1, period))
    image = _convolve(F.gelu(_convolve(image.permute(0, 3, 1, 2), *layers[0])), *layers[1])
    return image.permute(0, 2, 3, 1).flatten(1, 2)[:, :length]


class TimesBlock(nn.Module):
    def __init__(self, d_model: int, d_ff: int, top_k: int, kernels: int) -> None:
        super().__init__()
        self.top_k = top_k
        self.widen = Inception(d_model, d_ff, kernels)
        self.narrow = Inception(d_ff, d_model, kernels)

    def forward(self, tokens: Tensor) -> Tensor:
        amplitude = torch.fft.rfft(tokens.mT.float().contiguous())[..., 1:].abs().mean(1)
        # The published code lets a whole batch choose in evaluation too, so that later windows
        # change a forecast.
        ranked = amplitude.mean(0, keepdim=True) if self.training else amplitude
        bins = ranked.topk(min(self.top_k, ranked.shape[1])).indices.expand(len(tokens), -1)
        shares = amplitude.gather(1, bins).softmax(-1).to(tokens.dtype)  # [B, k]
        periods = tokens.shape[1] // (bins + 1)

        layers, total = (self.widen(), self.narrow()), tokens.clone()
        for period in periods.unique().tolist():
            chosen = periods == period
            windows = slice(None) if self.training else chosen.any(1).nonzero()[:, 0]
            share = (shares * chosen).sum(1, dtype=shares.dtype)[windows, None, None]
            total[windows] += share * _convolve_folded(tokens[windows], period, layers)
        return total


class TimesNet(Model):
    """Wu et al., ICLR 2023."""

    shapes_follow_values = True
    not_exportable = "the sizes of its tensors depend on the data"
    mixes_windows = True  # the periods are chosen per batch

    def __init__(
        self,
        shape: DataShape,
        *,
        d_model: PositiveInt,
        d_ff: PositiveInt,
        e_layers: PositiveInt,
        top_k: PositiveInt,
        num_kernels: PositiveInt,
        dropout: Rate,
        embed: Embed,
    ) -> None:
        super().__init__()
        self.embed = step_embedding(shape, d_model, embed, dropout)(shape.seq_len)
        self.extend = TimeLinear(shape.seq_len, shape.seq_len + shape.pred_len)
        self.blocks = nn.ModuleList(
            TimesBlock(d_model, d_ff, top_k, num_kernels) for _ in range(e_layers)
        )
        self.norm = nn.LayerNorm(d_model)  # as published, one for all blocks
        self.head = nn.Linear(d_model, shape.variates)

    def forward(self, batch: Batch) -> Tensor:
        norm, past = InstanceNorm.fit_apply(batch.past)
        tokens = self.extend(self.embed(past, batch.past_calendar)).contiguous()  # [B, L + T, D]
        for block in self.blocks:
            tokens = self.norm(block(tokens))
        return norm.undo(self.head(tokens[:, past.shape[1] :]))
