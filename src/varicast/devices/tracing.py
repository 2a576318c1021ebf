"""Track the memory of live tensors in a step, on meta tensors that imitate a real device."""

import math
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode


def _tensors(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _mapped(change: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_mapped(change, item) for item in value)
    return change(value) if isinstance(value, Tensor) else value


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype


def _blank(shape: torch.Size, stride: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(shape, stride, dtype=dtype, device="meta")


class LiveTensors(TorchDispatchMode):
    """Counts the bytes of the tensors that are made within it on one kind of device."""

    def __init__(self, device_type: str) -> None:
        super().__init__()
        self._device_type = device_type
        self._results: dict[Any, Callable[[], Any]] = {}
        self.live = self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view:
            return func(*args, **kwargs)
        inputs = list(_tensors([*args, *kwargs.values()]))
        if any(tensor.is_meta for tensor in inputs):
            result = self._on_meta(func, args, kwargs)
        else:
            result = func(*args, **kwargs)
        known = {id(tensor.untyped_storage()) for tensor in inputs}
        for tensor in _tensors([result]):
            storage = tensor.untyped_storage()
            if tensor.device.type == self._device_type and id(storage) not in known:
                known.add(id(storage))
                self.live += storage.nbytes()
                weakref.finalize(storage, self._release, storage.nbytes())
        self.peak = max(self.peak, self.live)
        return result

    def _release(self, size: int) -> None:
        self.live -= size

    def _on_meta(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Meta kernels are slow Python, so their results' layouts are remembered."""
        if torch.Tag.inplace in func.tags and torch.Tag.pointwise in func.tags:
            return args[0]
        key = func, repr(_mapped(_layout, [args, *kwargs.items()]))
        if key in self._results:
            return self._results[key]()
        # A constant from the CPU, such as the pool of dropout masks.
        args = _mapped(lambda x: x if x.is_meta else _blank(*_layout(x)), args)
        result = func(*args, **kwargs)
        if isinstance(result, Tensor) and result.is_meta and not func._schema.is_mutable:
            storage, layout = result.untyped_storage(), _layout(result)
            if all(storage is not tensor.untyped_storage() for tensor in _tensors(args)):
                self._results[key] = lambda: _blank(*layout)
        return result


# The main entries of autocast's lists: https://docs.pytorch.org/docs/stable/amp.html
_IN_BF16 = {
    *("linear", "matmul", "mm", "bmm", "addmm", "baddbmm", "einsum", "conv1d", "conv2d"),
    *("conv_transpose1d", "scaled_dot_product_attention", "multi_head_attention_forward"),
}
_IN_FP32 = {
    "cpu": {"fft_rfft", "fft_irfft", "fft_fft", "fft_ifft"},
    "cuda": {"layer_norm", "group_norm", "softmax", "sum", "cumsum", "exp", "log", "pow", "square"},
}

# Older versions of torch lack it. nn.MultiheadAttention then counts as unfused, which is too much.
_redispatch = getattr(torch.overrides, "redispatch_function", None)


class ImitateDevice(TorchFunctionMode):
    """Makes meta or CPU tensors take the paths of `device_type` wherever memory depends on it.

    While the CPU's autocast is on, it imitates that device's.
    """

    def __init__(self, device_type: str) -> None:
        super().__init__()
        self._on_cpu = device_type == "cpu"
        self._in_fp32 = _IN_FP32["cpu" if self._on_cpu else "cuda"]
        self._weights: dict[Tensor, Tensor] = {}
        """Autocast's bf16 copies, which last as long as the forward pass."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if func == Tensor.is_cpu.__get__:  # type: ignore[attr-defined]
            return self._on_cpu
        if name in ("lstm", "gru") and args[0].is_meta:
            raise NotImplementedError("A meta tensor has no fused recurrent kernel.")
        if torch.is_autocast_enabled("cpu"):
            if name in _IN_BF16:
                args = _mapped(self._in_bf16, args)
            elif name in self._in_fp32 and not _names_dtype(args, kwargs):
                args = _mapped(lambda x: x.float() if x.dtype == torch.bfloat16 else x, args)
        if func is F.dropout and not self._on_cpu and kwargs["training"] and kwargs["p"]:
            return torch.native_dropout(args[0], kwargs["p"], True)[0]  # with a mask of bytes
        if func is F.scaled_dot_product_attention:
            fused = self._fused(*args, **kwargs)
            return func(*args, **kwargs) if fused is None else fused
        if func is F.multi_head_attention_forward and _redispatch:
            with self:
                return _redispatch(func, types, args, kwargs)
        return func(*args, **kwargs)

    def _in_bf16(self, x: Tensor) -> Tensor:
        if x.dtype != torch.float32:
            return x
        if not (x.is_leaf and x.requires_grad):
            return x.bfloat16()
        if x not in self._weights:
            self._weights[x] = x.bfloat16()
        return self._weights[x]

    def _fused(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        *_: Any,
        **__: Any,
    ) -> Tensor | None:
        """A kernel that holds no scores, if the device has one for these inputs."""
        width, lacking = query.shape[-1], 0
        if query.ndim != 4 or (self._on_cpu and dropout_p):
            return None
        if not self._on_cpu:
            lacking = -width * query.itemsize % 16 // query.itemsize  # to align a head
            if lacking and (query.itemsize > 2 or attn_mask is not None):
                return None
        parts = (F.pad(x, (0, lacking)) if lacking else x for x in (query, key, value))
        output = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(*parts)[0]
        if output.grad_fn and not self._on_cpu:
            values, device = _workspace(query, key, attn_mask), query.device
            output.grad_fn.register_hook(lambda *_: _allocate_briefly(values, device))
        return output[..., :width]


def _workspace(query: Tensor, key: Tensor, bias: Tensor | None) -> int:
    """The fp32 values that CUDA's attention takes for its gradient: whole tiles for each head.

    For short sequences of narrow heads, that is far more than the inputs.
    """
    windows, heads, queries, width = query.shape
    rows, columns = (128, 32) if query.itemsize == 2 and bias is None else (64, 64)
    tiles = math.ceil(queries / rows) * math.ceil(width / columns)
    for_bias = queries * key.shape[2] if bias is not None and bias.requires_grad else 0
    return windows * heads * (tiles * rows * columns + for_bias)


def _allocate_briefly(values: int, device: torch.device) -> None:
    torch.empty(values, device=device)


def _names_dtype(args: Any, kwargs: dict[str, Any]) -> bool:
    return any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values()))
