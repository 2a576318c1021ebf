"""The encoder-decoder of Autoformer and FEDformer, with series decomposition in every layer."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.blocks import FeedForward, Residual
from varicast.layers.convolution import CircularConv, Decomposition
from varicast.layers.embedding import StepEmbedding
from varicast.layers.parts import Parts
from varicast.layers.precision import in_fp32
from varicast.models.base import Model
from varicast.models.base.encoder_decoder import decoder_inputs


class Mixers(NamedTuple):
    """Builders of the layers that replace self-attention and cross-attention."""

    encoder: Callable[[], nn.Module]
    decoder: Callable[[], nn.Module]
    cross: Callable[[], nn.Module]


class SeasonalNorm(nn.LayerNorm):
    """LayerNorm, minus the mean over time."""

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = super().forward(tokens)
        return tokens - tokens.mean(1, keepdim=True)


class DecoderBlock(nn.Module):
    """Returns the seasonal tokens, and what their trends add to the forecast."""

    def __init__(self, mix: Residual, read: Residual, transform: Residual, head: nn.Module) -> None:
        super().__init__()
        self.mix, self.read, self.transform, self.head = mix, read, transform, head

    def forward(self, tokens: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        tokens, first = self.mix(tokens)
        tokens, second = self.read(tokens, memory)
        tokens, third = self.transform(tokens)
        return tokens, self.head(first + second + third)


class DecomposingTransformer(Model):
    """The encoder keeps seasonal parts alone. The decoder also sums the trends that it removes."""

    def __init__(
        self,
        shape: DataShape,
        parts: Parts,
        mixers: Mixers,
        embedding: Callable[[int], StepEmbedding],
        *,
        label_len: int,
        moving_avg: int,
        e_layers: int,
        d_layers: int,
    ) -> None:
        super().__init__()
        d_model, length = parts.d_model, label_len + shape.pred_len
        self.label_len = label_len
        self.decompose = Decomposition(shape.seq_len, moving_avg)
        decompose_decoder = Decomposition(length, moving_avg)

        def stages(decompose: Decomposition, *mixing: nn.Module) -> list[Residual]:
            last = FeedForward(d_model, parts.d_ff, parts.dropout, parts.activation, bias=False)
            return [Residual(branch, decompose, parts.dropout) for branch in (*mixing, last)]

        def decoder_block() -> DecoderBlock:
            mix, read, transform = stages(decompose_decoder, mixers.decoder(), mixers.cross())
            head = CircularConv(d_model, shape.variates, padding=1, bias=False)
            return DecoderBlock(mix, read, transform, head)

        self.embed_past, self.embed = embedding(shape.seq_len), embedding(length)
        self.encoder = nn.ModuleList(
            stage for _ in range(e_layers) for stage in stages(self.decompose, mixers.encoder())
        )
        self.norm_memory = SeasonalNorm(d_model)
        self.decoder = nn.ModuleList(decoder_block() for _ in range(d_layers))
        self.norm = SeasonalNorm(d_model)
        self.head = nn.Linear(d_model, shape.variates)

    def forward(self, batch: Batch) -> Tensor:
        memory = self.embed_past(batch.past, batch.past_calendar)
        for stage in self.encoder:
            memory, _ = stage(memory)
        memory = self.norm_memory(memory)
        with in_fp32(batch.past.device):
            seasonal, _ = self.decompose(batch.past)
        values, calendar = decoder_inputs(seasonal, batch, self.label_len)
        tokens = self.embed(values, calendar)  # [B, label_len + T, D]
        # Of the trend stream only the horizon is ever read, and that starts at the mean.
        trend = batch.past.mean(1, keepdim=True)
        for block in self.decoder:
            tokens, change = block(tokens, memory)
            trend = trend + change[:, self.label_len :]
        return trend + self.head(self.norm(tokens)[:, self.label_len :])
