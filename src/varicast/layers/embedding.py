"""Turn time steps into tokens."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from varicast.layers.convolution import CircularConv

Embed = Literal["timeF", "fixed", "learned"]

# Month, day, weekday, hour and quarter-hour. The first two count from 1.
_FIELD_SIZES = (13, 32, 7, 24, 4)


def sinusoids(length: int, width: int) -> Tensor:
    """[length, width]: sines in the even columns and cosines in the odd ones."""
    angles = torch.arange(length)[:, None] * 1e4 ** (-torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width]


class FieldEmbedding(nn.Module):
    """The sum of one table row for each integer calendar field."""

    table: Tensor
    offsets: Tensor

    def __init__(self, fields: int, d_model: int, *, learned: bool) -> None:
        super().__init__()
        sizes = _FIELD_SIZES[:fields]
        offsets = torch.tensor([sum(sizes[:field]) for field in range(fields)])
        self.register_buffer("offsets", offsets, persistent=False)
        if learned:
            self.table = nn.Parameter(torch.randn(sum(sizes), d_model))
        else:
            table = torch.cat([sinusoids(size, d_model) for size in sizes])
            self.register_buffer("table", table, persistent=False)

    def forward(self, fields: Tensor) -> Tensor:
        # A product with an indicator: its gradient is far cheaper than a lookup's.
        rows = fields.new_zeros(*fields.shape[:-1], len(self.table))
        return F.linear(rows.scatter_(-1, fields.long() + self.offsets, 1.0), self.table.T)


class StepEmbedding(nn.Module):
    """Each step's values, calendar and position, summed: [B, L, N] and [B, L, C] to [B, L, D]."""

    positions: Tensor | None

    def __init__(
        self,
        length: int | None,
        variates: int,
        calendar: int,
        d_model: int,
        embed: Embed,
        dropout: float,
    ) -> None:
        """Without a `length`, positions are left out."""
        super().__init__()
        self.values = CircularConv(variates, d_model, padding=1, bias=False)
        nn.init.kaiming_normal_(self.values.weight)
        self.calendar: nn.Module | None = None
        if calendar and embed == "timeF":
            self.calendar = nn.Linear(calendar, d_model, bias=False)
        elif calendar:
            self.calendar = FieldEmbedding(calendar, d_model, learned=embed == "learned")
        positions = None if length is None else sinusoids(length, d_model)
        self.register_buffer("positions", positions, persistent=False)
        self.dropout = nn.Dropout(dropout)

    def forward(self, values: Tensor, calendar: Tensor) -> Tensor:
        tokens = self.values(values)
        if self.calendar is not None:
            tokens = tokens + self.calendar(calendar)
        if self.positions is not None:
            tokens = tokens + self.positions.to(tokens.dtype)
        return self.dropout(tokens)
