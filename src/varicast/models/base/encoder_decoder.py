"""The encoder-decoder of the Transformers whose tokens are time steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.blocks import Stack
from varicast.layers.embedding import Embed, StepEmbedding
from varicast.models.base import Model
from varicast.models.base.options import LabelLen


def step_embedding(
    shape: DataShape, d_model: int, embed: Embed, dropout: float
) -> Callable[[int | None], StepEmbedding]:
    """A function that builds the embedding for a sequence of a given length."""
    sizes = {"variates": shape.variates, "calendar": len(shape.calendar), "d_model": d_model}
    return partial(StepEmbedding, **sizes, embed=embed, dropout=dropout)


def resolve_label_len(shape: DataShape, label_len: LabelLen) -> int:
    """The number of look-back steps that a decoder is fed."""
    if label_len == "auto":
        return min(48, shape.seq_len // 2)
    if label_len > shape.seq_len:
        raise ValueError(
            f"model.label_len={label_len} is longer than seq_len={shape.seq_len}. Lower it."
        )
    return label_len


def decoder_inputs(past: Tensor, batch: Batch, label_len: int) -> tuple[Tensor, Tensor]:
    """The last `label_len` steps of `past` followed by zeros, and the true calendar of both."""
    first, future = past.shape[1] - label_len, batch.future_calendar
    values = F.pad(past[:, first:], (0, 0, 0, future.shape[1]))
    return values, torch.cat([batch.past_calendar[:, first:], future], 1)


class EncoderDecoder(Model):
    """Forecast in one pass from the last `label_len` steps, followed by zeros.

    With an encoder this is the Transformer of Zhou et al. (AAAI 2021). Without one, and with the
    whole look-back as input, it is the forecasting form of Reformer.
    """

    def __init__(
        self,
        shape: DataShape,
        d_model: int,
        embedding: Callable[[int], StepEmbedding],
        blocks: Stack,
        label_len: int,
        encoder: Stack | None = None,
    ) -> None:
        super().__init__()
        self.label_len = label_len
        self.pred_len = shape.pred_len
        self.encoder = encoder
        if encoder is not None:
            self.embed_past = embedding(shape.seq_len)
            self.norm_memory = nn.LayerNorm(d_model)
        self.embed = embedding(label_len + shape.pred_len)
        self.blocks = blocks
        self.head = nn.Sequential(nn.LayerNorm(d_model), nn.Linear(d_model, shape.variates))

    def forward(self, batch: Batch, **kernel_args: Any) -> Tensor:
        memory = []
        if self.encoder is not None:
            past = self.embed_past(batch.past, batch.past_calendar)
            memory.append(self.norm_memory(self.encoder(past, **kernel_args)))
        values, calendar = decoder_inputs(batch.past, batch, self.label_len)
        tokens = self.embed(values, calendar)  # [B, label_len + T, D]
        horizon = slice(-self.pred_len, None)
        return self.head(self.blocks(tokens, *memory, keep=horizon, **kernel_args))
