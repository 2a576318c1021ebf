"""The memory that a model needs at a batch size, from the live tensors of one step.

The step runs on the meta device, which computes nothing. A model that reads its tensors' values
cannot run there. It takes two small real steps, which are extrapolated.
"""

import copy
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain

import torch
from torch import Tensor, nn

from varicast.batch import Batch, DataShape, Prediction, pick
from varicast.devices.hardware import Precision
from varicast.devices.tracing import ImitateDevice, LiveTensors
from varicast.layers.fast import fast_layers
from varicast.models.base import as_model

_TRIAL_WINDOWS = 4
# Scoring may always take so many bytes, which is little beside the libraries.
_NEGLIGIBLE = 32_000_000


def memory_need(
    build_model: Callable[[DataShape], nn.Module],
    shape: DataShape,
    batch_size: int,
    precision: Precision,
    *,
    device_type: str,
    training: bool = True,
    weight_copies: int = 0,
) -> int:
    """The peak bytes of live tensors in a training step with Adam, or else in scoring a batch.

    `weight_copies` counts further copies on the device, such as an EMA. The series, the libraries
    and the allocator's slack are not counted.
    """

    def need(built_on: torch.device) -> int:
        with torch.random.fork_rng(devices=[]), built_on:
            model = build_model(shape)
        trained = _size(*(weight for weight in model.parameters() if weight.requires_grad))
        held = _size(*model.parameters(), *model.buffers())
        held += trained * (weight_copies + 2 * training)
        return held + _peak(model, shape, batch_size, precision, device_type, training, built_on)

    with suppress(Exception):  # an error of the model's own is raised again on the CPU
        return need(torch.device("meta"))
    return need(torch.device("cpu"))


def scoring_batch_size(
    model: nn.Module,
    shape: DataShape,
    batch_size: int,
    precision: Precision,
    *,
    device_type: str,
    most: int,
    training_shape: DataShape | None = None,
) -> int:
    """The most windows, up to `most`, whose fp32 scoring needs no more memory than training.

    `training_shape` is that of a training batch, where it has fewer variates.
    """
    if not any(weight.requires_grad for weight in model.parameters()):
        return most
    with suppress(Exception):
        peak = partial(_peak, _on_meta(model), device_type=device_type, device=torch.device("meta"))
        windows, scoring = most, peak(shape, most, "32", training=False)
        if scoring > _NEGLIGIBLE:
            room = max(
                _NEGLIGIBLE, peak(training_shape or shape, batch_size, precision, training=True)
            )
            while scoring > room and windows > 1:
                windows = max(1, windows * room // scoring)
                scoring = peak(shape, windows, "32", training=False)
        return windows
    return min(most, batch_size)  # the model cannot run on the meta device


def accumulates_exactly(model: nn.Module) -> bool:
    """Whether the gradients of smaller batches add up to that of the whole batch."""
    batch_norm = nn.modules.batchnorm._BatchNorm
    has_batch_norm = any(isinstance(layer, batch_norm) for layer in model.modules())
    return not (has_batch_norm or as_model(model).mixes_windows)


def _size(*tensors: Tensor) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def _on_meta(model: nn.Module) -> nn.Module:
    """A copy without its weights' values."""
    moved = {id(buffer): buffer.to("meta") for buffer in model.buffers()}
    for weight in model.parameters():
        moved[id(weight)] = nn.Parameter(weight.detach().to("meta"), weight.requires_grad)
    return copy.deepcopy(model, moved)


def _peak(
    model: nn.Module,
    shape: DataShape,
    windows: int,
    precision: Precision,
    device_type: str,
    training: bool,
    device: torch.device,
) -> int:
    """What a step on `device_type` holds at most, beyond the weights. The model is on `device`."""

    def step(size: int) -> tuple[int, int]:
        with ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng(devices=[]))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.set_grad_enabled(training))
            stack.enter_context(fast_layers(model.train(training)))
            return _step(model, shape, size, precision, device_type, device)

    if device.type == "meta" or windows <= _TRIAL_WINDOWS:
        return step(windows)[1]
    small, large = step(_TRIAL_WINDOWS // 2), step(_TRIAL_WINDOWS)
    # In so small a batch the gradients may set the peak, so the forward pass's growth counts too.
    growth = max(after - before for before, after in zip(small, large, strict=True))
    return large[1] + growth * (windows - _TRIAL_WINDOWS) // (_TRIAL_WINDOWS // 2)


def _step(
    model: nn.Module,
    shape: DataShape,
    windows: int,
    precision: Precision,
    device_type: str,
    device: torch.device,
) -> tuple[int, int]:
    """The peak bytes of the forward pass, and of the whole step."""
    weights = [weight for weight in model.parameters() if weight.requires_grad and model.training]
    with LiveTensors(device.type) as tensors:
        last_gradients = [torch.empty_like(weight) for weight in weights]  # Lightning keeps them
        batch, truth = random_sample(shape, windows, device)
        with ExitStack() as stack:
            stack.enter_context(torch.autocast("cpu", torch.bfloat16, precision == "bf16"))
            if device.type != device_type:
                stack.enter_context(ImitateDevice(device_type))
            loss = _loss(model, batch, truth, shape)
        del last_gradients
        forward = tensors.peak
        if loss.requires_grad:
            torch.autograd.grad(loss, weights, allow_unused=True)
    return forward, tensors.peak


def random_sample(shape: DataShape, windows: int, device: torch.device) -> tuple[Batch, Tensor]:
    """Inputs and truths, laid out in memory as those of a real series."""

    def values(steps: int, columns: int) -> Tensor:
        return torch.empty(windows, columns, steps, device=device).uniform_().mT

    calendar = len(shape.calendar)
    rows = torch.full((windows,), shape.seq_len, device=device)
    batch = Batch(
        past=values(shape.seq_len, shape.variates),
        past_calendar=values(shape.seq_len, calendar),
        future_calendar=values(shape.pred_len, calendar),
        covariates=values(shape.seq_len + shape.pred_len, shape.covariates),
        position=rows,
        tick=rows,
        observed=values(shape.seq_len, shape.variates) >= 0,
        series=torch.zeros_like(rows),
        static=torch.zeros(windows, len(shape.static), device=device),
    )
    return batch, values(shape.pred_len, len(shape.scored))


def _loss(model: nn.Module, batch: Batch, truth: Tensor, shape: DataShape) -> Tensor:
    """The squared error of every forecast stands for any loss."""
    total = truth.new_zeros(())
    for output in as_model(model).members(batch) if model.training else [model(batch)]:
        point, quantiles, auxiliary = Prediction.of(output)
        for forecast in chain([point], () if quantiles is None else quantiles):
            scored = forecast if forecast.shape == truth.shape else pick(forecast, shape.targets)
            total = total + nn.functional.mse_loss(scored.float(), truth)
        total = total if auxiliary is None else total + auxiliary
    return total
