"""The training losses, and the objective that applies one to a model."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.utils.checkpoint import checkpoint

from varicast.batch import Batch, DataShape, Prediction
from varicast.inference.model import scored
from varicast.models.base import as_model


class _Spectral(torch.autograd.Function):
    """`SpectralLoss` with a gradient by the real FFT. Autograd's complex one costs double."""

    @staticmethod
    def forward(ctx: Any, error: Tensor) -> Tensor:
        bins = torch.fft.rfft(error, norm="ortho")
        real, imaginary = torch.view_as_real(bins).square().unbind(-1)
        magnitudes = (real + imaginary).add_(1e-10).sqrt_()
        ctx.save_for_backward(error, bins, magnitudes)
        return error.abs().mean() + magnitudes.mean()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        error, bins, magnitudes = ctx.saved_tensors
        steps = error.shape[-1]
        scale = grad / magnitudes.numel() / magnitudes
        scale[..., 1 : (steps + 1) // 2] /= 2  # the inverse transform counts these bins twice
        slope = torch.fft.irfft(bins * scale, steps, norm="ortho")
        return slope.addcmul_(error.sign(), grad / error.numel())


class SpectralLoss(nn.Module):
    """The mean absolute error plus that of its Fourier transform, after FreDF (ICLR 2025)."""

    def forward(self, forecast: Tensor, truth: Tensor) -> Tensor:
        return _Spectral.apply(forecast - truth)


class StepWeightedL1Loss(nn.Module):
    """The mean absolute error, with that of forecast step j divided by √j, as in OLinear."""

    def forward(self, forecast: Tensor, truth: Tensor) -> Tensor:
        steps = torch.arange(1, forecast.shape[-1] + 1, device=forecast.device)
        return ((forecast - truth).abs() * steps.rsqrt()).mean()


class Objective(nn.Module):
    """A model's training loss on a batch: the mean over its members."""

    levels: Tensor

    def __init__(
        self,
        model: nn.Module,
        shape: DataShape,
        loss: Callable[[Tensor, Tensor], Tensor],
        *,
        masked: bool,
        parts: int = 1,
    ) -> None:
        """`loss` takes a forecast and its truth, both [B, N, T]. `masked` allows missing truths.

        With several `parts`, activations are held for one part of the batch at a time.
        """
        super().__init__()
        self.model, self.loss = model, loss
        self._shape, self._masked, self._parts = shape, masked, parts
        levels = torch.tensor(as_model(model).quantile_levels).view(-1, 1, 1, 1)
        self.register_buffer("levels", levels, persistent=False)

    def forward(self, batch: Batch, truth: Tensor) -> Tensor:
        if self._parts == 1:
            members = self._members(batch)
        else:
            parts = [
                checkpoint(self._members, x, use_reentrant=False) for x in batch.split(self._parts)
            ]
            members = [_joined(member) for member in zip(*parts, strict=True)]
        losses = []
        for member in members:
            loss, auxiliary = self.of(member, truth), member.auxiliary_loss
            losses.append(loss if auxiliary is None else loss + auxiliary)
        return losses[0] if len(losses) == 1 else torch.stack(losses).mean()

    def _members(self, batch: Batch) -> list[Prediction]:
        return [
            scored(output, self._shape, batch) for output in as_model(self.model).members(batch)
        ]

    def of(self, prediction: Prediction, truth: Tensor) -> Tensor:
        """The loss of the point forecast plus the pinball loss of any quantiles, where known."""
        if self._masked:  # a missing truth is given the forecast, so that it has no error
            missing = truth.isnan()
            truth = torch.where(missing, prediction.point.detach(), truth)
            prediction = prediction.map(lambda values: torch.where(missing, truth, values))
        loss = self.loss(prediction.point.mT, truth.mT)
        if prediction.quantiles is not None:
            errors = truth - prediction.quantiles
            loss = loss + 2 * (errors * self.levels - errors.clamp(max=0)).mean()
        if not self._masked:
            return loss
        return loss * truth.numel() / (truth.numel() - missing.sum()).clamp(min=1)


def _joined(parts: Sequence[Prediction]) -> Prediction:
    points, quantiles, auxiliary = zip(*parts, strict=True)
    point = torch.cat(points)
    joined = Prediction(point, None if quantiles[0] is None else torch.cat(quantiles, 1))
    if auxiliary[0] is None:
        return joined
    weighted = [loss * len(part) for loss, part in zip(auxiliary, points, strict=True)]
    return joined._replace(auxiliary_loss=torch.stack(weighted).sum() / len(point))
