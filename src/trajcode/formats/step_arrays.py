"""What the binary formats share: moving the rows of named arrays into pieces and back."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from trajcode.columns import (
    BLOCK_BYTES,
    HIDDEN,
    MAX_BLOCK_STEPS,
    Array,
    Column,
    Steps,
    expand,
    row_count,
    take_rows,
)
from trajcode.errors import InputError, expect
from trajcode.formats.contents import Member, Members, Piece

#: The column that is added where a file marks its episodes by its structure.
EPISODE_START = "episode_start"

Run = TypeVar("Run")


def layout_member(layout: object, name: str = "layout") -> Member:
    return Member(HIDDEN + name, json.dumps(layout, separators=(",", ":")).encode())


def stored_layout(members: Members, name: str = "layout") -> Any:
    stored = members[HIDDEN + name]
    expect(isinstance(stored, bytes), "a layout is not text")
    return json.loads(bytes(stored))


def spans(start: int, stop: int, size: int) -> Iterator[tuple[int, int]]:
    """Consecutive ranges of at most `size` rows."""
    return ((low, min(low + size, stop)) for low in range(start, stop, size))


def gathered(runs: Iterable[Run], measure: Callable[[Run], tuple[int, int]]) -> Iterator[list[Run]]:
    """Consecutive runs in lists that fit a piece, given the rows and the bytes of each run."""
    waiting: list[Run] = []
    rows = size = 0
    for run in runs:
        more_rows, more_size = measure(run)
        if waiting and (rows + more_rows > MAX_BLOCK_STEPS or size + more_size > BLOCK_BYTES):
            yield waiting
            waiting, rows, size = [], 0, 0
        waiting.append(run)
        rows, size = rows + more_rows, size + more_size
    if waiting:
        yield waiting


def split_fields(arrays: Iterable[tuple[str, Array]]) -> Steps:
    """Columns for these arrays. Each field of a record is a column of its own, `name/field`."""
    columns: Steps = {}
    for name, array in arrays:
        fields = [(f"{name}/{field}", array[field]) for field in array.dtype.names or ()]
        for key, column in (split_fields(fields) if fields else {name: array}).items():
            if key in columns:
                raise InputError(f"two arrays are both named {key!r}")
            columns[key] = column
    return columns


def join_fields(columns: Steps, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """The rows of one array given to `split_fields`."""
    if not dtype.names:
        expect(columns[name].shape[1:] == shape, f"column {name!r} has the wrong shape")
        return columns[name].astype(dtype, copy=False)
    fields = {
        field: join_fields(
            columns, f"{name}/{field}", dtype[field].base, shape + dtype[field].shape
        )
        for field in dtype.names
    }
    records = np.zeros((row_count(columns), *shape), dtype)
    for field, column in fields.items():
        records[field] = column
    return records


def start_marks(lengths: list[int], are_first: list[bool]) -> Array:
    """The `EPISODE_START` column of consecutive runs, some of which begin an episode."""
    marks = np.zeros(sum(lengths) + 1, bool)
    marks[(np.cumsum(lengths) - lengths)[are_first]] = True
    return marks[:-1]


def last_row_gaps(first: Array, steps_before: int) -> Array:
    """Given some steps' `EPISODE_START`, those that an earlier episode's last row comes before."""
    return np.flatnonzero(first)[0 if steps_before else 1 :]


def plain(columns: Mapping[str, Column]) -> Steps:
    return {name: expand(column) for name, column in columns.items()}


def steps(piece: Piece) -> Steps:
    return plain({name: c for name, c in piece.columns.items() if not name.startswith(HIDDEN)})


class RowQueue:
    """Hands out the rows of consecutive Steps, or Arrow tables, in runs of other lengths."""

    def __init__(self, tables: Iterable[Any]) -> None:
        self._tables = iter(tables)
        self._table: Any = None
        self._rows = self._used = 0

    def take(self, count: int) -> Iterator[Any]:
        while count > 0:
            expect(self._refill(), "it has too few steps")
            rows = slice(self._used, min(self._used + count, self._rows))
            self._used, count = rows.stop, count - (rows.stop - rows.start)
            yield (
                take_rows(self._table, rows) if isinstance(self._table, dict) else self._table[rows]
            )

    def finish(self) -> None:
        expect(not self._refill(), "it has too many steps")

    def _refill(self) -> bool:
        while self._used == self._rows:
            self._table = table = next(self._tables, None)
            if table is None:
                return False
            self._rows, self._used = row_count(table) if isinstance(table, dict) else len(table), 0
        return True
