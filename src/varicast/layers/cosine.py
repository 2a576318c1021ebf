"""JTFT's cosine transform, whose frequencies are learned."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn


def cosines(frequencies: Tensor, length: int) -> Tensor:
    """[frequencies, length]. At k / length these are the DCT-II's rows, the first times √2."""
    steps = torch.arange(length, device=frequencies.device) + 0.5
    return math.sqrt(2 / length) * torch.cos(math.pi * frequencies[:, None] * steps)


class CosineTransform(nn.Module):
    """Map [..., P, p] to [..., frequencies, p]. It starts at the lowest frequencies of the DCT."""

    def __init__(self, length: int, count: int, stride: int = 1) -> None:
        """`stride` is the number of time steps from one of the P patches to the next."""
        super().__init__()
        self.length, self.stride = length, stride
        self.frequencies = nn.Parameter(torch.arange(count) / length)

    def forward(self, patches: Tensor) -> Tensor:
        # With P last, one product serves all series.
        return nn.functional.linear(patches.mT, cosines(self.frequencies, self.length)).mT

    @torch.no_grad()
    def start_from(self, batches: Iterable[Tensor]) -> None:
        """Move to the DCT frequencies that are strongest in `batches`, and frequency 0."""
        grid = torch.arange(self.length) / self.length
        # Leaving out frequency 0 is the same as centring each column.
        basis = cosines(grid[1:], self.length)
        totals = torch.zeros((), dtype=torch.float64)
        for patches in batches:
            coefficients = patches.mT.flatten(0, -2) @ basis.T.to(patches.device)
            totals = (
                totals + coefficients.abs_().view(-1, *patches.shape[-1:], len(basis)).sum(0).cpu()
            )
        strength = nn.functional.normalize(totals, p=1).mean(0)  # over the p positions of a patch
        strongest = strength.argsort(descending=True, stable=True)[: len(self.frequencies) - 1] + 1
        self.frequencies.copy_(torch.cat([grid[strongest], grid[:1]]))
