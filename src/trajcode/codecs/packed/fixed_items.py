"""A column of any type, as arrays of fixed-size items."""

import math
from typing import Any, Protocol

import numpy as np

from trajcode.codecs.packed.pages import PagedArray, pack_pages
from trajcode.codecs.seam import Rows
from trajcode.columns import MAX_BLOCK_BYTES, Array, Categorical, Column, ColumnSpec
from trajcode.errors import CorruptError, InputError, LimitError, expect
from trajcode.wire import Buffer, Cursor, sized, varint

# The format's constants: the kinds of cell in a column of text or objects, and its arrays' types.
_TEXT, _BYTES, _NONE = 0, 1, 2
_CODE, _END, _BYTE = np.dtype("<i4"), np.dtype("<u4"), np.dtype("u1")

_NEAR_BYTES = 1 << 15


class PackedColumn(Protocol):
    @property
    def nbytes(self) -> int:
        """The memory that it holds now."""

    def read(self, rows: Rows, out: Array | None = None) -> Column:
        """Some rows, which it may write into `out`."""


def pack_column(name: str, column: Column) -> bytes:
    if not isinstance(column, Categorical):
        return _pack_cells(name, column) if column.dtype.hasobject else pack_pages(column)
    used = np.bincount(column.codes, minlength=len(column.values)) > 0
    values, codes = column.values[used], (np.cumsum(used) - 1).astype(_CODE)[column.codes]
    return varint(len(values)) + sized(pack_column(name, values)) + pack_pages(codes)


def open_column(data: Buffer, spec: ColumnSpec, rows: int) -> PackedColumn:
    if spec.categorical:
        return _Codes(data, spec.dtype, rows)
    return _open_array(data, spec.dtype, (rows, *spec.shape))


def _open_array(
    data: Buffer, dtype: np.dtype[Any], shape: tuple[int, ...]
) -> "PagedArray | _VaryingCells":
    return (_VaryingCells if dtype.hasobject else PagedArray)(data, dtype, shape)


class _Codes:
    """A categorical column: all its values, and a page of codes at a time."""

    def __init__(self, data: Buffer, dtype: np.dtype[Any], rows: int) -> None:
        cursor = Cursor(data)
        count = cursor.varint(rows, "a number of values")
        self._values = _open_array(cursor.sized(), dtype, (count,)).read(slice(0, count))
        self._codes = PagedArray(cursor.rest(), _CODE, (rows,))

    @property
    def nbytes(self) -> int:
        return self._values.nbytes + self._codes.nbytes

    def read(self, rows: Rows, out: Array | None = None) -> Categorical:
        codes = self._codes.read(rows).astype(np.int32, copy=False)
        expect(((codes >= 0) & (codes < len(self._values))).all(), "a code has no value")
        return Categorical(codes, self._values)


def _pack_cells(name: str, column: Array) -> bytes:
    cells = column.reshape(-1).tolist()
    kinds = np.zeros(len(cells), _BYTE)
    for place, cell in enumerate(cells):
        if isinstance(cell, str):
            cells[place] = cell.encode("utf-8", "surrogatepass")
        elif isinstance(cell, bytes):
            kinds[place] = _BYTES
        elif cell is None:
            kinds[place], cells[place] = _NONE, b""
        else:
            raise InputError(
                f"column {name!r} cannot be stored: objects must be str, bytes or None, not "
                f"{type(cell).__name__}"
            )
    ends = np.cumsum(np.fromiter(map(len, cells), np.int64, len(cells)))
    if (size := int(ends.max(initial=0))) > MAX_BLOCK_BYTES:
        raise LimitError(f"column {name!r} has more than {MAX_BLOCK_BYTES:,} bytes in one block")
    heads = [varint(size), sized(pack_pages(kinds)), sized(pack_pages(ends.astype(_END)))]
    return b"".join([*heads, pack_pages(np.frombuffer(b"".join(cells), _BYTE))])


class _VaryingCells:
    """Text and bytes of any length: the kind of each cell, where it ends, and all their bytes."""

    def __init__(self, data: Buffer, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self._dtype, self._row_shape, self._per_row = dtype, shape[1:], math.prod(shape[1:])
        cursor, count = Cursor(data), math.prod(shape)
        expect(count * dtype.itemsize <= MAX_BLOCK_BYTES, "an array is larger than a block")
        self._size = cursor.varint(MAX_BLOCK_BYTES, "the length of a column's text")
        self._kinds = PagedArray(cursor.sized(), _BYTE, (count,))
        self._ends = PagedArray(cursor.sized(), _END, (count,))
        self._bytes = PagedArray(cursor.rest(), _BYTE, (self._size,))

    @property
    def nbytes(self) -> int:
        return self._kinds.nbytes + self._ends.nbytes

    def read(self, rows: Rows, out: Array | None = None) -> Array:
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        cells = (numbers[:, None] * self._per_row + np.arange(self._per_row)).reshape(-1)
        cells, repeats = np.unique(cells, return_inverse=True)
        kinds, ends = self._kinds.read(cells), self._ends.read(cells).astype(np.int64)
        starts = np.where(cells > 0, self._ends.read(np.maximum(cells - 1, 0)), 0)
        edges = np.append(np.column_stack([starts, ends]), self._size)
        expect((np.diff(edges) >= 0).all(), "its cells are out of order")
        allowed = _NONE if self._dtype.kind == "O" else _TEXT
        expect(kinds.max(initial=0) <= allowed, "a cell is of an unknown kind")
        try:
            values = [
                text.decode("utf-8", "surrogatepass") if kind == _TEXT else text
                for kind, text in zip(kinds.tolist(), self._texts(starts, ends), strict=True)
            ]
            found = np.array(values, self._dtype)
        except UnicodeError:
            raise CorruptError("the data is damaged: text is not UTF-8") from None
        if allowed == _NONE:
            found[kinds == _NONE] = None
        return found[repeats].reshape(len(numbers), *self._row_shape)

    def _texts(self, starts: Array, ends: Array) -> list[bytes]:
        """Cells that lie near each other are read together, so that a page is decoded once."""
        texts: list[bytes] = []
        cuts = np.flatnonzero(starts[1:] - ends[:-1] > _NEAR_BYTES) + 1
        for lows, highs in zip(np.split(starts, cuts), np.split(ends, cuts), strict=True):
            if len(lows):
                run = self._bytes.read(slice(int(lows[0]), int(highs[-1]))).tobytes()
                spans = map(slice, (lows - lows[0]).tolist(), (highs - lows[0]).tolist())
                texts += map(run.__getitem__, spans)
        return texts
