"""A trained model with all that it needs to forecast. It is what is saved, scored and served."""

import copy
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn

from varicast.batch import Batch, DataShape, Prediction, centred, pick
from varicast.data.outliers import limit_spikes
from varicast.data.scaler import Scaler
from varicast.data.timeline import interval_of
from varicast.data.windows import CPU, Windows
from varicast.host import exclusive
from varicast.inference.intervals import (
    Intervals,
    Spread,
    calibration_windows,
    independent_horizons,
)
from varicast.inference.memo import Memo
from varicast.inference.model import build_model, scored
from varicast.layers.precision import in_fp32
from varicast.models.base import Model, ScoredBatch, as_model


@dataclass(frozen=True)
class Predictor:
    """Maps a `Batch` to a `Prediction` of the targets. Both are standardised by `scaler`."""

    model: nn.Module
    options: dict[str, Any]
    """The config node that builds the model."""
    shape: DataShape
    scaler: Scaler
    seed: int
    intervals: Intervals | None = None
    """None until it is calibrated."""
    conditions_inputs: bool = False
    """Whether the model sees lone spikes cut down, and a panel's windows centred."""
    device: torch.device = CPU
    memo: Memo | None = None
    """A costly model's forecasts of the run's own windows, once its weights are final."""

    @classmethod
    def build(cls, options: dict[str, Any], shape: DataShape, scaler: Scaler, seed: int) -> Self:
        """An untrained predictor. Its weights are drawn from torch's global generator."""
        return cls(build_model(options, shape), options, shape, scaler, seed)

    @cached_property
    def hooks(self) -> Model:
        return as_model(self.model)

    def copy(self) -> Self:
        """A deep copy of the model, for further training."""
        return replace(self, model=copy.deepcopy(self.model), memo=None)

    def to(self, device: torch.device) -> Self:
        """Move the model, in place, and put it in evaluation mode."""
        self.model.to(device).eval()
        return replace(self, device=device)

    @torch.no_grad()
    def __call__(self, batch: Batch) -> Prediction:
        """Forecast so that a window's result depends on neither its batch nor earlier calls.

        That takes fp32 throughout, and the same draws at every call for models that sample.
        """
        if self.memo and batch.past.shape[-1] == self.shape.variates:
            return self.memo.recall(batch, self._forecast)
        return self._forecast(batch)

    def _forecast(self, batch: Batch) -> Prediction:
        # Left alone, cuDNN rounds convolutions to TF32.
        on_cuda = batch.past.is_cuda
        exact = torch.backends.cudnn.flags(True, allow_tf32=False) if on_cuda else nullcontext()
        with exclusive(), exact, in_fp32(batch.past.device), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            inputs, level = self.inputs(batch)
            prediction = scored(self.model(inputs), self.shape, batch)
        if level is not None:
            prediction = prediction.map(lambda values: values + level)
        return prediction.map(lambda values: _floored(values, batch))

    def inputs(self, batch: Batch) -> tuple[Batch, Tensor | None]:
        """The batch as the model sees it, and any level that was taken from the targets."""
        if not self.conditions_inputs:
            return batch, None
        batch = batch._replace(past=limit_spikes(batch.past))
        return centred(batch, self.shape.targets) if self.shape.panel else (batch, None)

    def truth(self, batch: Batch, future: Tensor) -> Tensor:
        """What the model is scored against: the future, unless it has a `truth` of its own."""
        own = self.hooks.truth(batch)
        return future if own is None else pick(own, self.shape.targets)

    def spread(self, batch: Batch, prediction: Prediction) -> Spread:
        past = pick(self.inputs(batch)[0].past, self.shape.targets)
        return Spread.of(past, prediction, self.hooks.quantile_levels)

    def radius(self, level: float) -> Tensor:
        """The calibrated size of the `level` percent interval, in spreads: [T, targets]."""
        if self.intervals is None:
            raise ValueError("The predictor is not calibrated.")
        return self.intervals.radius(level).to(self.device)

    def interval(
        self, batch: Batch, prediction: Prediction, level: float, spread: Spread | None = None
    ) -> tuple[Tensor, Tensor]:
        """The bounds [B, T, targets] that should hold `level` percent of the values."""
        below, above = (spread or self.spread(batch, prediction)).widths(self.radius(level))
        return _floored(prediction.point - below, batch), prediction.point + above


def _floored(values: Tensor, batch: Batch) -> Tensor:
    return values if batch.floor is None else values.maximum(batch.floor)


def calibrate(predictor: Predictor, validation: Windows) -> Predictor:
    """Call the model's `calibrate` hook, then fit its intervals, on a sample of the windows."""
    windows = calibration_windows(validation)
    batches = windows.batches(predictor.device)

    def as_model_sees(batch: Batch, future: Tensor) -> ScoredBatch:
        inputs, level = predictor.inputs(batch)
        point, truth = predictor(batch).point, predictor.truth(batch, future)
        return (inputs, point, truth) if level is None else (inputs, point - level, truth - level)

    predictor.hooks.calibrate(as_model_sees(*sample) for sample in batches)
    predictor = replace(predictor, memo=Memo() if predictor.hooks.costly else None)

    def ratios(batch: Batch, future: Tensor) -> Tensor:
        prediction = predictor(batch)
        error = predictor.truth(batch, future) - prediction.point
        return predictor.spread(batch, prediction).ratios(error)

    # A model's own quantiles already tell the steps apart, so their errors can be pooled.
    pooled = bool(predictor.hooks.quantile_levels)
    intervals = Intervals.fit((ratios(*sample) for sample in batches), len(windows), pooled=pooled)
    if pooled and predictor.hooks.costly:
        series = interval_of(windows.store.series.offsets, windows.origins)
        positions = windows.origins - windows.store.series.offsets[series]
        horizons = independent_horizons(series, positions, predictor.shape.pred_len)
        intervals = intervals.shrunk(predictor.shape, horizons)
    return replace(predictor, intervals=intervals)
