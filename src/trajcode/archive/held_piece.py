"""Joining consecutive pieces that have frames, so that one block is as long as its model needs.

Frames repeat across the next state and the members of a stack. A held piece has each of them
once, so it is bounded by its distinct frames and not by its size when expanded.
"""

import sys
from dataclasses import replace

import numpy as np

from trajcode.codecs.frames.distinct import DistinctFrames
from trajcode.codecs.frames.finding import find_families
from trajcode.columns import (
    BLOCK_BYTES,
    MAX_BLOCK_BYTES,
    MAX_BLOCK_STEPS,
    Array,
    Categorical,
    Columns,
    row_count,
)
from trajcode.container.schema import schema_of
from trajcode.episodes import boundary_columns
from trajcode.formats.contents import Piece
from trajcode.packing.compressors import opaque
from trajcode.roles import only_roles
from trajcode.streams import stream_columns

# Large frames may take more than a block's usual bytes, until there are this many of them.
_ENOUGH_FRAMES = 4096
_MOST_FRAME_BYTES = 2 * BLOCK_BYTES


class HeldPiece:
    """Copies what it is given, so the pieces' memory may be used again."""

    def __init__(self, first: Piece) -> None:
        """If the piece has no frames, nothing is taken and `rows` stays 0."""
        # The encoder itself reads the values of flags and ids.
        marks = {*boundary_columns(first.roles), *stream_columns(first.roles)}
        marks -= set(only_roles(first.roles, ("state", "next_state")).values())
        families = list(find_families({n: c for n, c in first.columns.items() if n not in marks}))
        self._families = [DistinctFrames(family) for family in families]
        self._last, self._schema = replace(first, columns={}), schema_of(first.columns, first.roles)
        self._parts: list[Columns] = []  # With codes in the place of frames.
        self.rows = self._other_bytes = 0
        # A layout is of one piece, and so are the codes of a text column.
        self._closed = bool(first.layout) or any(c.spec.categorical for c in self._schema)
        if families:
            self._keep(first, [family.samples for family in families])

    @property
    def is_full(self) -> bool:
        """Whether it has no room for one more piece like the last."""
        largest = max(family.frame_bytes for family in self._families)
        room = min(max(_ENOUGH_FRAMES * largest, BLOCK_BYTES), _MOST_FRAME_BYTES)
        held = self._other_bytes + sum(family.nbytes for family in self._families)
        return self._closed or held >= room or not self._fits(row_count(self._parts[-1]))

    def join(self, piece: Piece) -> bool:
        """Add a piece, if it goes with those before and there is room."""
        alike = not piece.layout and schema_of(piece.columns, piece.roles) == self._schema
        if not alike or self.is_full or not self._fits(row_count(piece.columns)):
            return False
        arrays = {n: c for n, c in piece.columns.items() if isinstance(c, np.ndarray)}
        samples = [found for family in self._families if (found := family.samples_of(arrays))]
        if len(samples) < len(self._families):
            return False
        self._keep(piece, samples)
        return True

    def piece(self) -> Piece:
        """All the steps. After this, no more are joined."""
        self._closed = True
        columns = dict(self._parts[0])
        if len(self._parts) > 1:
            columns = {n: _joined([np.asarray(part[n]) for part in self._parts]) for n in columns}
        for family in self._families:
            columns.update(family.columns({n: np.asarray(columns[n]) for n in family.names}))
        return replace(self._last, columns=columns)

    def _fits(self, more_rows: int) -> bool:
        rows, row_bytes = self.rows + more_rows, sum(c.spec.row_bytes for c in self._schema)
        return rows <= MAX_BLOCK_STEPS and rows * row_bytes <= MAX_BLOCK_BYTES

    def _keep(self, piece: Piece, samples: list[dict[str, Array]]) -> None:
        part: Columns = {}
        for family, found in zip(self._families, samples, strict=True):
            part.update(family.add(found))
        for name, column in piece.columns.items():
            if isinstance(column, Categorical):
                part[name] = column
            elif name not in part:
                part[name] = _joined([column])
                cells = column.flat if column.dtype.kind in "OT" else ()
                self._other_bytes += column.nbytes + sum(map(sys.getsizeof, cells))
        self._last = replace(piece, columns={})
        self._parts.append({name: part[name] for name in piece.columns})
        self.rows += row_count(part)


def _joined(arrays: list[Array]) -> Array:
    """A new array, with the byte order and the records' padding of these."""
    dtype = arrays[0].dtype
    if dtype.names and not dtype.hasobject:
        return np.concatenate([array.view(opaque(dtype)) for array in arrays]).view(dtype)
    return np.concatenate(arrays, dtype=dtype)
