"""Gather batches of windows from a series that stays on the training device."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from varicast.batch import Batch, DataShape


class WindowStore:
    """A standardised series and its calendar features, seen as overlapping windows."""

    def __init__(
        self,
        values: NDArray[np.float32],
        calendar: NDArray[np.float32],
        targets: list[int] | None,
        shape: DataShape,
        device: torch.device,
    ) -> None:
        """`values` is [rows, N] and `calendar` [rows, C]; `targets=None` means every variate."""
        # Time runs along memory, so a window is N straight copies and inverting it is free.
        series, dates = (
            torch.from_numpy(np.ascontiguousarray(table.T)).to(device)
            for table in (values, calendar)
        )
        truth = series if targets is None else series[targets]

        def windows(table: Tensor, length: int) -> Tensor:
            return table.unfold(1, length, 1).transpose(0, 1)  # a view: [starts, N, length]

        self.device = device
        self._seq_len = shape.seq_len
        self._past = windows(series, shape.seq_len)
        self._truth = windows(truth, shape.pred_len)
        self._calendar = windows(dates, shape.seq_len + shape.pred_len)

    def gather(self, origins: Tensor) -> tuple[Batch, Tensor]:
        """The inputs and the truth [B, T, targets] of the forecasts that begin at `origins`."""
        starts = origins - self._seq_len
        calendar = self._calendar.index_select(0, starts).mT
        batch = Batch(
            past=self._past.index_select(0, starts).mT,
            past_calendar=calendar[:, : self._seq_len],
            future_calendar=calendar[:, self._seq_len :],
            position=origins,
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
    ) -> None:
        self._part = slice(rank, None, ranks)
        self._store = store
        self._order = order
        self._batch_size = batch_size
        self._length = -(-len(order()) // batch_size)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[tuple[Batch, Tensor]]:
        origins = torch.from_numpy(self._order()).to(self._store.device)
        for start in range(0, len(origins), self._batch_size):
            yield self._store.gather(origins[start : start + self._batch_size][self._part])
