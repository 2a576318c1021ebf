"""TSMixer: MLPs along time and across variates, in turn."""

from typing import Literal

import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.blocks import FeedForward
from varicast.layers.norm import AffineInstanceNorm
from varicast.models.base import Model
from varicast.models.base.options import Rate


class CellNorm(nn.BatchNorm1d):
    """BatchNorm of every cell of a window on its own, with the settings of Keras."""

    def __init__(self, cells: int) -> None:
        super().__init__(cells, eps=1e-3, momentum=0.01)

    def forward(self, series: Tensor) -> Tensor:
        cells = series.flatten(1)
        if len(cells) > 1:
            return super().forward(cells).view_as(series)
        # A single window has no batch statistics.
        stored = (self.running_mean, self.running_var, self.weight, self.bias)
        return F.batch_norm(cells, *stored, eps=self.eps).view_as(series)


class MixerBlock(nn.Module):
    """Maps [B, N, L] to the same shape."""

    def __init__(self, shape: DataShape, hidden: int, dropout: float, *, authors: bool) -> None:
        super().__init__()
        steps, variates = shape.seq_len, shape.variates
        self.along = (
            nn.Sequential(nn.Linear(steps, steps), nn.ReLU())
            if authors
            else FeedForward(steps, hidden, 0, "relu")
        )
        self.across = FeedForward(variates, hidden, dropout if authors else 0, "relu")
        self.dropout = nn.Dropout(dropout)
        self.norms = nn.ModuleList(
            CellNorm(steps * variates) if authors else nn.Identity() for _ in range(2)
        )

    def forward(self, series: Tensor) -> Tensor:
        series = series + self.dropout(self.along(self.norms[0](series)))
        return series + self.dropout(self.across(self.norms[1](series).mT.contiguous())).mT


class TSMixer(Model):
    """Chen et al., TMLR 2023. The library's form has no normalisation of any kind."""

    def __init__(
        self,
        shape: DataShape,
        *,
        form: Literal["library", "authors"],
        d_model: PositiveInt,
        e_layers: PositiveInt,
        dropout: Rate,
    ) -> None:
        super().__init__()
        authors = form == "authors"
        self.norm = AffineInstanceNorm(shape.variates) if authors else None
        self.layers = nn.Sequential(
            *(MixerBlock(shape, d_model, dropout, authors=authors) for _ in range(e_layers)),
            nn.Linear(shape.seq_len, shape.pred_len),
        )
        for layer in self.modules():
            if authors and isinstance(layer, nn.Linear):  # as Keras initialises
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, batch: Batch) -> Tensor:
        if self.norm is None:
            return self.layers(batch.past.mT.contiguous()).mT
        norm, past = self.norm(batch.past)
        return norm.undo(self.layers(past.mT.contiguous()).mT)
