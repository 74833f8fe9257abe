"""The start of a user's file, read without the rest where its format allows."""

from pathlib import Path

from trajcode.columns import Steps, concatenate, row_count, take_rows
from trajcode.formats.contents import Piece
from trajcode.formats.registry import format_of, load_format, step_view


def first_steps(path: Path, count: int) -> Steps:
    """A column of a text file has the type that its first rows suggest."""
    file_format, pieces, members = format_of(path), [], {}
    for part in load_format(file_format).read(path, 1):
        if isinstance(part, Piece):
            pieces.append(part)
            if sum(row_count(piece.columns) for piece in pieces) >= count:
                break
        elif isinstance(part.value, bytes):
            members[part.name] = part.value
    view = step_view(file_format, members, lambda: pieces if len(pieces) > 1 else [])
    return take_rows(concatenate(list(map(view, pieces))), slice(count))
