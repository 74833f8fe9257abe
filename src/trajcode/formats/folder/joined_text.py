"""Text files of one dialect read as one, which gives them one set of types and spellings."""

import io
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from trajcode.errors import InputError, expect
from trajcode.formats.contents import Member, Piece
from trajcode.formats.folder.segments import Segment
from trajcode.formats.folder.sorting import FolderLog
from trajcode.formats.registry import load_format
from trajcode.formats.text_files import ByteQueue, TextFormat, text_parts, write_text


class JoinedText:
    """The first file's head, and then each file's body, ended with a line end if it lacks one."""

    def __init__(self, root: Path, log: FolderLog) -> None:
        self._root, self._log = root, log
        self._first_lines: list[int] = []
        self._sizes: list[int] = []
        self._added: list[int] = []

    def read(self, first_file: int, threads: int) -> Iterator[Segment | Member]:
        log, done = self._log, 0
        module, size = cast(TextFormat, load_format(log.format)), sum(f.size for f in log.files)
        for part in module.read_stream(io.BufferedReader(ByteQueue(self._text())), size, threads):
            if isinstance(part, Member):
                yield part
                continue
            lines = part.lines
            lines = np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines
            files = np.searchsorted(self._first_lines[1:], cast(Any, lines), "right")
            done = int(files[0]) if len(files) else done
            if len(log.files) > 1:
                note = f" (counting through {len(log.files):,} files from {log.files[0].name} on)"
                part.doubts = {name: doubt + note for name, doubt in part.doubts.items()}
            rows = np.bincount(files - done).tolist()
            yield Segment(log.format, first_file, first_file + done, rows, part)

    def description(self) -> list[Any]:
        """What `split_text` needs, once all has been read."""
        return [[head.decode("latin-1") for head in self._log.heads], self._sizes, self._added]

    def _text(self) -> Iterator[bytes]:
        heads = self._log.heads
        yield heads[0]
        line = 1 + heads[0].count(b"\n")
        for file, head in zip(self._log.files, heads, strict=True):
            self._first_lines.append(line)
            parts = text_parts(self._root / file.name)
            if not (top := next(parts, b"")).startswith(head):
                raise InputError(f"{self._root / file.name} changed while it was being read")
            size, last = 0, b"\n"
            for part in itertools.chain([top[len(head) :]], parts):
                size, line, last = size + len(part), line + part.count(b"\n"), part[-1:] or last
                yield part
            added = b"" if last == b"\n" else b"\r\n" if head.endswith(b"\r\n") else b"\n"
            line += bool(added)
            self._sizes.append(size)
            self._added.append(len(added))
            yield added


def split_text(
    paths: Iterable[Path], file_format: str, description: Any, pieces: Iterable[Piece], threads: int
) -> None:
    """Write the files that were joined."""
    heads, sizes, added = description
    text = ByteQueue(cast(TextFormat, load_format(file_format)).texts(pieces, threads))
    deque(text.take(len(heads[0])), 0)
    for path, head, size, extra in zip(paths, heads, sizes, added, strict=True):
        write_text(path, itertools.chain([head.encode("latin-1")], text.take(size)))
        deque(text.take(extra), 0)
    expect(not text.read(1), "it has more text than its files")
