"""PatchTST: a Transformer over the patches of each variate. Further axes: P patches."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.attention import Kernel, SelfAttention
from varicast.layers.blocks import Activation, Block, Stack
from varicast.layers.convolution import patches
from varicast.layers.embedding import sinusoids
from varicast.layers.kernels.exact import FullAttention, SoftmaxProduct
from varicast.layers.norm import InstanceNorm, TokenBatchNorm
from varicast.layers.parts import Parts
from varicast.models.base import Model
from varicast.models.base.options import Rate


class AccumulatingAttention(Kernel):
    """Softmax attention whose scores are added to those of the layer before."""

    def __init__(self) -> None:
        super().__init__()
        self.weigh = SoftmaxProduct()

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, earlier: list[Tensor]
    ) -> Tensor:
        q, k, v = (part.flatten(0, 1) for part in (queries, keys, values))
        scores = torch.bmm(q * q.shape[-1] ** -0.5, k.mT)
        if earlier:
            scores += earlier.pop()
        earlier.append(scores)
        return self.weigh(scores, v).view_as(queries)


class PatchTST(Model):
    """Nie et al., ICLR 2023. All variates share the weights, and none sees another."""

    positions: Tensor

    def __init__(
        self,
        shape: DataShape,
        *,
        form: Literal["library", "authors"],
        patch_len: PositiveInt,
        stride: PositiveInt,
        d_model: PositiveInt,
        n_heads: PositiveInt,
        e_layers: PositiveInt,
        d_ff: PositiveInt,
        dropout: Rate,
        activation: Activation,
    ) -> None:
        super().__init__()
        count = (shape.seq_len + stride - patch_len) // stride + 1
        if count < 2:
            raise ValueError(
                f"model.patch_len={patch_len} is longer than seq_len={shape.seq_len}. Lower it."
            )
        self.patching = (patch_len, stride, stride)
        self.accumulates = authors = form == "authors"
        self.embed = nn.Linear(patch_len, d_model, bias=authors)
        self.dropout = nn.Dropout(dropout)
        norm = TokenBatchNorm if authors else nn.LayerNorm
        parts = Parts(d_model, n_heads, d_ff, dropout, activation, norm=norm)

        def block() -> Block:
            if not authors:
                return parts.encoder_block(FullAttention(dropout))
            mix = parts.residual(SelfAttention(d_model, n_heads, AccumulatingAttention()))
            mix.dropout = nn.Dropout(1 - (1 - dropout) ** 2)  # as published, twice in a row
            return Block(mix, parts.feed_forward())

        self.blocks = Stack(block() for _ in range(e_layers))
        head = [nn.Flatten(), nn.Linear(count * d_model, shape.pred_len)]
        if authors:
            self.positions = nn.Parameter(torch.empty(count, d_model).uniform_(-0.02, 0.02))
            self.head = nn.Sequential(*head)
        else:  # as published, the forecast itself is dropped out
            self.register_buffer("positions", sinusoids(count, d_model), persistent=False)
            self.head = nn.Sequential(TokenBatchNorm(d_model), *head, nn.Dropout(dropout))

    def forward(self, batch: Batch) -> Tensor:
        norm, past = InstanceNorm.fit_apply(batch.past)
        tokens = self.embed(patches(past, *self.patching).flatten(0, 1))  # [B * N, P, D]
        tokens = self.dropout(tokens + self.positions.to(tokens.dtype))
        tokens = self.blocks(tokens, earlier=[]) if self.accumulates else self.blocks(tokens)
        return norm.undo(self.head(tokens).unflatten(0, (past.shape[0], -1)).mT)
