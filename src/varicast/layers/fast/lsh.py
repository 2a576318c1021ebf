"""Reformer's attention with a cheaper gradient and a vectorised argmax."""

from typing import Any

import torch
from torch import Tensor

from varicast.layers.kernels.lsh import LshAttention


class _Spread(torch.autograd.Function):
    """A gather whose gradient is a gather too. Autograd's own scatter-add is far slower."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, sources: Tensor, places: Tensor) -> Tensor:
        ctx.save_for_backward(places)
        return rows.index_select(0, sources)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        [places] = ctx.saved_tensors
        copies = grad.contiguous().index_select(0, places.flatten()).unflatten(0, places.shape)
        return copies.sum(0) if len(copies) > 1 else copies[0], None, None


class FastLshAttention(LshAttention):
    def _argmax(self, values: Tensor) -> Tensor:
        if values.device.type == "cpu":  # NumPy's is vectorised, and torch's is not
            return torch.from_numpy(values.float().numpy().argmax(-1, keepdims=True))
        return super()._argmax(values)

    def _spread(self, rows: Tensor, sources: Tensor, places: Tensor) -> Tensor:
        return _Spread.apply(rows, sources, places)
