"""Dropout that costs one multiplication on a CPU."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_OFFSETS = 1 << 20


@lru_cache(maxsize=8)
def _mask_pool(length: int, rate: float, dtype: torch.dtype) -> Tensor:
    """Independent draws of 0 or 1 / (1 - rate), the same in every process."""
    # bf16 cannot hold 1 / (1 - rate). The odds follow the rounded value, so the mean stays 1.
    gain = torch.tensor(1 / (1 - rate), dtype=dtype).item()
    generator = torch.Generator().manual_seed(0)
    return torch.empty(length, dtype=dtype).bernoulli_(1 / gain, generator=generator).mul_(gain)


class Dropout(nn.Module):
    """Dropout whose CPU masks are slices, at random offsets, of one long pool of draws.

    Drawing a fresh number per element takes a CPU longer than the matrix products around it.
    Within a slice the elements are independent, and each call picks one of a million slices
    with torch's global generator, so the seed decides the masks as usual.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return x
        if not x.is_cpu:
            return F.dropout(x, self.rate)
        # Lengths are rounded up to a power of two, so that layers share their pools.
        room = max(_OFFSETS, 1 << (x.numel() - 1).bit_length())
        pool = _mask_pool(room + _OFFSETS, self.rate, x.dtype)
        start = int(torch.randint(_OFFSETS, ()))
        return x * pool[start : start + x.numel()].view(x.shape)

    def extra_repr(self) -> str:
        return f"rate={self.rate}"
