"""Start-up on machines with cards of all kinds. The cards, the driver and cgroups are mocked."""

import subprocess
from types import SimpleNamespace

import psutil
import pytest
import torch
from helpers import TINY

import varicast
from varicast.devices.free import Card, free_host_memory, usable_cards
from varicast.devices.probe import place, probe_cuda
from varicast.errors import UserError

CUDA_13_KERNELS = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
A100, V100, RTX_4090 = ("NVIDIA A100", 8, 0), ("Tesla V100", 7, 0), ("GeForce RTX 4090", 8, 9)
GB = 1 << 30


@pytest.fixture
def machine(monkeypatch):
    """Give this process these cards. Returns a list that grows each time CUDA is started."""

    def install(*cards, driver="580.65.06", build="13.0"):
        starts = []

        def start(*_):
            starts.append(True)
            if int(driver[:3]) < 580:
                raise RuntimeError("The NVIDIA driver on your system is too old (found 12040).")

        def properties(device):
            index = device if isinstance(device, int) else device.index
            name, major, minor = cards[index]
            return SimpleNamespace(name=name, major=major, minor=minor, uuid=f"{index}f")

        def nvidia_smi(*_, **__):
            if not cards:
                raise FileNotFoundError
            rows = [f"GPU-{i}f, {c[0]}, {driver}, {1024 * (i + 1)}\n" for i, c in enumerate(cards)]
            return "".join(reversed(rows))

        answers = {
            "is_available": lambda: bool(build and cards),
            "device_count": lambda: len(cards) if build else 0,
            "get_arch_list": lambda: CUDA_13_KERNELS,
            "get_device_properties": properties,
            **dict.fromkeys(("init", "_lazy_init"), start),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        monkeypatch.setattr(torch.version, "cuda", build)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(subprocess, "check_output", nvidia_smi)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        probe_cuda.cache_clear()
        return starts

    yield install
    probe_cuda.cache_clear()


@pytest.mark.parametrize(
    ("devices", "indices"),
    [(1, [0]), ([1], [1]), ("2,", [2]), (2, [0, 1]), ([2, 0], [2, 0]), (-1, [0, 1, 2])],
)
def test_devices_are_read_as_lightning_reads_them(machine, devices, indices):
    starts = machine(A100, RTX_4090, A100)
    for accelerator in ("auto", "gpu", "cuda"):
        placed = place(accelerator, devices)
        assert placed.trainer_options == {"accelerator": "cuda", "devices": indices}
        assert (placed.device, placed.note) == (torch.device("cuda", indices[0]), None)
    assert len(starts) == 1
    assert place("auto", [1]).name == "GeForce RTX 4090 (cuda:1)"


@pytest.mark.parametrize(
    ("card", "options", "says"),
    [
        (A100, {"driver": "550.54.15"}, ["driver 550.54.15 is too old", "CUDA 13", "whl/cu126"]),
        (A100, {"driver": "470.82.01"}, ["driver 470.82.01 is too old", "Update it."]),
        (V100, {}, ["no kernels for the Tesla V100", "7.0", "whl/cu126"]),
        (("GeForce GTX 1080", 6, 1), {}, ["no kernels for the GeForce GTX 1080", "whl/cu126"]),
        (RTX_4090, {"build": None}, ["RTX 4090 needs a torch that is built with", "whl/cu130"]),
        (RTX_4090, {"build": None, "driver": "560.94"}, ["whl/cu126"]),
    ],
)
def test_an_unusable_card_is_explained_in_one_line(machine, card, options, says):
    machine(card, **options)
    placed = place()
    with pytest.raises(UserError) as refusal:
        place("gpu")
    assert placed.device.type == "cpu" and usable_cards() == []
    for line in (placed.note, str(refusal.value)):
        assert "\n" not in line and all(part in line for part in says)


@pytest.mark.parametrize(
    ("cards", "accelerator", "devices", "says"),
    [
        ([], "gpu", 1, "finds no GPU"),
        ([], "auto", [1], "this run is on the CPU"),
        ([A100], "auto", [1], "this machine's 1 GPU"),
        ([A100], "auto", 0, "trainer.devices=0 is not valid"),
        ([A100], "gpus", 1, "trainer.accelerator=gpus is not valid"),
    ],
)
def test_what_the_machine_lacks_is_refused(machine, cards, accelerator, devices, says):
    machine(*cards)
    with pytest.raises(UserError, match=says):
        place(accelerator, devices)


def test_a_machine_without_a_card_gets_no_note(machine):
    machine()
    assert (place().device.type, place().note) == ("cpu", None)


@pytest.mark.parametrize("accelerator", ["cpu", "auto"])
def test_a_cpu_run_never_starts_cuda(machine, accelerator):
    starts = machine(A100, driver="550.54.15")
    options = [f"trainer.accelerator={accelerator}", "trainer.num_sanity_val_steps=1"]
    record = varicast.train([*TINY, "model=rlinear", *options])
    assert record["environment"]["device"] == "cpu"
    assert len(starts) == (accelerator == "auto")  # the probe
    assert torch.cuda.is_available()


def test_the_command_names_its_device_or_says_why_not_the_card(machine, cli):
    machine(V100)
    run = ["train", *TINY, "model=naive"]
    assert "Using the CPU. This torch has no kernels for the Tesla V100" in "".join(cli(*run)[1:])
    assert " (cpu)." in "".join(cli(*run, "trainer.accelerator=cpu")[1:])
    code, _, errors = cli(*run, "trainer.accelerator=gpu")
    assert (code, len(errors.splitlines())) == (2, 1)


@pytest.mark.parametrize(("has_nccl", "backend"), [(True, "nccl"), (False, "gloo")])
def test_several_cards_use_gloo_where_there_is_no_nccl(machine, monkeypatch, has_nccl, backend):
    machine(A100, A100)
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: has_nccl)
    assert (place("gpu", 2).backend, place("cpu", 2).backend) == (backend, "gloo")


def test_each_usable_card_tells_its_free_memory(machine, monkeypatch):
    machine(A100, V100, A100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,7")
    assert usable_cards() == [Card(0, "4", GB), Card(2, "7", 3 * GB)]


@pytest.mark.parametrize(
    ("listing", "files", "free"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/step/memory.current": GB}, 64),
        (
            "0::/job/step",  # Slurm limits the job, above this process's own group
            {
                "job/memory.max": 8 * GB,
                "job/memory.current": 3 * GB,
                "job/memory.stat": f"anon 5\ninactive_file {GB}",
            },
            6,
        ),
        (
            "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a",  # a container sees its group as the root
            {
                "memory/memory.limit_in_bytes": 4 * GB,
                "memory/memory.usage_in_bytes": GB,
                "memory/memory.stat": "total_inactive_file 0",
            },
            3,
        ),
    ],
)
def test_free_host_memory_heeds_cgroups(tmp_path, monkeypatch, listing, files, free):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GB))
    assert free_host_memory(tmp_path) == 64 * GB
    in_cgroups = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": listing, **in_cgroups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert free_host_memory(tmp_path) == free * GB
