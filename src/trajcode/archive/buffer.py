"""The steps that a writer holds until they make a block."""

import numpy as np

from trajcode.codecs.learned.sections import encode_columns
from trajcode.columns import ColumnSpec, Steps, holds_exactly, rows_per_block, take_rows
from trajcode.container.block import check_rows
from trajcode.container.schema import SchemaColumn, pack_schema
from trajcode.errors import InputError


class StepBuffer:
    """Columns keep their names and shapes. A type may widen, as from integers to floats."""

    def __init__(self) -> None:
        self._columns: Steps = {}
        self._count = self._capacity = 0

    def __len__(self) -> int:
        return self._count

    @property
    def full(self) -> bool:
        return self._count == self._capacity

    def must_widen(self, steps: Steps) -> bool:
        """Check steps against those before, and tell whether the buffer's types are too narrow."""
        for name, column in steps.items():
            if column.dtype.kind == "O":
                encode_columns({name: column}, {}, {})  # Refuse now what a flush could not store.
        if not self._columns:
            return False
        if steps.keys() != self._columns.keys():
            raise InputError(f"the columns are {list(steps)}, and were {list(self._columns)}")
        widen = False
        for name, held in self._columns.items():
            new = steps[name]
            if new.shape[1:] != held.shape[1:]:
                raise InputError(
                    f"rows of {name!r} have shape {new.shape[1:]}, and had {held.shape[1:]}"
                )
            if new.dtype != held.dtype and len(new):
                widen |= _common_type(name, held, new) != held.dtype
        return widen

    def accept(self, steps: Steps) -> None:
        """Make room for steps like these. Widening needs an empty buffer."""
        held = self._columns or steps
        types = {
            n: _common_type(n, c, steps[n]) if len(steps[n]) else c.dtype for n, c in held.items()
        }
        if self._columns and all(types[name] == column.dtype for name, column in held.items()):
            return
        schema = tuple(
            SchemaColumn(ColumnSpec(n, types[n], column.shape[1:])) for n, column in held.items()
        )
        pack_schema(schema)
        check_rows(schema, 1)
        empty = {spec.name: np.empty((0, *spec.shape), spec.dtype) for spec, _, _ in schema}
        self._capacity = rows_per_block(empty)
        self._columns = {
            name: np.empty((self._capacity, *column.shape[1:]), column.dtype)
            for name, column in empty.items()
        }

    def fill(self, steps: Steps, start: int) -> int:
        """Copy as many rows as fit, from `start` on, and tell how many."""
        count = min(len(next(iter(steps.values()))) - start, self._capacity - self._count)
        for name, held in self._columns.items():
            held[self._count : self._count + count] = steps[name][start : start + count]
        self._count += count
        return count

    def contents(self) -> Steps:
        return take_rows(self._columns, slice(self._count))

    def clear(self) -> None:
        self._count = 0


def _common_type(name: str, held: np.ndarray, new: np.ndarray) -> np.dtype:
    """The type that holds both without changing a value."""
    if held.dtype == new.dtype:
        return held.dtype
    kinds = {held.dtype.kind, new.dtype.kind}
    if kinds == {"U", "T"}:
        return np.dtype("T")
    if kinds <= set("biuf") or kinds in ({"U"}, {"S"}):
        common = np.promote_types(held.dtype, new.dtype)
        if holds_exactly(common, new):
            return common
    raise InputError(
        f"column {name!r} is {new.dtype}, which does not go with the {held.dtype} before it"
    )
