"""The Non-stationary Transformer: attention is rescaled by each window's mean and deviation."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.blocks import Activation, Stack
from varicast.layers.convolution import CircularConv
from varicast.layers.embedding import Embed
from varicast.layers.kernels.exact import FullAttention
from varicast.layers.norm import InstanceNorm
from varicast.layers.parts import Parts
from varicast.models.base import Model
from varicast.models.base.encoder_decoder import EncoderDecoder, resolve_label_len, step_embedding
from varicast.models.base.options import LabelLen, Rate


class DestationaryAttention(FullAttention):
    """softmax((tau * QK + delta) / √d), with tau [B, 1] and delta [B, S]."""

    has_map = False

    def forward(  # type: ignore[override]
        self, queries: Tensor, keys: Tensor, values: Tensor, *, tau: Tensor, delta: Tensor
    ) -> Tensor:
        tau, delta = (x[:, None, None].to(queries.dtype) for x in (tau, delta))
        bias = None if self.attend.causal else delta * queries.shape[-1] ** -0.5
        return self.attend(queries * tau, keys, values, bias)


class Projector(nn.Module):
    """Reads the raw window [B, L, N] and one statistic [B, 1, N]."""

    def __init__(self, shape: DataShape, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.summarise = CircularConv(shape.seq_len, 1, padding=1, bias=False)  # across variates
        sizes = [2 * shape.variates, *widths]
        self.layers = nn.Sequential(
            *(layer for size in pairwise(sizes) for layer in (nn.Linear(*size), nn.ReLU())),
            nn.Linear(sizes[-1], outputs, bias=False),
        )

    def forward(self, past: Tensor, statistic: Tensor) -> Tensor:
        return self.layers(torch.cat([self.summarise(past.mT)[..., 0], statistic[:, 0]], 1))


class NonStationaryTransformer(Model):
    """Liu et al., NeurIPS 2022."""

    def __init__(
        self,
        shape: DataShape,
        *,
        d_model: PositiveInt,
        n_heads: PositiveInt,
        e_layers: PositiveInt,
        d_layers: PositiveInt,
        d_ff: PositiveInt,
        dropout: Rate,
        activation: Activation,
        projector_width: PositiveInt,
        projector_layers: PositiveInt,
        label_len: LabelLen,
        embed: Embed,
    ) -> None:
        super().__init__()
        parts = Parts(d_model, n_heads, d_ff, dropout, activation)
        encoder = Stack(
            parts.encoder_block(DestationaryAttention(dropout)) for _ in range(e_layers)
        )
        decoder = Stack(
            parts.decoder_block(
                DestationaryAttention(dropout, causal=True), DestationaryAttention(dropout)
            )
            for _ in range(d_layers)
        )
        embedding = step_embedding(shape, d_model, embed, dropout)
        label_len = resolve_label_len(shape, label_len)
        self.net = EncoderDecoder(shape, d_model, embedding, decoder, label_len, encoder)
        widths = [projector_width] * projector_layers
        self.log_tau = Projector(shape, widths, 1)
        self.delta = Projector(shape, widths, shape.seq_len)

    def forward(self, batch: Batch) -> Tensor:
        norm, past = InstanceNorm.fit_apply(batch.past)
        tau = self.log_tau(batch.past, norm.deviation).float().clamp(max=80).exp()
        delta = self.delta(batch.past, norm.mean)
        return norm.undo(self.net(batch._replace(past=past), tau=tau, delta=delta))
