"""The columns that a reader is asked for."""

import copy
import re
from collections.abc import Collection, Iterable, Sequence

from trajcode.columns import HIDDEN, Steps
from trajcode.errors import InputError, some_of

#: What a user may give as `columns`. None stands for all of them.
ColumnNames = str | Sequence[str] | None


class Selection:
    """Some names, each of which picks its column, or its nested parts such as `state/image`."""

    def __init__(self, columns: ColumnNames = None) -> None:
        self.names: tuple[str, ...] | None = None
        self._wanted: frozenset[str] = frozenset()  # The names again, to look columns up in.
        self.left_out: frozenset[str] = frozenset()
        if columns is None:
            return
        several = isinstance(columns, Iterable) and not isinstance(columns, str)
        names = tuple(columns) if several else (columns,)
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError(f"columns must be a list of one or more names, not {columns!r}")
        self.names = tuple(map(str, names))
        self._wanted = frozenset(self.names)

    def without(self, columns: Collection[str]) -> "Selection":
        rest = copy.copy(self)
        rest.left_out = self.left_out.union(columns)
        return rest

    def has(self, column: str) -> bool:
        picked = self.names is None or not self._wanted.isdisjoint(_pickers(column))
        return picked and column not in self.left_out

    def pick(self, steps: Steps, known: Iterable[str]) -> Steps:
        """The columns in the order that they were asked for. `known` serves the error message."""
        if self.left_out:
            steps = {name: column for name, column in steps.items() if name not in self.left_out}
        if self.names is None:
            return steps
        found: dict[str, list[str]] = {}
        for key in (*steps, *self.left_out):
            for name in _pickers(key):
                found.setdefault(name, []).append(key)
        for name in self.names:
            if name not in found:
                listed = some_of(repr(key) for key in known if not key.startswith(HIDDEN))
                raise InputError(f"there is no column {name!r}; there are {listed or 'none'}")
        return {key: steps[key] for name in self.names for key in found[name] if key in steps}


def _pickers(column: str) -> list[str]:
    """The names that pick a column: its own, and that of each folder that it lies in."""
    return [column, *(column[: slash.start()] for slash in re.finditer("/", column))]
