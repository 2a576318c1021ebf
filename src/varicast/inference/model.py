"""Make a model from its options and call it. Nothing here needs Lightning."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
from torch import Tensor, nn

from varicast.batch import Batch, DataShape, Prediction, pick
from varicast.config.checks import check_arguments
from varicast.errors import UserError
from varicast.layers.precision import in_fp32
from varicast.models.base import as_model


def targets_in(options: object) -> Iterator[str]:
    """The dotted paths that Hydra would call."""
    if isinstance(options, dict):
        yield from [options["_target_"]] if "_target_" in options else []
        options = list(options.values())
    for item in options if isinstance(options, list) else ():
        yield from targets_in(item)


def _require_only_modules(options: dict[str, Any]) -> None:
    """Options also come from checkpoints, which must not be able to call just anything."""
    for target in targets_in(list(options.values())):
        try:
            is_module = issubclass(get_object(target), nn.Module)
        except (ImportError, ValueError, TypeError):
            is_module = False
        if not is_module:
            raise UserError(f"A model's options may build only modules, and {target} is none.")
    if "_args_" in options:
        raise UserError("A model's options are given by name. Drop model._args_.")


def model_factory(options: dict[str, Any]) -> partial[nn.Module]:
    """Find the model that `options` names, and check them against its constructor."""
    # A user's model lives in the working folder, which the console script leaves off the path.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    _require_only_modules(options)
    try:
        unchecked = instantiate(options, _partial_=True, _convert_="all")
    except InstantiationException as error:
        raise UserError(
            f"Cannot load model._target_={options['_target_']}: {error.__cause__ or error}".split(
                "\n"
            )[0]
        ) from None
    if not isinstance(unchecked, partial):
        raise UserError("model._target_ needs a value: the dotted path of the model's class.")
    arguments = check_arguments("model", unchecked.func, unchecked.keywords, positional=1)
    return partial(unchecked.func, **arguments)


def build_model(options: dict[str, Any], shape: DataShape) -> nn.Module:
    try:
        model = model_factory(options)(shape)
    except ValueError as error:
        raise UserError(str(error)) from None
    if shape.covariates and not as_model(model).uses_covariates:
        raise UserError(
            "This model cannot use known-future columns. Drop dataset.future, or use an inverted "
            "Transformer or TiDE."
        )
    return model


def require_any_variates(options: dict[str, Any], shape: DataShape) -> None:
    """Refuse a model whose weights belong to particular variates."""

    def sizes(variates: int) -> list[torch.Size]:
        model = build_model(options, replace(shape, variates=variates))
        return [weight.shape for weight in model.state_dict().values()]

    if sizes(2) != sizes(3):
        raise UserError(
            "This model's weights are tied to its variates, so it cannot train on a share of them. "
            "Drop sampling.variates and sampling.batch_variates, or use an inverted Transformer."
        )


def truth_for(model: nn.Module, shape: DataShape, batch: Batch, future: Tensor) -> Tensor:
    """What `model` is scored against: the future, unless it has a `truth` of its own."""
    own = as_model(model).truth(batch)
    return future if own is None else pick(own, shape.targets)


def scored(output: Tensor | Prediction, shape: DataShape, batch: Batch) -> Prediction:
    """A model's output for the scored variates alone: [B, T, targets], in fp32."""
    prediction = Prediction.of(output)
    size, expected = prediction.point.shape, (len(batch.past), shape.pred_len, batch.past.shape[-1])
    if size == expected:
        return prediction.map(lambda values: pick(values, shape.targets).float())
    if shape.targets and size == (*expected[:2], len(shape.targets)):
        return prediction.map(Tensor.float)
    # Any other shape might broadcast into a wrong score.
    raise ValueError(f"The model returned {tuple(size)}, not {expected}.")


def forecast_targets(model: nn.Module, shape: DataShape, batch: Batch) -> Tensor:
    """Forecast the scored variates: [B, T, targets], in fp32."""
    return scored(model(batch), shape, batch).point


@torch.no_grad()
def predict(model: nn.Module, shape: DataShape, batch: Batch, seed: int) -> Tensor:
    """Forecast so that a window's result depends on neither its batch nor earlier calls.

    That takes fp32 throughout, and the same draws at every call for models that sample.
    """
    # Left alone, cuDNN rounds convolutions to TF32.
    exact = (
        torch.backends.cudnn.flags(True, allow_tf32=False) if batch.past.is_cuda else nullcontext()
    )
    with exact, in_fp32(batch.past.device), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return forecast_targets(model, shape, batch)
