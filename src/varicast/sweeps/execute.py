"""Run a job in this process, unless it has finished."""

import gc
import socket
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import cache
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch

from varicast import pipeline
from varicast.config.job import Job
from varicast.errors import UserError, is_out_of_memory
from varicast.evaluation.backtest import backtest
from varicast.host import working_folder_importable
from varicast.inference.checkpoint import Checkpoint
from varicast.runs.folder import Record
from varicast.runs.ranks import is_leader, launched_rank
from varicast.sweeps.members import run_members
from varicast.sweeps.plan import checkpoint_to_update, identify, loaded_data, split_dataset
from varicast.sweeps.planned import Planned
from varicast.sweeps.task import Command
from varicast.sweeps.worker import Worker
from varicast.training.trainer import placement_of
from varicast.updating import run as updating


@working_folder_importable()
def execute(job: Job, command: Command) -> Record | None:
    """Run the job and return its record, a failed one too. A mistake in the config is raised."""
    planned = identify(job)
    folder = planned.folder()
    if not is_leader():
        return folder.finished() or (None if planned.members else _run(planned, command))
    if job.own_folder and folder.path != job.own_folder:
        with suppress(OSError):  # Hydra made it, but the data or the code has changed since
            job.own_folder.rmdir()
    folder.require_own(planned.identity.id)
    with folder.lock():
        try:
            folder = planned.folder()  # within the lock: another sweep may just have named it
            need_weights = job.settings.save_predictions or job.settings.role == "member"
            record = folder.finished(need_weights=need_weights)
            record = record or _run_on_devices(planned, command)
            if planned.finished() is None:
                # With this job's settings: the data may have moved since the run was trained.
                stored, settings = Checkpoint.load(folder.checkpoint), job.settings
                stored = replace(stored, dataset=settings.dataset, data_dir=settings.data_dir)
                backtest(stored, out=folder.path, force=True, device=placement_of(settings).device)
            return record
        except Exception as error:
            return planned.fail(error)


def _run(planned: Planned, command: Command) -> Record | None:
    """Train or update. Where memory runs out, try again with each batch in twice as many parts."""
    settings, parts = planned.job.settings, 1
    loaded = loaded_data(settings)
    if loaded.checksum != planned.identity.data_checksum:
        raise UserError("The data file changed as the run began. Run it again.")
    members = cache(lambda: run_members(planned, command, execute) if planned.members else None)
    while True:
        try:
            run = settings, loaded, planned.identity, planned.folder()
            options: Any = {"bar": command.bar, "parts": parts}
            with redirect_stdout(sys.stderr):  # Lightning's bar, and whatever a model prints
                if not settings.update:
                    return pipeline.run(*run, **options, members=members())
                return updating.run(
                    *run,
                    **options,
                    stored=checkpoint_to_update(Path(settings.update)),
                    dataset=split_dataset(settings),
                    members=[member.job.settings for _, member in planned.members],
                    train_members=members,
                )
        except Exception as error:
            alone = not command.shares_device and launched_rank() is None
            if not (is_out_of_memory(error) and alone and parts < 4 * settings.batch_size):
                raise
        parts *= 2
        gc.collect()  # the traceback held the step's tensors
        torch.cuda.empty_cache()


def _run_on_devices(planned: Planned, command: Command) -> Record | None:
    settings = planned.job.settings
    ranks = len(placement_of(settings).devices)
    if launched_rank() is None and settings.trainer.get("num_nodes", 1) > 1:
        raise UserError("Start a run with trainer.num_nodes above 1 through torchrun or srun.")
    if ranks == 1 or planned.members or launched_rank() is not None:
        return _run(planned, command)
    # One process per device. Lightning would run the whole command line again in each.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    threads = max(1, torch.get_num_threads() // ranks)
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "OMP_NUM_THREADS": str(threads)}
    workers = [Worker(shared | {"RANK": str(r), "LOCAL_RANK": str(r)}) for r in range(ranks)]
    try:
        for worker in workers:
            worker.send(_run, planned, Command(bar=command.bar))
        waiting = {worker.connection: worker for worker in workers}
        # The first failure ends the wait: the other ranks would hang without their peer.
        while True:
            for connection in wait(list(waiting)):
                if record := waiting.pop(connection).receive():
                    return record
    finally:
        for worker in workers:
            worker.stop()
