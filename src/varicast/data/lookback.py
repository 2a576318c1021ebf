"""`seq_len=auto`: the look-back at which a linear model does best on validation."""

from contextlib import suppress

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
_MOST_SERIES = 20_000
_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0)
# A longer look-back costs time and training windows, so it must gain at least this share.
_WORTH = 0.005
DECIDING = {"dataset", "data_dir", "features", "pred_len", "sampling"}
"""The settings that the choice depends on. So all models and seeds of a sweep share it."""


def choose_seq_len(loaded: Loaded, settings: Settings) -> int:
    def data_at(seq_len: int) -> SplitDataset:
        return SplitDataset(loaded, settings.model_copy(update={"seq_len": seq_len, "seed": 0}))

    try:
        data = data_at(_CANDIDATES[0])
    except UserError:
        return _CANDIDATES[0]  # examining the job will say why it does not fit
    windows = len(data.splits["train"].origins)
    for seq_len in reversed(_CANDIDATES[1:]):
        with suppress(UserError):  # it does not fit the splits
            if 2 * len((longer := data_at(seq_len)).splits["train"].origins) >= windows:
                data = longer
                break
    train, val = _sample(data.train), _sample(data.val)
    errors = {n: _ridge_error(train, val, n) for n in _CANDIDATES if n <= data.shape.seq_len}
    return min(n for n, error in errors.items() if not error > min(errors.values()) * (1 + _WORTH))


def _sample(windows: Windows) -> tuple[Tensor, Tensor]:
    """Look-backs [series, L] and futures [series, T] of the targets."""
    origins, shape = windows.origins, windows.store.shape
    count = min(len(origins), max(64, _MOST_SERIES // len(shape.scored)))
    chosen = np.random.default_rng(0).choice(origins, count, replace=False)
    batch, truth = windows.store.gather(torch.from_numpy(chosen))
    return pick(batch.past, shape.targets).mT.flatten(0, 1), truth.mT.flatten(0, 1)


def _ridge_error(train: tuple[Tensor, Tensor], val: tuple[Tensor, Tensor], seq_len: int) -> float:
    def centred(past: Tensor, future: Tensor) -> tuple[Tensor, Tensor]:
        mean = past[:, -seq_len:].mean(1, keepdim=True)
        return past[:, -seq_len:] - mean, future - mean

    (x, y), (val_x, val_y) = centred(*train), centred(*val)
    gram, moments = x.T @ x / len(x), x.T @ y.nan_to_num() / len(x)
    fits = (torch.linalg.solve(gram + ridge * torch.eye(seq_len), moments) for ridge in _PENALTIES)
    return min(float((val_x @ fit - val_y).square().nanmean()) for fit in fits)
