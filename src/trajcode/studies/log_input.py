"""Reading a user's log, from a table or piece by piece from a file."""

import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trajcode.archive.reader import Reader
from trajcode.columns import HIDDEN, Steps, expand, row_count
from trajcode.formats.contents import Piece, roles_in
from trajcode.formats.doubts import Doubts
from trajcode.formats.registry import format_of, load_format, step_view, table_steps
from trajcode.mdp.logs import Log
from trajcode.mdp.source import Source
from trajcode.roles import STREAM_ROLES, NamedRoles, Roles, checked_roles, role_of_key
from trajcode.streams import has_streams

_LOG = logging.getLogger("trajcode")
# Each thread would hold a piece of its own.
_THREADS = 1
_SLICE_STEPS = 1 << 18


def read_log(steps: Any, roles: NamedRoles | None = None, source: Source | None = None) -> Log:
    """From a table or a path. Only a bandit's log, or one with no source, may lack the states."""
    one_state = source is None or source.mdp.n_states == 1
    if not isinstance(steps, str | os.PathLike):
        return Log.of([table_steps(steps)], roles, one_state)
    path = Path(steps)
    if path.suffix.lower() != ".trj":
        return Log.of(_in_slices(_file_pieces(path)), roles, one_state)
    reader = Reader(path, source, _THREADS)
    return Log.of(_in_slices(_archive_pieces(reader)), _roles_of(reader, roles), one_state)


def _roles_of(reader: Reader, named: NamedRoles | None) -> Roles:
    """The roles that the archive was written with, but for those that the user names anew."""
    given = checked_roles(named)
    shown = {key: key if name.startswith(HIDDEN) else name for key, name in reader.roles.items()}
    replaced = {role_of_key(k) for k, name in shown.items() if k in given or name in given.values()}
    if has_streams(given):
        replaced.update(STREAM_ROLES)
    return {key: name for key, name in shown.items() if role_of_key(key) not in replaced} | given


def _archive_pieces(reader: Reader) -> Iterator[Steps]:
    with reader:
        reader.catalog.require_closed()
        if len(reader) == 0:
            yield reader.read()
        elif _hidden_marks(reader.roles):
            for steps, piece in zip(reader.blocks(), reader.pieces(), strict=True):
                yield _with_marks(steps, piece, reader.roles)
        else:
            yield from reader.blocks()


def _file_pieces(path: Path) -> Iterator[Steps]:
    file_format = format_of(path)
    module, members = load_format(file_format), dict[str, bytes]()

    def pieces() -> Iterator[Piece]:
        for part in module.read(path, _THREADS):
            if isinstance(part, Piece):
                yield part
            elif isinstance(part.value, bytes):
                members[part.name] = part.value

    # Text is read twice: a column's type depends on all its cells, and is noted in a last member.
    several = hasattr(module, "view") and sum(1 for _ in pieces()) > 1
    view, doubts = (
        step_view(file_format, members, pieces if several else list),
        Doubts(_LOG.warning),
    )
    for piece in pieces():
        doubts.review(piece, found := roles_in(piece, {}))
        yield _with_marks(view(piece), piece, found)
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()  # It would keep a piece's worth for good.


def _hidden_marks(roles: Roles) -> Roles:
    """The roles of columns that a format adds, such as the one that parts a folder's files."""
    return {role: name for role, name in roles.items() if name.startswith(HIDDEN)}


def _with_marks(steps: Steps, piece: Piece, roles: Roles) -> Steps:
    return {
        role: expand(piece.columns[name]) for role, name in _hidden_marks(roles).items()
    } | steps


def _in_slices(pieces: Iterator[Steps]) -> Iterator[Steps]:
    for steps in pieces:
        for start in range(0, max(row_count(steps), 1), _SLICE_STEPS):
            yield {
                name: column[start : start + _SLICE_STEPS].copy() for name, column in steps.items()
            }
        del steps  # Before the next one is read.
