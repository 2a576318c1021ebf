"""Build the sublayers and blocks of a Transformer from one set of sizes."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from varicast.layers.attention import CrossAttention, Kernel, SelfAttention
from varicast.layers.blocks import Activation, Block, FeedForward, Residual


@dataclass(frozen=True)
class Parts:
    """A Transformer's sizes. Each method builds a new layer."""

    d_model: int
    n_heads: int
    d_ff: int
    dropout: float
    activation: Activation
    legacy_merge: bool = False
    norm: Callable[[int], nn.Module] = nn.LayerNorm

    def residual(self, branch: nn.Module) -> Residual:
        return Residual(branch, self.norm(self.d_model), self.dropout)

    def attention(self, kernel: Kernel) -> Residual:
        layer = SelfAttention(self.d_model, self.n_heads, kernel, legacy_merge=self.legacy_merge)
        return self.residual(layer)

    def feed_forward(self) -> Residual:
        return self.residual(FeedForward(self.d_model, self.d_ff, self.dropout, self.activation))

    def encoder_block(self, kernel: Kernel) -> Block:
        return Block(self.attention(kernel), self.feed_forward())

    def cross_attention(self, kernel: Kernel) -> CrossAttention:
        return CrossAttention(self.d_model, self.n_heads, kernel, legacy_merge=self.legacy_merge)

    def decoder_block(self, own: Kernel, cross: Kernel) -> Block:
        read = self.residual(self.cross_attention(cross))
        return Block(self.attention(own), self.feed_forward(), read)
