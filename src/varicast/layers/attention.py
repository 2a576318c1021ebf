"""The multi-head attention layer. What happens within a head is up to its kernel.

Axes: B windows, H heads, M queries, S keys, D model width, d the width of a head.
"""

from collections.abc import Collection
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn


class Kernel(nn.Module):
    """Maps queries [B, H, M, d], keys and values [B, H, S, d] to [B, H, M, d].

    A `Stack` of blocks passes its further keyword arguments, `kernel_args`, on to its kernels.
    """

    has_map: ClassVar[bool] = False
    """Whether its weights come from a softmax over the scores of all keys."""
    keys_are_queries: ClassVar[bool] = False
    """Whether one projection serves as both. Such a layer's projections have no bias."""

    def single_token_dropout(self) -> float | None:
        """The attention dropout, if a single token may skip `forward` since its weight is 1."""
        return None

    def sampling_device(self, like: Tensor) -> torch.device:
        """Where to draw random numbers: in evaluation on the CPU, so that all devices agree."""
        return like.device if self.training else torch.device("cpu")


def head_shape(width: int, n_heads: int) -> tuple[int, int]:
    if width % n_heads:
        raise ValueError(
            f"d_model={width} is not divisible by n_heads={n_heads}. Change one of them."
        )
    return n_heads, width // n_heads


class _MultiHead(nn.Module):
    merge: nn.Linear

    def __init__(self, width: int, n_heads: int, kernel: Kernel, legacy_merge: bool) -> None:
        super().__init__()
        self.head_shape = head_shape(width, n_heads)
        self.kernel = kernel
        self.legacy_merge = legacy_merge

    def _split(self, projected: Tensor) -> tuple[Tensor, ...]:
        """Cut [B, M, parts * H * d] into parts of [B, H, M, d], with a single copy."""
        parts = projected.unflatten(-1, (-1, *self.head_shape))
        return parts.permute(2, 0, 3, 1, 4).contiguous().unbind()

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor, **kernel_args: Any) -> Tensor:
        heads = self.kernel(queries, keys, values, **kernel_args)  # [B, H, M, d]
        windows, _, tokens, _ = heads.shape
        # Informer's code omits the transposition, which mixes up the tokens.
        ordered = heads if self.legacy_merge else heads.transpose(1, 2)
        return self.merge(ordered.reshape(windows, tokens, -1))


class SelfAttention(_MultiHead):
    """Attention among tokens [B, M, D]. The heads together are `width` wide; D by default."""

    def __init__(
        self,
        d_model: int,
        n_heads: int,
        kernel: Kernel,
        *,
        width: int | None = None,
        legacy_merge: bool = False,
    ) -> None:
        width = width or d_model
        super().__init__(width, n_heads, kernel, legacy_merge)
        shared = kernel.keys_are_queries
        self.project = nn.Linear(d_model, (2 if shared else 3) * width, bias=not shared)
        self.merge = nn.Linear(width, d_model)

    def forward(self, tokens: Tensor, **kernel_args: Any) -> Tensor:
        if tokens.shape[1] == 1 and (rate := self.kernel.single_token_dropout()) is not None:
            return self._single_token(tokens, rate)
        parts = self._split(self.project(tokens))
        return self._attend(parts[0], parts[-2], parts[-1], **kernel_args)

    def _single_token(self, token: Tensor, dropout: float) -> Tensor:
        """A single token attends only to itself, so its query and key are not computed."""
        own = slice(-self.merge.in_features, None)
        values = nn.functional.linear(token, self.project.weight[own], self.project.bias[own])
        heads = values.unflatten(-1, self.head_shape)
        if dropout and self.training:
            heads = heads * nn.functional.dropout(torch.ones_like(heads[..., :1]), dropout)
        return self.merge(heads.flatten(-2))


class CrossAttention(_MultiHead):
    """Attention from tokens [B, M, D] to a memory [B, S, D]."""

    def __init__(
        self, d_model: int, n_heads: int, kernel: Kernel, *, legacy_merge: bool = False
    ) -> None:
        super().__init__(d_model, n_heads, kernel, legacy_merge)
        self.project = nn.Linear(d_model, d_model)
        self.project_memory = nn.Linear(d_model, 2 * d_model)
        self.merge = nn.Linear(d_model, d_model)

    def forward(self, tokens: Tensor, memory: Tensor, **kernel_args: Any) -> Tensor:
        [queries] = self._split(self.project(tokens))
        return self._attend(queries, *self._split(self.project_memory(memory)), **kernel_args)


def init_as_torch(attention: SelfAttention | CrossAttention) -> None:
    """Initialise as `nn.MultiheadAttention` does: Xavier-uniform projections and zero biases."""
    bound = (6 / (4 * attention.merge.out_features)) ** 0.5  # that of one map from D to 3D
    for name, weight in attention.named_parameters():
        if name.endswith("bias"):
            nn.init.zeros_(weight)
        elif name.startswith("project"):
            nn.init.uniform_(weight, -bound, bound)


class AttentionMap(NamedTuple):
    scores: Tensor
    """[B, H, M, S]: q·k / √d, before any mask and softmax."""
    weights: Tensor
    """[B, H, M, S]: the share of each value in each output."""


@torch.no_grad()
def attention_maps(
    model: nn.Module, *inputs: object, only: Collection[Kernel] = ()
) -> dict[str, AttentionMap]:
    """Run `model`, in evaluation mode, and return the map of each attention layer by name."""
    kernels = {m: name for name, m in model.named_modules() if isinstance(m, Kernel)}
    kernels = {kernel: name for kernel, name in kernels.items() if kernel in only or not only}
    for kernel in kernels:
        if not kernel.has_map:
            raise ValueError(
                f"{type(kernel).__name__} forms no attention map; full attention does."
            )
    maps = {}

    def record(kernel: Kernel, arguments: tuple[Tensor, Tensor, Tensor]) -> None:
        queries, keys, _ = arguments
        # A kernel is linear in its values, so the identity brings out its weights.
        identity = torch.eye(keys.shape[2], device=keys.device).expand(*keys.shape[:2], -1, -1)
        with torch.random.fork_rng(devices=[]):  # the real call repeats these draws
            weights = kernel.forward(queries, keys, identity)
        scores = queries @ keys.mT * queries.shape[-1] ** -0.5
        maps[kernels[kernel].removesuffix(".kernel")] = AttentionMap(scores, weights)

    hooks = [kernel.register_forward_pre_hook(record) for kernel in kernels]
    training = model.training
    try:
        model.eval()(*inputs)
    finally:
        model.train(training)
        for hook in hooks:
            hook.remove()
    return maps
