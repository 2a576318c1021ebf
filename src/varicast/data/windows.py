"""Gather batches of windows from a series that stays on the training device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from varicast.batch import Batch, DataShape
from varicast.data import calendar
from varicast.data.scaler import Scaler
from varicast.io.panel import Panel
from varicast.io.steps import Step

CPU = torch.device("cpu")


def carried_forward(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Fill [rows, N] from earlier rows alone. Before a first value stands 0, the training mean."""
    rows = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
    return np.nan_to_num(np.take_along_axis(values, np.maximum.accumulate(rows), 0), nan=0)


# Values of a scored batch. On a CPU, its many temporaries should stay in the cache.
_SCORED_ON_CPU, _SCORED_ELSEWHERE = 1 << 19, 1 << 25


class _Views(NamedTuple):
    """Each is [starts, columns, steps], without a copy of the rows."""

    past: Tensor
    truth: Tensor
    known: Tensor
    ticks: Tensor


class WindowStore:
    """A standardised series and its calendar features, seen as overlapping windows."""

    def __init__(self, series: Panel, scaler: Scaler, shape: DataShape, first_row: int = 0) -> None:
        """The series holds the variates, then the known-future covariates."""
        self.series, self.scaler, self.shape, self._first_row = series, scaler, shape, first_row
        self.has_missing = bool(np.isnan(series.values).any())
        self._views: _Views | None = None

    @cached_property
    def ticks(self) -> NDArray[np.int64]:
        clock, freq = self.series.clock, self.series.schema.freq
        if clock is not None and freq:
            return Step(freq).ticks(clock)
        return self._first_row + np.arange(len(self.series))

    def _on(self, device: torch.device) -> _Views:
        if self._views is not None and self._views.ticks.device == device:
            return self._views
        series, shape = self.series, self.shape
        values = self.scaler.apply(series.values)
        dates = np.empty((len(series), 0), np.float32)
        if series.clock is not None:
            dates = calendar.features(series.clock, shape.calendar)

        def on_device(table: NDArray[np.float32]) -> Tensor:
            # Time runs along memory, so a window is N straight copies and inverting it is free.
            return torch.from_numpy(np.ascontiguousarray(table.T)).to(device)

        def windows(table: Tensor, length: int) -> Tensor:
            return table.unfold(1, length, 1).transpose(0, 1)

        observed = on_device(values)
        filled = on_device(carried_forward(values)) if self.has_missing else observed
        truth = observed[list(shape.targets)] if shape.targets else observed[: shape.variates]
        known = torch.cat([on_device(dates), filled[shape.variates :]])
        self._views = _Views(
            windows(filled[: shape.variates], shape.seq_len),
            windows(truth, shape.pred_len),
            windows(known, shape.seq_len + shape.pred_len),
            torch.from_numpy(self.ticks).to(device),
        )
        return self._views

    def gather(self, origins: Tensor) -> tuple[Batch, Tensor]:
        """The inputs, and the truth [B, T, targets] with NaN where it is missing.

        They lie on the device of `origins`, which are the rows of each window's first target.
        """
        views = self._on(origins.device)
        seq_len, features = self.shape.seq_len, len(self.shape.calendar)
        starts = origins - seq_len
        known = views.known.index_select(0, starts).mT
        batch = Batch(
            past=views.past.index_select(0, starts).mT,
            past_calendar=known[:, :seq_len, :features],
            future_calendar=known[:, seq_len:, :features],
            covariates=known[..., features:],
            position=origins,
            tick=views.ticks.index_select(0, origins),
        )
        return batch, views.truth.index_select(0, origins).mT


class WindowLoader:
    """Batches of the windows that `order` lists. It is asked anew for every pass.

    Of several processes, each gets its part of every batch. Nothing is repeated to even the
    parts out, so the last of them may be empty.
    """

    def __init__(
        self,
        store: WindowStore,
        order: Callable[[], NDArray[np.int64]],
        batch_size: int,
        device: torch.device,
        rank: int = 0,
        ranks: int = 1,
        variates: Callable[[int], NDArray[np.int64]] | None = None,
    ) -> None:
        """`variates` picks, for a number of batches, the variates that each of them keeps."""
        self._variates = variates
        self._part = slice(rank, None, ranks)
        self._store, self._device = store, device
        self._order = order
        self._batch_size = batch_size
        self._length = math.ceil(len(order()) / batch_size)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[tuple[Batch, Tensor]]:
        origins = torch.from_numpy(self._order()).to(self._device)
        kept = self._variates and torch.from_numpy(self._variates(len(self))).to(origins.device)
        for index, part in enumerate(origins.split(self._batch_size)):
            batch, truth = self._store.gather(part[self._part])
            if kept is not None:
                past, truth = (x.mT.index_select(1, kept[index]).mT for x in (batch.past, truth))
                batch = batch._replace(past=past)
            yield batch, truth


@dataclass(frozen=True)
class Windows:
    """Some of a store's windows, such as those of one split."""

    store: WindowStore
    origins: NDArray[np.int64]
    """Each window's first target row."""
    batch_size: int
    """That of training."""
    most_scored: int | None = None
    """The most windows that one device has the memory to score at once."""

    def __len__(self) -> int:
        return len(self.origins)

    def scoring_size(self, device: torch.device, ranks: int = 1) -> int:
        """Windows per scored batch and device: up to four training batches."""
        most = _SCORED_ON_CPU if device.type == "cpu" else _SCORED_ELSEWHERE
        shape = self.store.shape
        values = shape.variates * (shape.seq_len + shape.pred_len)
        size = max(1, min(4 * (self.batch_size // ranks), most // values))
        return min(size, self.most_scored or size)

    def batches(self, device: torch.device = CPU, rank: int = 0, ranks: int = 1) -> WindowLoader:
        """In order, for scoring."""
        size = self.scoring_size(device, ranks) * ranks
        return WindowLoader(self.store, lambda: self.origins, size, device, rank, ranks)
