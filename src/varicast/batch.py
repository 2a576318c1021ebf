"""A model's inputs and output: a `DataShape` when it is built, then a `Batch` to a `Prediction`.

Axes, here and throughout the package: B windows, L look-back, T horizon, N variates,
C calendar features, K known-future covariates, Q quantiles, D model width, H heads.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor


@dataclass(frozen=True)
class DataShape:
    """All that a model may know of the data before it sees any."""

    variates: int
    seq_len: int
    pred_len: int
    calendar: tuple[str, ...] = ()
    """Names of the calendar features, in the order of their axis."""
    period: int = 1
    """Rows in one seasonal cycle; 1 where there is none."""
    targets: tuple[int, ...] | None = None
    """The scored variates, in rising order; None for all. A model may return just these."""
    covariates: int = 0
    """Columns known in advance. A model that reads them sets `uses_covariates = True`."""
    static: tuple[int, ...] = ()
    """For each attribute of a series, its number of labels, or 0 if it is a number. A model that
    reads them sets `uses_static = True`."""
    panel: bool = False
    """Whether windows come from many series. A model with weights then gets them `centred`."""
    holidays: str | None = None
    """The country whose public holidays are the last of the covariates."""
    padded: bool = False
    """Whether the model reads `batch.observed`, so that a look-back may be mostly padding."""

    @property
    def scored(self) -> list[int]:
        return list(self.targets or range(self.variates))

    @property
    def long_period(self) -> int:
        """Rows in the next longer season: a week of days, or 52 weeks. 0 where there is none."""
        has_hours = any(name.startswith("hour") for name in self.calendar)
        if self.period > 1 and (has_hours or 24 <= self.period != 52):
            return 7 * self.period
        return 52 * self.period if self.period in (5, 6, 7) else 0


class Batch(NamedTuple):
    """A model's input. Targets travel beside it, so that no model can see them."""

    past: Tensor
    """[B, L, N], standardised."""
    past_calendar: Tensor
    """[B, L, C]; C is 0 for data without dates."""
    future_calendar: Tensor
    """[B, T, C]."""
    covariates: Tensor
    """[B, L + T, K], standardised; a category has a 0/1 column for each label."""
    position: Tensor
    """[B]: the row number, in the whole series, of each window's first forecast step."""
    tick: Tensor
    """[B]: that step's number on the wall clock, so `tick % period` is its place in the season
    whatever file it comes from. Without dates it is the position."""
    observed: Tensor | None = None
    """[B, L, N]: False where `past` is padding, or was carried forward into a missing cell.
    Like those below, it is None only in a batch made by hand."""
    series: Tensor | None = None
    """[B]: each window's series, numbered within the table at hand."""
    static: Tensor | None = None
    """[B, attributes]: standardised numbers, or a label's number from 1, with 0 for unknown."""
    zero: Tensor | None = None
    """[B, 1, N]: what 0 in original units is after standardising."""
    floor: Tensor | None = None
    """[B, 1, targets]: the standardised 0 of a series that has never been below it, else -inf.
    `Predictor` keeps forecasts above it, so a model need not."""

    def masked_past(self) -> Tensor:
        """`past` with NaN where it is not observed. A variate with no value keeps its last."""
        if self.observed is None:
            return self.past
        kept = self.observed.clone()
        kept[:, -1] |= ~kept.any(1)
        return self.past.masked_fill(~kept, torch.nan)

    def zero_level(self) -> Tensor:
        return torch.zeros_like(self.past[:, :1]) if self.zero is None else self.zero

    def latest(self, rows: int) -> "Batch":
        """With a look-back of only the last `rows`."""
        start = self.past.shape[1] - rows
        return self._replace(
            past=self.past[:, start:],
            past_calendar=self.past_calendar[:, start:],
            covariates=self.covariates[:, start:],
            observed=None if self.observed is None else self.observed[:, start:],
        )

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch._make(field if field is None else change(field) for field in self)

    def split(self, parts: int) -> "list[Batch]":
        """At most `parts` batches of the same windows."""
        chunks = (field.chunk(parts) for field in self if field is not None)
        return [Batch(*fields) for fields in zip(*chunks, strict=True)]


class Prediction(NamedTuple):
    """A model's output. A model with a point forecast alone may return that tensor instead."""

    point: Tensor
    """[B, T, N]."""
    quantiles: Tensor | None = None
    """[Q, B, T, N], at the model's `quantile_levels`."""
    auxiliary_loss: Tensor | None = None
    """A scalar that is added to the training loss."""

    @classmethod
    def of(cls, output: "Tensor | Prediction") -> "Prediction":
        return output if isinstance(output, Prediction) else cls(output)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Prediction":
        """Apply `change`, which takes [..., B, T, N], to the point forecast and the quantiles."""
        quantiles = None if self.quantiles is None else change(self.quantiles)
        return Prediction(change(self.point), quantiles, self.auxiliary_loss)


def centred(batch: Batch, targets: tuple[int, ...] | None) -> tuple[Batch, Tensor]:
    """Subtract each look-back's mean. Returns the means of the targets too, [B, 1, targets].

    A short series' training mean holds much of a training window's future. Left in, it would teach
    a model that every series turns back to that mean.
    """
    series = batch.past.mT
    level = series.mean(-1, keepdim=True)
    of_targets = pick(level.mT, targets)
    floor = None if batch.floor is None else batch.floor - of_targets
    zero = None if batch.zero is None else batch.zero - level.mT
    return batch._replace(past=(series - level).mT, zero=zero, floor=floor), of_targets


def pick(values: Tensor, variates: tuple[int, ...] | None) -> Tensor:
    """Those variates of [..., steps, N]; all of them for None."""
    if variates is None:
        return values
    return values.mT.index_select(-2, _indices(variates, values.device)).mT


@cache
def _indices(variates: tuple[int, ...], device: torch.device) -> Tensor:
    """Indexing with a list would copy it to the device, and wait, at every step."""
    with torch.inference_mode(False):
        return torch.tensor(variates, device=device)
