"""The frame of a .trj file: a signature, and then records that each carry a checksum."""

import copy
import io
import itertools
import os
import re
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from trajcode.columns import MAX_BLOCK_BYTES
from trajcode.errors import CorruptError, InputError, LimitError
from trajcode.wire import Buffer, Cursor, varint

#: The version that is written, and those that are read.
VERSION = 2
VERSIONS = (1, 2)
MAGIC = b"\x89TRJ"
SIGNATURE = MAGIC + bytes([VERSION])

BLOCK, MODEL, MEMBER, INDEX = b"BMXZ"
MAX_RECORD_BYTES = MAX_BLOCK_BYTES + (1 << 26)

_MARKER = b"\xf7\x8d"
_RECORD_START = re.compile(_MARKER + b"[BMXZ]")
_LONGEST_HEAD = 8
_WINDOW = 1 << 20

#: An archive's bytes, its path, or a binary file that is open for reading.
Archive = Buffer | str | os.PathLike[str] | BinaryIO


class Record(NamedTuple):
    kind: int
    offset: int
    size: int
    payload: memoryview


def frame(kind: int, payload: bytes) -> bytes:
    if len(payload) > MAX_RECORD_BYTES:
        raise LimitError(f"a record of {len(payload):,} bytes is past {MAX_RECORD_BYTES:,}")
    head = b"%b%c%b" % (_MARKER, kind, varint(len(payload)))
    return b"".join((head, payload, zlib.crc32(payload, zlib.crc32(head)).to_bytes(4, "little")))


def framed_size(payload_size: int) -> int:
    return len(_MARKER) + 1 + len(varint(payload_size)) + payload_size + 4


