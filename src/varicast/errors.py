"""The one exception that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake that the user can mend. The message, one line, names the cause and the remedy."""


class NotApplicable(UserError):
    """A combination that does not exist. A sweep or an analysis leaves it out."""


class NoRun(UserError):
    """An output folder holds no finished run."""


class Killed(UserError):
    """A process was killed from outside, as happens when the host's memory runs out."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch's CPU allocator raises a plain RuntimeError, which only its text tells apart."""
    named = type(error).__name__ == "OutOfMemoryError"
    return named or isinstance(error, MemoryError | Killed) or "DefaultCPUAllocator" in str(error)


def suggest(given: object, known: Iterable[str], *, most: int = 30) -> str:
    """Name the nearest of `known`, or list them where none is near."""
    by_folded = {name.casefold(): name for name in known}
    if near := get_close_matches(str(given).casefold(), by_folded, n=1, cutoff=0.7):
        return f"Did you mean {by_folded[near[0]]}?"
    names = list(by_folded.values())
    if not names:
        return "There are none to choose from."
    return f"Choose from: {', '.join(names[:most])}{', ...' if len(names) > most else '.'}"


def describe(error: BaseException) -> str:
    """Any error as one line."""
    kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
    return kind + " ".join(str(error).split())


def listed(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
