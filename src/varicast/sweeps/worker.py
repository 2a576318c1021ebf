"""A subprocess that runs calls for its owner, and whose death harms nothing else."""

import os
import signal
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from multiprocessing.connection import Connection, wait
from typing import Any

from joblib import wrap_non_picklable_objects
from joblib.externals.loky.backend import get_context
from tqdm import tqdm

from varicast.errors import Killed, UserError, describe

Join = Callable[[], int | None]
"""Waits for a process to end, and returns its exit code if that is known."""
Fork = Callable[[Connection, Connection], Join | None]
"""Calls `serve` in a forked process, or returns None."""

# Unlike spawn, loky does not run the user's script again in the new process.
_CONTEXT = get_context("loky")
pipe = _CONTEXT.Pipe


def spawn(target: Callable[..., None], args: tuple[Any, ...], env: Mapping[str, str]) -> Any:
    process = _CONTEXT.Process(target=target, args=args, env=dict(env))
    process.start()
    return process


def _join(process: Any) -> int:
    process.join()
    return process.exitcode


class Worker:
    """A subprocess that runs calls one at a time.

    loky's executor would replace a worker whose memory grows, as that of training does.
    """

    def __init__(self, environment: Mapping[str, str], fork: Fork | None = None) -> None:
        self.environment = environment
        self.connection, theirs = pipe()
        lifeline, self._lifeline = pipe(duplex=False)
        forked = fork(theirs, lifeline) if fork else None
        self._join = cache(forked or partial(_join, spawn(serve, (theirs, lifeline), environment)))
        theirs.close()
        lifeline.close()

    @property
    def alive(self) -> bool:
        """Of an idle worker, whose pipe has nothing to read unless it has closed."""
        return not wait([self.connection], timeout=0)

    def send(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._send(function, arguments, True)

    def prepare(self, function: Callable[..., None], *arguments: Any) -> None:
        """Send a call that gets no answer, and must not fail."""
        self._send(function, arguments, False)

    def _send(self, *call: Any) -> None:
        # cloudpickle also takes what `__main__` defines, and the classes of reloaded Hydra plugins.
        with suppress(OSError):  # `receive` will say that it died
            self.connection.send(wrap_non_picklable_objects(call, keep_wrapper=False))

    def receive(self) -> Any:
        """Wait for the call's result, or raise what it raised."""
        try:
            value, error, trace = self.connection.recv()
        except (EOFError, OSError):
            code = self._join()
            how = signal.Signals(-code).name if code and code < 0 else f"exit code {code}"
            hint = " If memory ran out, lower jobs or batch_size." if how == "SIGKILL" else ""
            kind = Killed if how == "SIGKILL" else UserError
            raise kind(f"The run's process was killed ({how}).{hint}") from None
        if error is not None:
            error.add_note(trace)
            raise error
        return value

    def stop(self) -> None:
        self._lifeline.close()
        self._join()
        self.connection.close()


def serve(connection: Connection, lifeline: Connection) -> None:
    """Run the calls that arrive, until the owner closes the `lifeline` or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the owner answers Ctrl-C
    tqdm.set_lock(threading.RLock())  # its own is a system semaphore, which a kill would leak

    def exit_with_owner() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    threading.Thread(target=exit_with_owner, daemon=True).start()
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments, is_answered = connection.recv()
            if not is_answered:
                function(*arguments)
                continue
            try:
                answer: tuple[Any, Exception | None, str] = (function(*arguments), None, "")
            except Exception as error:
                # Only plain errors are sure to cross the pipe.
                plain = error if isinstance(error, UserError) else UserError(describe(error))
                answer = (None, plain, traceback.format_exc())
            connection.send(answer)
