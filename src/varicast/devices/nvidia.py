"""List the GPUs with nvidia-smi, which needs neither a CUDA build of torch nor a context."""

import subprocess
from typing import NamedTuple


class NvidiaCard(NamedTuple):
    uuid: str
    name: str
    driver: str
    free_memory: int | None
    """In bytes. None where the driver does not tell, as with MIG or unified memory."""


def nvidia_cards() -> list[NvidiaCard]:
    """Every card of this machine, whatever CUDA_VISIBLE_DEVICES says. Empty without a driver."""
    query = ["--query-gpu=uuid,name,driver_version,memory.free", "--format=csv,noheader,nounits"]
    try:
        text = subprocess.check_output(
            ["nvidia-smi", *query], stderr=subprocess.DEVNULL, text=True, timeout=30
        )
    except (OSError, subprocess.SubprocessError):
        return []
    rows = (line.strip().split(", ") for line in text.splitlines() if line.startswith("GPU-"))
    return [
        NvidiaCard(uuid, name, driver, int(mebibytes) << 20 if mebibytes.isdigit() else None)
        for uuid, name, driver, mebibytes in rows
    ]
