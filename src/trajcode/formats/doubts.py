"""Telling a user of cells that are not what their column's role calls for."""

from collections.abc import Callable

import numpy as np

from trajcode.columns import HIDDEN, row_count
from trajcode.episodes import FLAG_ROLES, unclear_flags
from trajcode.errors import some_of
from trajcode.formats.contents import Piece
from trajcode.roles import Roles

#: In `Piece.doubts`, the key of a sentence that concerns no one column.
WHOLE_FILE = HIDDEN
_MOST_NAMED = 5


def left_out(names: list[str]) -> dict[str, str]:
    """The doubt about arrays that have a row a step in some episodes, and yet are no columns."""
    if not names:
        return {}
    return {
        WHOLE_FILE: "Some episodes lack these or have them in another shape or type, so they are "
        f"kept but are not among the steps: {some_of(map(repr, names), _MOST_NAMED)}"
    }


class Doubts:
    """Reviews the pieces of one log in order, and speaks of each column once at most."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn, self._steps = warn, 0
        self._named: set[str] = set()

    def review(self, piece: Piece, roles: Roles) -> None:
        for role, name in roles.items():
            if role in FLAG_ROLES and len(rows := unclear_flags(piece.columns[name])):
                problem = "is neither true nor false, so it marks no episode"
                self._say(
                    name, f"(the {role} flag): the value {self._place(piece, rows[0])} {problem}"
                )
        for name, problem in piece.doubts.items():
            self._say(name, problem)
        self._steps += row_count(piece.columns)

    def _place(self, piece: Piece, row: np.integer) -> str:
        if piece.lines is None:
            return f"at step {self._steps + row:,}"
        return f"on line {piece.lines[row]}"

    def _say(self, name: str, problem: str) -> None:
        if name not in self._named:
            self._named.add(name)
            self._warn(f"{problem}." if name == WHOLE_FILE else f"Column {name!r} {problem}.")
