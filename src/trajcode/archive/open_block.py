"""One block of an archive, from which any rows of any columns can be read."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trajcode.archive.selection import Selection
from trajcode.codecs.opened import OpenColumns
from trajcode.codecs.seam import Rows
from trajcode.columns import (
    HIDDEN,
    Array,
    Categorical,
    Column,
    Columns,
    ColumnSpec,
    Steps,
    rows_within_block,
)
from trajcode.container.block import Block
from trajcode.container.schema import roles_of
from trajcode.episodes import boundary_columns, episode_starts
from trajcode.errors import expect
from trajcode.formats.contents import Piece
from trajcode.optional_columns import later_columns
from trajcode.packing.compressors import opaque, unpack_bytes


class Showing(NamedTuple):
    """How the stored columns of one file become those that its user sees."""

    view: Callable[[Piece], Steps]
    #: A format's own rule for whether a stored column is needed, given a test of the shown names.
    needs: Callable[[str, Callable[[str], bool]], bool] | None = None


class OpenBlock:
    """A checked block. Its groups are decoded when they are first needed.

    A `shared` block is read again later, so it never gives away an array that it keeps. `final` has
    the columns of the file's last block, to which a recording may have added some.
    """

    def __init__(
        self, block: Block, columns: OpenColumns, final: Sequence[ColumnSpec], shared: bool
    ) -> None:
        self.block, self.rows, self.shared = block, block.extent.steps, shared
        body = block.body
        self.roles = roles_of(body.schema)
        self.specs = self._stored = {column.spec.name: column.spec for column in body.schema}
        if later := later_columns(self._stored, final, 0):
            order = {s.name: s for s in final if s.name in later or s.name in self._stored}
            self.specs = order | self._stored
        #: A layout describes all the rows together, so such a block is shown whole and then cut.
        self.has_layout = len(body.layout) > 0
        self._columns = columns
        self._shown: dict[object, Steps] = {}

    @property
    def nbytes(self) -> int:
        """The memory that it holds now, beside its coded bytes."""
        shown = sum([c.nbytes for steps in list(self._shown.values()) for c in steps.values()])
        return self._columns.nbytes + shown

    def needed(self, selection: Selection, showing: Showing) -> list[ColumnSpec]:
        """The stored columns from which the selected ones are shown."""
        if selection.names is None and not selection.left_out:
            return list(self.specs.values())
        needs = showing.needs or self._needs
        return [spec for name, spec in self.specs.items() if needs(name, selection.has)]

    def runs(self, rows: slice, specs: Sequence[ColumnSpec]) -> Iterator[slice]:
        """These rows in runs that are of a moderate size when expanded. There is at least one."""
        length = rows_within_block(sum([spec.row_bytes for spec in specs]))
        length = max(self.rows, 1) if self.has_layout else length
        for start in range(rows.start, max(rows.stop, rows.start + 1), length):
            yield slice(start, min(start + length, rows.stop))

    def steps(self, rows: Rows, selection: Selection, showing: Showing) -> Steps:
        """Some rows as a user sees them, in arrays that the caller may keep and change."""
        specs, view = self.needed(selection, showing), showing.view
        if not self.has_layout:
            return selection.pick(view(Piece(self._own(rows, specs), b"", self.roles)), self.specs)
        key = selection.names, selection.left_out
        if (shown := self._shown.get(key)) is None:
            shown = selection.pick(view(self._whole_piece(specs)), self.specs)
            if not self.shared and self._is_all(rows):
                return shown
            self._shown[key] = shown
        return {name: copy_rows(column, rows) for name, column in shown.items()}

    def piece(self, rows: slice) -> Piece:
        """One of the `runs`, with every column as it was stored."""
        return Piece(self._own(rows, list(self.specs.values())), self._layout, self.roles)

    def fill(self, rows: Rows, out: Steps) -> None:
        """Decode stored columns into the arrays of their names, which saves a copy."""
        # A group that decodes all its rows into an array goes on reading from there.
        lent = None if self.shared and self._is_all(rows) else out
        for name, column in self.peek(rows, list(out), lent).items():
            if column is not out[name]:
                as_items(out[name])[...] = as_items(np.asarray(column))

    def peek(self, rows: Rows, names: Sequence[str], out: Steps | None = None) -> Columns:
        """Stored columns, which may be views of what the block keeps, or the arrays in `out`."""
        if self.specs is self._stored:
            return self._columns.read(rows, names, out)
        found = self._columns.read(rows, [name for name in names if name in self._stored], out)
        later = later_columns(self._stored, [self.specs[name] for name in names], _count(rows))
        return {name: found[name] if name in found else later[name] for name in names}

    def later_starts(self) -> Array:
        """The rows after the first that begin an episode. Only what marks them is decoded."""
        names = boundary_columns(self.roles)
        found = [np.zeros(0, np.int64)]
        for run in self.runs(slice(1, self.rows), [self.specs[name] for name in names]):
            marks = self._columns.read(slice(run.start - 1, run.stop), names)
            found.append(run.start + np.flatnonzero(episode_starts(marks, self.roles)[1:]))
        starts = np.concatenate(found)
        sound = len(starts) == self.block.extent.later_starts
        expect(sound, "a block's episodes are not those of its index")
        return starts

    @cached_property
    def _layout(self) -> bytes:
        return unpack_bytes(self.block.body.layout) if self.has_layout else b""

    def _is_all(self, rows: Rows) -> bool:
        return isinstance(rows, slice) and (rows.start, rows.stop) == (0, self.rows)

    def _needs(self, stored: str, picked: Callable[[str], bool]) -> bool:
        """A hidden column serves the layout, or the column that is named after its slash."""
        if stored.startswith(HIDDEN):
            return self.has_layout or picked(stored.partition("/")[2])
        return picked(stored)

    def _own(self, rows: Rows, specs: Sequence[ColumnSpec]) -> Columns:
        """Stored columns that share no memory with what will be read later."""
        names = [spec.name for spec in specs]
        if self._is_all(rows) and not self.shared:
            return self.peek(rows, names)
        out = empty_columns([spec for spec in specs if not spec.categorical], _count(rows))
        self.fill(rows, out)
        texts = self.peek(rows, [name for name in names if name not in out])
        return {name: out[name] if name in out else texts[name] for name in names}

    def _whole_piece(self, specs: Sequence[ColumnSpec]) -> Piece:
        """A layout speaks of every column, so blanks stand in for those that are not needed."""
        found = self.peek(slice(0, self.rows), [spec.name for spec in specs])
        columns = {
            name: found[name] if name in found else _blank(spec, self.rows)
            for name, spec in self.specs.items()
        }
        return Piece(columns, self._layout, self.roles)


def empty_columns(specs: Sequence[ColumnSpec], rows: int) -> Steps:
    return {spec.name: np.empty((rows, *spec.shape), spec.dtype) for spec in specs}


def as_items(array: Array) -> Array:
    """The array in a type whose copies keep every byte, even the padding of records."""
    return array.view(opaque(array.dtype)) if array.dtype.names else array


def copy_rows(column: Array, rows: Rows) -> Array:
    items = as_items(column)
    copied = items[rows].copy() if isinstance(rows, slice) else items.take(rows, axis=0)
    return copied if items is column else copied.view(column.dtype)


def _count(rows: Rows) -> int:
    return rows.stop - rows.start if isinstance(rows, slice) else len(rows)


def _blank(spec: ColumnSpec, rows: int) -> Column:
    if spec.categorical:
        return Categorical(np.broadcast_to(np.int32(0), rows), np.full(1, "", spec.dtype))
    return np.broadcast_to(np.zeros((), spec.dtype), (rows, *spec.shape))
