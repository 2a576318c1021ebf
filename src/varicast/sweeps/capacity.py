"""How many jobs this machine takes at once, and what each of them gets."""

from collections.abc import Sequence
from typing import NamedTuple

import joblib
import torch

from varicast.devices.free import free_host_memory, usable_cards
from varicast.sweeps.planned import Planned

# Small models leave a GPU idle between launches, which other runs can fill.
_MOST_PER_GPU = 4


class Machine(NamedTuple):
    cores: int
    memory: int
    gpus: dict[str, int]
    """The memory of each, by its name in CUDA_VISIBLE_DEVICES."""


def this_machine(*, gpus: bool) -> Machine:
    cards = usable_cards() if gpus else []
    # torch counts physical cores and heeds OMP_NUM_THREADS; joblib heeds a container's quota.
    cores = min(torch.get_num_threads(), joblib.cpu_count())
    return Machine(cores, free_host_memory(), {card.visible_as: card.free_memory for card in cards})


def share_out(machine: Machine, plans: Sequence[Planned], jobs: int | None) -> list[dict[str, str]]:
    """The environment of each worker. With `jobs=None`, there are as many as fit."""
    trainers = [planned.job.settings.trainer for planned in plans]
    on_gpu = any(trainer.get("accelerator") != "cpu" for trainer in trainers)
    # A run that names its devices, or spans several, is left to use them.
    one_device = all(trainer.get("devices") == 1 for trainer in trainers)
    gpus = list(machine.gpus) if on_gpu and one_device else []
    if jobs is None:
        need = max(planned.memory for planned in plans)
        jobs = min(machine.cores, machine.memory // need) if one_device else 1
        if gpus:
            per_gpu = max(1, min(_MOST_PER_GPU, min(machine.gpus.values()) // need))
            jobs = min(jobs, per_gpu * len(gpus))
    jobs = max(1, min(jobs, len(plans)))
    threads = str(max(1, machine.cores // jobs))
    return [
        {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
        | ({"CUDA_VISIBLE_DEVICES": gpus[seat % len(gpus)]} if gpus else {})
        for seat in range(jobs)
    ]
