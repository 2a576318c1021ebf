"""Multivariate time-series forecasting on Hydra and PyTorch Lightning."""

import logging
from typing import TYPE_CHECKING, Any

from varicast.api import evaluate, sweep, train
from varicast.errors import UserError

if TYPE_CHECKING:
    from varicast.inference.forecaster import Forecaster

__all__ = ["Forecaster", "UserError", "evaluate", "sweep", "train"]

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name != "Forecaster":
        raise AttributeError(f"module 'varicast' has no attribute {name!r}")
    from varicast.inference.forecaster import Forecaster  # it brings torch

    return Forecaster
