"""FEDformer: random Fourier modes replace attention. Further axes: M modes, d a head's width."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import DataShape
from varicast.layers.attention import head_shape
from varicast.layers.blocks import Activation
from varicast.layers.embedding import Embed
from varicast.layers.parts import Parts
from varicast.models.base.decomposing import DecomposingTransformer, Mixers
from varicast.models.base.encoder_decoder import resolve_label_len, step_embedding
from varicast.models.base.options import LabelLen, Rate


class Modes(nn.Module):
    """A random set of frequency bins, which is saved with the weights."""

    bins: Tensor

    def __init__(self, length: int, count: int, heads: tuple[int, int]) -> None:
        super().__init__()
        self.length, self.heads = length, heads
        self.register_buffer("bins", torch.randperm(max(1, length // 2))[:count].sort().values)

    def forward(self, tokens: Tensor) -> Tensor:
        """[B, L, D] to the complex [B, H, d, M]."""
        spectrum = torch.fft.rfft(tokens.mT.float().contiguous())
        return spectrum.index_select(-1, self.bins).unflatten(1, self.heads)


class WeightedModes(Modes):
    """With a complex matrix for each bin and head."""

    def __init__(self, length: int, count: int, heads: tuple[int, int]) -> None:
        super().__init__(length, count, heads)
        n_heads, width = heads
        size = (len(self.bins), n_heads, width, width, 2)
        self.weight = nn.Parameter(torch.rand(size) / (n_heads * width) ** 2)

    def restore(self, spectrum: Tensor, *, to_own_bins: bool) -> Tensor:
        """Weigh [B, H, d, M] and go back to [B, L, D]."""
        weighed = spectrum.permute(3, 1, 0, 2).contiguous() @ torch.view_as_complex(self.weight)
        weighed = weighed.permute(2, 1, 3, 0)
        if to_own_bins:
            empty = weighed.new_zeros(*weighed.shape[:-1], self.length // 2 + 1)
            weighed = empty.index_copy(-1, self.bins, weighed)
        # As published, time and channels are not swapped back first, which scrambles them.
        return torch.fft.irfft(weighed, self.length).reshape(len(spectrum), self.length, -1)


class FourierBlock(nn.Module):
    def __init__(self, d_model: int, modes: WeightedModes) -> None:
        super().__init__()
        self.modes = modes
        self.project, self.merge = nn.Linear(d_model, d_model), nn.Linear(d_model, d_model)

    def forward(self, tokens: Tensor) -> Tensor:
        # As published, the chosen bins come out as the lowest ones.
        return self.merge(self.modes.restore(self.modes(self.project(tokens)), to_own_bins=False))


class FourierCrossAttention(nn.Module):
    def __init__(self, d_model: int, modes: WeightedModes, key_modes: Modes) -> None:
        super().__init__()
        self.modes, self.key_modes, self.scale = modes, key_modes, d_model**-2
        self.project, self.project_memory, self.merge = (
            nn.Linear(d_model, d_model) for _ in range(3)
        )

    def forward(self, tokens: Tensor, memory: Tensor) -> Tensor:
        queries = self.modes(self.project(tokens))
        keys = self.key_modes(self.project_memory(memory))  # also the values
        scores = torch.view_as_complex(torch.view_as_real(keys.mT @ queries).tanh())
        return self.merge(self.modes.restore(keys @ scores * self.scale, to_own_bins=True))


def fedformer(
    shape: DataShape,
    *,
    d_model: PositiveInt,
    n_heads: PositiveInt,
    e_layers: PositiveInt,
    d_layers: PositiveInt,
    d_ff: PositiveInt,
    dropout: Rate,
    activation: Activation,
    modes: PositiveInt,
    moving_avg: PositiveInt,
    label_len: LabelLen,
    embed: Embed,
) -> nn.Module:
    """Zhou et al., ICML 2022. As published, the layers of a kind share their modes and weights."""
    label_len, heads = resolve_label_len(shape, label_len), head_shape(d_model, n_heads)
    encoder = WeightedModes(shape.seq_len, modes, heads)
    decoder, queries = (WeightedModes(label_len + shape.pred_len, modes, heads) for _ in range(2))
    keys = Modes(shape.seq_len, modes, heads)
    mixers = Mixers(
        lambda: FourierBlock(d_model, encoder),
        lambda: FourierBlock(d_model, decoder),
        lambda: FourierCrossAttention(d_model, queries, keys),
    )
    return DecomposingTransformer(
        shape,
        Parts(d_model, n_heads, d_ff, dropout, activation),
        mixers,
        step_embedding(shape, d_model, embed, dropout),
        label_len=label_len,
        moving_avg=moving_avg,
        e_layers=e_layers,
        d_layers=d_layers,
    )
