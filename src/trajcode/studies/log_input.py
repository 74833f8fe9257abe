"""Reading a user's log, from a table or piece by piece from a file."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trajcode.archive.reader import Reader
from trajcode.columns import Steps
from trajcode.formats.contents import Piece
from trajcode.formats.doubts import Doubts
from trajcode.formats.registry import format_of, load_format, step_view, table_steps
from trajcode.mdp.logs import Log
from trajcode.mdp.source import Source
from trajcode.roles import NamedRoles, find_roles

_LOG = logging.getLogger("trajcode")
# Each thread would hold a piece of its own.
_THREADS = 1


def read_log(steps: Any, roles: NamedRoles | None = None, source: Source | None = None) -> Log:
    """From a table or a path. Only a bandit's log, or one with no source, may lack the states."""
    one_state = source is None or source.mdp.n_states == 1
    if not isinstance(steps, str | os.PathLike):
        return Log.of([table_steps(steps)], roles, one_state)
    path = Path(steps)
    if path.suffix.lower() != ".trj":
        return Log.of(_file_pieces(path), roles, one_state)
    with Reader(path, source, _THREADS) as reader:
        reader.catalog.require_closed()
        return Log.of(reader.blocks() if len(reader) else [reader.read()], roles, one_state)


def _file_pieces(path: Path) -> Iterator[Steps]:
    file_format = format_of(path)

    def pieces() -> Iterator[Piece]:
        contents = load_format(file_format).read(path, _THREADS)
        return (part for part in contents if isinstance(part, Piece))

    # A text file is read twice, since a column's type depends on all of its cells.
    view, doubts = step_view(file_format, {}, pieces), Doubts(_LOG.warning)
    for piece in pieces():
        doubts.review(piece, find_roles(piece.columns, piece.roles))
        yield view(piece)
