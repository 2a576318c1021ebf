"""Decide which jobs run side by side, from the memory that they need and that is free."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import joblib
import torch

from varicast.config.schema import Settings
from varicast.devices.free import Card, free_host_memory, usable_cards
from varicast.devices.hardware import precision_on
from varicast.devices.memory import memory_need
from varicast.inference.model import build_model, model_factory
from varicast.sweeps.plan import once, split_dataset
from varicast.training.graphs import MOST_GRAPHED_BYTES
from varicast.training.trainer import placement_of

# Small models leave a card idle between launches, which other runs can fill.
MOST_PER_CARD = 4
# What a process holds besides tensors: libraries on the host, and a CUDA context on the card.
_PROCESS, _CUDA_PROCESS, _CUDA_CONTEXT = 600_000_000, 1_800_000_000, 700_000_000
_ALLOCATOR_SLACK = 1.25
# Assumed of a model whose trial steps would take too long. Chronos-2's weights are half of it.
_COSTLY = 1_000_000_000


class Machine(NamedTuple):
    cores: int
    memory: int
    cards: Sequence[Card]


class Need(NamedTuple):
    """The memory that a job needs, in bytes."""

    host: int
    card: int = 0
    """0 for a job on the CPU."""
    pinned_to: int | None = None
    """The number of the card that the job names."""
    exclusive: bool = False
    """Whether it runs alone."""


class Slot(NamedTuple):
    """What a running job holds."""

    need: Need
    card: Card | None


def this_machine(*, with_cards: bool) -> Machine:
    # torch counts physical cores and heeds OMP_NUM_THREADS; joblib heeds a container's quota.
    cores = min(torch.get_num_threads(), joblib.cpu_count())
    return Machine(cores, free_host_memory(), usable_cards() if with_cards else [])


def need_of(settings: Settings) -> Need:
    """Estimate the memory that a job needs, from its real shapes."""
    placement, data = placement_of(settings), split_dataset(settings)
    device, series = placement.device, data.series.values.nbytes
    if len(placement.devices) > 1:
        return Need(0, exclusive=True)
    build, precision = (
        partial(build_model, settings.model),
        precision_on(device, settings.precision),
    )
    size, copies = data.train_batch_size, 2 + bool(settings.optimizer.averaging)

    def measure() -> int:
        with suppress(Exception), torch.device("meta"):
            if not list(build(data.shape).parameters()):
                return 0  # it is only scored, in batches of a bounded size
        try:
            if getattr(model_factory(settings.model).func, "costly", False):
                return _COSTLY
            return memory_need(
                build,
                data.train_batch_shape,
                size,
                precision,
                device_type=device.type,
                weight_copies=copies,
            )
        except Exception:  # the run itself will report it
            return 0

    keys = (data.train_batch_shape, size, precision, device.type, copies)
    tensors = round(_ALLOCATOR_SLACK * once("memory", settings, {"model"}, measure, *keys)) + series
    if device.type != "cuda":
        return Need(_PROCESS + 3 * series + tensors)
    # A graph keeps its step's memory to itself, so scoring and a last, short batch need more.
    graph = {True: tensors, False: 0, "auto": min(tensors, 2 * MOST_GRAPHED_BYTES)}
    tensors += graph[settings.cuda_graphs]
    pinned = None if settings.trainer.get("devices", 1) == 1 else device.index
    return Need(_CUDA_PROCESS + 3 * series, _CUDA_CONTEXT + tensors, pinned)


def find_slot(
    machine: Machine, running: Sequence[Slot], need: Need, *, most_per_card: int = MOST_PER_CARD
) -> Slot | None:
    """Room for one more job, or None if it must wait. A job that fits nowhere is tried alone."""
    if running and (
        any(other.exclusive for other in (need, *(slot.need for slot in running)))
        or need.host + sum(slot.need.host for slot in running) > machine.memory
    ):
        return None
    if not need.card:
        return Slot(need, None)
    cards = [card for card in machine.cards if need.pinned_to in (None, card.number)]
    largest = max(card.free_memory for card in cards)

    def load(card: Card) -> tuple[int, int]:
        held = [slot.need.card for slot in running if slot.card == card]
        return len(held), sum(held) - card.free_memory

    for card in sorted(cards, key=load):
        jobs, excess = load(card)
        if jobs < most_per_card and excess + min(need.card, largest) <= 0:
            return Slot(need, card)
    return None
