"""iTransformer, the inverted Transformer. `transformer.transformer` builds it from a config."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.ablations import BlockAblation
from varicast.layers.attention import Kernel
from varicast.layers.blocks import Stack
from varicast.layers.parts import Parts
from varicast.layers.static import StaticEmbedding
from varicast.models.base import Model


class InvertedTransformer(Model):
    """Forecast by attending across variates (Liu et al., ICLR 2024, arXiv:2310.06625).

    The whole look-back of each variate and of each calendar feature is one token. No parameter
    depends on their number, so a trained model takes any number of variates. A covariate that
    is known in advance is a token too, made from its look-back and its horizon.
    """

    uses_covariates = uses_static = True
    tokens_are_variates = True

    def __init__(
        self,
        shape: DataShape,
        parts: Parts,
        kernel: Callable[[], Kernel],
        e_layers: int,
        ablation: BlockAblation,
    ) -> None:
        super().__init__()
        tokens = shape.variates + len(shape.calendar) + shape.covariates

        self.embed = nn.Sequential(
            nn.Linear(shape.seq_len, parts.d_model), nn.Dropout(parts.dropout)
        )
        self.blocks = Stack(ablation.block(parts, kernel, tokens) for _ in range(e_layers))
        self.head = nn.Sequential(
            nn.LayerNorm(parts.d_model), nn.Linear(parts.d_model, shape.pred_len)
        )
        if shape.covariates:
            embed = nn.Linear(shape.seq_len + shape.pred_len, parts.d_model)
            self.embed_known = nn.Sequential(embed, nn.Dropout(parts.dropout))
        self._ends_per_token = ablation.ends_per_token
        self.embed_static = StaticEmbedding(shape.static, parts.d_model) if shape.static else None

    def forward(self, batch: Batch) -> Tensor:
        # Variates have no order, so the tokens get no position encoding.
        tokens = self.embed(torch.cat([batch.past.mT, batch.past_calendar.mT], 1))  # [B, N + C, D]
        if self.embed_static:
            tokens = tokens + self.embed_static(batch.static).to(tokens.dtype)
        if batch.covariates.shape[-1]:
            tokens = torch.cat([tokens, self.embed_known(batch.covariates.mT)], 1)
        # Nothing is forecast from the other tokens, so they are dropped as early as possible.
        variates = slice(batch.past.shape[-1])
        if self._ends_per_token:
            return self.head(self.blocks(tokens, keep=variates)).mT
        return self.head(self.blocks(tokens)[:, variates]).mT
