"""An encoder-decoder whose decoder is fed learned queries."""

import copy

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.attention import CrossAttention, SelfAttention, init_as_torch
from varicast.layers.blocks import Activation, Block, Stack
from varicast.layers.embedding import sinusoids
from varicast.layers.kernels.exact import FullAttention
from varicast.layers.parts import Parts
from varicast.models.base import Model
from varicast.models.base.options import Rate


def _stock_stack(block: Block, depth: int) -> Stack:
    """Initialise as `nn.Transformer`'s encoder and decoder do, with every layer a copy."""
    for layer in block.modules():
        if isinstance(layer, SelfAttention | CrossAttention):
            init_as_torch(layer)
    return Stack(copy.deepcopy(block) for _ in range(depth))


class QueryTransformer(Model):
    """One learned query per forecast step reads the encoded look-back. Only targets come out."""

    positions: Tensor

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
    ) -> None:
        super().__init__()
        parts = Parts(d_model, n_heads, d_ff, dropout, activation)
        self.embed = nn.Linear(shape.variates, d_model)
        self.register_buffer("positions", sinusoids(shape.seq_len, d_model), persistent=False)
        self.encoder = _stock_stack(parts.encoder_block(FullAttention(dropout)), e_layers)
        self.queries = nn.Parameter(torch.randn(shape.pred_len, d_model))
        block = parts.decoder_block(FullAttention(dropout), FullAttention(dropout))
        self.decoder = _stock_stack(block, d_layers)
        self.head = nn.Linear(d_model, len(shape.targets) if shape.targets else shape.variates)

    def forward(self, batch: Batch) -> Tensor:
        tokens = self.embed(batch.past)
        memory = self.encoder(tokens + self.positions.to(tokens.dtype))  # [B, L, D]
        queries = self.queries.to(tokens.dtype).repeat(memory.shape[0], 1, 1)  # [B, T, D]
        return self.head(self.decoder(queries, memory))
