"""OLinear: linear layers across variates, in the eigenbasis of the series' autocorrelation.

Further axes: E the width to which each value is lifted.
"""

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.blocks import Block, Stack, mlp
from varicast.layers.linear import LinearMap
from varicast.layers.norm import AffineInstanceNorm
from varicast.layers.parts import Parts
from varicast.models.base import Model
from varicast.models.base.options import Rate

_LEAST_VARIANCE = 1e-4


def temporal_basis(rows: Tensor, length: int) -> Tensor:
    """The eigenvectors, as rows by falling eigenvalue, of the windows' mean autocorrelation.

    Variates of [rows, N] that barely vary are left out. Without any, it is the identity.
    """
    count = len(rows) - length + 1  # windows
    if count < 2:
        return torch.eye(length)
    x = rows.T.double().nan_to_num()  # a gap gets the training mean

    def means(values: Tensor) -> Tensor:
        """[N, length]: over the windows, at each of their steps."""
        sums = F.pad(values.cumsum(1), (1, 0))
        return (sums[:, count:] - sums[:, :length]) / count

    x = x[(means(x.square()) - means(x).square()).amin(1) >= _LEAST_VARIANCE]
    if not len(x):
        return torch.eye(length)
    # `products[:, k]` sums step j times step j + k over the windows. From one j to the next it
    # loses a term and gains one, so the windows need never be formed.
    spectrum = torch.fft.rfft(x) * torch.fft.rfft(x[:, :count], len(rows)).conj()
    products, mean = torch.fft.irfft(spectrum, len(rows))[:, :length], means(x)
    lower = x.new_zeros(length, length)
    for j in range(length):
        covariance = products / count - mean[:, j, None] * mean[:, j:]
        lower[j:, j] = (covariance / covariance[:, :1]).mean(0)
        lost, gained = x[:, j : length - 1], x[:, count + j :]
        products = products[:, :-1] - lost[:, :1] * lost + gained[:, :1] * gained
    return torch.linalg.eigh(lower).eigenvectors.flip(1).T.float()


class NormLinear(nn.Module):
    """Mix the tokens [B, N, D] by a learned positive matrix whose rows sum to 1."""

    def __init__(self, variates: int, d_model: int, dropout: float) -> None:
        super().__init__()
        self.scores = nn.Parameter(torch.eye(variates) + torch.randn(variates, variates))
        self.dropout = nn.Dropout(dropout)
        self.project, self.merge = nn.Linear(d_model, d_model), nn.Linear(d_model, d_model)

    def forward(self, tokens: Tensor) -> Tensor:
        weights = F.softplus(self.scores)
        weights = self.dropout(weights / weights.sum(1, keepdim=True))
        return self.merge(weights @ self.project(tokens))


class OLinear(Model):
    """Yue et al., NeurIPS 2025."""

    past_basis: Tensor
    future_basis: Tensor
    has_bases: Tensor

    def __init__(
        self,
        shape: DataShape,
        *,
        lift: PositiveInt,
        d_model: PositiveInt,
        e_layers: PositiveInt,
        d_ff: PositiveInt,
        dropout: Rate,
    ) -> None:
        super().__init__()
        self.register_buffer("past_basis", torch.eye(shape.seq_len))
        self.register_buffer("future_basis", torch.eye(shape.pred_len))
        self.register_buffer("has_bases", torch.tensor(False))
        self.norm = AffineInstanceNorm(shape.variates)
        self.lift = nn.Parameter(torch.randn(lift))
        self.past_offset = nn.Parameter(torch.zeros(shape.variates, shape.seq_len))
        self.future_offset = nn.Parameter(torch.zeros(shape.variates, 1, shape.pred_len))
        self.embed = nn.Linear(lift * shape.seq_len, d_model)
        self.product = LinearMap()
        parts = Parts(d_model, n_heads=1, d_ff=d_ff, dropout=dropout, activation="gelu")
        self.blocks = Stack(
            Block(
                parts.residual(NormLinear(shape.variates, d_model, dropout)), parts.feed_forward()
            )
            for _ in range(e_layers)
        )
        self.decode = nn.Sequential(
            nn.LayerNorm(d_model), nn.Linear(d_model, lift * shape.pred_len)
        )
        # As published, the forecast itself is dropped out.
        self.head = mlp(lift * shape.pred_len, d_ff, shape.pred_len).append(nn.Dropout(dropout))

    def estimate(self, rows: Tensor, ticks: Tensor) -> None:
        if not self.has_bases:  # weights from another run fit that run's bases alone
            for basis in (self.past_basis, self.future_basis):
                basis.copy_(temporal_basis(rows, len(basis)))
            self.has_bases.fill_(True)

    def forward(self, batch: Batch) -> Tensor:
        norm, past = self.norm(batch.past)
        # `embed` reads E multiples of one series, so its weights are summed over E instead.
        weight = self.embed.weight.unflatten(1, (len(self.lift), -1))  # [D, E, L]
        of_series, of_offset = (
            torch.stack([self.lift, torch.ones_like(self.lift)]) @ weight
        ).unbind(1)
        tokens = self.product(self.product(past.mT, self.past_basis), of_series.contiguous())
        tokens = tokens + F.linear(self.past_offset, of_offset, self.embed.bias)  # [B, N, D]
        lifted = self.decode(self.blocks(tokens)).unflatten(-1, (len(self.lift), -1))
        lifted = lifted @ self.future_basis  # [B, N, E, T]
        return norm.undo(self.head((lifted + self.future_offset.to(lifted.dtype)).flatten(2)).mT)
