"""One run on several processes, and a sweep on a cluster."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, TINY
from pytest import approx

import varicast
from varicast.runs.folder import read_records

TWO = ["trainer.accelerator=cpu", "trainer.devices=2"]
# Without dropout, two half batches give the update of one whole batch.
EXACT = [*TINY, "model.dropout=0", "precision=32", "trainer.accelerator=cpu"]


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")


@pytest.mark.slow
def test_two_processes_one_answer(train_on):
    frame = pd.DataFrame(
        {"date": pd.date_range("2024", periods=165), "y": [0, 1] * 50 + [0] * 64 + [1]}
    )
    record = train_on(frame, "pred_len=1", *TWO)
    assert (record["environment"]["processes"], record["test"]["windows"]) == (2, 33)
    assert record["test"]["original"]["mse"] == approx(1 / 33)


@pytest.mark.slow
def test_two_nodes_under_torchrun_train_as_one_process_does():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
    ]
    command = [
        f"--master-port={port}",
        ROOT / "train.py",
        *EXACT,
        "trainer.num_nodes=2",
        "name=two",
    ]
    nodes = [
        subprocess.Popen(
            [*torchrun, f"--node-rank={rank}", *command], stdout=subprocess.PIPE, text=True
        )
        for rank in (0, 1)
    ]
    outputs = [node.communicate(timeout=180)[0] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0]
    assert ("Run folder" in outputs[0], outputs[1]) == (True, "")
    [shared], alone = read_records(Path("multirun_outputs/two")), varicast.train(EXACT)
    assert (shared["environment"]["processes"], shared["train_steps"]) == (2, alone["train_steps"])
    assert shared["test"]["mse"] == approx(alone["test"]["mse"], rel=1e-4)


def test_a_login_node_needs_no_gpu_to_plan_for_some(cli):
    cluster = ["hydra/launcher=submitit_slurm", "trainer.accelerator=gpu", "--dry-run"]
    code, _, err = cli("train", "-m", "seed=1,2", *cluster)
    assert (code, "2 to train: through submitit_slurm" in err) == (0, True)


def test_a_batch_must_divide_among_the_devices():
    with pytest.raises(varicast.UserError, match="shared among 2 devices"):
        varicast.train([*TWO, "batch_size=7"])


@pytest.mark.skipif(
    not (shutil.which("slurmctld") and shutil.which("ip") and os.geteuid() == 0),
    reason="needs root, iproute2 and Slurm's daemons",
)
@pytest.mark.slow
def test_a_sweep_and_a_distributed_run_through_slurm(tmp_path):
    train = [sys.executable, ROOT / "train.py", "-m", *EXACT, "hydra/launcher=submitit_slurm"]
    commands = [
        [*train, "seed=1,2"],
        [*train, "hydra.launcher.tasks_per_node=2", "trainer.devices=2", "name=two"],
    ]
    script = " && ".join(subprocess.list2cmdline(map(str, command)) for command in commands)
    cluster = ["unshare", "--net", "--uts", sys.executable, ROOT / "tests/one_node_slurm.py"]
    done = subprocess.run([*cluster, script], capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 finished, 0 failed" in done.stdout
    assert len(list(Path("multirun_outputs/default/.submitit").glob("*/*_log.out"))) == 2
    first, _ = read_records(Path("multirun_outputs/default"))
    [shared] = read_records(Path("multirun_outputs/two"))
    assert shared["environment"]["processes"] == 2
    assert shared["test"]["mse"] == approx(first["test"]["mse"], rel=1e-4)
