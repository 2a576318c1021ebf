"""Metrics from running sums, so that no forecast is stored and the batch size cannot matter."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from varicast.data.scaler import Floats
from varicast.data.timeline import blocks, ranges
from varicast.data.windows import WindowStore
from varicast.inference.predictor import Predictor

PINBALL_LEVEL = 80
"""The interval whose bounds are the quantiles 0.1 and 0.9."""

_SCALES: WeakKeyDictionary[WindowStore, NDArray[np.float32]] = WeakKeyDictionary()


def summing_device(device: torch.device) -> torch.device:
    return torch.device("cpu") if device.type == "mps" else device  # Apple's GPUs have no fp64


def total(values: Tensor) -> Tensor:
    """Sum [B, N, T] to [N]: within a window in fp32, across windows in fp64."""
    return values.sum(-1).to(summing_device(values.device)).sum(0, dtype=torch.float64)


def seasonal_scales(store: WindowStore) -> NDArray[np.float32]:
    """MASE's denominators [rows, targets]: the mean absolute seasonal difference up to each row.

    It is standardised, and 0 where there is none. No difference is taken across a long gap.
    """
    if store in _SCALES:
        return _SCALES[store]
    panel, lag, targets = store.series, store.shape.period, np.array(store.shape.scored)
    scales = np.zeros((len(panel), len(targets)), np.float32)
    breaks = np.array(panel.breaks, np.int64)
    across_gap = np.zeros(len(panel) + lag, bool)
    across_gap[ranges(breaks, breaks + lag)] = True
    for series, rows, columns in blocks(panel.offsets[:-1], panel.offsets[1:], len(targets)):
        values = panel.values[rows[..., None], targets[columns]]
        changes = np.abs(values[:, lag:] - values[:, :-lag])
        counted = ~(np.isnan(changes) | across_gap[rows[:, lag:], None])
        means = np.where(counted, changes, 0).cumsum(1) / counted.cumsum(1).clip(1)
        scales[rows[:, lag:], columns] = (
            means / store.scaler.of(series).deviation[..., targets[columns]]
        )
    _SCALES[store] = scales
    return scales


class Truth(NamedTuple):
    """A batch's true values, with what the scores of all its forecasts share."""

    values: Tensor
    """[B, N, T], as they lie in memory. NaN where one is missing."""
    missing: Tensor | None
    counts: Tensor
    """[B, N]: the values that are known."""
    zero: Tensor
    """[B, N, 1]: what 0 in original units is after standardising."""
    size: Tensor
    """[B, N, T]: the distance from `zero`."""
    weight: Tensor
    """[B, N]: 1 over the seasonal scale, or 0 where there is none."""
    series: Tensor

    @classmethod
    def of(
        cls, values: Tensor, zero: Tensor, scales: Tensor, series: Tensor, *, masked: bool
    ) -> Self:
        """From `values` [B, T, N] and `zero` [B, 1, N]. `masked` says whether any can be NaN."""
        values, zero = values.mT, zero.mT
        missing, count = None, torch.full_like(scales, values.shape[-1])
        if masked:
            missing = values.isnan()
            count -= missing.sum(-1)
        weight = torch.where(scales > 0, 1 / scales, 0)
        return cls(values, missing, count, zero, (values - zero).abs_(), weight, series)

    def mask_(self, errors: Tensor) -> Tensor:
        """Set `errors` to 0 where the truth is missing, in place."""
        return errors if self.missing is None else errors.masked_fill_(self.missing, 0)


