"""`model=auto`: a weighted mean of trained models' quantiles. M counts the members."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from varicast.batch import Batch, DataShape, Prediction, pick
from varicast.data.scaler import Scaler
from varicast.inference.intervals import LEVELS, Intervals, independent_horizons
from varicast.inference.memo import Memo
from varicast.inference.predictor import Predictor
from varicast.inference.weighting import fit_weights
from varicast.models.base import Model, ScoredBatch

_LEVEL = 80
_MOST_JUDGED = 100_000
_LEAST_SCALE = 1e-3


class Member(Model):
    """A trained model on its own look-back, with its calibrated 80% interval as quantiles."""

    quantile_levels = (0.1, 0.9)
    intervals: Tensor

    def __init__(
        self,
        shape: DataShape,
        model: Callable[[DataShape], nn.Module],
        seq_len: int,
        padded: bool,
        conditions_inputs: bool,
    ) -> None:
        super().__init__()
        self.shape = replace(shape, seq_len=seq_len, padded=padded)
        self.net, self.conditions_inputs = model(self.shape), conditions_inputs
        self.register_buffer(
            "intervals", torch.zeros(len(LEVELS), shape.pred_len, len(shape.scored))
        )
        self.memo: Memo | None = None

    def forward(self, batch: Batch) -> Prediction:
        predictor = Predictor(
            self.net,
            options={},
            shape=self.shape,
            scaler=Scaler(np.empty(0), np.empty(0)),  # batches come standardised
            seed=torch.initial_seed(),
            intervals=Intervals(self.intervals, 0),
            conditions_inputs=self.conditions_inputs,
            device=batch.past.device,
            memo=self.memo,
        )
        batch = batch.latest(self.shape.seq_len)
        prediction = predictor(batch)
        bounds = predictor.interval(batch, prediction, _LEVEL)
        return Prediction(prediction.point, torch.stack(bounds))


class Ensemble(Model):
    """Its members are trained as runs of their own. All that it learns is their weights."""

    uses_covariates = True
    uses_static = True
    shapes_follow_values = True
    not_exportable = "its members run in other libraries"
    costly = True
    quantile_levels = Member.quantile_levels
    prior: Tensor
    weights: Tensor

    def __init__(
        self,
        shape: DataShape,
        *,
        candidates: dict[str, dict[str, Any]] | None = None,
        trained: dict[str, dict[str, Any]] | None = None,
    ) -> None:
        """A config names the `candidates`. A checkpoint holds the `trained` ones in their place."""
        super().__init__()
        self.shape, self.names = shape, list(trained or {})
        self.parts = [Member(shape, **member) for member in (trained or {}).values()]
        self.registered = nn.ModuleList(self.parts)
        self.register_buffer("prior", torch.ones(len(self.names)))
        self.register_buffer("weights", torch.ones(len(self.names)))
        self.requires_grad_(False)

    def forward(self, batch: Batch) -> Prediction:
        weighted = zip(self.weights.tolist(), self.parts, strict=True)
        low, point, high = torch.stack(
            [w * _stacked(part(batch)) for w, part in weighted if w]
        ).sum(0)
        return Prediction(point, torch.stack([low, high]))

    def calibrate(self, windows: Iterable[ScoredBatch], /) -> bool:
        self.weigh((batch, truth) for batch, _, truth in windows)
        return True

    def weigh(self, samples: Iterable[tuple[Batch, Tensor]]) -> None:
        """Set the weights by the members' errors on batches that none of them has trained on."""
        errors, places = [], []
        for batch, truth in samples:
            assert batch.series is not None
            forecasts = torch.stack([_stacked(part(batch)) for part in self.parts])
            scaled = ((truth - forecasts) / self._scale(batch)).flatten(2).cpu()  # [M, 3, values]
            errors.append(scaled[..., scaled.isfinite().flatten(0, 1).all(0)])
            places.append(torch.stack([batch.series, batch.position]).cpu())
        judged = torch.cat(errors, -1)
        some = torch.randperm(judged.shape[-1], generator=torch.Generator().manual_seed(0))
        series, positions = torch.cat(places, 1).numpy()
        horizons = independent_horizons(series, positions, self.shape.pred_len)
        self.weights.copy_(
            fit_weights(judged[..., some[:_MOST_JUDGED]], self.prior.cpu(), horizons)
        )

    def _scale(self, batch: Batch) -> Tensor:
        """[B, 1, targets]: as for MASE. It is NaN for a look-back that is flat or too short."""
        past, lag = pick(batch.masked_past(), self.shape.targets), self.shape.period
        scale = (past[:, lag:] - past[:, : max(past.shape[1] - lag, 0)]).abs().nanmean(1, True)
        return scale.masked_fill(scale < _LEAST_SCALE, torch.nan)


def _stacked(prediction: Prediction) -> Tensor:
    """[3, B, T, targets]: the quantiles 0.1, 0.5 and 0.9."""
    assert prediction.quantiles is not None
    return torch.stack([prediction.quantiles[0], prediction.point, prediction.quantiles[1]])
