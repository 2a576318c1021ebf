"""Trace a function of tensors into an ONNX graph.

This uses torch's TorchScript exporter, which takes a fraction of the time of `torch.export`.
"""

import io
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import onnx
import torch
from onnx import helper
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Function = Callable[[dict[str, Tensor]], Sequence[Tensor]]

_OPSET = 17
BATCH = "batch"


class ReadsValues(Exception):
    """Python code depends on the values of the inputs, which a trace would freeze."""


class _Watched(Tensor):
    """An input. torch gives all that is computed from it this class too."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ReadsValues

    item = tolist = numpy = __array__ = __bool__ = __int__ = __float__ = __index__ = _refuse


def require_traceable(function: Function, inputs: dict[str, Tensor]) -> None:
    function({name: values.as_subclass(_Watched) for name, values in inputs.items()})


def _movedim(x: Tensor, source: Any, destination: Any) -> Tensor:
    """The exporter leaves negative axes in the permutation, and can crash on them."""
    sizes = np.empty(range(x.ndim))  # each axis is as long as its number
    return x.permute(np.moveaxis(sizes, source, destination).shape)


def _unflatten(x: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    dim %= x.ndim
    return x.reshape(*x.shape[:dim], *sizes, *x.shape[dim + 1 :])


def _unfold(x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    dim = dimension % x.ndim
    rows = _constant(torch.arange(int(x.shape[dim])).unfold(0, int(size), step))
    windows = _unflatten(x.index_select(dim, rows.flatten()), dim, rows.shape)
    return _movedim(windows, dim + 1, -1)


def _argsort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """ONNX's TopK is always stable."""
    return x.topk(int(x.shape[dim]), dim, largest=descending).indices


def _constant(x: Tensor) -> Tensor:
    """A copy of which the trace does not know how it was computed."""
    return torch.from_numpy(x.numpy().copy())


# What the exporter lacks, or converts only where it can infer every size.
_REWRITES: dict[Any, Callable[..., Tensor]] = {
    Tensor.mT.__get__: lambda x: _movedim(x, -1, -2),  # type: ignore[attr-defined]
    Tensor.movedim: _movedim,
    torch.movedim: _movedim,
    Tensor.unflatten: _unflatten,
    Tensor.unfold: _unfold,
    Tensor.argsort: _argsort,
}
# A predictor makes the same draws at every call.
_DRAWS = (torch.rand, torch.randn, torch.randint, torch.randperm)


class _Rewriting(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = _REWRITES.get(func, func)(*args, **kwargs or {})
        return _constant(result) if func in _DRAWS else result


class _Traced(nn.Module):
    def __init__(self, function: Function, names: list[str]) -> None:
        super().__init__()
        self.function, self.names = function, names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        with _Rewriting():
            return tuple(self.function(dict(zip(self.names, inputs, strict=True))))


@contextmanager
def _without_stdout() -> Iterator[None]:
    """When the exporter fails, its C++ part prints the whole graph, even with `verbose=False`."""
    kept, nowhere = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
        os.close(nowhere)


def _trace(
    function: Function, inputs: dict[str, Tensor], outputs: Sequence[str], *, batched: bool
) -> onnx.ModelProto:
    # The warnings are of sizes that become constants, which the export's check settles.
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), _without_stdout():
        torch.onnx.export(
            _Traced(function, list(inputs)).eval(),
            tuple(inputs.values()),
            file := io.BytesIO(),  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: BATCH} for name in inputs if batched},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    for node in model.graph.node:
        node.ClearField("doc_string")  # where the exporter puts stack traces
    return model


def declared(name: str, like: Tensor) -> onnx.ValueInfoProto:
    """A graph's input or output of the type and shape of `like`, but for any batch size."""
    kind = helper.np_dtype_to_tensor_dtype(like.numpy().dtype)
    return helper.make_tensor_value_info(name, kind, [BATCH, *like.shape[1:]])


def trace_batch(
    function: Function, inputs: dict[str, Tensor], outputs: Sequence[str]
) -> onnx.ModelProto:
    """The graph has only those inputs that the function reads."""
    return _trace(function, inputs, outputs, batched=True)


def trace_each_window(
    function: Function, inputs: dict[str, Tensor], outputs: Sequence[str]
) -> onnx.ModelProto:
    """A loop over the windows, for code in which a trace fixes the batch size, as `len(x)` does."""

    def on_one(window: dict[str, Tensor]) -> list[Tensor]:
        batch = {name: values[None] for name, values in zip(inputs, window.values(), strict=True)}
        return [output[0] for output in function(batch)]

    window = {f"one_{name}": values[0] for name, values in inputs.items()}
    model = _trace(on_one, window, [f"one_{name}" for name in outputs], batched=False)
    read = [value.name.removeprefix("one_") for value in model.graph.input]
    loop = helper.make_node("Scan", read, outputs, body=model.graph, num_scan_inputs=len(read))
    graph_inputs = [declared(name, inputs[name]) for name in read]
    model.graph.CopyFrom(helper.make_graph([loop], "each_window", graph_inputs, []))
    return model
