"""Dropout that costs one multiplication on a CPU."""

from functools import lru_cache

import torch
from torch import Tensor, nn

_OFFSETS = 1 << 20


@lru_cache(maxsize=8)
def _mask_pool(length: int, rate: float, dtype: torch.dtype) -> Tensor:
    """Independent draws of 0 or 1 / (1 - rate), the same in every process."""
    # bf16 cannot hold 1 / (1 - rate). The draws use the rounded value, so the mean stays 1.
    gain = torch.tensor(1 / (1 - rate), dtype=dtype).item()
    generator = torch.Generator().manual_seed(0)
    return torch.empty(length, dtype=dtype).bernoulli_(1 / gain, generator=generator).mul_(gain)


def dropout_mask(x: Tensor, rate: float) -> Tensor:
    """The dropout factors for a CPU tensor: a slice, at a random offset, of one pool of draws.

    Drawing a fresh number per element takes a CPU longer than the matrix products around it.
    Each call picks one of a million slices with torch's global generator, so the seed decides the
    masks as usual. Within a slice the elements are independent. Above a million elements, the
    slices of the first axis overlap at odd shifts, which keeps the pool small and in the cache.
    """
    rows, width = len(x), x.shape[1:].numel()
    shift = width if x.numel() <= _OFFSETS else min(width, _OFFSETS // rows | 1)
    # Lengths are rounded up to a power of two, so that layers share their pools.
    room = max(_OFFSETS, 1 << ((rows - 1) * shift + width - 1).bit_length())
    pool = _mask_pool(room + _OFFSETS, rate, x.dtype)
    start = int(torch.randint(_OFFSETS, ()))
    return pool.as_strided((rows, width), (shift, 1), start).view(x.shape)


class FastDropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        if not (x.is_cpu and x.ndim and self.p < 1) or self.inplace:
            return super().forward(x)
        return x * dropout_mask(x, self.p)
