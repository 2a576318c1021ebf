"""Gather batches of windows from series that stay on the training device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from varicast.batch import Batch, DataShape, centred, pick
from varicast.data import calendar
from varicast.data.holidays import holiday_counts
from varicast.data.scaler import Floats, Scaler
from varicast.data.timeline import (
    Rows,
    first_negatives,
    interval_of,
    row_labels,
    stretch_edges,
    ticks_of,
)
from varicast.io.panel import Panel

CPU = torch.device("cpu")
# Values of a scored batch. On a CPU, its many temporaries should stay in the cache.
_SCORED_ON_CPU, _SCORED_ELSEWHERE = 1 << 19, 1 << 25

Float = TypeVar("Float", bound=np.floating)


def forward_filled(values: NDArray[Float], starts: Rows) -> NDArray[Float]:
    """Forward-fill the NaNs of [rows, N] within each series. The series begin at `starts`."""
    rows = np.where(np.isnan(values), 0, np.arange(len(values), dtype=np.int32)[:, None])
    rows[starts] = starts[:, None]
    return np.take_along_axis(values, np.maximum.accumulate(rows, out=rows), 0)


def repeat_length(history: Tensor, period: int) -> Tensor:
    """How many rows padding and seasonal naive repeat: a season if `history` has one, else 1."""
    return torch.where(history >= period, period, 1)


def padded_before(rows: Tensor, first: Tensor, cycle: Tensor) -> Tensor:
    """Replace the rows before `first` by repeating the `cycle` rows that begin there."""
    return torch.where(rows < first, first + (rows - first) % cycle, rows)


class _Tables(NamedTuple):
    """The data on the device. Time is the last axis, so a window is N contiguous copies."""

    past: Tensor
    observed: Tensor | None
    """None where nothing is missing."""
    truth: Tensor
    covariates: Tensor
    dates: Tensor
    ticks: Tensor
    time_index: Tensor | None
    """Each row's index into `dates` and `ticks`, which a panel holds once per distinct time."""
    static: Tensor
    zero: Tensor
    """[S, N]: the standardised value of 0."""
    offsets: Tensor
    edges: Tensor
    """See `stretch_edges`."""
    floored_until: Tensor | None
    """[S, targets]: the last origin that has the floor. None where no target has one."""


def _slices(table: Tensor, starts: Tensor, length: int) -> Tensor:
    """[B, length, columns], from the first rows [B]."""
    return table.unfold(1, length, 1).transpose(0, 1).index_select(0, starts).mT


def _rows(table: Tensor, rows: Tensor) -> Tensor:
    """[B, steps, columns], from the rows [B, steps]."""
    taken = table.index_select(1, rows.flatten()).view(len(table), *rows.shape)
    return taken.transpose(0, 1).contiguous().mT


