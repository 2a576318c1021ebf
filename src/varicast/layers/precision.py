"""Switch autocast off for steps that need fp32, and check for bf16 kernels."""

from contextlib import AbstractContextManager
from typing import Any

import torch


def in_fp32(device: torch.device) -> AbstractContextManager[Any]:
    # The meta device has no autocast. Memory estimates imitate it while the CPU's is on.
    kind = device.type if torch.amp.is_autocast_available(device.type) else "cpu"
    return torch.autocast(kind, enabled=False)


def onednn_has_bf16() -> bool:
    """Whether oneDNN has bf16 kernels for this CPU, native or emulated."""
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
