"""TiDE: an MLP encoder and decoder that read the future calendar and covariates."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.layers.linear import LinearMap
from varicast.layers.norm import InstanceNorm
from varicast.layers.static import StaticEmbedding
from varicast.models.base import Model
from varicast.models.base.options import Rate


class DenseBlock(nn.Module):
    """norm(MLP(x) + skip(x))."""

    def __init__(
        self, inputs: int, hidden: int, outputs: int, dropout: float, *, norm: bool = True
    ) -> None:
        super().__init__()
        self.first, self.skip = nn.Linear(inputs, hidden), nn.Linear(inputs, outputs)
        self.rest = nn.Sequential(nn.ReLU(), nn.Linear(hidden, outputs), nn.Dropout(dropout))
        self.norm = nn.LayerNorm(outputs) if norm else nn.Identity()
        self.product = LinearMap()

    def forward(self, x: Tensor, common: Tensor | None = None) -> Tensor:
        """`common` is concatenated to `x` in effect, but mapped once for all variates."""

        def apply(layer: nn.Linear) -> Tensor:
            if common is None:
                return layer(x)
            own, other = layer.weight.split([x.shape[-1], common.shape[-1]], 1)
            of_x = self.product(x, own.contiguous())
            return of_x + self.product(common, other.contiguous(), layer.bias)

        return self.norm(self.rest(apply(self.first)) + apply(self.skip))


class TiDE(Model):
    """Das et al., TMLR 2023. All variates share the weights.

    With `narrow_norms`, as in the published code, the last LayerNorm acts on one number and
    returns its own bias. Only the linear skip is then left of the model.
    """

    def __init__(
        self,
        shape: DataShape,
        *,
        d_model: PositiveInt,
        d_ff: PositiveInt,
        e_layers: PositiveInt,
        d_layers: PositiveInt,
        feature_width: PositiveInt,
        step_width: PositiveInt,
        dropout: Rate,
        narrow_norms: bool,
    ) -> None:
        super().__init__()
        self.uses_covariates = self.uses_static = not narrow_norms
        features = len(shape.calendar) + shape.covariates
        width = feature_width if features else 0
        self.project = (
            DenseBlock(features, d_model, width, dropout, norm=narrow_norms) if features else None
        )
        inputs = shape.seq_len + width * (shape.seq_len + shape.pred_len)
        self.encode = DenseBlock(inputs, d_model, d_model, dropout)
        self.decode = nn.Sequential(
            *(
                DenseBlock(d_model, d_model, d_model, dropout)
                for _ in range(e_layers + d_layers - 2)
            ),
            DenseBlock(d_model, d_model, step_width * shape.pred_len, dropout),
            nn.Unflatten(-1, (shape.pred_len, step_width)),
        )
        self.temporal = DenseBlock(step_width + width, d_ff, 1, dropout, norm=narrow_norms)
        self.skip = nn.Linear(shape.seq_len, shape.pred_len)
        self.embed_static = StaticEmbedding(shape.static, d_model) if shape.static else None

    def forward(self, batch: Batch) -> Tensor:
        norm, past = InstanceNorm.fit_apply(batch.past)
        whole = future = None
        if self.project is not None:
            calendar = torch.cat([batch.past_calendar, batch.future_calendar], 1)
            covariates = InstanceNorm.fit_apply(batch.covariates)[1]
            known = self.project(torch.cat([calendar, covariates], -1))[:, None]  # [B, 1, L + T, w]
            whole, future = known.flatten(2), known[:, :, past.shape[1] :]
        encoded = self.encode(past.mT, whole)
        if self.embed_static:
            encoded = encoded + self.embed_static(batch.static)
        steps = self.decode(encoded)  # [B, N, T, step_width]
        return norm.undo((self.temporal(steps, future)[..., 0] + self.skip(past.mT)).mT)
