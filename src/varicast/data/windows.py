"""Gather batches of windows from a series that stays on the training device."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from varicast.batch import Batch, DataShape
from varicast.data import calendar
from varicast.data.scaler import Scaler
from varicast.io.panel import Panel
from varicast.io.steps import Step


def carried_forward(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Fill [rows, N] from earlier rows alone. Before a first value stands 0, the training mean."""
    rows = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
    return np.nan_to_num(np.take_along_axis(values, np.maximum.accumulate(rows), 0), nan=0)


# Values of a scored batch. On a CPU, its many temporaries should stay in the cache.
_SCORED_ON_CPU, _SCORED_ELSEWHERE = 1 << 19, 1 << 25


class WindowStore:
    """A standardised series and its calendar features, seen as overlapping windows."""

    def __init__(
        self,
        series: Panel,
        scaler: Scaler,
        shape: DataShape,
        device: torch.device,
        first_row: int = 0,
    ) -> None:
        """The series holds the variates, then the known-future covariates."""
        values = scaler.apply(series.values)
        self.has_missing = bool(np.isnan(values).any())
        dates = np.empty((len(series), 0), np.float32)
        ticks = first_row + np.arange(len(series))
        if series.clock is not None and series.schema.freq:
            ticks = Step(series.schema.freq).ticks(series.clock)
        if series.clock is not None:
            dates = calendar.features(series.clock, shape.calendar)

        def on_device(table: NDArray[np.float32]) -> Tensor:
            # Time runs along memory, so a window is N straight copies and inverting it is free.
            return torch.from_numpy(np.ascontiguousarray(table.T)).to(device)

        def windows(table: Tensor, length: int) -> Tensor:
            return table.unfold(1, length, 1).transpose(0, 1)  # a view: [starts, N, length]

        observed = on_device(values)
        filled = on_device(carried_forward(values)) if self.has_missing else observed
        truth = observed[list(shape.targets)] if shape.targets else observed[: shape.variates]
        known = torch.cat([on_device(dates), filled[shape.variates :]])

        self.device = device
        self.ticks = torch.from_numpy(ticks).to(device)
        self._shape = shape
        self._past = windows(filled[: shape.variates], shape.seq_len)
        self._truth = windows(truth, shape.pred_len)
        self._known = windows(known, shape.seq_len + shape.pred_len)

    def scoring_size(self, batch_size: int) -> int:
        """Windows per scored batch. Without gradients, four batches take less memory than one."""
        most = _SCORED_ON_CPU if self.device.type == "cpu" else _SCORED_ELSEWHERE
        values = self._shape.variates * (self._shape.seq_len + self._shape.pred_len)
        return max(1, min(4 * batch_size, most // values))

    def gather(self, origins: Tensor) -> tuple[Batch, Tensor]:
        """The inputs, and the truth [B, T, targets] with NaN where it is missing."""
        seq_len, features = self._shape.seq_len, len(self._shape.calendar)
        starts = origins - seq_len
        known = self._known.index_select(0, starts).mT
        batch = Batch(
            past=self._past.index_select(0, starts).mT,
            past_calendar=known[:, :seq_len, :features],
            future_calendar=known[:, seq_len:, :features],
            covariates=known[..., features:],
            position=origins,
            tick=self.ticks.index_select(0, origins),
        )
        return batch, self._truth.index_select(0, origins).mT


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
        rank: int,
        ranks: int,
        variates: Callable[[int], NDArray[np.int64]] | None = None,
    ) -> None:
        """`variates` picks, for a number of batches, the variates that each of them keeps."""
        self._variates = variates
        self._part = slice(rank, None, ranks)
        self._store = store
        self._order = order
        self._batch_size = batch_size
        self._length = -(-len(order()) // batch_size)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[tuple[Batch, Tensor]]:
        origins = torch.from_numpy(self._order()).to(self._store.device)
        kept = self._variates and torch.from_numpy(self._variates(len(self))).to(origins.device)
        for index, part in enumerate(origins.split(self._batch_size)):
            batch, truth = self._store.gather(part[self._part])
            if kept is not None:
                past, truth = (x.mT.index_select(1, kept[index]).mT for x in (batch.past, truth))
                batch = batch._replace(past=past)
            yield batch, truth