class WindowStore:
    """Standardised series and their calendar features, seen as overlapping windows."""

    def __init__(
        self,
        series: Panel,
        scaler: Scaler,
        shape: DataShape,
        *,
        padded: bool,
        first_row: int = 0,
        non_negative: NDArray[np.bool_] | bool = False,
    ) -> None:
        """The series hold the variates, then the known-future columns.

        With `padded`, windows may reach past the ends of a series or into a long gap. Rows without
        times are numbered from `first_row`. The `non_negative` targets, [S, targets], get a floor
        at zero for as long as they stay above it.
        """
        self.series, self.scaler, self.shape = series, scaler, shape
        self.padded, self.first_row = padded, first_row
        self.non_negative = non_negative
        self.has_missing = bool(np.isnan(series.values).any())
        self.masked = padded or self.has_missing
        """Whether any truth can be NaN."""
        self._tables: _Tables | None = None
        self._device = CPU

    def ticks(self, rows: Rows) -> Rows:
        on_device = torch.from_numpy(rows).to(self._device)
        return self._ticks(self._on(self._device), on_device).cpu().numpy()

    @staticmethod
    def _ticks(tables: _Tables, rows: Tensor) -> Tensor:
        time_index = rows if tables.time_index is None else tables.time_index.index_select(0, rows)
        return tables.ticks.index_select(0, time_index)

    def _on(self, device: torch.device) -> _Tables:
        if self._tables is not None and self._device == device:
            return self._tables
        self._device = device
        series, shape = self.series, self.shape
        labels, time_index = row_labels(series), None
        if series.has_ids:
            distinct = labels.unique().sort_values()
            labels, time_index = distinct, distinct.get_indexer(labels).astype(np.int32)
        ticks = ticks_of(series, labels) + (self.first_row if series.times is None else 0)
        dates = np.empty((len(labels), 0), np.float32)
        if shape.calendar:
            dates = calendar.features(labels, shape.calendar)  # type: ignore[arg-type]

        def moved(table: np.ndarray) -> Tensor:
            return torch.from_numpy(np.require(table.T, requirements=["C", "W"])).to(device)

        values = self.scaler.apply_to(series)
        filled = forward_filled(values, series.offsets[:-1]) if self.has_missing else values
        covariates = self._encoded(filled)
        if shape.holidays:
            counts = holiday_counts(shape.holidays, labels, series.step)  # type: ignore[arg-type]
            covariates = np.c_[covariates, counts if time_index is None else counts[time_index]]
        until = None
        if np.any(self.non_negative):
            until = moved(np.where(self.non_negative, first_negatives(series, shape.scored), -1).T)
        variates = moved(values[:, : shape.variates])
        # Before a first value stands 0, the training mean.
        past = moved(filled[:, : shape.variates]).nan_to_num(0) if self.has_missing else variates
        self._tables = _Tables(
            past=past,
            observed=~variates.isnan() if self.has_missing else None,
            truth=variates[list(shape.targets)] if shape.targets else variates,
            covariates=moved(covariates),
            dates=moved(dates),
            ticks=moved(ticks),
            time_index=None if time_index is None else moved(time_index),
            static=moved(self.scaler.static(series).T),
            zero=moved(np.atleast_2d(self.scaler.apply(np.zeros(1)))[:, : shape.variates].T),
            offsets=moved(series.offsets),
            edges=moved(stretch_edges(series)),
            floored_until=until,
        )
        return self._tables

    def _encoded(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """The known-future columns, with a 0/1 column for each label of a category."""
        parts, categories = [values[:, :0]], self.series.categories
        for index in range(self.shape.variates, values.shape[1]):
            column, labels = values[:, index, None], categories.get(self.series.columns[index])
            parts.append(column == np.arange(len(labels)) if labels else np.nan_to_num(column))
        return np.concatenate(parts, 1, dtype=np.float32)

    def gather(self, origins: Tensor, stops: Tensor | None = None) -> tuple[Batch, Tensor]:
        """The inputs, and the truth [B, T, targets] with NaN where it is missing.

        `origins` are the rows of each window's first target, and say which device to use. A
        series' truth counts as missing from its `stops` on.
        """
        tables = self._on(origins.device)
        seq_len, pred_len = self.shape.seq_len, self.shape.pred_len
        series = torch.searchsorted(tables.offsets, origins, right=True) - 1
        observed = None
        if self.padded:
            rows, inside = self._padded_rows(tables, origins)
            before, ahead = rows.split([seq_len, pred_len], 1)
            scored = inside[:, seq_len:]
            if stops is not None:
                scored = scored & (ahead < stops[series, None])
            past, covariates = _rows(tables.past, before), _rows(tables.covariates, rows)
            truth = _rows(tables.truth, ahead).masked_fill_(~scored[..., None], torch.nan)
            dates = _rows(
                tables.dates, rows if tables.time_index is None else tables.time_index[rows]
            )
            observed = inside[:, :seq_len, None].expand_as(past)
            if tables.observed is not None:
                observed = observed & _rows(tables.observed, before)
        else:
            starts = origins - seq_len
            past, truth = (
                _slices(tables.past, starts, seq_len),
                _slices(tables.truth, origins, pred_len),
            )
            dates, covariates = (
                _slices(table, starts, seq_len + pred_len)
                for table in (tables.dates, tables.covariates)
            )
            if tables.observed is not None:
                observed = _slices(tables.observed, starts, seq_len)
        if observed is None:
            observed = past.new_ones((), dtype=torch.bool).expand_as(past)
        batch = Batch(
            past=past,
            past_calendar=dates[:, :seq_len],
            future_calendar=dates[:, seq_len:],
            covariates=covariates,
            position=origins - tables.offsets.index_select(0, series),
            tick=self._ticks(tables, origins),
            observed=observed,
            series=series,
            static=tables.static.index_select(0, series),
            zero=tables.zero.index_select(0, series)[:, None],
        )
        if tables.floored_until is not None:
            holds = origins[:, None] <= tables.floored_until[series]
            zero = pick(batch.zero_level(), self.shape.targets)
            batch = batch._replace(floor=torch.where(holds[:, None], zero, -torch.inf))
        return batch, truth

    def _stretch(self, tables: _Tables, origins: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[B, 1] each: a window's first and last usable row, and the season if it has seen one."""
        index = torch.searchsorted(tables.edges, origins, right=True)[:, None]
        first = tables.edges[index - 1]
        return (
            first,
            tables.edges[index] - 1,
            repeat_length(origins[:, None] - first, self.shape.period),
        )

    def _padded_rows(self, tables: _Tables, origins: Tensor) -> tuple[Tensor, Tensor]:
        """The rows [B, L + T] of the windows, and which of them are no padding."""
        steps = torch.arange(-self.shape.seq_len, self.shape.pred_len, device=origins.device)
        rows, (first, last, cycle) = origins[:, None] + steps, self._stretch(tables, origins)
        padded = padded_before(rows.minimum(last), first, cycle)
        return padded, padded == rows

    def original_rows(self, origins: Rows) -> Floats:
        """[B, L + T, columns] in original units, with NaN for padding and for missing cells."""
        tables = self._on(self._device)
        rows, inside = self._padded_rows(tables, torch.from_numpy(origins).to(self._device))
        return np.where(
            inside.cpu().numpy()[..., None], self.series.values[rows.cpu().numpy()], np.nan
        )

    def origins(self, batch: Batch) -> Tensor:
        """The inverse of `gather`."""
        return self._on(batch.position.device).offsets[batch.series] + batch.position

    def seasonal_rows(self, origins: Tensor) -> Tensor:
        """[B, T]: the rows that repeat the last season, or the last value of a shorter history."""
        cycle = self._stretch(self._on(origins.device), origins)[2]
        return (
            origins[:, None]
            - cycle
            + torch.arange(self.shape.pred_len, device=cycle.device) % cycle
        )

    def inputs_at(self, rows: Tensor) -> Tensor:
        """The standardised variates [B, steps, N] at the rows [B, steps]."""
        return _rows(self._on(rows.device).past, rows)

    @cached_property
    def _filled_targets(self) -> Floats:
        values = self.series.values[:, self.shape.scored]
        return forward_filled(values, self.series.offsets[:-1]) if self.has_missing else values

    def in_original_units(self, origins: Tensor, forecast: Tensor) -> Floats:
        """Undo the scaling of [B, T, targets], keeping the digits that fp32 can mean.

        A forecast that repeats the last value or the last season gets all the digits of that value.
        """
        scaled, last = forecast.cpu().numpy(), origins.cpu().numpy()[:, None] - 1
        series = interval_of(self.series.offsets, last[:, 0])
        scaler = self.scaler.select(self.shape.scored).of(series)
        unit = 10.0 ** (8 - np.floor(np.log10(scaler.deviation))).clip(0, 200)
        values = np.round(scaler.undo(scaled) * unit) / unit
        if np.any(self.non_negative):
            values = np.where(scaler.apply(np.zeros_like(values)) == scaled, 0, values)
        for rows in (last, self.seasonal_rows(origins).cpu().numpy()):
            repeated = self._filled_targets[rows]
            values = np.where(scaler.apply(repeated) == scaled, repeated, values)
        return values


@dataclass(frozen=True)
class Windows:
    """Some of a store's windows, such as those of one split."""

    store: WindowStore
    origins: Rows
    """Each window's first target row."""
    batch_size: int
    """The batch size of training."""
    most_scored: int | None = None
    """The most windows that one device has the memory to score at once."""
    stops: Rows | None = None
    """The row at which each series' split ends, if horizons may reach past it."""
    centred: bool = False
    """Whether batches and their truths are `centred`, as those that train on a panel are."""

    def __len__(self) -> int:
        return len(self.origins)

    def scoring_size(self, device: torch.device, ranks: int = 1) -> int:
        """Windows per scored batch and device: up to four training batches."""
        most = _SCORED_ON_CPU if device.type == "cpu" else _SCORED_ELSEWHERE
        shape = self.store.shape
        values = shape.variates * (shape.seq_len + shape.pred_len)
        size = max(1, min(4 * (self.batch_size // ranks), most // values))
        return min(size, self.most_scored or size)

    def sample(self, count: int) -> "Windows":
        """A seeded sample of at most `count` windows. A stride could follow the season."""
        chosen = np.random.default_rng(0).choice(self.origins, min(count, len(self)), replace=False)
        return replace(self, origins=np.sort(chosen))

    def batches(self, device: torch.device = CPU, rank: int = 0, ranks: int = 1) -> "WindowLoader":
        """Batches in time order, for scoring."""
        return WindowLoader(self, self.scoring_size(device, ranks) * ranks, device, rank, ranks)


class WindowLoader:
    """Batches of windows, in their own order or in one that `order` gives anew for every pass.

    Of several processes, each gets its part of every batch. Nothing is repeated to even the
    parts out, so the last of them may be empty.
    """

    def __init__(
        self,
        windows: Windows,
        batch_size: int,
        device: torch.device = CPU,
        rank: int = 0,
        ranks: int = 1,
        order: tuple[int, Callable[[], Rows]] | None = None,
        variates: Callable[[int], Rows] | None = None,
    ) -> None:
        """`order` comes with its length. `variates` picks those that each of some batches keeps."""
        count, self._order = order or (len(windows), lambda: windows.origins)
        self._windows, self._device, self._variates = windows, device, variates
        self._part = slice(rank, None, ranks)
        self._batch_size, self._length = batch_size, math.ceil(count / batch_size)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[tuple[Batch, Tensor]]:
        def moved(rows: Rows) -> Tensor:
            return torch.from_numpy(rows).to(self._device)

        origins, size = moved(self._order()), self._batch_size
        stops = None if self._windows.stops is None else moved(self._windows.stops)
        kept = self._variates and moved(self._variates(len(self)))
        for index in range(len(self)):
            part = origins[index * size : (index + 1) * size][self._part].contiguous()
            batch, truth = self._windows.store.gather(part, stops)
            if self._windows.centred:
                batch, level = centred(batch, self._windows.store.shape.targets)
                truth = truth - level
            if kept is not None:
                assert batch.observed is not None and batch.zero is not None
                past, observed, zero, truth = (
                    x.mT.index_select(1, kept[index]).mT
                    for x in (batch.past, batch.observed, batch.zero, truth)
                )
                batch = batch._replace(past=past, observed=observed, zero=zero)
            yield batch, truth
