"""FiLM: Legendre memories, filtered by frequency. Further axes: n the order, M modes."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.folded import Folded
from varicast.layers.linear import LinearMap
from varicast.layers.norm import AffineInstanceNorm
from varicast.models.base import Model

_SCALES = (1, 2, 4)


def legendre_memory(order: int, span: int) -> tuple[Tensor, Tensor]:
    """A and b of the memory c ← Ac + bz, which holds the last `span` steps."""
    degree = torch.arange(order, dtype=torch.float64)
    gap, odd = degree[:, None] - degree, 2 * degree + 1
    rates = odd[:, None] * torch.where(gap < 0, -1.0, (-1.0) ** (gap + 1)) / (2 * span)
    identity = torch.eye(order, dtype=torch.float64)
    inverse = torch.linalg.inv(identity - rates)
    return inverse @ (identity + rates), inverse @ (odd * (-1.0) ** degree / span)


class Expert(nn.Module):
    """One scale. Its memory and read-out are fixed linear maps, so both are precomputed."""

    to_bins: Tensor
    """[steps, n * M * 2]: each input step's share in each frequency bin, at the step read."""
    polynomials: Tensor

    def __init__(self, shape: DataShape, scale: int, order: int, modes: int) -> None:
        super().__init__()
        span = scale * shape.pred_len
        length = min(shape.seq_len, span)
        transition, entry = legendre_memory(order, span)
        response = entry[None]  # [j, n]: the memory j steps after a unit
        while len(response) < length:
            response = torch.cat([response, response @ transition.T])
            transition = transition @ transition

        def phase(steps: Tensor) -> Tensor:
            return torch.exp(-2j * math.pi / length * steps[:, None, None] * torch.arange(modes))

        steps = torch.arange(length, dtype=torch.float64)
        read_at = min(shape.pred_len, length) - 1  # as published, not always the latest step
        sums = (response[:length, :, None] * phase(steps)).cumsum(0).flip(0)
        twice = 1 + (torch.arange(modes) > 0)
        shares = (sums * phase(steps - read_at) * twice / length).conj_physical()
        self.register_buffer("to_bins", torch.view_as_real(shares).flatten(1).float(), False)
        points = 1 - 2 * np.arange(span - shape.pred_len, span) / span
        values = np.polynomial.legendre.legvander(points, order - 1)
        self.register_buffer("polynomials", torch.tensor(values).float().contiguous(), False)
        self.weight = nn.Parameter(torch.rand(order, order * modes * 2) / order**2)
        self.product = LinearMap()

    def forward(self) -> Tensor:
        """[T, steps]."""
        return self.product(self.polynomials, self.product(self.to_bins, self.weight))


class Experts(Folded):
    """The learned mixture of all scales."""

    def __init__(self, shape: DataShape, order: int, modes: int) -> None:
        super().__init__()
        self.seq_len = shape.seq_len
        self.experts = nn.ModuleList(Expert(shape, scale, order, modes) for scale in _SCALES)
        self.mix = nn.Linear(len(_SCALES), 1)

    def fold(self) -> Tensor:
        matrices = [expert().float() for expert in self.experts]
        padded = torch.stack([F.pad(m, (self.seq_len - m.shape[1], 0)) for m in matrices], -1)
        return (padded * self.mix.weight[0]).sum(-1)


class FiLM(Model):
    """Zhou et al., NeurIPS 2022."""

    def __init__(self, shape: DataShape, *, order: PositiveInt, modes: PositiveInt) -> None:
        super().__init__()
        modes = max(1, min(modes, shape.seq_len // 2, shape.pred_len // 2))
        self.norm = AffineInstanceNorm(shape.variates)
        self.map = Experts(shape, order, modes)

    def forward(self, batch: Batch) -> Tensor:
        norm, past = self.norm(batch.past)
        return norm.undo(self.map(past) + self.map.mix.bias)
