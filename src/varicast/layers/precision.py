"""Steps that must not be rounded to bf16."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def in_fp32(device: torch.device) -> AbstractContextManager[Any]:
    if not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    return torch.autocast(device.type, enabled=False)
