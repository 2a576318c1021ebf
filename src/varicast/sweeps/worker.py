"""A process that runs calls for its owner, and whose death harms nothing else."""

import os
import signal
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from joblib import wrap_non_picklable_objects
from joblib.externals.loky.backend import get_context
from tqdm import tqdm

from varicast.errors import Killed, UserError, describe


class Worker:
    """A subprocess that runs calls one at a time.

    loky's executor would replace a worker whose memory grows, as that of training does.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        # Unlike spawn, loky does not run the user's script again in the new process.
        context = get_context("loky")
        self.connection, theirs = context.Pipe()
        lifeline, self._lifeline = context.Pipe(duplex=False)
        self._process = context.Process(
            target=_serve, args=(theirs, lifeline), env=dict(environment)
        )
        self._process.start()
        theirs.close()
        lifeline.close()

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def send(self, function: Callable[..., Any], *arguments: Any) -> None:
        # cloudpickle also takes what `__main__` defines, and the classes of reloaded Hydra plugins.
        call = wrap_non_picklable_objects((function, arguments), keep_wrapper=False)
        with suppress(OSError):  # `receive` will say that it died
            self.connection.send(call)

    def receive(self) -> Any:
        """Wait for the call's result, or raise what it raised."""
        try:
            value, error, trace = self.connection.recv()
        except (EOFError, OSError):
            self._process.join()
            code = self._process.exitcode
            how = signal.Signals(-code).name if code < 0 else f"exit code {code}"
            hint = " If memory ran out, lower jobs or batch_size." if how == "SIGKILL" else ""
            kind = Killed if how == "SIGKILL" else UserError
            raise kind(f"The run's process was killed ({how}).{hint}") from None
        if error is not None:
            error.add_note(trace)
            raise error
        return value

    def stop(self) -> None:
        self._lifeline.close()
        self._process.join()
        self.connection.close()


def _serve(connection: Connection, lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the owner answers Ctrl-C
    tqdm.set_lock(threading.RLock())  # its own is a system semaphore, which a kill would leak

    def exit_with_owner() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    threading.Thread(target=exit_with_owner, daemon=True).start()
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments = connection.recv()
            try:
                answer: tuple[Any, Exception | None, str] = (function(*arguments), None, "")
            except Exception as error:
                # Only plain errors are sure to cross the pipe.
                plain = error if isinstance(error, UserError) else UserError(describe(error))
                answer = (None, plain, traceback.format_exc())
            connection.send(answer)
