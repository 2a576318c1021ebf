"""Choose a run's devices, and say why a card cannot be used. No CUDA context is created."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch

from varicast.devices.hardware import device_name
from varicast.devices.nvidia import nvidia_cards
from varicast.errors import UserError, describe

# The oldest driver for each major version of CUDA.
_OLDEST_DRIVER = {12: 525, 13: 580}


@dataclass(frozen=True)
class Placement:
    """Where a run trains and is scored."""

    devices: tuple[torch.device, ...]
    """One for each process on this machine."""
    note: str | None = None
    """Why a card that is present goes unused, and the remedy."""

    @property
    def device(self) -> torch.device:
        return self.devices[0]

    @property
    def name(self) -> str:
        """Such as `NVIDIA H100 (cuda:1)`."""
        places = ", ".join(dict.fromkeys(map(str, self.devices)))
        return f"{device_name(self.device)} ({places})"

    @property
    def trainer_options(self) -> dict[str, str | int | list[int]]:
        """`accelerator` and `devices` for Lightning's Trainer."""
        kind, indices = self.device.type, [device.index for device in self.devices]
        return {"accelerator": kind, "devices": indices if kind == "cuda" else len(indices)}

    @property
    def backend(self) -> str:
        """DDP's process group backend. torch has no NCCL on Windows."""
        nccl = torch.distributed.is_available() and torch.distributed.is_nccl_available()
        return "nccl" if self.device.type == "cuda" and nccl else "gloo"

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Hide CUDA from a run that is not on it.

        Lightning's `isolate_rng` and torch's optimisers start CUDA whenever it is available. That
        takes memory on the card, and fails with an old driver. An empty CUDA_VISIBLE_DEVICES would
        hide the cards from this process for good.
        """
        is_available = torch.cuda.is_available
        if self.device.type != "cuda":
            torch.cuda.is_available = lambda: False
        try:
            with warnings.catch_warnings():  # autograd counts the cards, and warns of an old driver
                warnings.filterwarnings("ignore", "CUDA initialization")
                yield
        finally:
            torch.cuda.is_available = is_available


def place(accelerator: str = "auto", devices: int | str | Sequence[int] = 1) -> Placement:
    """Resolve `trainer.accelerator` and `trainer.devices`, which mean what they do in Lightning.

    `auto` is CUDA where it works, and else the CPU. Apple's GPUs are used only on request.
    """
    if accelerator not in ("auto", "cpu", "gpu", "cuda", "mps"):
        raise UserError(f"trainer.accelerator={accelerator} is not valid. Use auto, cpu or gpu.")
    wanted = _parse(devices)
    if accelerator in ("gpu", "mps") and torch.backends.mps.is_available():
        return Placement((torch.device("mps", 0),))
    if accelerator == "mps":
        raise UserError("trainer.accelerator=mps needs a Mac with Apple silicon. Use auto or cpu.")
    note = None
    if accelerator != "cpu":
        cuda = probe_cuda()
        indices = list(range(wanted or len(cuda.cards))) if isinstance(wanted, int) else wanted
        if cuda.cards and max(indices) >= len(cuda.cards):
            raise UserError(
                f"trainer.devices={devices} does not fit this machine's {len(cuda.cards)} GPU(s), "
                "which count from 0. Lower it."
            )
        problems = [cuda.cards[index] for index in indices] if cuda.cards else [cuda.problem]
        note = next(filter(None, problems), None)
        if cuda.cards and not note:
            return Placement(tuple(torch.device("cuda", index) for index in indices))
        if accelerator != "auto":
            raise UserError(note or f"trainer.accelerator={accelerator} finds no GPU. Use cpu.")
    if not isinstance(wanted, int):
        raise UserError(
            note or f"trainer.devices={devices} names GPUs, but this run is on the CPU. Drop it."
        )
    return Placement((torch.device("cpu"),) * (wanted or 1), note and f"Using the CPU. {note}")


def _parse(devices: int | str | Sequence[int]) -> int | list[int]:
    """A count, with 0 for all, or a list of indices."""
    text = str(devices).replace(" ", "")
    if text in ("auto", "-1"):
        return 0
    if text.isdigit():
        if int(text):
            return int(text)
    elif re.fullmatch(r"[\[(]?\d+(,\d+)*,?[\])]?", text):
        return [int(index) for index in re.findall(r"\d+", text)]
    raise UserError(f"trainer.devices={devices} is not valid. Give a count, or GPUs as in [1].")


class Cuda(NamedTuple):
    cards: tuple[str | None, ...] = ()
    """For each visible card, why it cannot be used, or None if it can."""
    problem: str | None = None
    """Why none is visible though the machine has one."""


@cache
def probe_cuda() -> Cuda:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Cuda()
    failure = None
    with warnings.catch_warnings(action="ignore"):  # torch's own, of many lines
        try:
            # That alone proves little: Lightning makes it ask the driver, and not CUDA.
            if torch.cuda.is_available():
                torch.cuda.init()
                return Cuda(tuple(map(_missing_kernels, range(torch.cuda.device_count()))))
        except RuntimeError as error:
            failure = error
    return Cuda(problem=_why_unusable(failure))


def _install(build: str) -> str:
    version = torch.__version__.partition("+")[0]
    index = f"https://download.pytorch.org/whl/{build}"
    return f"pip install torch=={version}+{build} --index-url {index}"


def _missing_kernels(index: int) -> str | None:
    """A binary runs on later cards of its own major version, and PTX on all later cards."""
    card = torch.cuda.get_device_capability(index)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built or any(
        (int(major), int(minor)) <= card and (form == "compute" or int(major) == card[0])
        for form, major, minor in built
    ):
        return None
    remedy = f"Run: {_install('cu126' if card < (10, 0) else 'cu130')}"
    return (
        f"This torch has no kernels for the {torch.cuda.get_device_name(index)} (compute "
        f"capability {card[0]}.{card[1]}). {remedy if card >= (5, 0) else 'No build has.'}"
    )


def _why_unusable(failure: Exception | None) -> str | None:
    card = next(iter(nvidia_cards()), None)
    if card is None and failure is None:
        return None
    if card and torch.version.cuda is None:
        build = "cu130" if _driver_supports(card.driver, 13) else "cu126"
        return f"The {card.name} needs a torch that is built with CUDA. Run: {_install(build)}"
    major = int((torch.version.cuda or "0").partition(".")[0])
    too_old = not _driver_supports(card.driver, major) if card else "driver" in str(failure)
    if too_old:
        other = major > 12 and (card is None or _driver_supports(card.driver, 12))
        driver = f"NVIDIA driver {card.driver}" if card else "The NVIDIA driver"
        remedy = f"Update it, or run: {_install('cu126')}" if other else "Update it."
        return f"{driver} is too old for this torch, a CUDA {major} build. {remedy}"
    cause = describe(failure) if failure else "it sees no card"
    return f"CUDA does not start ({cause}). Check nvidia-smi and CUDA_VISIBLE_DEVICES."


def _driver_supports(driver: str, cuda: int) -> bool:
    return int(driver.partition(".")[0]) >= _OLDEST_DRIVER.get(cuda, 0)
