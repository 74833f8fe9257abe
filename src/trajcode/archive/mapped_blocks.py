"""The blocks of a file that is too large to cache, left where the system has them."""

import copy
import mmap
from pathlib import Path

from trajcode.container.block import Block
from trajcode.container.catalog import Catalog
from trajcode.container.records import Storage
from trajcode.errors import InputError


class MappedBlocks:
    """Checksums each block once. A block takes no memory here, and processes share its bytes."""

    def __init__(self, catalog: Catalog, path: Path) -> None:
        self._path, self._stamp = path, _stamp(path)
        storage = catalog.storage
        if not len(storage.read(storage.size - 1, 1)):  # This refuses a replaced file, too.
            raise InputError(f"{storage.name} was cut short while it was being read")
        with path.open("rb") as file:
            mapping = mmap.mmap(file.fileno(), storage.size, access=mmap.ACCESS_READ)
        self._catalog = copy.copy(catalog)
        self._catalog.storage = Storage(memoryview(mapping))
        self._catalog.storage.name = storage.name
        self._checked: dict[int, Block] = {}

    @property
    def is_current(self) -> bool:
        """False once the file has been written to, after which no block of it may be touched."""
        return _stamp(self._path) == self._stamp

    def block(self, number: int) -> Block:
        if number not in self._checked:
            self._checked[number] = self._catalog.block(number)
        return self._checked[number]


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
