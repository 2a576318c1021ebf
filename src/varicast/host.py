"""Changes to the whole process. Only the command and its workers keep them."""

import atexit
import ctypes
import gc
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LOCK = threading.RLock()


@contextmanager
def exclusive() -> Iterator[None]:
    """Let one thread at a time load or forecast.

    Both borrow state of the whole process: torch's generator, `sys.path`, and the warning filters,
    which pandas swaps too. A model may also keep state between calls.
    """
    with _LOCK:
        yield


@contextmanager
def working_folder_importable() -> Iterator[None]:
    """Add the working folder, where a user's code lives, to `sys.path`."""
    folder = str(Path.cwd())
    added = folder not in sys.path
    if added:
        sys.path.append(folder)
    try:
        yield
    finally:
        if added:
            sys.path.remove(folder)


def collect_garbage_rarely() -> None:
    """Raise the garbage collector's threshold: torch and pandas make very many lasting objects."""
    gc.set_threshold(50_000, 10, 100)


def tune_short_process() -> None:
    """For a command that spends most of its time on imports, and on freeing them as it exits."""
    collect_garbage_rarely()
    atexit.register(gc.freeze)


def tune_own_process() -> None:
    """Tune the garbage collector and malloc, in a process that does nothing but train."""
    collect_garbage_rarely()
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        # Or glibc would return each step's buffers to the kernel, and fault them in again.
        m_trim_threshold, m_mmap_threshold = -1, -3  # from <malloc.h>
        libc = ctypes.CDLL(None)
        libc.mallopt(m_mmap_threshold, 1 << 30)
        libc.mallopt(m_trim_threshold, 1 << 30)
        libc.malloc_trim(0)  # what an earlier run left
