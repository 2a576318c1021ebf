"""What training minimises."""

import torch.nn.functional as F
from torch import Tensor, nn

from varicast.batch import Batch, DataShape
from varicast.config.schema import Settings
from varicast.training.model import forecast_targets


class Objective(nn.Module):
    """A model's loss on a batch. `masked` says whether any truth can be missing."""

    def __init__(
        self, model: nn.Module, shape: DataShape, settings: Settings, *, masked: bool
    ) -> None:
        super().__init__()
        self.model, self._shape, self._settings, self._masked = model, shape, settings, masked

    def forward(self, batch: Batch, truth: Tensor) -> Tensor:
        return self.of(forecast_targets(self.model, self._shape, batch), truth)[0]

    def of(self, forecast: Tensor, truth: Tensor) -> tuple[Tensor, Tensor | int]:
        """The mean over the values whose truth is known, and their number."""
        forecast, truth, count = forecast.mT, truth.mT, truth.numel()
        if not self._masked:
            return self._mean(forecast, truth), count
        missing = truth.isnan()
        loss = self._mean(forecast.masked_fill(missing, 0), truth.masked_fill(missing, 0))
        known = count - missing.sum()
        return loss * count / known.clamp(min=1), known

    def _mean(self, forecast: Tensor, truth: Tensor) -> Tensor:
        """Of [B, N, T]."""
        if self._settings.loss == "huber":
            return F.huber_loss(forecast, truth, delta=self._settings.huber_delta)
        return F.mse_loss(forecast, truth)
