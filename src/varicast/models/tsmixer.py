"""Perceptrons along time and across variates, in turn."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.blocks import FeedForward
from varicast.layers.dropout import Dropout
from varicast.layers.linear import Linear
from varicast.layers.norm import AffineInstanceNorm
from varicast.models.options import Rate


class MixerBlock(nn.Module):
    """Maps [B, N, L] to the same shape."""

    def __init__(self, shape: DataShape, hidden: int, dropout: float, *, authors: bool) -> None:
        super().__init__()
        steps, variates = shape.seq_len, shape.variates
        self.along = (
            nn.Sequential(Linear(steps, steps), nn.ReLU())
            if authors
            else FeedForward(steps, hidden, 0, "relu")
        )
        self.across = FeedForward(variates, hidden, dropout if authors else 0, "relu")
        self.dropout = Dropout(dropout)
        # Every cell of a window is a feature of its own. The settings are those of Keras.
        self.norms = nn.ModuleList(
            nn.BatchNorm1d(steps * variates, eps=1e-3, momentum=0.01) if authors else nn.Identity()
            for _ in range(2)
        )

    def forward(self, series: Tensor) -> Tensor:
        normed = self.norms[0](series.flatten(1)).view_as(series)
        series = series + self.dropout(self.along(normed))
        normed = self.norms[1](series.flatten(1)).view_as(series)
        return series + self.dropout(self.across(normed.mT.contiguous())).mT


class TSMixer(nn.Module):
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
            Linear(shape.seq_len, shape.pred_len),
        )
        for layer in self.modules():
            if authors and isinstance(layer, Linear):  # as Keras starts
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, batch: Batch) -> Tensor:
        if self.norm is None:
            return self.layers(batch.past.mT.contiguous()).mT
        norm, past = self.norm(batch.past)
        return norm.undo(self.layers(past.mT.contiguous()).mT)
