"""Making each file of a table begin an episode, unless ids say where episodes begin."""

from collections.abc import Mapping

import numpy as np

from trajcode.columns import HIDDEN, Array, Steps, comparable
from trajcode.episodes import begins_episode, episode_starts, last_step
from trajcode.formats.contents import Piece, roles_in
from trajcode.roles import Roles

_ROLE = "episode_start"


class FileBoundaries:
    """Adds a column of episode starts to the pieces of one table, which come in order."""

    def __init__(self, named: Mapping[str, str]) -> None:
        self._named, self._last_file = named, -1
        self._last_step: Steps | None = None
        self._ids_tell: bool | None = None

    def mark(self, piece: Piece, files: Array) -> None:
        roles, columns = roles_in(piece, self._named), piece.columns
        if self._ids_tell is None:
            self._ids_tell = _ids_tell(piece, roles, files)
        if self._ids_tell:
            return
        starts = np.diff(files, prepend=self._last_file) != 0
        if len(files):
            starts[1:] |= episode_starts(columns, roles)[1:]
            starts[0] |= begins_episode(self._last_step, columns, 0, roles)
            self._last_step, self._last_file = last_step(columns, len(files), roles), files[-1]
        name = HIDDEN + "file starts" if _ROLE in roles or _ROLE in columns else _ROLE
        piece.columns, piece.roles = {**columns, name: starts}, {**piece.roles, _ROLE: name}


def _ids_tell(piece: Piece, roles: Roles, files: Array) -> bool:
    """Ids that are the same in all of several files are each file's own, and tell nothing."""
    if "episode" not in roles or _ROLE in roles:
        return False
    ids = comparable(piece.columns[roles["episode"]])
    return not len(files) or files[0] == files[-1] or bool(np.any(ids != ids[:1]))
