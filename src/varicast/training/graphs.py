"""Replay a step's forward and backward pass as a CUDA graph, which saves kernel launches."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import torch
from pytorch_lightning import Trainer
from torch import Tensor, nn

from varicast.batch import Batch
from varicast.models.base import as_model

log = logging.getLogger(__name__)

Loss = Callable[[Batch, Tensor], Tensor]

# A step that holds more keeps the card busy anyway, and a graph would pin that memory.
MOST_GRAPHED_BYTES = 2_000_000_000
_KNOWN_PACKAGES = ("varicast", "torch", "pytorch_lightning")


def with_graphs(
    loss: nn.Module, model: nn.Module, trainer: Trainer, wanted: bool | Literal["auto"]
) -> Loss:
    """`loss(batch, truth)`, which holds `model`, replayed as the key `cuda_graphs` says."""
    if not wanted or trainer.strategy.root_device.type != "cuda":
        return loss.forward
    if trainer.world_size > 1 or as_model(model).shapes_follow_values:
        if wanted != "auto":
            log.warning("cuda_graphs is off for this run: its step cannot be captured.")
        return loss.forward
    if wanted != "auto":
        return Graphed(loss)
    # A replay runs no Python. A user's code might count steps, or change the model between them.
    parts = [*loss.modules(), *trainer.callbacks]  # type: ignore[attr-defined]
    built_in = all(type(part).__module__.partition(".")[0] in _KNOWN_PACKAGES for part in parts)
    if built_in and torch.version.cuda:  # on ROCm, graphs are untried
        return Graphed(loss, MOST_GRAPHED_BYTES)
    return loss.forward


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all runs of a process, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)


class _Replayed(torch.autograd.Function):
    """Hands autograd a loss whose gradients are known already. The next replay overwrites both."""

    @staticmethod
    def forward(ctx: Any, results: list[Tensor], *_weights: Tensor) -> Tensor:
        loss, *ctx.gradients = results
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return None, *torch._foreach_mul(ctx.gradients, scale)


class Graphed:
    """Calls `loss(batch, truth)`. The first batch is captured; others of its size are replays."""

    def __init__(self, loss: nn.Module, most_bytes: float = float("inf")) -> None:
        """Nothing is captured if the forward pass keeps more than `most_bytes`."""
        self._loss, self._most_bytes = loss, most_bytes
        self._inputs: list[Tensor] = []
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Batch, truth: Tensor) -> Tensor:
        given = [field for field in (*batch, truth) if field is not None]
        if not self._inputs:
            self._inputs = [field.clone() for field in given]
            self._capture()
        if self._graph is None or truth.shape != self._inputs[-1].shape:
            return self._loss(batch, truth)
        torch._foreach_copy_(self._inputs, given)
        self._graph.replay()
        return _Replayed.apply(self._results, *self._weights)

    def _capture(self) -> None:
        *fields, truth = self._inputs
        weights = [weight for weight in self._loss.parameters() if weight.requires_grad]
        mixed = torch.is_autocast_enabled("cuda")

        def step() -> tuple[Tensor, tuple[Tensor | None, ...], int]:
            before = torch.cuda.memory_allocated()
            with torch.autocast("cuda", torch.bfloat16, enabled=mixed, cache_enabled=False):
                loss = self._loss(Batch(*fields), truth)
            kept = torch.cuda.memory_allocated() - before
            with torch.autocast("cuda", enabled=False):
                return loss.detach(), torch.autograd.grad(loss, weights, allow_unused=True), kept

        # The warm-up must leave no trace in BatchNorm's statistics or the random stream.
        buffers = [(buffer, buffer.clone()) for buffer in self._loss.buffers()]
        stream = _side_stream(truth.device)
        with torch.random.fork_rng([truth.device]):
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                kept = step()[2]
            torch.cuda.synchronize()
            if kept <= self._most_bytes:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph, stream=stream):
                    loss, gradients, _ = step()
                used = {w: g for w, g in zip(weights, gradients, strict=True) if g is not None}
                self._weights, self._results = list(used), [loss, *used.values()]
            else:
                torch.cuda.empty_cache()  # or only that stream could use the warm-up's memory
        for buffer, value in buffers:
            buffer.copy_(value)
