"""A dataset cut into training, validation and test windows. Nothing here needs Lightning."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from varicast.batch import DataShape
from varicast.config.schema import Settings
from varicast.data.auto_splits import least_history, padded_origins, split_panel
from varicast.data.outliers import SPIKE, SPIKE_HEIGHT, isolated_outliers
from varicast.data.roles import assign_roles
from varicast.data.sampling import Sampling
from varicast.data.scaler import Floats, Scaler
from varicast.data.sources import Loaded
from varicast.data.splits import Split, window_origins
from varicast.data.thinning import limit_reached, most_windows
from varicast.data.timeline import Rows, have_ended, interval_of, ranges, series_names
from varicast.data.windows import WindowLoader, Windows, WindowStore
from varicast.errors import UserError, listed
from varicast.io.panel import Panel

_MOST_ROWS_TO_ESTIMATE = 500_000


class SplitDataset:
    """A series or panel with its splits, its scaler and its windows.

    Building one checks that the settings fit the data. Windows are made when first used.
    """

    def __init__(self, loaded: Loaded, settings: Settings) -> None:
        self.checksum = loaded.checksum
        self.series, self.ends, self.shape, notes = assign_roles(loaded.series, settings)
        self.is_users_file = settings.dataset.source == "table"
        self.non_negative: bool = getattr(settings.dataset, "non_negative", False)
        self._batch_size, self._most_series = settings.batch_size, settings.max_batch_series
        self.most_scored: int | None = None
        """See `Windows`. It is set once the model is known."""
        self.splits = split_panel(self.series, self.ends, settings.dataset, self.shape)
        self.notes = (*loaded.notes, *notes, *self._split_notes())
        most = most_windows(self.series, self.shape, settings.dataset.max_windows)
        self.max_windows = limit_reached(self.splits, most)
        if settings.sampling.variates < 1 and "test" not in self.splits:
            raise UserError(
                "With sampling.variates, only the test split scores all variates. Give it rows "
                "in dataset.split."
            )
        self.sampling = Sampling(settings.sampling, self.shape, settings.seed)
        train = self.splits["train"]
        self.splits["train"] = train._replace(origins=self.sampling.windows(train.origins))
        for name, split in self.splits.items():
            if not self._has_truth(split):
                raise UserError(
                    f"The targets have no value in the {name} split. Change dataset.split."
                )

    def _has_truth(self, split: Split) -> bool:
        firsts = np.searchsorted(split.origins, self.series.offsets)
        return any(
            not np.isnan(self.series.values[split.origins[first] : stop, self.shape.scored]).all()
            for first, following, stop in zip(firsts, firsts[1:], split.stops, strict=False)
            if first < following
        )

    def _split_notes(self) -> list[str]:
        panel, notes = self.series, []
        if not panel.has_ids:
            few = "Rows are few: look-backs are padded, and horizons are cut where a split ends."
            return [few] if self.splits["train"].padded and not self.shape.padded else []
        empty = self.ends == panel.offsets[:-1]
        groups = {
            "have no target value, and are not used": empty,
            "ended long before the rest, and train but get no forecast": have_ended(
                panel, self.ends, self.shape.pred_len
            ),
            "are too young to train on, and are forecast all the same": ~empty
            & (self.splits["train"].stops == panel.offsets[:-1]),
        }
        for what, members in groups.items():
            if members.any():
                notes.append(
                    f"{members.sum():,} series {what}: {listed(series_names(panel, members))}."
                )
        return notes

    @property
    def rows(self) -> int:
        return int((self.ends - self.series.offsets[:-1]).sum())

    @property
    def usual_training_rows(self) -> int:
        """The median over the series that train."""
        lengths = self.splits["train"].stops - self.series.offsets[:-1]
        return int(np.median(lengths[lengths > 0]))

    @property
    def train_batch_size(self) -> int:
        size = min(self._batch_size, len(self.splits["train"].origins))
        if self._most_series:
            size = min(size, max(1, self._most_series // len(self.sampling.seen)))
        return size

    @property
    def train_batch_shape(self) -> DataShape:
        """`shape`, with only as many variates as a training batch holds."""
        return replace(self.shape, variates=self.sampling.batch_variates(1, 0).shape[1])

    def describe(self) -> str:
        windows = " / ".join(f"{len(split.origins):,}" for split in self.splits.values())
        series = f"{self.series.series_count:,} series, " if self.series.has_ids else ""
        return (
            f"{series}{self.rows:,} rows x {self.shape.variates:,} variates; "
            f"{windows} windows ({' / '.join(self.splits)})"
        )

    @cached_property
    def _spikes(self) -> tuple[Rows, Rows]:
        """The rows and columns of the spikes in training. A benchmark stays as published."""
        starts = self.series.offsets[:-1]
        stops = self.splits["train"].stops if self.is_users_file else starts
        return isolated_outliers(self.series.values, starts, stops, SPIKE)

    def _with_spikes_at(self, heights: Floats | float) -> Floats:
        if not len(self._spikes[0]):
            return self.series.values
        values = self.series.values.copy()
        values[self._spikes] = heights
        return values

    @cached_property
    def scaler(self) -> Scaler:
        """Fitted to the training rows, without their spikes."""
        without_spikes = replace(self.series, values=self._with_spikes_at(np.nan))
        return Scaler.fit(without_spikes, self.splits["train"].stops, self.shape.variates)

    @cached_property
    def store(self) -> WindowStore:
        return window_store(
            self.series, self.scaler, self.shape, self.splits["val"], non_negative=self.non_negative
        )

    def _of_seen_variates(self, values: Floats) -> WindowStore:
        """A store of `values`, without the variates that `sampling.variates` holds out."""
        store, seen = self.store, self.sampling.seen
        if len(seen) == self.shape.variates and values is self.series.values:
            return store
        columns = [*seen, *range(self.shape.variates, len(self.series.columns))]
        names = [self.series.columns[index] for index in columns]
        series, shape = replace(self.series, values=values), replace(self.shape, variates=len(seen))
        return WindowStore(
            series.select(names),
            store.scaler.select(columns),
            shape,
            padded=store.padded,
            non_negative=self.non_negative,
        )

    def _windows(self, name: str, store: WindowStore) -> Windows:
        split = self.splits[name]
        return Windows(store, split.origins, self._batch_size, self.most_scored, split.stops)

    @cached_property
    def _train_store(self) -> WindowStore:
        """The training data with its spikes clipped, or their loss would drown all the rest."""
        (rows, columns), scaler = self._spikes, self.store.scaler
        cells = interval_of(self.series.offsets, rows), columns
        mean, deviation = (np.atleast_2d(x)[cells] for x in (scaler.mean, scaler.deviation))
        reach = SPIKE_HEIGHT * deviation
        heights = self.series.values[rows, columns].clip(mean - reach, mean + reach)
        return self._of_seen_variates(self._with_spikes_at(heights))

    @cached_property
    def _val_store(self) -> WindowStore:
        return self._of_seen_variates(self.series.values)

    @property
    def train(self) -> Windows:
        return replace(self._windows("train", self._train_store), centred=self.shape.panel)

    @property
    def val(self) -> Windows:
        return self._windows("val", self._val_store)

    @property
    def calibration(self) -> Windows:
        """The validation windows with every variate, since each needs its intervals."""
        return self._windows("val", self.store)

    @property
    def test(self) -> Windows | None:
        return self._windows("test", self.store) if "test" in self.splits else None

    def with_all_rows(self, seen_until: Rows, stops: Rows | None = None, repeats: int = 2) -> Self:
        """A copy for refitting: the same scaler, and all rows (before `stops`) for training.

        Windows with a target from `seen_until` on come `repeats` times, being new to the model.
        """
        panel, shape, old = self.series, self.shape, self.splits["train"]
        stops = self.ends if stops is None else stops
        if old.padded:
            origins = padded_origins(
                panel, old.starts, stops, shape.pred_len, len(panel), history=least_history(shape)
            )
        else:
            origins = window_origins(range(stops[0]), shape.seq_len, shape.pred_len, panel.breaks)
        firsts = np.maximum(seen_until - shape.pred_len + 1, panel.offsets[:-1])
        new = ranges(*np.searchsorted(origins, [firsts, panel.offsets[1:]])).repeat(repeats - 1)
        whole, origins = copy.copy(self), np.insert(origins, new, origins[new])
        whole.splits = {"train": old._replace(stops=stops, origins=origins)}
        whole.scaler, whole.store = self.scaler, self.store
        for cached in ("_spikes", "_train_store"):
            vars(whole).pop(cached, None)
        return whole

    def draw(self, most: int) -> tuple[int, WindowLoader]:
        """A sample of the training windows, with its size."""
        windows = self.train.sample(most)
        return len(windows), windows.batches()

    def training_rows(self) -> tuple[Tensor, Tensor]:
        """[rows, N], standardised, with NaN where a value is missing; and each row's tick.

        A panel gives evenly spaced series end to end, with a row of NaN between them.
        """
        store, starts, stops = (
            self.train.store,
            self.series.offsets[:-1],
            self.splits["train"].stops,
        )
        chosen = np.flatnonzero(stops > starts)
        chosen = chosen[:: 1 + (stops - starts).sum() // _MOST_ROWS_TO_ESTIMATE]
        rows, lengths = ranges(starts[chosen], stops[chosen]), (stops - starts)[chosen]
        scaler = store.scaler.of(np.repeat(chosen, lengths))
        values = scaler.apply(store.series.values[rows, None])[:, 0, : store.shape.variates]
        joints = lengths.cumsum()[:-1]
        values, ticks = (
            np.insert(values, joints, np.nan, 0),
            np.insert(store.ticks(rows), joints, 0),
        )
        return torch.from_numpy(values), torch.from_numpy(ticks)


def window_store(
    series: Panel, scaler: Scaler, shape: DataShape, val: Split, *, non_negative: bool
) -> WindowStore:
    """The windows of a run's own data.

    A series that is too young to train is scaled by its rows before validation.
    """
    every = np.arange(series.series_count)
    scaler = scaler.completed(series, every, series.offsets[:-1], val.starts, shape.variates)
    return WindowStore(series, scaler, shape, padded=val.padded, non_negative=non_negative)
