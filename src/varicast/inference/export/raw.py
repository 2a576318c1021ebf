"""A predictor from raw windows to original units, in tensor operations alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from varicast.batch import Batch, pick
from varicast.data.windows import padded_before, repeat_length
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.export.clock import calendar_features, ticks


class Outputs(NamedTuple):
    forecast: Tensor
    """[B, T, targets]."""
    lower: Tensor
    """[B, levels, T, targets]."""
    upper: Tensor


def _carried_forward(values: Tensor, observed: Tensor) -> Tensor:
    """Fill [B, steps, N] from earlier steps, with 0 before the first value. ONNX has no cummax."""
    counts, values = observed.long().cumsum(1), values.masked_fill(~observed, 0)
    # Slot k holds the k-th observed value. The gaps all write their 0 to slot 0.
    slots = F.pad(values, (0, 0, 1, 0)).scatter(1, counts * observed.long(), values)
    return slots.gather(1, counts)


def _at(values: Tensor, rows: Tensor) -> Tensor:
    """The `rows` [B, steps] of [B, steps, N]."""
    return values.gather(1, rows[..., None].expand_as(values))


def _any(mask: Tensor, dim: int | tuple[int, ...]) -> Tensor:
    return mask.float().sum(dim, keepdim=True) > 0


class RawPredictor:
    """What `Forecaster` does with a window, for the inputs that `interface` describes."""

    def __init__(self, stored: Checkpoint, levels: Sequence[float]) -> None:
        self.predictor, self.shape, self.levels = stored.served.copy(), stored.shape, levels
        self.predictor.model.eval().requires_grad_(False)  # so that a trace takes it as constants
        panel, scaler, variates = stored.tail.series, self.predictor.scaler, self.shape.variates
        self.step = None if panel.times is None else panel.step
        self.scaler = scaler.select(slice(variates))
        self.floored = np.broadcast_to(
            stored.floored(panel), (panel.series_count, len(self.shape.scored))
        )
        self.floors_new_series = stored.non_negative is not None

        # Each of the model's covariates: the known column that it comes from, and the label that
        # it marks, if any. Holidays come last and are not scaled.
        known = panel.columns[variates:]
        counts = [len(panel.categories.get(name, ())) for name in known]
        counts += [0] * bool(self.shape.holidays)
        self.sources = tuple(column for column, n in enumerate(counts) for _ in range(n or 1))
        self.labels = torch.tensor([label for n in counts for label in range(n) or [-1]])
        self.known_mean, self.known_deviation = (
            torch.from_numpy(np.r_[np.atleast_2d(table)[-1, variates:], neutral][[*self.sources]])
            for table, neutral in ((scaler.mean, 0), (scaler.deviation, 1))
        )

    def __call__(self, inputs: dict[str, Tensor]) -> Outputs:
        batch, (mean, deviation) = self._batch(inputs)
        prediction = self.predictor(batch)
        bounds = [self.predictor.interval(batch, prediction, level) for level in self.levels]
        mean, deviation = (pick(x, self.shape.targets) for x in (mean, deviation))
        # A graph cannot raise an error, so what `Forecaster` refuses comes out as NaN.
        refused = ~_any(~pick(inputs["values"], self.shape.targets).isnan(), (1, 2))
        if self.sources:
            refused = refused | _any(inputs["known"][:, self.shape.seq_len :].isnan(), (1, 2))

        def original(scaled: Tensor) -> Tensor:
            values = scaled.double() * deviation + mean
            if batch.floor is not None:
                values = values.masked_fill(scaled <= batch.floor, 0)
            return values.masked_fill(refused, torch.nan)

        sides = (torch.stack([original(x) for x in side], 1) for side in zip(*bounds, strict=True))
        return Outputs(original(prediction.point), *sides)

    def _batch(self, inputs: dict[str, Tensor]) -> tuple[Batch, tuple[Tensor, Tensor]]:
        """The model's input, and the mean and deviation that it is scaled by."""
        shape, values, times = self.shape, inputs["values"], inputs["times"]
        series, length = inputs.get("series"), shape.seq_len
        observed = ~values.isnan()
        # A history begins with its first value, in a panel with that of a target.
        seen = pick(observed.float(), shape.targets if shape.panel else None)
        first = _any(seen, 2).float().argmax(1)  # [B, 1]
        steps = torch.arange(length + shape.pred_len)
        rows = padded_before(steps, first, repeat_length(length - first, shape.period))
        inside = (steps >= first)[..., None]
        observed = observed & inside[:, :length]

        mean, deviation = self._scale(values, observed, series)
        past = _carried_forward(((values - mean) / deviation).float(), observed)
        dates = calendar_features(times.gather(1, rows), shape.calendar)
        covariates = rows[..., None][..., :0].float()
        if self.sources:
            known = pick(inputs["known"], self.sources)
            scaled = ((known - self.known_mean) / self.known_deviation).float()
            encoded = torch.where(self.labels < 0, scaled, (scaled == self.labels).float())
            covariates = _at(_carried_forward(encoded, ~known.isnan() & inside), rows)
        zero = (-mean / deviation).float().expand_as(past[:, :1])
        batch = Batch(
            past=_at(past, rows[:, :length]),
            past_calendar=dates[:, :length],
            future_calendar=dates[:, length:],
            covariates=covariates,
            position=inputs["position"],
            tick=ticks(times[:, length], self.step),
            observed=observed,
            series=torch.zeros_like(first[:, 0]),
            static=self._static(inputs["static"]) if shape.static else first[:, :0].float(),
            zero=zero,
            floor=self._floor(pick(zero, shape.targets), values, series),
        )
        return batch, (mean, deviation)

    def _of_series(self, table: np.ndarray, series: Tensor, of_new: float) -> Tensor:
        """The rows [B, 1, N] of a table [S, N], with `of_new` for a number outside it."""
        count = len(table)
        table = np.r_[table, np.full_like(table[:1], of_new)]
        rows = series.masked_fill((series < 0) | (series > count), count)
        return torch.from_numpy(table).index_select(0, rows)[:, None]

    def _scale(
        self, values: Tensor, observed: Tensor, series: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """As `Scaler.completed`: what training did not scale is scaled by its look-back."""
        tables = self.scaler.mean, self.scaler.deviation
        if series is None:
            return torch.tensor(tables[0][None, None]), torch.tensor(tables[1][None, None])
        count = observed.double().sum(1, keepdim=True).clamp(min=1)

        def average(x: Tensor) -> Tensor:
            return x.masked_fill(~observed, 0).sum(1, keepdim=True) / count

        # Measured from its highest value, a constant has a deviation of exactly 0.
        highest = values.masked_fill(~observed, -torch.inf).amax(1, keepdim=True)
        own_mean = highest.masked_fill(~_any(observed, 1), 0) + average(values - highest)
        own = own_mean, average((values - own_mean).square()).sqrt()
        stored = (self._of_series(table, series, np.nan) for table in tables)
        mean, deviation = (torch.where(x.isnan(), y, x) for x, y in zip(stored, own, strict=True))
        usual = torch.from_numpy(self.scaler.usual_deviation())
        of_constant = torch.where(mean.abs() > 0, mean.abs(), usual)
        return mean, torch.where(deviation > 0, deviation, of_constant)

    def _static(self, static: Tensor) -> Tensor:
        scaler = self.scaler
        scaled = (static - torch.tensor(scaler.static_mean)) / torch.tensor(scaler.static_deviation)
        return scaled.float().masked_fill(static.isnan(), 0)

    def _floor(self, zero: Tensor, values: Tensor, series: Tensor | None) -> Tensor | None:
        if not self.floors_new_series:
            return None
        table = self.floored.astype(np.float32)
        allowed = torch.tensor(table) if series is None else self._of_series(table, series, 1)
        holds = (allowed > 0) & ~_any(pick(values, self.shape.targets) < 0, 1)
        return torch.where(holds, zero, -torch.inf)
