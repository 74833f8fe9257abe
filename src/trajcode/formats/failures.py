"""Turns what a file library raises into this package's errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trajcode.errors import CorruptError, InputError, TrajcodeError


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Name the file in any error. Libraries raise nearly every class on a damaged one."""
    try:
        yield
    except InputError as error:
        if str(path) in str(error):
            raise
        raise type(error)(f"{path}: {error}") from error
    except TrajcodeError:
        raise
    except Exception as error:
        raise InputError(f"{path} cannot be read as {kind}: {_cause(error)}") from error


@contextmanager
def rebuilding(kind: str) -> Iterator[None]:
    """Blame the archive if what it stores does not describe a file.

    `atomic_output` finds a failed write under this error, and reports that instead.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, TrajcodeError) and type(error) is not InputError:
            raise
        if isinstance(error, MemoryError):
            raise
        raise CorruptError(
            f"the data is damaged: it does not describe {kind} ({_cause(error)})"
        ) from error


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
