"""Start workers without each of them waiting to import torch and Lightning.

On Linux one server imports them, and workers are forked from it. It never computes, so it has no
OpenMP threads and no CUDA context, which a fork could not use. Elsewhere forking is unsafe or
missing, so a few spare workers import while the command itself does.
"""

import gc
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path

import joblib
import psutil

from varicast.config.schema import Settings
from varicast.host import collect_garbage_rarely
from varicast.runs.ranks import launched_rank
from varicast.sweeps.worker import Join, Worker, pipe, serve, spawn

CAN_FORK = sys.platform == "linux"

# The last makes `torch.cuda.is_available` ask the driver, and so leaves CUDA to the workers.
_WHILE_IMPORTING = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "PYTORCH_NVML_BASED_CUDA_CHECK"), "1"
)
_MOST_SPARES, _FREE_BYTES_PER_SPARE = 8, 2_000_000_000


class WorkerFactory:
    """Gives workers that have their imports behind them, where it can."""

    def __init__(self) -> None:
        self._server: _ForkServer | None = None
        self._spares: list[Worker] = []

    def preload(self, count: int) -> None:
        """Begin the imports of up to `count` workers."""
        if CAN_FORK:
            self._server = self._server or _ForkServer()
            return
        room = psutil.virtual_memory().available // _FREE_BYTES_PER_SPARE
        for _ in range(min(count, room, _MOST_SPARES)):
            self._spares.append(spare := Worker(_WHILE_IMPORTING))
            spare.prepare(_import_libraries)

    def worker(self, environment: Mapping[str, str]) -> Worker:
        """`environment` must give its OMP_NUM_THREADS."""
        if CAN_FORK:
            self._server = self._server or _ForkServer()
            worker = Worker(environment, self._server.fork)
        elif self._spares:
            worker = self._spares.pop()
            worker.environment = environment
        else:
            return Worker(environment)
        worker.prepare(_take_over, {**os.environ, **environment}, Path.cwd())
        return worker

    def stop_spares(self) -> None:
        while self._spares:
            self._spares.pop().stop()

    def close(self) -> None:
        self.stop_spares()
        if self._server:
            self._server.stop()


_factory: ContextVar[WorkerFactory] = ContextVar("factory")


@contextmanager
def worker_factory() -> Iterator[WorkerFactory]:
    """That of an enclosing block, or else a new one."""
    if outer := _factory.get(None):
        yield outer
        return
    token = _factory.set(factory := WorkerFactory())
    try:
        yield factory
    finally:
        _factory.reset(token)
        factory.close()


@contextmanager
def preloading(settings: Settings, runs: int) -> Iterator[None]:
    """Let the workers of so many `runs` import torch while this process does, if it has yet to."""
    runs = runs if runs > 1 else runs * len(settings.model.get("candidates") or ())
    jobs = runs if settings.jobs == "auto" else min(runs, settings.jobs)
    wanted = jobs and not (settings.dry_run or settings.isolate or launched_rank() is not None)
    with worker_factory() as factory:
        if wanted and "torch" not in sys.modules and (cores := _cores()) > 1:
            factory.preload(min(jobs, cores))
        yield


def _cores() -> int:
    """As many as torch will use, at most."""
    limits = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"))
    return min([joblib.cpu_count(), *(int(limit) for limit in limits if limit.isdigit())])


def _import_libraries() -> None:
    collect_garbage_rarely()
    with suppress(Exception):  # a job will meet the error again, and report it
        import varicast.sweeps.execute
        import varicast.sweeps.launch
        from varicast.runs.code import code_checksum

        code_checksum((varicast.pipeline.run,))  # it keeps the parsed sources
    gc.freeze()  # or the collector would make each fork copy the pages that they share


def _take_over(environment: dict[str, str], folder: Path) -> None:
    """Make this process what one started now would be. CUDA reads its variables on first use."""
    os.environ.update(environment)
    os.chdir(folder)
    import torch

    torch.set_num_threads(int(environment["OMP_NUM_THREADS"]))


class _ForkServer:
    """Unlike that of `multiprocessing`, it runs no user's script again, and ends with its owner."""

    def __init__(self) -> None:
        self._connection, theirs = pipe()
        self._process = spawn(_serve_forks, (theirs,), _WHILE_IMPORTING)
        theirs.close()

    def fork(self, *ends: Connection) -> Join | None:
        """Fork a process that serves these pipes. None if the server has been killed."""
        with suppress(EOFError, OSError):
            self._connection.send(None)
            for end in ends:
                reduction.send_handle(self._connection, end.fileno(), self._process.pid)
            return partial(self._join, self._connection.recv())
        return None

    def _join(self, pid: int) -> int | None:
        with suppress(EOFError, OSError):
            self._connection.send(pid)
            return self._connection.recv()
        return None

    def stop(self) -> None:
        self._process.terminate()  # it may still be importing
        self._process.join()
        self._connection.close()


def _serve_forks(owner: Connection) -> None:
    """Answer None and two pipes with a new worker's pid, and a pid with its exit code."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the owner answers Ctrl-C
    _import_libraries()
    try:
        while True:
            if pid := owner.recv():
                owner.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                continue
            ends = [Connection(reduction.recv_handle(owner)) for _ in range(2)]
            if not (pid := os.fork()):
                owner.close()
                serve(*ends)
                os._exit(0)
            for end in ends:
                end.close()
            owner.send(pid)
    except (EOFError, OSError):
        os._exit(0)
