"""The inverted Transformer."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.attention import FullAttention, SelfAttention
from varicast.layers.blocks import Activation, EncoderBlock, FeedForward, Residual
from varicast.layers.dropout import Dropout
from varicast.layers.linear import Linear
from varicast.layers.norm import InstanceNorm
from varicast.models.options import Rate


class InvertedTransformer(nn.Module):
    """Forecast by attending across variates (Liu et al., ICLR 2024, arXiv:2310.06625).

    The whole look-back of each variate and of each calendar feature is one token. No parameter
    depends on their number, so a trained model takes any number of variates.
    """

    def __init__(
        self,
        shape: DataShape,
        *,
        d_model: PositiveInt,
        n_heads: PositiveInt,
        e_layers: PositiveInt,
        d_ff: PositiveInt,
        dropout: Rate,
        activation: Activation,
        use_norm: bool,
    ) -> None:
        super().__init__()

        def residual(branch: nn.Module) -> Residual:
            return Residual(branch, nn.LayerNorm(d_model), dropout)

        self.use_norm = use_norm
        self.embed = nn.Sequential(Linear(shape.seq_len, d_model), Dropout(dropout))
        self.blocks = nn.ModuleList(
            EncoderBlock(
                residual(SelfAttention(d_model, n_heads, FullAttention(dropout))),
                residual(FeedForward(d_model, d_ff, dropout, activation)),
            )
            for _ in range(e_layers)
        )
        self.head = nn.Sequential(nn.LayerNorm(d_model), Linear(d_model, shape.pred_len))

    def forward(self, batch: Batch) -> Tensor:
        norm, past = InstanceNorm.fit_apply(batch.past) if self.use_norm else (None, batch.past)
        # Variates have no order, so the tokens get no position encoding.
        tokens = self.embed(torch.cat([past.mT, batch.past_calendar.mT], 1))  # [B, N + C, D]
        *inner, last = self.blocks
        for block in inner:
            tokens = block(tokens)
        # Nothing is forecast from the calendar tokens.
        forecast = self.head(last(tokens, keep=past.shape[-1])).mT  # [B, T, N]
        return forecast if norm is None else norm.undo(forecast)
