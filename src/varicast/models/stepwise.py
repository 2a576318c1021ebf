"""The Transformers whose tokens are time steps."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.blocks import Stack
from varicast.layers.embedding import StepEmbedding
from varicast.layers.linear import Linear


class StepDecoder(nn.Module):
    """Forecast in one pass from the last `known` steps, followed by zeros with their true dates.

    With an encoder this is the Transformer of Zhou et al. (AAAI 2021). Without one, and with the
    whole look-back known, it is the forecasting form of Reformer.
    """

    def __init__(
        self,
        shape: DataShape,
        d_model: int,
        embedding: Callable[[int], StepEmbedding],
        blocks: Stack,
        known: int,
        encoder: Stack | None = None,
    ) -> None:
        super().__init__()
        if known > shape.seq_len:
            raise ValueError(
                f"model.label_len={known} is longer than seq_len={shape.seq_len}. Lower it."
            )
        self.first_known = shape.seq_len - known
        self.pred_len = shape.pred_len
        self.encoder = None
        if encoder is not None:
            self.embed_past = embedding(shape.seq_len)
            self.encoder = nn.Sequential(encoder, nn.LayerNorm(d_model))
        self.embed = embedding(known + shape.pred_len)
        self.blocks = blocks
        self.head = nn.Sequential(nn.LayerNorm(d_model), Linear(d_model, shape.variates))

    def forward(self, batch: Batch) -> Tensor:
        memory = []
        if self.encoder is not None:
            memory.append(self.encoder(self.embed_past(batch.past, batch.past_calendar)))
        values = F.pad(batch.past[:, self.first_known :], (0, 0, 0, self.pred_len))
        calendar = torch.cat([batch.past_calendar[:, self.first_known :], batch.future_calendar], 1)
        tokens = self.embed(values, calendar)  # [B, known + T, D]
        return self.head(self.blocks(tokens, *memory, keep=slice(-self.pred_len, None)))
