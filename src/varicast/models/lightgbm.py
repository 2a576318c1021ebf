"""Gradient-boosted trees (Ke et al. 2017), through LightGBM. R counts the training rows."""

import math
import zlib
from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from varicast.batch import Batch, DataShape, Prediction
from varicast.layers.lag_features import StepFeatures, step_features
from varicast.models.base import DrawWindows, Model
from varicast.models.base.extras import require_extra

_FEWEST_STEPS = 6
_CELLS_AT_ONCE = 1 << 16
# A series' first window weighs exp(-_RECENCY) of its last.
_RECENCY = 2.0
_SPREAD_TREES, _SPREAD = 40, {"num_leaves": 8, "learning_rate": 0.15, "min_data_in_leaf": 100}


class LightGbm(Model):
    """One model for all series, targets and steps: a robust ridge regression, then trees.

    Trees are poor at weighted sums of lags, so they boost from the regression's forecast.
    """

    uses_covariates = True
    uses_static = True
    shapes_follow_values = True
    not_exportable = "its trees run in LightGBM"
    quantile_levels = (0.1, 0.9)

    def __init__(
        self,
        shape: DataShape,
        *,
        trees: PositiveInt,
        leaves: Annotated[int, Field(ge=2)],
        learning_rate: PositiveFloat,
        max_rows: PositiveInt,
    ) -> None:
        require_extra("lightgbm")
        super().__init__()
        self.shape, self.trees, self.max_rows = shape, trees, max_rows
        self.options = {"num_leaves": leaves, "learning_rate": learning_rate}
        self.slopes = torch.empty(0)
        self.boosters: list[Any] = []
        """That of the median, then those of the quantiles' distances from it."""

    def fit_windows(self, draw: DrawWindows) -> None:
        import lightgbm

        rows, truth, weights = self._training_rows(draw)
        self.slopes = _robust_ridge(_bounded(rows.changes), truth, weights)
        table = self._table(rows)
        errors = truth.numpy() - table[:, -1]
        common = {
            "objective": "quantile",
            "feature_fraction": 0.5,
            "max_bin": 63,
            "seed": int(torch.randint(2**31 - 1, ())),
            "num_threads": torch.get_num_threads(),
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }

        def boost(level: float, trees: int, options: dict[str, Any]) -> Any:
            data = lightgbm.Dataset(table, errors, weight=weights.numpy())
            return lightgbm.train(common | options | {"alpha": level}, data, trees)

        leaf = {"min_data_in_leaf": max(20, len(truth) // 1000)}
        median = boost(0.5, min(self.trees, 20 + len(truth) // 50), self.options | leaf)
        errors = errors - median.predict(table, num_threads=torch.get_num_threads())
        self.boosters = [median, *(boost(q, _SPREAD_TREES, _SPREAD) for q in self.quantile_levels)]

    def _training_rows(self, draw: DrawWindows) -> tuple[StepFeatures, Tensor, Tensor]:
        """Some steps of many windows, as R rows: their features, scaled truths and weights."""
        steps, targets = self.shape.pred_len, len(self.shape.scored)
        count, samples = draw(max(100, self.max_rows // (targets * min(steps, _FEWEST_STEPS))))
        per_window, parts = math.ceil(self.max_rows / (count * targets)), []
        for batch, future in samples:
            assert batch.series is not None
            chosen = torch.rand(len(future), steps).argsort()[:, :per_window]
            found = step_features(batch, self.shape, chosen)
            truth = future.mT.gather(2, chosen[:, None].expand_as(found.base))
            places = (x[:, None, None].expand_as(truth) for x in (batch.series, batch.position))
            parts.append([x[~truth.isnan()] for x in (*found, truth, *places)])
        *features, truth, series, position = map(torch.cat, zip(*parts, strict=True))
        rows = StepFeatures(*features)
        latest = series.new_ones(int(series.max()) + 1).scatter_reduce(0, series, position, "amax")
        weights = (_RECENCY * (position / latest[series] - 1)).exp()
        return rows, ((truth - rows.base) / rows.scale).clamp(-50, 50), weights / weights.mean()

    def _table(self, features: StepFeatures) -> NDArray[np.float32]:
        """[R, F]: what the trees read. The last column is the regression's forecast."""
        # In fp64, so that rounding cannot move a value across a split when the batch changes.
        linear = (_bounded(features.changes) @ self.slopes).float()
        table = torch.cat([features.changes, features.states, linear[..., None]], -1)
        return table.flatten(0, -2).numpy()

    def forward(self, batch: Batch) -> Prediction:
        on_cpu = batch.map(Tensor.cpu)
        size = max(1, _CELLS_AT_ONCE // (len(batch.past) * len(self.shape.scored)))
        parts = [
            self._predict(on_cpu, steps) for steps in torch.arange(self.shape.pred_len).split(size)
        ]
        outputs = torch.cat(parts, -1).mT.to(batch.past)
        return Prediction(outputs[0], outputs[1:])

    def _predict(self, batch: Batch, steps: Tensor) -> Tensor:
        """The median and the quantiles [1 + Q, B, N, S]. Before it is fitted, all are the base."""
        found = step_features(batch, self.shape, steps.expand(len(batch.past), -1))
        if not self.boosters:
            return found.base.expand(1 + len(self.quantile_levels), -1, -1, -1)
        table, threads = self._table(found), torch.get_num_threads()
        boosted = np.stack([trees.predict(table, num_threads=threads) for trees in self.boosters])
        boosted[0] += table[:, -1]
        median, low, high = torch.from_numpy(boosted).view(-1, *found.base.shape)
        outputs = torch.stack([median, median + low.clamp(max=0), median + high.clamp(min=0)])
        return found.base + found.scale * outputs

    def get_extra_state(self) -> Tensor:
        """The slopes and the trees as bytes, since a checkpoint holds only tensors."""
        texts = [
            " ".join(map(repr, self.slopes.tolist())),
            *(x.model_to_string() for x in self.boosters),
        ]
        return torch.frombuffer(
            bytearray(zlib.compress("\0".join(texts).encode())), dtype=torch.uint8
        )

    def set_extra_state(self, state: Tensor) -> None:
        import lightgbm

        slopes, *trees = zlib.decompress(state.cpu().numpy().tobytes()).decode().split("\0")
        self.slopes = torch.from_numpy(np.array(slopes.split(), float))
        self.boosters = [lightgbm.Booster(model_str=text) for text in trees]


def _bounded(changes: Tensor) -> Tensor:
    return changes.nan_to_num().clamp(-20, 20).double()


def _robust_ridge(inputs: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """The slopes [F] of least absolute error on [R, F], by reweighted least squares."""
    error = truth = truth.double()
    penalty = (0.02 * len(truth) + 20) * torch.eye(inputs.shape[1])
    for _ in range(6):
        weighted = inputs.T * (weights / error.abs().clamp(min=0.1))
        slopes = torch.linalg.solve(weighted @ inputs + penalty, weighted @ truth)
        error = truth - inputs @ slopes
    return slopes
