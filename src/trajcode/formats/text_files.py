"""What the text formats share: gzip, UTF-16, and the means to read many files as one."""

import codecs
import gzip
import io
import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from trajcode.columns import Array
from trajcode.errors import CorruptError
from trajcode.formats.contents import Member, Piece
from trajcode.formats.failures import reading
from trajcode.wire import Buffer

UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}

_GZIP_SUFFIX = ".gz"
_GZIP_LEVEL = 6  # That of the gzip command.
_READ_BYTES = 1 << 20


class TextShape(NamedTuple):
    """What the top of a text file tells."""

    names: tuple[str, ...]
    head: bytes  # The text above the first step.
    #: Files with equal dialects may be read as one, without their heads. None if this one may not.
    dialect: Hashable
    named: bool = False  # Whether the head alone settles the names.


class TextFormat(Protocol):
    """The functions that a text format's module has beside those of any format."""

    def shape_of(self, top: bytes, end: bytes, before: TextShape | None) -> TextShape:
        """Judge a file by its first and last bytes. It is likely to be like the one `before`."""

    def read_stream(
        self, file: io.BufferedIOBase, size: int, threads: int
    ) -> Iterator[Piece | Member]:
        """As `read`, for about `size` bytes. The pieces have their `lines`."""

    def texts(self, pieces: Iterable[Piece], threads: int) -> Iterator[Buffer]:
        """The text that the pieces were read from, in parts."""


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == _GZIP_SUFFIX


def inner_suffix(path: Path) -> str:
    """The suffix that tells the format of the file's text, in lower case."""
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()


def open_text(path: Path) -> io.BufferedIOBase:
    return gzip.GzipFile(path) if is_gzipped(path) else path.open("rb")


def _text_size(path: Path) -> int:
    """The size of the file's text. Gzip tells only that of its last part, modulo 2³²."""
    size = path.stat().st_size
    if not is_gzipped(path) or size < 4:
        return size
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        return int.from_bytes(file.read(4), "little")


def text_parts(path: Path) -> Iterator[bytes]:
    with open_text(path) as file:
        while part := file.read(_READ_BYTES):
            yield part


def read_text(
    path: Path, threads: int, read_stream: Callable[..., Iterator[Piece | Member]], kind: str
) -> Iterator[Piece | Member]:
    """Give a format's `read_stream` the file's text. UTF-16 becomes UTF-8, lone surrogates too."""
    with reading(path, kind), open_text(path) as file:
        size, mark = _text_size(path), file.read(2)
        file.seek(0)
        if mark not in UTF16 or size % 2:
            yield from read_stream(file, size, threads)
            return
        texts = codecs.iterdecode(text_parts(path), UTF16[mark], "surrogatepass")
        as_utf8 = ByteQueue(text.encode("utf-8", "surrogatepass") for text in texts)
        yield from read_stream(io.BufferedReader(as_utf8), size // 2, threads, UTF16[mark])


def in_encoding(text: memoryview, encoding: str) -> Buffer:
    """Undo what `read_text` did to the text."""
    if encoding == "utf-8":
        return text
    try:
        return str(text, "utf-8", "surrogatepass").encode(encoding, "surrogatepass")
    except UnicodeError:
        raise CorruptError("the data is damaged: its text is not Unicode") from None


def character_start(text: Array, at: int) -> int:
    """Where to cut a line that is too long, so as to keep a UTF-8 character whole."""
    return next((place for place in range(at, at - 4, -1) if text[place] >> 6 != 2), at)


def write_text(path: Path, parts: Iterable[Buffer]) -> None:
    zipped = is_gzipped(path)
    with gzip.GzipFile(path, "wb", _GZIP_LEVEL, mtime=0) if zipped else path.open("wb") as file:
        for part in parts:
            file.write(part)


class ByteQueue(io.RawIOBase):
    """Consecutive byte strings, handed out in runs of other lengths or read as a file."""

    def __init__(self, parts: Iterable[Buffer]) -> None:
        self._parts, self._ready = (part for part in parts if len(part)), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        part = self._next(len(buffer))
        buffer[: len(part)] = part
        return len(part)

    def take(self, size: int) -> Iterator[memoryview]:
        """Exactly so many bytes."""
        while size > 0:
            if not (part := self._next(size)):
                raise EOFError("its bytes end too soon")
            size -= len(part)
            yield part

    def _next(self, most: int) -> memoryview:
        ready = self._ready or memoryview(next(self._parts, b""))
        self._ready = ready[most:]
        return ready[:most]
