"""The columns that a reader is asked for."""

import copy
from collections.abc import Collection, Iterable, Sequence

from trajcode.columns import HIDDEN, Steps
from trajcode.errors import InputError

#: What a user may give as `columns`. None stands for all of them.
ColumnNames = str | Sequence[str] | None


class Selection:
    """Some names, each of which picks its column, or its nested parts such as `state/image`."""

    def __init__(self, columns: ColumnNames = None) -> None:
        self.names: tuple[str, ...] | None = None
        self.left_out: frozenset[str] = frozenset()
        if columns is None:
            return
        several = isinstance(columns, Iterable) and not isinstance(columns, str)
        names = tuple(columns) if several else (columns,)
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError(f"columns must be a list of one or more names, not {columns!r}")
        self.names = tuple(map(str, names))

    def without(self, columns: Collection[str]) -> "Selection":
        rest = copy.copy(self)
        rest.left_out = self.left_out.union(columns)
        return rest

    def has(self, column: str) -> bool:
        picked = self.names is None or any(_picks(name, column) for name in self.names)
        return picked and column not in self.left_out

    def pick(self, steps: Steps, known: Iterable[str]) -> Steps:
        """The columns in the order that they were asked for. `known` serves the error message."""
        if self.left_out:
            steps = {name: column for name, column in steps.items() if name not in self.left_out}
        if self.names is None:
            return steps
        picked: Steps = {}
        for name in self.names:
            parts = {key: column for key, column in steps.items() if _picks(name, key)}
            if not parts and not any(_picks(name, key) for key in self.left_out):
                listed = ", ".join(repr(key) for key in known if not key.startswith(HIDDEN))
                raise InputError(f"there is no column {name!r}; there are {listed or 'none'}")
            picked |= parts
        return picked


def _picks(name: str, column: str) -> bool:
    return column == name or column.startswith(f"{name}/")
