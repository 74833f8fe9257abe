"""The table of rows that the kernels see: a group's columns side by side, then those it reads."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trajcode.codecs.checksum import cell_hashes
from trajcode.columns import Array, Categorical, Column, ColumnSpec

FLOATS = (np.dtype("<f4"), np.dtype("<f8"))


def can_code(spec: ColumnSpec) -> bool:
    return spec.dtype in FLOATS and not spec.categorical and spec.row_bytes > 0


def can_read(spec: ColumnSpec) -> bool:
    return math.prod(spec.shape) > 0 and (spec.dtype in FLOATS or spec.dtype.kind in "biuUST")


def as_floats(column: Column) -> Array:
    """A column with one row of floats a step. Text is known by its hashes."""
    if isinstance(column, Categorical) or column.dtype.kind in "UST":
        return (cell_hashes(column) >> 11).astype("<f8").reshape(len(column), -1)
    return (column if column.dtype in FLOATS else column.astype("<f8")).reshape(len(column), -1)


class RowLayout:
    def __init__(self, own: Sequence[ColumnSpec], reads: Sequence[ColumnSpec]) -> None:
        self._specs = (tuple(own), tuple(reads))
        self.own = {spec.name: spec for spec in own}
        self.reads = [spec.name for spec in reads]
        self.names = [*self.own, *self.reads]
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.dtype = np.dtype(
            [
                (str(number), "<f4" if spec.dtype == "<f4" else "<f8", (math.prod(spec.shape),))
                for number, spec in enumerate([*own, *reads])
            ]
        )
        self.own_items = sum(map(self.items, self.own))

    def __hash__(self) -> int:
        return hash(self._specs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RowLayout) and self._specs == other._specs

    def _field(self, name: str) -> tuple[Any, ...]:
        fields: Any = self.dtype.fields
        return fields[str(self.numbers[name])]

    def items(self, name: str) -> int:
        return self._field(name)[0].shape[0]

    def width(self, name: str) -> int:
        return self._field(name)[0].base.itemsize

    def offset(self, name: str, element: int) -> int:
        return self._field(name)[1] + element * self.width(name)

    def column(self, table: Array, name: str) -> Array:
        """A view of one column of a table, with a row of items a step."""
        return table[str(self.numbers[name])]
