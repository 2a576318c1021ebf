"""DeepTime: a ridge regression on learned functions of time, fitted to each window."""

import math

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.folded import Folded
from varicast.layers.precision import in_fp32
from varicast.models.base import Model
from varicast.models.base.options import Rate

_SCALES = (0.01, 0.1, 1, 5, 10, 20, 50, 100)


class Ridge(Folded):
    """The fit is linear in the window and the same for all, so it is solved once."""

    frequencies: Tensor
    features: Tensor

    def __init__(
        self, shape: DataShape, frequencies: int, d_model: int, layers: int, dropout: float
    ) -> None:
        super().__init__()
        self.lengths = [shape.seq_len, shape.pred_len]
        drawn = torch.tensor(_SCALES)[:, None] * torch.randn(len(_SCALES), frequencies)
        self.register_buffer("frequencies", drawn.flatten())
        self._make_features()
        self.register_load_state_dict_post_hook(Ridge._make_features)
        self.basis = nn.Sequential()
        for inputs in [2 * drawn.numel(), *[d_model] * (layers - 1)]:
            self.basis.extend(
                [nn.Linear(inputs, d_model), nn.ReLU(), nn.Dropout(dropout), nn.LayerNorm(d_model)]
            )
        self.penalty = nn.Parameter(torch.zeros(()))

    def _make_features(self, *_: object) -> None:
        times = torch.linspace(0, 1, sum(self.lengths), device=self.frequencies.device)
        angles = 2 * math.pi * times[:, None] * self.frequencies
        self.register_buffer("features", torch.cat([angles.sin(), angles.cos()], 1), False)

    def fold(self) -> Tensor:
        past, future = F.pad(self.basis(self.features).float(), (0, 1), value=1).split(self.lengths)
        with in_fp32(past.device):
            dual = len(past) < past.shape[1]  # solve the smaller of two equal systems
            gram = past @ past.T if dual else past.T @ past
            gram = gram + F.softplus(self.penalty) * torch.eye(len(gram), device=gram.device)
            solved = torch.linalg.solve_ex(gram, past @ future.T if dual else future.T).result.T
            return solved if dual else solved @ past.T


class DeepTime(Model):
    """Woo et al., ICML 2023."""

    def __init__(
        self,
        shape: DataShape,
        *,
        d_model: PositiveInt,
        e_layers: PositiveInt,
        frequencies: PositiveInt,
        dropout: Rate,
        penalty_lr: PositiveFloat,
    ) -> None:
        super().__init__()
        self.ridge = Ridge(shape, frequencies, d_model, e_layers, dropout)
        self.own_rates = {"ridge.penalty": penalty_lr}

    def forward(self, batch: Batch) -> Tensor:
        return self.ridge(batch.past)
