"""What training minimises."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from varicast.batch import Batch, DataShape
from varicast.config.schema import Settings
from varicast.inference.model import scored
from varicast.models.base import as_model


class _Spectral(torch.autograd.Function):
    """The mean size of errors [..., T] plus that of their spectrum, after FreDF (ICLR 2025).

    torch's own gradient takes a complex transform of the whole length, at twice the cost.
    """

    @staticmethod
    def forward(ctx: Any, error: Tensor) -> Tensor:
        bins = torch.fft.rfft(error, norm="ortho")
        real, imaginary = torch.view_as_real(bins).square().unbind(-1)
        sizes = (real + imaginary).add_(1e-10).sqrt_()
        ctx.save_for_backward(error, bins, sizes)
        return error.abs().mean() + sizes.mean()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        error, bins, sizes = ctx.saved_tensors
        steps = error.shape[-1]
        scale = grad / sizes.numel() / sizes
        scale[..., 1 : (steps + 1) // 2] /= 2  # the inverse transform counts these bins twice
        slope = torch.fft.irfft(bins * scale, steps, norm="ortho")
        return slope.addcmul_(error.sign(), grad / error.numel())


class Objective(nn.Module):
    """A model's loss on a batch. `masked` says whether any truth can be missing."""

    def __init__(
        self, model: nn.Module, shape: DataShape, settings: Settings, *, masked: bool
    ) -> None:
        super().__init__()
        self.model, self._shape, self._settings, self._masked = model, shape, settings, masked

    def forward(self, batch: Batch, truth: Tensor) -> Tensor:
        outputs = as_model(self.model).members(batch)  # each learns on its own
        losses = [self.of(scored(x, self._shape, batch).point, truth)[0] for x in outputs]
        return losses[0] if len(losses) == 1 else torch.stack(losses).mean()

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
        match self._settings.loss:
            case "huber":
                return F.huber_loss(forecast, truth, delta=self._settings.huber_delta)
            case "mae":
                return F.l1_loss(forecast, truth)
            case "spectral":
                return _Spectral.apply(forecast - truth)
        return F.mse_loss(forecast, truth)
