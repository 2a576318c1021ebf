"""The model contract, and the base classes and options that several models share."""

from varicast.models.base.model import DrawWindows, Model, ScoredBatch, Wrapper, as_model

__all__ = ["DrawWindows", "Model", "ScoredBatch", "Wrapper", "as_model"]
