"""CSV and TSV logs, which come back byte for byte."""

from collections.abc import Iterable
from pathlib import Path

from trajcode.columns import Steps
from trajcode.errors import CorruptError
from trajcode.formats.contents import Members, Piece
from trajcode.formats.delimited.column_types import view
from trajcode.formats.delimited.layout import unpack
from trajcode.formats.delimited.reading import read
from trajcode.formats.delimited.rendering import render
from trajcode.formats.delimited.values import true_values
from trajcode.formats.delimited.writing import write

__all__ = ["read", "restore", "steps", "view", "write"]


def steps(piece: Piece) -> Steps:
    """The values that the piece's cells stand for, if it is the whole file."""
    table = unpack(piece)
    return {name: true_values(field, table) for name, field in table.fields.items()}


def restore(path: Path, pieces: Iterable[Piece], members: Members, threads: int) -> None:
    """Write the text that the pieces were read from."""
    with path.open("wb") as file:
        for table in map(unpack, pieces):
            for part in render(table, threads):
                file.write(part if table.encoding == "utf-8" else _converted(part, table.encoding))


def _converted(text: memoryview, encoding: str) -> bytes:
    try:
        return str(text, "utf-8", "surrogatepass").encode(encoding, "surrogatepass")
    except UnicodeError:
        raise CorruptError("the data is damaged: its text is not Unicode") from None
