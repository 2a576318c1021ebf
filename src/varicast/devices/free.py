"""The memory that is free now, on the host and on each card. All sizes are in bytes."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil
import torch

from varicast.devices.nvidia import nvidia_cards
from varicast.devices.probe import probe_cuda

# By controller, which is empty in cgroup v2: the limit, the usage, and the cache that can go.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def free_host_memory(root: Path = Path("/")) -> int:
    """What this process can still take, within the limits of its container or Slurm job."""
    return max(0, min([psutil.virtual_memory().available, *_room_in_cgroups(root)]))


def _room_in_cgroups(root: Path) -> Iterator[int]:
    """The free bytes in each of this process's cgroups, and in all their ancestors."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, usage, cache = _CGROUP_FILES[controller]
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controller / group
            with suppress(OSError, ValueError):  # not mounted here, or the limit is "max"
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield room + int(statistics.get(cache, 0))


class Card(NamedTuple):
    number: int
    """Its index in this process, as in `trainer.devices`."""
    visible_as: str
    """The CUDA_VISIBLE_DEVICES that leaves another process this card alone."""
    free_memory: int


def usable_cards() -> list[Card]:
    """The usable GPUs with their free memory: from nvidia-smi, or else from a CUDA context."""
    problems = probe_cuda().cards
    if not problems:
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else map(str, range(len(problems)))
    # By UUID, since the driver and CUDA may number the cards differently.
    free_by_uuid = {card.uuid: card.free_memory for card in nvidia_cards()}

    def free_memory(index: int) -> int:
        free = None
        if free_by_uuid:
            free = free_by_uuid.get(f"GPU-{torch.cuda.get_device_properties(index).uuid}")
        return torch.cuda.mem_get_info(index)[0] if free is None else free

    return [
        Card(index, name.strip(), free_memory(index))
        for index, (problem, name) in enumerate(zip(problems, names, strict=False))
        if problem is None
    ]
