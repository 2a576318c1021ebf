"""Look-backs that are chosen by the data: `seq_len=fit`, `seasons` and `auto`."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from varicast.batch import pick
from varicast.config.schema import Settings
from varicast.data.dataset import SplitDataset
from varicast.data.sources import Loaded
from varicast.data.windows import Windows
from varicast.errors import UserError

_CANDIDATES = (8, 24, 48, 96, 192, 336, 512, 720)
_USUAL, _SHORTEST = 96, 16
_VALUES_PER_WINDOW = 1 << 14
_MOST_SEASONAL = 2600  # a week and two days of five minutes
_MOST_SERIES, _MOST_STEPS = 20_000, 32
_BLOCKS = 3
_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0)
# A longer look-back costs time and training windows, so it must gain at least this share.
_WORTH = 0.005
DECIDING = {"context", "dataset", "data_dir", "features", "pred_len", "sampling"}
"""The settings that the choice depends on. So the seeds of a sweep share it, and most models."""


def choose_seq_len(loaded: Loaded, settings: Settings, rule: str) -> int:
    """`fit` and `seasons` go by the rows and the season. `auto` tries a linear model."""

    def data_at(seq_len: int) -> SplitDataset:
        return SplitDataset(loaded, settings.model_copy(update={"seq_len": seq_len, "seed": 0}))

    try:
        data = data_at(_CANDIDATES[0] if rule == "auto" else 1)
    except UserError:
        return _CANDIDATES[0]  # examining the job will say why it does not fit
    if settings.context:
        return _long(data, settings.context)
    if rule != "auto":
        seq_len = _fitting(data) if rule == "fit" else _of_seasons(data)
        return seq_len if _can_pad(data, settings) else max(1, min(seq_len, _longest(data)))
    windows = len(data.splits["train"].origins)
    longest = _longest(data) if _can_pad(data, settings) else _CANDIDATES[-1]
    # Networks overfit a look-back that fits only a few times into the training rows.
    longest = min(longest, max(data.usual_training_rows // 5, _USUAL, 2 * data.shape.period))
    for seq_len in reversed(_CANDIDATES[1:]):
        with suppress(UserError):  # it does not fit the splits
            if (
                seq_len <= longest
                and 2 * len((longer := data_at(seq_len)).splits["train"].origins) >= windows
            ):
                data = longer
                break
    folds = _folds(data)
    errors = {
        n: math.prod(_ridge_error(*fold, n) ** (1 / len(folds)) for fold in folds)
        for n in _CANDIDATES
        if n <= data.shape.seq_len
    }
    return min(n for n, error in errors.items() if not error > min(errors.values()) * (1 + _WORTH))


def _can_pad(data: SplitDataset, settings: Settings) -> bool:
    return data.series.has_ids or settings.dataset.split == "auto"


def _longest(data: SplitDataset) -> int:
    """What leaves one table half of its training windows whole. A panel has windows to spare."""
    rows = data.usual_training_rows
    return rows if data.series.has_ids else (rows - data.shape.pred_len) // 2 + 1


def _long(data: SplitDataset, context: int) -> int:
    """`context`, but no more than the longest series with room to grow, and less on wide data."""
    longest = int((data.ends - data.series.offsets[:-1]).max())
    narrow = max(_VALUES_PER_WINDOW // (data.shape.variates + data.shape.covariates), 256)
    return min(context, 16 * math.ceil(min(1.5 * longest, narrow) / 16))


def _fitting(data: SplitDataset) -> int:
    """The usual look-back or less, but a season at least. Patches and pooling like eights."""
    season = 8 * math.ceil(min(data.shape.period, _CANDIDATES[-1]) / 8)
    return max(min(_USUAL, _longest(data) // 8 * 8), season, _SHORTEST)


def _of_seasons(data: SplitDataset) -> int:
    """Up to four weeks of days or two years of weeks, or else nine seasons."""
    period, long, rows = data.shape.period, data.shape.long_period, data.usual_training_rows
    # The spare seasons are the recent rows, on which forecasts from the earlier ones are tried.
    most, spare = (2, 5) if long > 7 * period else (4, 2)
    for count in range(most if long else 0, 0, -1):
        seq_len = count * long + spare * period
        if seq_len <= min(_MOST_SEASONAL, rows * (0.8 if count == 1 else 0.5)):
            return seq_len
    wanted = min(max(9 * period, _USUAL // 2 if period < 5 else _USUAL), rows)
    return min(max(wanted, 3 * period, _SHORTEST), _MOST_SEASONAL)


class _Sample(NamedTuple):
    """A row for each target of some windows, in the order of time."""

    past: Tensor
    future: Tensor
    origins: Tensor

    def rows(self, index: Tensor) -> "_Sample":
        return _Sample(*(x[index] for x in self))


def _sample(windows: Windows) -> _Sample:
    origins, shape = windows.origins, windows.store.shape
    count = min(len(origins), max(64, _MOST_SERIES // len(shape.scored)))
    chosen = torch.from_numpy(np.sort(np.random.default_rng(0).choice(origins, count, False)))
    batch, truth = windows.store.gather(chosen, torch.tensor(windows.stops))
    truth = truth[:, :: math.ceil(shape.pred_len / _MOST_STEPS)]
    past, future = (x.mT.flatten(0, 1) for x in (pick(batch.past, shape.targets), truth))
    return _Sample(past, future, chosen.repeat_interleave(len(shape.scored)))


def _folds(data: SplitDataset) -> list[tuple[_Sample, _Sample]]:
    """Samples to fit on and to score: the validation split, then blocks of the training split.

    One split alone is a noisy judge. No horizon that is fitted overlaps a block that is scored.
    """
    train, steps = _sample(data.train), data.shape.pred_len
    folds = [(train, _sample(data.val))]
    for block in torch.arange(len(train.origins)).chunk(_BLOCKS):
        first, last = train.origins[block[[0, -1]]]
        apart = (train.origins + steps <= first) | (train.origins >= last + steps)
        if apart.any() and not train.future[block].isnan().all():
            folds.append((train.rows(apart), train.rows(block)))
    return folds


def _ridge_error(train: _Sample, val: _Sample, seq_len: int) -> float:
    def centred(sample: _Sample) -> tuple[Tensor, Tensor]:
        mean = sample.past[:, -seq_len:].mean(1, keepdim=True)
        return sample.past[:, -seq_len:] - mean, sample.future - mean

    (x, y), (val_x, val_y) = centred(train), centred(val)
    gram, moments = x.T @ x / len(x), x.T @ y.nan_to_num() / len(x)
    fits = (torch.linalg.solve(gram + ridge * torch.eye(seq_len), moments) for ridge in _PENALTIES)
    return min(float((val_x @ fit - val_y).square().nanmean()) for fit in fits)
