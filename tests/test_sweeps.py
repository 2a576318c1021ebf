import csv
import os
import signal
from pathlib import Path

import psutil
import pytest
from helpers import PAUSABLE, TINY, snapshot, start, use_model, wait_for

import varicast
from varicast.data import sources
from varicast.runs.folder import read_records
from varicast.sweeps import preload

OUT = Path("multirun_outputs/default")


@pytest.fixture
def faulty(frame_r):
    frame_r.assign(a=1, b=2, c=3).to_csv("flat.csv", index=False)
    file = ["dataset=csv", "dataset.path=flat.csv", "seq_len=24", "pred_len=12"]
    return ["train", "-m", *file, *use_model("Faulty"), "seed=1,2,3"]


def gone(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))


@pytest.mark.parametrize(
    ("fault", "jobs", "error"),
    [
        ("raise", 0, "RuntimeError: made to fail"),
        pytest.param("kill", 2, "killed", marks=pytest.mark.slow),
    ],
)
def test_one_failed_job(cli, faulty, fault, jobs, error):
    Path("fault-2").write_text(fault)
    code, out, err = cli(*faulty, f"jobs={jobs}")
    assert (code, "error:" in err) == (1, False)
    assert "2 finished, 1 failed" in out
    assert ("seed2: FAILED" in err, "Test scores" in out) == (True, True)
    first, second, third = read_records(OUT)
    assert (first["status"], second["status"], third["status"]) == ("ok", "failed", "ok")
    assert error in second["error"]
    assert "Traceback" in Path(second["folder"], "run.log").read_text()
    assert "| 0.400 ± 0.141 |" in (table := (OUT / "results.md").read_text())
    assert "| 2 (1 failed) |" in table

    before = [snapshot(record["folder"]) for record in (first, third)]
    Path("fault-2").unlink()
    code, out, err = cli(*faulty, "jobs=0")
    assert (code, "3 runs, 1 to train" in err, "3 finished, 0 failed" in out) == (0, True, True)
    assert [snapshot(record["folder"]) for record in (first, third)] == before
    assert "| 0.400 ± 0.100 |" in (table := (OUT / "results.md").read_text())
    assert "| 3 |" in table


@pytest.mark.slow
def test_a_killed_run_under_another_launcher_fails_alone(cli, faulty):
    Path("fault-1").write_text("kill")
    assert cli(*faulty, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")[0] == 1
    assert [record["status"] for record in read_records(OUT)] == ["failed", "ok", "ok"]


def test_all_runs_of_a_sweep_see_one_version_of_a_growing_file(frame_r, monkeypatch):
    frame_r.to_csv("data.csv", index=False)
    hashed, checksum = [], sources.file_checksum
    monkeypatch.setattr(
        sources, "file_checksum", lambda path: hashed.append(path) or checksum(path)
    )
    file = ["dataset=csv", "dataset.path=data.csv", "seq_len=24", "pred_len=12"]
    records = varicast.sweep([*file, *use_model("AppendsARow"), "seed=1,2,3", "jobs=0"])
    assert len(Path("data.csv").read_text().splitlines()) > 201
    assert ([record["rows"] for record in records], len(hashed)) == ([200] * 3, 1)


def test_a_horizon_too_long_fails_first_and_alone(cli):
    code, _, err = cli("train", "-m", "model=naive", "pred_len=24,999", "jobs=0")
    assert code == 1
    assert err.index("T999_seed1: FAILED") < err.index("T24_seed1: test MSE")


def test_a_dry_run_shows_the_collapsed_plan_and_writes_nothing(cli):
    code, _, err = cli(
        "train", "model=itransformer,naive", "attention=full,flow", "-m", "--dry-run"
    )
    assert (code, "3 runs, 3 to train" in err) == (0, True)
    assert not list(Path().iterdir())


def heed_ctrl_c():
    """A test run in a shell's background would hand down that SIGINT is ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.skipif(os.name != "posix", reason="uses process groups")
@pytest.mark.slow
def test_a_sweep_stopped_again_and_again_ends_with_the_same_scores():
    sweep = [*TINY, "trainer.max_epochs=3", "seed=1,2,3", PAUSABLE]
    stops = [
        (["pause-1-0", "pause-2-1"], lambda p: os.killpg(p.pid, signal.SIGKILL)),
        (["pause-1-2", "pause-3-1"], lambda p: p.kill()),  # the sweep's own process only
        (["pause-3-2"], lambda p: os.killpg(p.pid, signal.SIGINT)),
    ]
    kept = {}
    for flags, stop in stops:
        for flag in flags:
            Path(flag).touch()
        process = start("-m", *sweep, "jobs=2", start_new_session=True, preexec_fn=heed_ctrl_c)
        wait_for(lambda flags=flags: all(Path(f"at-{flag}").exists() for flag in flags))
        workers = process.children(recursive=True)
        stop(process)
        output = process.communicate(timeout=60)[0]
        wait_for(lambda workers=workers: gone(workers), seconds=20)
        for flag in flags:
            Path(flag).unlink()
        kept |= {
            p.parent: snapshot(p.parent) for p in OUT.glob("*/result.json") if p.parent not in kept
        }
    assert (process.returncode, "Traceback" in output, "Warning" in output) == (130, False, False)
    assert kept

    resumed = varicast.sweep([*sweep, "jobs=0"])
    assert {folder: snapshot(folder) for folder in kept} == kept
    whole = varicast.sweep([*sweep, "jobs=2", "name=whole"])
    assert [record["test"] for record in resumed] == [record["test"] for record in whole]


@pytest.mark.slow
def test_two_sweeps_share_a_folder():
    sweeps = [start("-m", *TINY, f"seed={seeds}", "jobs=0") for seeds in ("1,2,3", "1,2,4")]
    for process in sweeps:
        assert "3 finished, 0 failed" in process.communicate()[0]
    with (OUT / "results.csv").open() as file:
        assert [row["seed"] for row in csv.DictReader(file)] == ["1", "2", "3", "4"]
    assert [log.read_text().count("epoch 1:") for log in OUT.glob("*/run.log")] == [1] * 4


@pytest.mark.parametrize("forks", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_preloaded_worker_takes_its_environment_and_reports_its_death(monkeypatch, forks):
    if forks and not preload.CAN_FORK:
        pytest.skip("workers are forked on Linux alone")
    monkeypatch.setattr(preload, "CAN_FORK", forks)
    monkeypatch.setattr(preload, "_FREE_BYTES_PER_SPARE", 1)

    def state():
        import torch

        return torch.get_num_threads(), os.environ["CUDA_VISIBLE_DEVICES"], Path.cwd().name

    before = psutil.Process().children(recursive=True)
    with preload.worker_factory() as factory:
        factory.preload(1)
        Path("later").mkdir()
        monkeypatch.chdir("later")
        worker = factory.worker({"OMP_NUM_THREADS": "2", "CUDA_VISIBLE_DEVICES": "7"})
        worker.send(state)
        assert (worker.receive(), worker.alive) == ((2, "7", "later"), True)
        worker.send(os._exit, 3)
        with pytest.raises(varicast.UserError, match="exit code 3"):
            worker.receive()
        assert not worker.alive
        worker.stop()
    left = [x for x in psutil.Process().children(recursive=True) if x not in before]
    assert [x for x in left if "resource_tracker" not in " ".join(x.cmdline())] == []
