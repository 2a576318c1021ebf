"""Embed the static attributes of a series."""

import torch
from torch import Tensor, nn


class StaticEmbedding(nn.Module):
    """Maps `batch.static` to [B, 1, D]: a vector for each label, and one times each number.

    All start at 0, so a label that training never met adds nothing.
    """

    firsts: Tensor
    is_number: Tensor

    def __init__(self, static: tuple[int, ...], d_model: int) -> None:
        """`static` is `shape.static`."""
        super().__init__()
        sizes = torch.tensor([labels + 1 for labels in static])
        self.table = nn.Parameter(torch.zeros(sum(static) + len(static), d_model))
        self.register_buffer("firsts", sizes.cumsum(0) - sizes, persistent=False)
        self.register_buffer("is_number", sizes == 1, persistent=False)

    def forward(self, static: Tensor) -> Tensor:
        rows = self.firsts + static.masked_fill(self.is_number, 0).long()
        weights = torch.where(self.is_number, static, 1)
        return (nn.functional.embedding(rows, self.table) * weights[..., None]).sum(1, keepdim=True)
