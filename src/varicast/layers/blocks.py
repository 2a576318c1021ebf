"""Post-norm Transformer blocks and their parts."""

from typing import Any, Literal

from torch import Tensor, nn

Activation = Literal["gelu", "relu"]


class FeedForward(nn.Sequential):
    """Two linear maps on each token, with the activation and dropout between them."""

    def __init__(
        self, d_model: int, d_ff: int, dropout: float, activation: Activation, *, bias: bool = True
    ) -> None:
        super().__init__(
            nn.Linear(d_model, d_ff, bias),
            {"gelu": nn.GELU, "relu": nn.ReLU}[activation](),
            nn.Dropout(dropout),
            nn.Linear(d_ff, d_model, bias),
        )


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Two linear maps with GELU between them, and no dropout."""
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class Residual(nn.Module):
    """norm(x + dropout(branch(x)))."""

    def __init__(self, branch: nn.Module, norm: nn.Module, dropout: float) -> None:
        super().__init__()
        self.branch = branch
        self.dropout = nn.Dropout(dropout)
        self.norm = norm

    def forward(self, tokens: Tensor, *context: Tensor, **kernel_args: Any) -> Tensor:
        return self.norm(tokens + self.dropout(self.branch(tokens, *context, **kernel_args)))


class Block(nn.Module):
    """Mix information across tokens, read a memory if this is a decoder's, transform each token."""

    def __init__(self, mix: nn.Module, transform: nn.Module, read: nn.Module | None = None) -> None:
        super().__init__()
        self.mix = mix
        self.read = read
        self.transform = transform

    def forward(
        self, tokens: Tensor, *memory: Tensor, keep: slice | None = None, **kernel_args: Any
    ) -> Tensor:
        """Map [B, M, D] to the same shape, or to the tokens `keep` at a lower cost."""
        tokens = self.mix(tokens, **kernel_args)
        if self.read is not None:
            tokens = self.read(tokens, *memory, **kernel_args)
        return self.transform(tokens if keep is None else tokens[:, keep].contiguous())


class Stack(nn.ModuleList):
    """Layers in sequence, of which the last is a `Block`."""

    def forward(
        self, tokens: Tensor, *memory: Tensor, keep: slice | None = None, **kernel_args: Any
    ) -> Tensor:
        *inner, last = self
        for layer in inner:
            tokens = layer(tokens, *memory, **kernel_args)
        return last(tokens, *memory, keep=keep, **kernel_args)
