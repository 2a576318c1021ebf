"""Post-norm Transformer blocks and their parts."""

from typing import Literal

from torch import Tensor, nn

from varicast.layers.dropout import Dropout
from varicast.layers.linear import Linear

Activation = Literal["gelu", "relu"]


class FeedForward(nn.Sequential):
    """Two linear maps on each token, with the activation and dropout between them."""

    def __init__(self, d_model: int, d_ff: int, dropout: float, activation: Activation) -> None:
        super().__init__(
            Linear(d_model, d_ff),
            {"gelu": nn.GELU, "relu": nn.ReLU}[activation](),
            Dropout(dropout),
            Linear(d_ff, d_model),
        )


class Residual(nn.Module):
    """norm(x + dropout(branch(x)))."""

    def __init__(self, branch: nn.Module, norm: nn.Module, dropout: float) -> None:
        super().__init__()
        self.branch = branch
        self.dropout = Dropout(dropout)
        self.norm = norm

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.dropout(self.branch(tokens)))


class EncoderBlock(nn.Module):
    """Mix information across tokens, then transform each token."""

    def __init__(self, mix: nn.Module, transform: nn.Module) -> None:
        super().__init__()
        self.mix = mix
        self.transform = transform

    def forward(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        """Map [B, M, D] to the same shape, or to its first `keep` tokens at a lower cost."""
        mixed = self.mix(tokens)
        return self.transform(mixed if keep is None else mixed[:, :keep].contiguous())
