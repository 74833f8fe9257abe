"""A whole folder in one archive: its steps, its other tables, and all else byte for byte."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from trajcode.archive.encoder import Encoder
from trajcode.archive.member_store import MemberStore
from trajcode.archive.reader import Reader
from trajcode.codecs.seam import Settings
from trajcode.columns import Steps
from trajcode.container.parts import BYTES, Part
from trajcode.container.sink import Sink
from trajcode.errors import expect
from trajcode.formats.contents import Members, Progress, with_progress
from trajcode.formats.failures import rebuilding
from trajcode.formats.folder.listing import FILE, FOLDER, LINK, Listed, NewFolder
from trajcode.formats.folder.sorting import survey_folder
from trajcode.formats.folder.tables import FILES, read_table, restore_table
from trajcode.formats.step_arrays import layout_member, stored_layout
from trajcode.formats.text_files import ByteQueue
from trajcode.packing.compressors import pack_bytes
from trajcode.roles import NamedRoles, checked_roles

# The two runs of bytes that are carried, and the kind of entry that lies in the second.
_OTHER, _COMPRESSED = "other files", "compressed files"
_COMPRESSED_FILE = 3
_LISTING = "folder"

_COMPRESSED_SUFFIXES = {
    ".mp4", ".m4v", ".mkv", ".webm", ".mov", ".jpg", ".jpeg", ".png", ".webp", ".gif", ".mp3",
    ".ogg", ".flac", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".trj",
}  # fmt: skip
_PART_BYTES = 1 << 23
_COPYING_LEVEL = -1000  # At this level zstd hardly looks for matches.


class _Carrier:
    """Writes a run of bytes of any length as numbered members."""

    def __init__(self, sink: Sink, name: str, level: int | None = None) -> None:
        self._sink, self._name, self._level = sink, name, level
        self._waiting, self._parts = bytearray(), 0

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), _PART_BYTES):
            self._waiting += data[start : start + _PART_BYTES]
            if len(self._waiting) >= _PART_BYTES:
                self.flush()

    def add_file(self, path: Path) -> int:
        with path.open("rb") as file:
            while part := file.read(_PART_BYTES):
                self.write(part)
            return file.tell()

    def flush(self) -> None:
        if self._waiting:
            self._parts += 1
            content = pack_bytes(self._waiting, self._level)
            self._sink.add_member_part(Part(f"{self._name} {self._parts}", 0, 1, BYTES, content))
            self._waiting = bytearray()


def _carried(members: Members, name: str) -> ByteQueue:
    """What a `_Carrier` of this name wrote."""
    names = itertools.takewhile(members.__contains__, (f"{name} {k}" for k in itertools.count(1)))
    return ByteQueue(bytes(members[part]) for part in names)


def encode_folder(
    root: Path,
    sink: Sink,
    settings: Settings,
    roles: NamedRoles | None,
    progress: Progress | None,
) -> None:
    threads = settings.threads
    found, encoder = survey_folder(root, threads), Encoder(sink, "folder", settings, roles)
    encoder.add(read_table(root, found.steps, threads, checked_roles(roles)), progress)
    others, compressed = _Carrier(sink, _OTHER), _Carrier(sink, _COMPRESSED, _COPYING_LEVEL)
    table_sizes = []
    for logs in found.tables:
        inner = Sink(compressed.write)
        Encoder(inner, "folder", Settings(threads=threads), None).add(
            read_table(root, logs, threads, {})
        )
        inner.close()
        table_sizes.append(inner.size)

    def carry(entry: Listed) -> tuple[int, int | str]:
        path = root / entry.name
        if entry.kind != FILE:
            return entry.kind, os.readlink(path) if entry.kind == LINK else 0  # noqa: PTH115
        if path.suffix.lower() in _COMPRESSED_SUFFIXES:
            return _COMPRESSED_FILE, compressed.add_file(path)
        return FILE, others.add_file(path)

    entries = [(entry.name, entry.mode, *carry(entry)) for entry in found.rest]
    others.flush()
    compressed.flush()
    listing = [root.stat().st_mode & 0o777, table_sizes, list(zip(*entries, strict=True))]
    encoder.add([layout_member(listing, _LISTING)])


def restore_folder(root: Path, reader: Reader, threads: int, progress: Progress | None) -> None:
    members = MemberStore(reader.catalog, threads, layout=True)
    with rebuilding("a folder"):
        root_mode, table_sizes, columns = stored_layout(members, _LISTING)
        entries, folder = list(zip(*columns, strict=True)), NewFolder(root)
        for name, mode, kind, _ in entries:
            if kind == FOLDER:
                folder.add_folder(name, mode)
        pieces = with_progress(reader.pieces(), reader.n_steps, progress)
        restore_table(folder, pieces, members, threads)
        runs = {FILE: _carried(members, _OTHER), _COMPRESSED_FILE: _carried(members, _COMPRESSED)}
        for size in table_sizes:
            _restore_inner(folder, runs[_COMPRESSED_FILE].take(size), threads)
        _restore_entries(folder, entries, runs)
        folder.set_modes(root_mode)


def _restore_inner(folder: NewFolder, archive: Iterator[memoryview], threads: int) -> None:
    with tempfile.TemporaryFile(dir=folder.root.parent) as file:
        file.writelines(archive)
        file.seek(0)
        reader = Reader(cast(BinaryIO, file), threads=threads)
        reader.catalog.require_closed()
        members = MemberStore(reader.catalog, threads, layout=True)
        restore_table(folder, reader.pieces(), members, threads)


def _restore_entries(folder: NewFolder, entries: list[Any], runs: dict[int, ByteQueue]) -> None:
    for name, mode, kind, content in entries:
        if kind == LINK:
            folder.place(name).symlink_to(content)
        elif kind != FOLDER:
            with folder.place(name, mode).open("xb") as file:
                file.writelines(runs[kind].take(content))
    expect(not any(run.read(1) for run in runs.values()), "it has more bytes than its files")


def with_file_names(chunks: Iterable[Steps], members: Members) -> Iterator[Steps]:
    """A folder's steps for a file that will lack its list of names. Their last column tells."""
    with rebuilding("a folder's files"):
        names = np.asarray(members[FILES]).astype(object)
    for chunk in chunks:
        with rebuilding("a folder's files"):
            column = list(chunk)[-1]
            named = {**chunk, column: names[chunk[column]]}
        yield named
