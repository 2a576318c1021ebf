"""Build a model from its options, and check what it returns."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from varicast.batch import Batch, DataShape, Prediction, pick
from varicast.errors import UserError
from varicast.host import working_folder_importable
from varicast.inference.targets import factory
from varicast.models.base import Model, as_model


def model_factory(options: dict[str, Any]) -> partial[nn.Module]:
    """Find the model that `options` names, and check them against its constructor."""
    return factory(options, "model", positional=1)


def pinned_options(options: dict[str, Any]) -> dict[str, Any]:
    """Check the options, and let the model fix what they leave open, such as a revision."""
    make = model_factory(options)
    try:
        return options | getattr(make.func, "pinned", Model.pinned)(make.keywords)
    except ValueError as error:
        raise UserError(str(error)) from None


def build_model(options: dict[str, Any], shape: DataShape) -> nn.Module:
    try:
        with working_folder_importable():
            model = model_factory(options)(shape)
    except ValueError as error:
        raise UserError(str(error)) from None
    if not isinstance(model, nn.Module):
        raise UserError(f"model._target_={options['_target_']} does not make an nn.Module.")
    if shape.covariates and not as_model(model).uses_covariates:
        raise UserError(
            "This model cannot use known-future columns. Drop dataset.future and dataset.holidays, "
            "or use an inverted Transformer or TiDE."
        )
    if shape.static and not as_model(model).uses_static:
        raise UserError(
            "This model cannot use static attributes. Drop dataset.static, or use an inverted "
            "Transformer or TiDE."
        )
    return model


def is_tied_to_variates(options: dict[str, Any], shape: DataShape) -> bool:
    """Whether the model's weights belong to particular variates."""

    def sizes(variates: int) -> list[torch.Size]:
        model = build_model(options, replace(shape, variates=variates))
        return [weight.shape for weight in model.state_dict().values()]

    return sizes(2) != sizes(3)


def require_any_variates(options: dict[str, Any], shape: DataShape) -> None:
    if is_tied_to_variates(options, shape):
        raise UserError(
            "This model's weights are tied to its variates, so it cannot train on a share of them. "
            "Drop sampling.variates and sampling.batch_variates, or use an inverted Transformer."
        )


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