class _OpenFile:
    """A user's file object, from the position that it had."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._start, self._lock = file, file.tell(), threading.Lock()
        file.seek(0, os.SEEK_END)
        self.size = file.tell() - self._start
        # A forked process would share the position of a system's file, so that is not used.
        plain = isinstance(getattr(file, "raw", file), io.FileIO)
        self._by_descriptor = plain and hasattr(os, "pread")

    def read(self, offset: int, size: int) -> bytes:
        if getattr(self._file, "closed", False):
            raise InputError("the archive's file was closed while it was being read")
        parts, at = [], self._start + offset
        while size > 0 and (part := self._some(at, size)):
            parts.append(part)
            at, size = at + len(part), size - len(part)
        return b"".join(parts)

    def _some(self, at: int, size: int) -> bytes:
        if self._by_descriptor:
            return os.pread(self._file.fileno(), size, at)
        with self._lock:
            self._file.seek(at)
            return self._file.read(size)


class Storage:
    """The bytes of an archive, in memory or in a file, as long as they were when it was opened.

    A path is opened for each read, so threads and forked processes share no position in it.
    """

    def __init__(self, source: Archive) -> None:
        self.path: Path | None = None
        self._file: _OpenFile | None = None
        self._start = 0
        if hasattr(source, "read") and not isinstance(source, os.PathLike):
            source = _bytes_unless_seekable(source)  # type: ignore[arg-type]
        if isinstance(source, bytes | bytearray | memoryview):
            self._memory, self.name = memoryview(source).cast("B"), "the data"
            self.size = len(self._memory)
        elif isinstance(source, str | os.PathLike):
            self.path, self.name = Path(source).absolute(), str(source)
            if not self.path.is_file():
                raise InputError(
                    f"{source} is not a file" if self.path.exists() else f"{source}: no such file"
                )
            self._identity = self.path.stat()
            self.size = self._identity.st_size
        elif hasattr(source, "read"):
            self._file, self.name = _OpenFile(source), "the file"
            self.size = self._file.size
        else:
            raise InputError(
                f"an archive is bytes, a path or a binary file, not {type(source).__name__}"
            )

    def part(self, start: int, stop: int) -> "Storage":
        """Some of these bytes, as if they were the whole."""
        part = copy.copy(self)
        part._start, part.size = self._start + start, stop - start
        return part

    def joined_files(self) -> list["Storage"]:
        """The archives that lie end to end here, as after `cat`. Usually there is one."""
        starts, end = [0], len(SIGNATURE)
        for record in self.scan():
            start = record.offset - len(SIGNATURE)
            if start >= end and self.read(start, len(MAGIC)) == MAGIC:
                starts.append(start)
            end = record.offset + record.size
        return [self.part(*ends) for ends in itertools.pairwise([*starts, self.size])]

    def read(self, offset: int, size: int) -> memoryview:
        offset, size = self._start + offset, max(min(size, self.size - offset), 0)
        if self._file is not None:
            return memoryview(self._file.read(offset, size))
        if self.path is None:
            return self._memory[offset : offset + size]
        with self.path.open("rb") as file:
            if not os.path.samestat(os.fstat(file.fileno()), self._identity):
                raise InputError(f"{self.name} was replaced while it was being read")
            file.seek(offset)
            return memoryview(file.read(size))

    @property
    def version(self) -> int | None:
        """The version in the signature, if the file begins with one."""
        head = self.read(0, len(SIGNATURE))
        return head[-1] if len(head) == len(SIGNATURE) and head[:-1] == MAGIC else None

    def check_signature(self, allow_damage: bool = False) -> None:
        if (version := self.version) in VERSIONS:
            return
        if version is not None:
            raise CorruptError(
                f"{self.name} has format version {version}, and this release reads versions up to "
                f"{VERSION}: upgrade trajcode"
            )
        if not allow_damage:
            raise CorruptError(f"{self.name} is not a .trj file, or its first bytes are damaged")

    def record_at(self, offset: int, size: int) -> Record | None:
        """The record that fills exactly these bytes, if its checksum is right."""
        data = self.read(offset, min(size, MAX_RECORD_BYTES + 2 * _LONGEST_HEAD))
        start, declared = _measure(data)
        if not len(data) == declared == size:
            return None
        if zlib.crc32(data[:-4]) != int.from_bytes(data[-4:], "little"):
            return None
        return Record(data[2], offset, size, data[start:-4])

    def peek(self, offset: int, size: int) -> memoryview:
        """The payload that lies in the first `size` bytes of the record here. It is not checked."""
        data = self.read(offset, size)
        return data[_measure(data)[0] :]

    def declared_size(self, offset: int) -> int:
        """The size that a record here claims to have, or 0 if none begins here."""
        return _measure(self.read(offset, _LONGEST_HEAD))[1]

    def scan(self) -> Iterator[Record]:
        """Every intact record, found without the index, and whatever lies between them."""
        offset, wasted = len(SIGNATURE), 0
        while offset < self.size:
            size = self.declared_size(offset)
            fits = 0 < size <= self.size - offset
            record = self.record_at(offset, size) if fits else None
            if record is not None:
                yield record
                offset += size
                continue
            # Damage seldom looks like a record's head. Bytes made to would take quadratic time.
            wasted += size * fits + 64
            if wasted > 16 * self.size + _WINDOW:
                raise CorruptError(f"{self.name} is full of false records")
            offset = self._next_marker(offset + 1)

    def _next_marker(self, offset: int) -> int:
        window = 256
        while offset < self.size:
            if found := _RECORD_START.search(self.read(offset, window + len(_MARKER))):
                return offset + found.start()
            offset, window = offset + window, min(4 * window, _WINDOW)
        return self.size


def _bytes_unless_seekable(file: BinaryIO) -> BinaryIO | bytes:
    """A pipe is read whole, since an archive's index is at its end."""
    try:
        if not isinstance(file.read(0), bytes):
            raise InputError("it is open as text")
    except (OSError, ValueError) as error:
        raise InputError(f'an archive\'s file must be open with the mode "rb": {error}') from error
    return file if hasattr(file, "seekable") and file.seekable() else file.read()


def _measure(head: memoryview) -> tuple[int, int]:
    """Where a record's payload begins, and the record's size; zeros if this is no record."""
    if not _RECORD_START.match(head):
        return 0, 0
    cursor = Cursor(head, len(_MARKER) + 1)
    try:
        length = cursor.varint(MAX_RECORD_BYTES)
    except CorruptError:
        return 0, 0
    return cursor.position, cursor.position + length + 4
