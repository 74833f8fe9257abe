"""CSV and TSV logs, which come back byte for byte."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from trajcode.columns import Steps
from trajcode.formats.contents import Members, Piece
from trajcode.formats.delimited.column_types import view
from trajcode.formats.delimited.layout import unpack
from trajcode.formats.delimited.reading import read, read_stream, shape_of
from trajcode.formats.delimited.rendering import render
from trajcode.formats.delimited.values import true_values
from trajcode.formats.delimited.writing import write
from trajcode.formats.text_files import in_encoding, write_text
from trajcode.wire import Buffer

__all__ = ["read", "read_stream", "restore", "shape_of", "steps", "texts", "view", "write"]


def steps(piece: Piece) -> Steps:
    """The values that the piece's cells stand for, if it is the whole file."""
    table = unpack(piece)
    return {name: true_values(field, table) for name, field in table.fields.items()}


def restore(path: Path, pieces: Iterable[Piece], members: Members, threads: int) -> None:
    """Write the text that the pieces were read from."""
    write_text(path, texts(pieces, threads))


def texts(pieces: Iterable[Piece], threads: int) -> Iterator[Buffer]:
    for table in map(unpack, pieces):
        yield from (in_encoding(part, table.encoding) for part in render(table, threads))
