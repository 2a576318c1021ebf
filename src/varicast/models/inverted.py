"""The inverted Transformer and its ablations."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.attention import Kernel, SelfAttention
from varicast.layers.blocks import Block, FeedForward, Stack
from varicast.layers.kernels.exact import FullAttention
from varicast.layers.parts import Parts
from varicast.models.base import Model

Ablation = Literal[
    "baseline",
    "replace_temporal_attn",
    "replace_variate_ffn",
    "replace_both_ffn",
    "wo_variate_attn",
    "wo_temporal_ffn",
]

# What fills a block's variate slot and its temporal slot.
_SLOTS: dict[Ablation, tuple[str | None, str | None]] = {
    "baseline": ("attention", "ffn"),
    "replace_temporal_attn": ("attention", "transposed attention"),
    "replace_variate_ffn": ("transposed ffn", "transposed attention"),
    "replace_both_ffn": ("transposed ffn", "ffn"),
    "wo_variate_attn": (None, "ffn"),
    "wo_temporal_ffn": ("attention", None),
}


class Transposed(nn.Module):
    """Apply `layer` to the D rows of each transposed window, which ties it to M tokens."""

    def __init__(self, layer: nn.Module, tokens: int) -> None:
        super().__init__()
        self.layer = layer
        self.tokens = tokens

    def forward(self, tokens: Tensor) -> Tensor:
        if tokens.shape[1] != self.tokens:
            raise ValueError(
                f"This ablation takes only the number of variates that it was built for: "
                f"{self.tokens} tokens, not {tokens.shape[1]}."
            )
        return self.layer(tokens.mT.contiguous()).mT.contiguous()


class InvertedTransformer(Model):
    """Forecast by attending across variates (Liu et al., ICLR 2024, arXiv:2310.06625).

    The whole look-back of each variate and of each calendar feature is one token. No parameter
    depends on their number, so a trained model takes any number of variates. A covariate that
    is known in advance is a token too, made from its look-back and its horizon.
    """

    uses_covariates = True
    tokens_are_variates = True

    def __init__(
        self,
        shape: DataShape,
        parts: Parts,
        kernel: Callable[[], Kernel],
        e_layers: int,
        ablation: Ablation,
    ) -> None:
        super().__init__()
        tokens = shape.variates + len(shape.calendar) + shape.covariates

        def fill(slot: str | None) -> nn.Module:
            layer: nn.Module
            match slot:
                case None:
                    return nn.Identity()
                case "attention":
                    return parts.attention(kernel())
                case "ffn":
                    return parts.feed_forward()
                case "transposed ffn":
                    layer = FeedForward(tokens, parts.d_ff, parts.dropout, parts.activation)
                case _:
                    width = parts.n_heads * -(-tokens // parts.n_heads)
                    full = FullAttention(parts.dropout)
                    layer = SelfAttention(tokens, parts.n_heads, full, width=width)
            return parts.residual(Transposed(layer, tokens))

        variate, temporal = _SLOTS[ablation]
        self.embed = nn.Sequential(
            nn.Linear(shape.seq_len, parts.d_model), nn.Dropout(parts.dropout)
        )
        self.blocks = Stack(Block(fill(variate), fill(temporal)) for _ in range(e_layers))
        self.head = nn.Sequential(
            nn.LayerNorm(parts.d_model), nn.Linear(parts.d_model, shape.pred_len)
        )
        if shape.covariates:
            known = nn.Linear(shape.seq_len + shape.pred_len, parts.d_model)
            self.embed_known = nn.Sequential(known, nn.Dropout(parts.dropout))
        self._ends_per_token = temporal != "transposed attention"

    def forward(self, batch: Batch) -> Tensor:
        # Variates have no order, so the tokens get no position encoding.
        tokens = self.embed(torch.cat([batch.past.mT, batch.past_calendar.mT], 1))  # [B, N + C, D]
        if batch.covariates.shape[-1]:
            tokens = torch.cat([tokens, self.embed_known(batch.covariates.mT)], 1)
        # Nothing is forecast from the other tokens, so they go as early as they can.
        variates = slice(batch.past.shape[-1])
        if self._ends_per_token:
            return self.head(self.blocks(tokens, keep=variates)).mT
        return self.head(self.blocks(tokens)[:, variates]).mT
