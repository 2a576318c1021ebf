"""A run's own log."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """Append varicast's messages, and the warnings of any library, to `path`."""
    logger = logging.getLogger("varicast")
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, category, *_, **__: logger.warning(
                "%s: %s", category.__name__, message
            )
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        handler.close()
