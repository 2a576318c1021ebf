"""The options of the config group `ablation`: which components a model is built with."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from torch import Tensor, nn

from varicast.errors import NotApplicable
from varicast.layers.attention import Kernel, SelfAttention
from varicast.layers.blocks import Block, FeedForward
from varicast.layers.kernels.exact import FullAttention
from varicast.layers.parts import Parts

T = TypeVar("T")

Component = Literal["attention", "ffn"] | Callable[[int], nn.Module] | None
"""A layer of your own is built from the width D, and maps tokens [B, M, D] to the same shape."""


class Baseline:
    """The model as published."""


@dataclass(frozen=True)
class BlockAblation:
    """The two components of an inverted Transformer's block (Liu et al., ICLR 2024)."""

    across_variates: Component = "attention"
    along_time: Component = "ffn"

    @property
    def ends_per_token(self) -> bool:
        """Whether the second component treats each token alone."""
        return self.along_time in ("ffn", None)

    def block(self, parts: Parts, kernel: Callable[[], Kernel], tokens: int) -> Block:
        """A component in the other's place acts on the transposed tokens."""

        def build(component: Component, *, across: bool) -> nn.Module:
            layer: nn.Module
            if component is None:
                return nn.Identity()
            if callable(component):
                return parts.residual(component(parts.d_model))
            if component == "attention" and across:
                return parts.attention(kernel())
            if component == "attention":
                width = parts.n_heads * math.ceil(tokens / parts.n_heads)
                layer = SelfAttention(
                    tokens, parts.n_heads, FullAttention(parts.dropout), width=width
                )
            elif across:
                layer = FeedForward(tokens, parts.d_ff, parts.dropout, parts.activation)
            else:
                return parts.feed_forward()
            return parts.residual(Transposed(layer, tokens))

        return Block(build(self.across_variates, across=True), build(self.along_time, across=False))


@dataclass(frozen=True)
class TokenAblation:
    """JTFT's components (Chen et al., arXiv:2305.14649). The number of tokens stays the same."""

    time_tokens: bool = True
    frequency_tokens: bool = True
    low_rank_attention: bool = True


Ablation = Baseline | BlockAblation | TokenAblation


def ablation_of(kind: type[T], ablation: Ablation | None) -> T:
    if ablation is None or isinstance(ablation, Baseline):
        return kind()
    if not isinstance(ablation, kind):
        owner = "model=jtft" if isinstance(ablation, TokenAblation) else "the inverted Transformer"
        raise NotApplicable(f"This ablation is for {owner}. Choose another, or that model.")
    return ablation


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
