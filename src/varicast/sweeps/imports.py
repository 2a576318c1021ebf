"""Shorten the start of a process."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def heavy_imports() -> Iterator[None]:
    """torch and Lightning make very many lasting objects, which the collector need not search."""
    if "torch" in sys.modules:  # nothing to gain, and a host program's objects are not ours
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
