"""A device's name and number formats, and the memory that this process uses."""

import platform
import sys
from typing import Literal

import psutil
import torch

from varicast.layers.precision import onednn_has_bf16

Precision = Literal["bf16", "32"]


def has_bf16(device: torch.device) -> bool:
    """Whether the device multiplies in bf16 natively. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    if device.type == "cpu":
        found = torch.cpu.get_capabilities()
        native = found.get("avx512_bf16") or found.get("amx_bf16")
        return bool(native) and onednn_has_bf16()
    return False


def precision_on(device: torch.device, wanted: str | int = "auto") -> Precision:
    """What the key `precision` means for training on `device`."""
    return "bf16" if wanted == "bf16" or (wanted == "auto" and has_bf16(device)) else "32"


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name", platform.machine()))


def _process_peak() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


class PeakMemory:
    """The most memory in use since this was made: the allocator's on CUDA, else the process's."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._earlier_peak = _process_peak()
        self._sampled = 0
        if device.type == "cuda":
            torch.cuda.init()
            torch.cuda.reset_peak_memory_stats(device)

    def sample(self) -> None:
        self._sampled = max(self._sampled, psutil.Process().memory_info().rss)

    @property
    def megabytes(self) -> int:
        if self._device.type == "cuda":
            return round(torch.cuda.max_memory_allocated(self._device) / 1e6)
        self.sample()
        # The system's figure is exact, unless an earlier run in this process set it.
        peak = _process_peak()
        return round((peak if peak > self._earlier_peak else self._sampled) / 1e6)
