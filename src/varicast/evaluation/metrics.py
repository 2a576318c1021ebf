"""Scores from running sums, so that no forecast is stored and the batch size cannot matter."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from varicast.data.scaler import Floats, Scaler
from varicast.data.timeline import blocks, ranges
from varicast.data.windows import WindowStore
from varicast.inference.predictor import Predictor

PINBALL_LEVEL = 80
"""The interval whose bounds are the quantiles 0.1 and 0.9."""


def summing_device(device: torch.device) -> torch.device:
    return torch.device("cpu") if device.type == "mps" else device  # Apple's GPUs have no fp64


def total(values: Tensor) -> Tensor:
    """Sum [B, N, T] to [N]: within a window in fp32, across windows in fp64."""
    return values.sum(-1).to(summing_device(values.device)).sum(0, dtype=torch.float64)


def seasonal_scales(store: WindowStore) -> NDArray[np.float32]:
    """[rows, targets]: the mean absolute seasonal difference of each series up to and with a row.

    It is standardised, and 0 where there is none. No difference is taken across a long gap.
    """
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
    return scales


class ForecastErrors:
    """Sums of errors by series and target, of standardised forecasts.

    With `relative`, also those of MAPE and MSPE, without the entries whose truth is 0.
    """

    def __init__(self, scaler: Scaler, *, relative: bool, masked: bool) -> None:
        """`scaler` is that of the targets. `masked` says whether any truth can be missing."""
        self._relative, self._masked = relative, masked
        self._deviation = np.atleast_2d(scaler.deviation)  # [S, N]
        # Scaled exactly as the data is, so that a true 0 is recognised after rounding.
        zero = np.atleast_2d(scaler.apply(np.zeros_like(scaler.mean)))
        self._zero = torch.from_numpy(zero)[..., None]
        self._windows = 0
        self._names: list[str] = []

    def update(
        self,
        forecast: Tensor,
        truth: Tensor,
        series: Tensor,
        scales: Tensor,
        bounds: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        """Add a batch [B, T, N] of the `series` [B]. Entries whose truth is NaN do not count.

        `scales` [B, N] are the `seasonal_scales`, and `bounds` are at the `PINBALL_LEVEL`.
        """
        forecast, truth = forecast.mT, truth.mT  # [B, N, T], as they lie in memory
        self._zero = self._zero.to(truth.device)
        error, zero = (truth - forecast).abs_(), self._zero[series]
        count = torch.full_like(scales, truth.shape[-1])
        if self._masked:
            error.masked_fill_(missing := truth.isnan(), 0)
            count -= missing.sum(-1)
        size, weight = (truth - zero).abs_(), torch.where(scales > 0, 1 / scales, 0)
        sums = {"values": count, "absolute": error.sum(-1), "squared": error.square().sum(-1)}
        sums["smape"] = 2 * (error / (size + (forecast - zero).abs_())).nansum(-1)  # 0 / 0 is 0
        sums |= {"scaled_values": count * (scales > 0), "mase": sums["absolute"] * weight}
        if bounds:
            low, high = (bound.mT for bound in bounds)
            # Twice the pinball loss at 0.1 and at 0.9. At 0.5 it is the absolute error.
            outer = (truth - low).abs_().add_((truth - high).abs_()).sub_(high - low, alpha=0.8)
            sums["pinball"] = (outer.nansum(-1) + sums["absolute"]) * weight / 3
        if self._relative:
            for unit, true in (("", truth.abs()), ("original_", size)):
                counted = true.nan_to_num_(0).sign()
                ratio = (error * counted).div_(true.clamp_(min=torch.finfo(true.dtype).tiny))
                for name, x in (("mape", ratio), ("mspe", ratio.square()), ("nonzero", counted)):
                    sums[unit + name] = x.sum(-1)
        # Within a window in fp32, across windows in fp64.
        added = torch.stack(list(sums.values()), 1).to(summing_device(truth.device)).double()
        if not self._windows:
            self._names, self._sums = list(sums), added.new_zeros(len(self._zero), *added.shape[1:])
        self._sums.index_add_(0, series.to(added.device), added)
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
        """As `result.json` has them."""
        means = self.means((0, 1))

        def scores(unit: str) -> dict[str, Any]:
            mse, mae = float(means[f"{unit}mse"]), float(means[f"{unit}mae"])
            relative = {name: means.get(unit + name) for name in ("mape", "mspe")}
            return {"mse": mse, "mae": mae, "rmse": mse**0.5} | recorded(relative)

        return {
            **scores(""),
            **recorded({name: means.get(name) for name in SCALE_FREE}),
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


def recorded(scores: Mapping[str, Any]) -> dict[str, float | None]:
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

    def update(self, predictor: Predictor, ratios: Tensor) -> None:
        """Add errors in spreads, [B, T, N]. NaN is within no interval, and is not counted."""
        if predictor is not self._predictor:
            self._predictor = predictor
            self._radii = [predictor.radius(level).T.contiguous() for level in self.LEVELS]
        counted = [*(ratios.mT <= radius for radius in self._radii), ~ratios.mT.isnan()]
        counts = torch.stack([x.sum((1, 2), dtype=torch.int32) for x in counted], 1)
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
