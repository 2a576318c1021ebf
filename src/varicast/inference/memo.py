"""Cache a costly model's forecasts, so that no window of a run is forecast twice."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from varicast.batch import Batch, Prediction
from varicast.files import atomic_write, is_intact_archive

_MOST_VALUES = 20_000_000


class Memo:
    """Forecasts by series and position. They hold for one dataset and one set of weights."""

    def __init__(self) -> None:
        self._kept: dict[tuple[int, int], Tensor] = {}
        """[1 + Q, T, targets]: the point forecast, then any quantiles."""

    def recall(self, batch: Batch, forecast: Callable[[Batch], Prediction]) -> Prediction:
        """The cached forecasts of a batch, with `forecast` called on the windows that lack one."""
        assert batch.series is not None
        keys = list(zip(batch.series.tolist(), batch.position.tolist(), strict=True))
        found = {key: self._kept[key] for key in keys if key in self._kept}
        if new := [index for index, key in enumerate(keys) if key not in found]:
            point, quantiles, _ = forecast(batch.map(lambda field: field[new]))
            outputs = point[None] if quantiles is None else torch.cat([point[None], quantiles])
            found |= {keys[index]: x for index, x in zip(new, outputs.cpu().unbind(1), strict=True)}
            if len(self._kept) * outputs[:, 0].numel() < _MOST_VALUES:
                self._kept |= found
        outputs = torch.stack([found[key] for key in keys], 1).to(batch.past.device)
        return Prediction(outputs[0], outputs[1:] if len(outputs) > 1 else None)

    def save(self, path: Path) -> None:
        contents = torch.tensor(list(self._kept)), torch.stack(list(self._kept.values()))
        torch.save(contents, archive := io.BytesIO())
        with atomic_write(path) as file:
            file.write(archive.getbuffer())

    @classmethod
    def load(cls, path: Path) -> Self:
        """An empty one if the file is missing or damaged."""
        memo = cls()
        if is_intact_archive(path):
            keys, outputs = torch.load(path, weights_only=True)
            memo._kept = dict(zip(map(tuple, keys.tolist()), outputs, strict=True))
        return memo
