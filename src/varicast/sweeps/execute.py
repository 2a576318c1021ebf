"""Bring one job to its end, in this process."""

import socket
from dataclasses import replace
from multiprocessing.connection import wait

import torch

from varicast.config.composer import Job
from varicast.data.sources import load
from varicast.errors import UserError
from varicast.evaluation.backtest import backtest
from varicast.inference.checkpoint import Checkpoint
from varicast.pipeline import run
from varicast.runs.folder import Record
from varicast.runs.ranks import is_leader, launched_rank
from varicast.sweeps.plan import identify
from varicast.sweeps.planned import Planned
from varicast.sweeps.worker import Worker
from varicast.training.build import build_trainer, placement, quiet_frameworks


@quiet_frameworks()
def execute(job: Job, bar: bool) -> Record | None:
    """Do what is missing of a job. A failure is recorded, not raised."""
    # Named anew: a file or the code may have changed while the job waited.
    planned = identify(job)
    if not is_leader():
        return planned.folder().finished() or _run(planned, bar)
    with planned.folder().lock():
        try:
            folder = planned.folder()  # within the lock: another sweep may just have named it
            record = folder.finished(need_weights=job.settings.save_predictions)
            if record is None:
                record = _run_on_devices(planned, bar)
            if planned.finished() is None:
                # With this job's settings: the data may have moved since the run was trained.
                stored, settings = Checkpoint.load(folder.checkpoint), job.settings
                stored = replace(stored, dataset=settings.dataset, data_dir=settings.data_dir)
                backtest(stored, out=folder.path, device=placement(settings).device)
            return record
        except Exception as error:
            return planned.fail(error)


def _run(planned: Planned, bar: bool) -> Record | None:
    settings = planned.job.settings
    loaded = load(settings.dataset, settings.data_folder)
    if loaded.checksum != planned.identity.data_checksum:
        raise UserError("The data file changed as the run began. Run it again.")
    return run(settings, loaded, planned.identity, planned.folder(), bar=bar)


def _run_on_devices(planned: Planned, bar: bool) -> Record | None:
    trainer = build_trainer(planned.job.settings)
    if trainer.world_size == 1 or launched_rank() is not None:
        return _run(planned, bar)
    if trainer.num_nodes > 1:
        raise UserError("Start a run with trainer.num_nodes above 1 through torchrun or srun.")
    return _run_ranks(planned, bar, trainer.num_devices)


def _run_ranks(planned: Planned, bar: bool, ranks: int) -> Record | None:
    """Start one process per device. Lightning would rerun the whole command line in each."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // ranks)),
    }
    workers = [Worker(shared | {"RANK": str(r), "LOCAL_RANK": str(r)}) for r in range(ranks)]
    try:
        for worker in workers:
            worker.send(_run, planned, bar)
        waiting = {worker.connection: worker for worker in workers}
        # The first failure ends the wait: the other ranks would hang without their peer.
        while True:
            for connection in wait(list(waiting)):
                if record := waiting.pop(connection).receive():
                    return record
    finally:
        for worker in workers:
            worker.stop()
