"""Multivariate time-series forecasting on Hydra and PyTorch Lightning."""

import logging

from varicast.errors import UserError
from varicast.sweeps.api import sweep, train

__all__ = ["UserError", "sweep", "train"]

logging.getLogger(__name__).addHandler(logging.NullHandler())
