"""CPU-tuned forms of the stock layers, which `fast_layers` swaps in to train and forecast."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from varicast.layers.fast.attention import FastDotProductAttention, FastFlashAttention
from varicast.layers.fast.dropout import FastDropout
from varicast.layers.fast.linear import FastLinear, FastLinearMap
from varicast.layers.fast.lsh import FastLshAttention
from varicast.layers.fast.softmax import FastSoftmaxProduct
from varicast.layers.recurrent import AutocastSafeLSTM

# Each derives from the class that it replaces, and has no state of its own.
_FAST_FORM = {
    fast.__base__: fast
    for fast in (
        AutocastSafeLSTM,
        FastDotProductAttention,
        FastDropout,
        FastFlashAttention,
        FastLinear,
        FastLinearMap,
        FastLshAttention,
        FastSoftmaxProduct,
    )
}


@contextmanager
def fast_layers(model: nn.Module) -> Iterator[None]:
    """Run the stock layers of `model` in their fast forms, on whichever device they are.

    Only a layer's class changes, so its weights, their names and its hooks stay. Subclasses of
    the stock layers are left alone. Results are the same up to rounding and dropout's masks.
    """
    swapped = {layer: type(layer) for layer in model.modules() if type(layer) in _FAST_FORM}
    try:
        for layer, stock in swapped.items():
            layer.__class__ = _FAST_FORM[stock]
        yield
    finally:
        for layer, stock in swapped.items():
            layer.__class__ = stock
