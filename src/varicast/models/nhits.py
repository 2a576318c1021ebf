"""N-HiTS: MLPs that read the window, and forecast, at several resolutions."""

import math
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape, pick
from varicast.models.base import Model

Sizes = Annotated[list[PositiveInt], Field(min_length=1)]


class InterpolatingBlock(nn.Module):
    """Maps a residual [B, N, L] to its backcast [B, N, L] and a forecast [B, N, T]."""

    interpolation: Tensor | None

    def __init__(self, shape: DataShape, pool_size: int, knot_spacing: int, width: int) -> None:
        super().__init__()
        knots = max(shape.pred_len // knot_spacing, 1)
        self.sizes = [shape.seq_len, knots]
        self.layers = nn.Sequential(
            nn.MaxPool1d(pool_size, ceil_mode=True) if pool_size > 1 else nn.Identity(),
            nn.Linear(math.ceil(shape.seq_len / pool_size), width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, shape.seq_len + knots),
        )
        matrix = None  # [knots, T]: a product is quicker than interpolating, above all its gradient
        if knots < shape.pred_len:
            matrix = F.interpolate(torch.eye(knots)[None], shape.pred_len, mode="linear")[0]
        self.register_buffer("interpolation", matrix, persistent=False)

    def forward(self, residual: Tensor) -> tuple[Tensor, Tensor]:
        backcast, knots = self.layers(residual).split(self.sizes, -1)
        return backcast, knots if self.interpolation is None else knots @ self.interpolation


class NHiTS(Model):
    """Challu et al., AAAI 2023, in the authors' form. Variates share the weights."""

    def __init__(
        self, shape: DataShape, *, pool_sizes: Sizes, knot_spacings: Sizes, d_model: PositiveInt
    ) -> None:
        super().__init__()
        if len(pool_sizes) != len(knot_spacings):
            raise ValueError(
                f"model.pool_sizes has {len(pool_sizes)} entries and model.knot_spacings "
                f"{len(knot_spacings)}. Give both one for each block."
            )
        self.targets = shape.targets
        self.blocks = nn.ModuleList(
            InterpolatingBlock(shape, pool_size, spacing, d_model)
            for pool_size, spacing in zip(pool_sizes, knot_spacings, strict=True)
        )

    def forward(self, batch: Batch) -> Tensor:
        residual = pick(batch.past, self.targets).mT.flip(-1)  # [B, N, L], the newest step first
        forecast = residual[..., :1]
        for block in self.blocks:
            backcast, part = block(residual)
            residual, forecast = residual - backcast, forecast + part
        return forecast.mT
