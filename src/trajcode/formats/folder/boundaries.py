"""Making each file of a table begin an episode, unless ids say where episodes begin."""

from collections.abc import Mapping

import numpy as np

from trajcode.columns import HIDDEN, Array, Steps, comparable
from trajcode.episodes import begins_episode, changes, episode_starts, last_step
from trajcode.formats.contents import Piece, roles_in
from trajcode.roles import Roles, role_parts, with_parts
from trajcode.stream_finding import StreamFinder
from trajcode.streams import has_streams, id_numbers

_ROLE = "episode_start"


class FileBoundaries:
    """Adds a column that marks the episodes to the pieces of one table, which come in order."""

    def __init__(self, named: Mapping[str, str]) -> None:
        self._named, self._streams = named, StreamFinder(named)
        self._last_file = -1
        self._last_step: Steps | None = None
        self._ids_tell: bool | None = None

    def mark(self, piece: Piece, files: Array) -> None:
        roles, columns = roles_in(piece, self._named), piece.columns
        if self._ids_tell is None and len(files):
            self._ids_tell = _ids_tell(piece, roles, files)
        if self._ids_tell:
            return
        if has_streams(self._streams.roles(columns, roles)):
            # Rows are not steps in order here, but the file's number serves as an episode's id.
            name = HIDDEN + "file"
            ids = with_parts({"episode": [*role_parts(roles, "episode"), name]})
            piece.columns, piece.roles = {**columns, name: files}, piece.roles | ids
            return
        starts = np.diff(files, prepend=self._last_file) != 0
        if len(files):
            starts[1:] |= episode_starts(columns, roles)[1:]
            starts[0] |= begins_episode(self._last_step, columns, 0, roles)
            self._last_step, self._last_file = last_step(columns, len(files), roles), files[-1]
        name = HIDDEN + "file starts" if _ROLE in roles or _ROLE in columns else _ROLE
        piece.columns, piece.roles = {**columns, name: starts}, {**piece.roles, _ROLE: name}


def _ids_tell(piece: Piece, roles: Roles, files: Array) -> bool:
    """Whether there are ids that run through the files, unlike those that each counts afresh."""
    if "episode" not in roles or _ROLE in roles:
        return False
    ids = [comparable(piece.columns[name]) for name in role_parts(roles, "episode")]
    changed = np.logical_or.reduce([changes(column) for column in ids])
    if not changed.any():
        return bool(files[0] == files[-1])
    firsts = np.append(0, np.flatnonzero(changed & changes(files)) + 1)
    parts = [part for column in ids for part in column[firsts].reshape(len(firsts), -1).T]
    return len(np.unique(id_numbers(parts))) == len(firsts)
