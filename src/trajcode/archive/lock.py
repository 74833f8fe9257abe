"""Keeping a second writer away from a file."""

import contextlib
from pathlib import Path

import portalocker

from trajcode.errors import InputError


class WriteLock:
    """A lock on a hidden file beside the archive.

    On Windows, a lock on the archive itself would keep its readers out too. Where no lock can be
    had, as on some cluster file systems, the writer's check of the file's size stands in for it.
    """

    def __init__(self, archive: Path) -> None:
        target = archive.resolve()
        self._path = target.with_name(f".{target.name}.lock")
        self._file = None
        with contextlib.suppress(OSError, portalocker.LockException):
            self._file = self._path.open("ab")
            try:
                portalocker.lock(self._file, portalocker.LOCK_EX | portalocker.LOCK_NB)
            except portalocker.AlreadyLocked:
                self._file.close()
                raise InputError(f"{archive} is being written by another writer") from None

    def release(self) -> None:
        if self._file is None or self._file.closed:
            return
        with self._file, contextlib.suppress(OSError, portalocker.LockException):
            portalocker.unlock(self._file)  # Forked children would keep the lock alive.
        with contextlib.suppress(OSError):
            self._path.unlink()
