"""Replay a training step's kernels as CUDA graphs, since narrow models wait on their launches."""

from typing import Any

import torch
from torch import Tensor, nn

from varicast.batch import Batch


class _Captured(nn.Module):
    """Holds autocast within the forward pass, so that the backward pass runs outside it."""

    def __init__(self, loss: nn.Module, mixed: bool) -> None:
        super().__init__()
        self.loss, self.mixed = loss, mixed

    def forward(self, batch: Batch, truth: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=self.mixed, cache_enabled=False):
            return self.loss(batch, truth)


class Graphed:
    """Calls `loss(batch, truth)`. The first batch is captured; others of its size are replays."""

    def __init__(self, loss: nn.Module) -> None:
        self._loss = loss
        self._size: torch.Size | None = None

    def __call__(self, batch: Batch, truth: Tensor) -> Tensor:
        if self._size is None:
            self._capture(batch, truth)
        if truth.shape != self._size:
            return self._loss(batch, truth)
        return self._replay(batch, truth).clone()  # the next replay overwrites its result

    def _capture(self, batch: Batch, truth: Tensor) -> None:
        # The warm-up runs must leave no trace in BatchNorm's statistics or the random stream.
        buffers = [(buffer, buffer.clone()) for buffer in self._loss.buffers()]
        inputs: Any = (Batch(*(field.clone() for field in batch)), truth.clone())
        self._replay = _Captured(self._loss, torch.is_autocast_enabled("cuda"))
        with torch.random.fork_rng([truth.device]), torch.autocast("cuda", enabled=False):
            torch.cuda.make_graphed_callables(self._replay, inputs, allow_unused_input=True)
        for buffer, before in buffers:
            buffer.copy_(before)
        self._size = truth.shape