class ForecastErrors:
    """Sums of errors by series and target, of standardised forecasts.

    With `relative`, also those of MAPE and MSPE, without the entries whose truth is 0.
    """

    def __init__(self, deviation: Floats, *, relative: bool = False) -> None:
        """`deviation` is the scaler's, of the targets."""
        self._relative = relative
        self._deviation = np.atleast_2d(deviation)  # [S, N]
        self._windows = 0
        self._names: list[str] = []

    def update(
        self, forecast: Tensor, truth: Truth, bounds: tuple[Tensor, Tensor] | None = None
    ) -> None:
        """Add a batch [B, T, N], with its `bounds` at the `PINBALL_LEVEL`.

        Passes over memory are what this costs, so temporaries are overwritten where they can be.
        """
        forecast = forecast.mT
        error = truth.mask_((truth.values - forecast).abs_())
        absolute, sizes = error.sum(-1), truth.size + (forecast - truth.zero).abs_()
        sums = {
            "values": truth.counts,
            "absolute": absolute,
            "smape": 2 * torch.div(error, sizes, out=sizes).nansum(-1),  # 0 / 0 is 0
            "scaled_values": truth.counts * (truth.weight > 0),
            "mase": absolute * truth.weight,
        }
        if bounds:
            low, high = (bound.mT for bound in bounds)
            # Twice the pinball loss at 0.1 and at 0.9. At 0.5 it is the absolute error.
            outside = truth.values.clamp(low, high).sub_(truth.values).abs_()
            outer = 2 * truth.mask_(outside).sum(-1) + 0.2 * truth.mask_(high - low).sum(-1)
            sums["pinball"] = (outer + absolute) * truth.weight / 3
        if self._relative:
            for unit, size in (("", truth.values.abs()), ("original_", truth.size)):
                inverse = size.reciprocal().nan_to_num_(0, posinf=0)
                sums[f"{unit}nonzero"] = inverse.sign().sum(-1)
                ratio = inverse.mul_(error)
                sums[f"{unit}mape"] = ratio.sum(-1)
                sums[f"{unit}mspe"] = ratio.square_().sum(-1)
        sums["squared"] = error.square_().sum(-1)
        # Within a window in fp32, across windows in fp64.
        added = torch.stack(list(sums.values()), 1).to(summing_device(error.device)).double()
        if not self._windows:
            self._names = list(sums)
            self._sums = added.new_zeros(len(self._deviation), *added.shape[1:])
        self._sums.index_add_(0, truth.series.to(added.device), added)
        self._windows += len(error)

    def means(self, axis: int | tuple[int, ...]) -> dict[str, Floats]:
        """Every score over those axes of [series, targets]; NaN where nothing counts."""
        sums = dict(zip(self._names, self._sums.cpu().numpy().swapaxes(0, 1), strict=True))
        sums["original_absolute"] = sums["absolute"] * self._deviation
        sums["original_squared"] = sums["squared"] * self._deviation**2
        found = {"values": sums["values"].sum(axis)}
        for name, (numerator, count) in _RATIOS.items():
            if numerator in sums:
                with np.errstate(invalid="ignore", divide="ignore"):
                    found[name] = sums[numerator].sum(axis) / sums[count].sum(axis)
        return found

    def compute(self) -> dict[str, Any]:
        """The overall scores, as `result.json` has them."""
        means = self.means((0, 1))

        def scores(unit: str) -> dict[str, Any]:
            mse, mae = float(means[f"{unit}mse"]), float(means[f"{unit}mae"])
            relative = {name: means.get(unit + name) for name in ("mape", "mspe")}
            return {"mse": mse, "mae": mae, "rmse": mse**0.5} | json_scores(relative)

        return {
            **scores(""),
            **json_scores({name: means.get(name) for name in SCALE_FREE}),
            "windows": self._windows,
            "values": int(means["values"]),
            "original": scores("original_"),
        }


SCALE_FREE = ("mase", "smape", "pinball")
_RATIOS = {
    "mse": ("squared", "values"),
    "mae": ("absolute", "values"),
    "original_mse": ("original_squared", "values"),
    "original_mae": ("original_absolute", "values"),
    "mase": ("mase", "scaled_values"),
    "smape": ("smape", "values"),
    "pinball": ("pinball", "scaled_values"),
    **{
        unit + name: (unit + name, f"{unit}nonzero")
        for unit in ("", "original_")
        for name in ("mape", "mspe")
    },
}


def json_scores(scores: Mapping[str, Any]) -> dict[str, float | None]:
    """Drop the scores that were not computed, and give None for those that do not exist."""
    return {k: float(x) if np.isfinite(x) else None for k, x in scores.items() if x is not None}


class Coverage:
    """The share of true values that lie within the intervals of a few levels."""

    LEVELS = (50, 80, 95)

    def __init__(self, windows: int, device: torch.device) -> None:
        self._predictor: Predictor | None = None
        # Made at once: a small tensor kept from each batch would fragment the heap.
        self._counts = torch.zeros(windows, len(self.LEVELS) + 1, dtype=torch.int64, device=device)
        self._seen = 0

    def update(self, predictor: Predictor, ratios: Tensor, truth: Truth) -> None:
        """Add errors in spreads, [B, T, N]. NaN is within no interval."""
        if predictor is not self._predictor:
            self._predictor = predictor
            self._radii = [predictor.radius(level).T for level in self.LEVELS]
        inside = torch.empty_like(ratios.mT)  # floats are compared and summed faster than booleans
        counted = [torch.le(ratios.mT, radius, out=inside).sum(-1) for radius in self._radii]
        counts = torch.stack([*counted, truth.counts], 1).long().sum(-1)
        self._counts[self._seen : self._seen + len(counts)] = counts
        self._seen += len(counts)

    def by_window(self) -> NDArray[np.int64]:
        """The number of values within the 80% interval."""
        return self._counts[: self._seen, self.LEVELS.index(80)].cpu().numpy()

    def compute(self) -> dict[str, float]:
        *inside, known = self._counts.sum(0).tolist()
        return {
            str(level): count / max(1, known)
            for level, count in zip(self.LEVELS, inside, strict=True)
        }


def naive_verdict(scores: dict[str, Any], baselines: dict[str, dict[str, Any]]) -> list[str]:
    """A note, if a naive forecast has the lower MASE, or the lower MAE where there is none."""
    metric = "mae" if scores.get("mase") is None else "mase"
    named = {"naive": "the last value", "seasonal_naive": "the last season"}
    errors = {named[name]: x[metric] for name, x in baselines.items() if x.get(metric) is not None}
    best = min(errors, key=errors.__getitem__, default=None)
    if best is None or errors[best] >= scores[metric] * (1 - 1e-4):
        return []
    return [
        f"Repeating {best} beats this model: its {metric.upper()} is {errors[best]:.3f}, against "
        f"{scores[metric]:.3f}."
    ]
