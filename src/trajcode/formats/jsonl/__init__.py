"""JSON Lines, with a step or a batch of steps a line. They come back byte for byte."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from trajcode.columns import Steps, row_count, take_rows
from trajcode.errors import InputError
from trajcode.formats.contents import Members, Piece
from trajcode.formats.jsonl.layout import PlainText, render, unpack
from trajcode.formats.jsonl.reading import read, read_as_text, read_stream, shape_of
from trajcode.formats.jsonl.showing import view
from trajcode.formats.step_arrays import spans
from trajcode.formats.text_files import in_encoding, write_text
from trajcode.wire import Buffer

__all__ = ["read", "read_as_text", "read_stream", "restore", "shape_of", "texts", "view", "write"]

_VALUES_AT_ONCE = 1 << 18


def restore(path: Path, pieces: Iterable[Piece], members: Members, threads: int) -> None:
    write_text(path, texts(pieces, threads))


def texts(pieces: Iterable[Piece], threads: int) -> Iterator[Buffer]:
    for found in map(unpack, pieces):
        if isinstance(found, PlainText):
            yield found.text
        else:
            yield from (in_encoding(part, found.table.encoding) for part in render(found, threads))


def write(path: Path, chunks: Iterable[Steps], threads: int) -> None:
    """Write an object a step, as Python's `json` module spells it."""
    write_text(path, (text for chunk in chunks for text in _lines(chunk)))


def _lines(chunk: Steps) -> Iterator[bytes]:
    for name, column in chunk.items():
        words = column.dtype.kind == "O" and all(isinstance(v, str | None) for v in column.flat)
        if not (words or column.dtype.kind in "UT" or column.dtype.char in "?bhilqBHILQefd"):
            raise InputError(f"JSON cannot hold column {name!r}, of {column.dtype}: write .npz")
    width = sum(column[:1].size for column in chunk.values())
    for low, high in spans(0, row_count(chunk), _VALUES_AT_ONCE // max(width, 1) + 1):
        columns = [column.tolist() for column in take_rows(chunk, slice(low, high)).values()]
        rows = (dict(zip(chunk, row, strict=True)) for row in zip(*columns, strict=True))
        yield "".join([json.dumps(row) + "\n" for row in rows]).encode()
