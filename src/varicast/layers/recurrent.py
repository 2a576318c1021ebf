"""An LSTM that works under bf16 autocast on every device."""

from typing import Any

import torch
from torch import nn

from varicast.layers.precision import in_fp32, onednn_has_bf16


class AutocastSafeLSTM(nn.LSTM):
    """`nn.LSTM`, which stays in fp32 where autocast would break it.

    cuDNN would run in fp16, whose gradients vanish without loss scaling. On a CPU without bf16
    kernels, oneDNN would raise an error.
    """

    def forward(self, input: Any, hx: Any = None) -> Any:
        weight = next(self.parameters())
        kind = weight.device.type
        if not (torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)):
            return super().forward(input, hx)
        if weight.is_cpu and onednn_has_bf16():
            return super().forward(input, hx)
        with in_fp32(weight.device):
            state = None if hx is None else tuple(part.to(weight.dtype) for part in hx)
            return super().forward(input.to(weight.dtype), state)
