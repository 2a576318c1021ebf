"""The model contract: what a model may declare, and the hooks that a run calls."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from torch import Tensor, nn

from varicast.batch import Batch, Prediction

ScoredBatch = tuple[Batch, Tensor, Tensor]
"""Inputs, with their forecast and their truth [B, T, targets]."""
DrawWindows = Callable[[int], tuple[int, Iterable[tuple[Batch, Tensor]]]]
"""Samples at most n training windows. Returns their number, and batches with their truths."""

_HOOKS = ("estimate", "fit_windows", "prepare", "calibrate", "members", "truth")
_CAPABILITIES = (
    "uses_static",
    "costly",
    "shapes_follow_values",
    "mixes_windows",
    "tokens_are_variates",
    "not_exportable",
    "own_rates",
    "quantile_levels",
)


class Model(nn.Module):
    """A module that maps a `Batch` to [B, T, N] or to a `Prediction`. Every hook is optional."""

    uses_covariates: bool = False
    """Whether it reads `batch.covariates`."""
    uses_static: bool = False
    """Whether it reads `batch.static`."""
    costly: bool = False
    """Whether forecasts are so slow that a run caches them."""
    shapes_follow_values: bool = False
    """Whether its tensors' sizes depend on the data, which rules out CUDA graphs."""
    mixes_windows: bool = False
    """Whether in training a window's forecast depends on its batch, BatchNorm aside."""
    tokens_are_variates: bool = False
    """Whether its first `Stack` of blocks has a token for each variate, ahead of any others."""
    not_exportable: str = ""
    """Why it has no ONNX form, for the message of `varicast export`."""
    own_rates: Mapping[str, float] = MappingProxyType({})
    """Learning rates by parameter name. These parameters get no warm-up."""
    quantile_levels: tuple[float, ...] = ()
    """The rising levels, between 0 and 1, of `Prediction.quantiles`."""

    @staticmethod
    def pinned(options: dict[str, Any]) -> dict[str, Any]:
        """Resolve open options, such as a revision, to fixed values before the run is named."""
        return {}

    def estimate(self, rows: Tensor, ticks: Tensor, /) -> None:
        """Fit to the standardised training rows [rows, N] before training. NaN marks a gap."""

    def fit_windows(self, draw: DrawWindows, /) -> None:
        """Fit to training windows and their truths by other means than gradients."""

    def prepare(self, batches: Iterable[Batch], /) -> None:
        """Initialise from the training windows before training."""

    def calibrate(self, windows: Iterable[ScoredBatch], /) -> bool:
        """Adjust on validation windows after training. Returns whether the model changed."""
        return False

    def members(self, batch: Batch, /) -> Sequence[Tensor | Prediction]:
        """An ensemble's member forecasts, each of which is trained on its own loss."""
        return [self(batch)]

    def truth(self, batch: Batch, /) -> Tensor | None:
        """The target that the model is scored against. None means the future values."""
        return None

    def forecasts(self) -> bool:
        """Whether it predicts the future, and not a `truth` of its own."""
        return type(self).truth is Model.truth

    def __setattr__(self, name: str, value: Any) -> None:
        # torch would register the layer, and the inherited method would hide it.
        if name in (*_HOOKS, "forecasts") and isinstance(value, nn.Module | nn.Parameter):
            raise ValueError(f"{type(self).__name__}.{name} is a method of Model. Rename it.")
        super().__setattr__(name, value)


class _ModuleAdapter(Model):
    """Presents a plain `nn.Module` as a `Model`, with those flags and hooks that it has."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net
        self.uses_covariates = any(getattr(m, "uses_covariates", False) for m in net.modules())
        for name in _CAPABILITIES:
            if hasattr(net, name):
                setattr(self, name, getattr(net, name))
        for name in _HOOKS:
            if inspect.isroutine(hook := getattr(net, name, None)):
                setattr(self, name, hook)

    def forward(self, batch: Batch) -> Tensor | Prediction:
        return self.net(batch)

    def forecasts(self) -> bool:
        return "truth" not in vars(self)


def as_model(module: nn.Module) -> Model:
    """The capabilities and hooks of any module. Save and train the module, not the result."""
    return module if isinstance(module, Model) else _ModuleAdapter(module)


class Wrapper(Model):
    """Changes the inputs of `net`, and undoes that on its output. It forwards hooks."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net
        inner = as_model(net)
        self.uses_covariates = inner.uses_covariates
        for name in _CAPABILITIES:
            setattr(self, name, getattr(inner, name))
        self.own_rates = {f"net.{name}": rate for name, rate in inner.own_rates.items()}

    def transform(self, batch: Batch) -> tuple[Batch, Callable[[Tensor], Tensor]]:
        """The inputs of `net`, and the function that converts its output [..., B, T, N] back."""
        raise NotImplementedError

    def transform_targets(self, batch: Batch, values: Tensor) -> Tensor:
        """Convert a forecast or truth [B, T, targets] to the form in which `net` gives it."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor | Prediction:
        inputs, undo = self.transform(batch)
        return _undone(self.net(inputs), undo)

    def estimate(self, rows: Tensor, ticks: Tensor) -> None:
        as_model(self.net).estimate(rows, ticks)

    def fit_windows(self, draw: DrawWindows) -> None:
        def converted(most: int) -> tuple[int, Iterable[tuple[Batch, Tensor]]]:
            count, samples = draw(most)
            return count, ((self.transform(x)[0], self.transform_targets(x, y)) for x, y in samples)

        as_model(self.net).fit_windows(converted)

    def prepare(self, batches: Iterable[Batch]) -> None:
        as_model(self.net).prepare(self.transform(batch)[0] for batch in batches)

    def calibrate(self, windows: Iterable[ScoredBatch]) -> bool:
        convert = self.transform_targets
        return as_model(self.net).calibrate(
            (self.transform(batch)[0], convert(batch, forecast), convert(batch, truth))
            for batch, forecast, truth in windows
        )

    def members(self, batch: Batch) -> Sequence[Tensor | Prediction]:
        inputs, undo = self.transform(batch)
        return [_undone(output, undo) for output in as_model(self.net).members(inputs)]

    def truth(self, batch: Batch) -> Tensor | None:
        if self.forecasts():
            return None
        inputs, undo = self.transform(batch)
        own = as_model(self.net).truth(inputs)
        return None if own is None else undo(own)

    def forecasts(self) -> bool:
        return as_model(self.net).forecasts()


def _undone(output: Tensor | Prediction, undo: Callable[[Tensor], Tensor]) -> Tensor | Prediction:
    return output.map(undo) if isinstance(output, Prediction) else undo(output)
