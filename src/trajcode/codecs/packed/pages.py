"""An array of fixed-size items, as pages of rows that each decode alone."""

import math
import sys
from typing import Any

import numpy as np

from trajcode.codecs.checksum import CHECKSUM_BYTES, checksum, verify
from trajcode.codecs.seam import Rows
from trajcode.columns import MAX_BLOCK_BYTES, Array
from trajcode.errors import expect
from trajcode.packing.compressors import opaque, pack_bytes, unpack_bytes
from trajcode.wire import Buffer, Cursor, varints

# The format's constants: the orders of a page's bytes, and the type of the offsets of pages.
_ROWS, _PLANES, _PLANE_DIFFERENCES = 0, 1, 2
_OFFSET = np.dtype("<u4")

# Rows this narrow are kept once they are taken, since many of them share a page.
_NARROW_ROW_BYTES = 16
_NARROW_PAGE_BYTES, _WIDE_PAGE_BYTES = 1 << 15, 1 << 13
_LEVEL = 3
_TRIAL_PAGES = 3
# An order that is slower to undo must save this much.
_WORTH_IT = 0.97


def pack_pages(array: Array) -> bytes:
    """Pack an array whose dtype and shape the decoder will be told."""
    if not array.nbytes:
        return b""
    table = _bytes_of(np.ascontiguousarray(array.view(opaque(array.dtype))))
    width = table.shape[1]
    size = _NARROW_PAGE_BYTES if width <= _NARROW_ROW_BYTES else _WIDE_PAGE_BYTES
    length = min(max(size // width, 1), len(table))
    pages = [table[start : start + length] for start in range(0, len(table), length)]
    trials = pages[:: -(-len(pages) // _TRIAL_PAGES)]
    order = min(
        (_ROWS, _PLANES, _PLANE_DIFFERENCES),
        key=lambda order: sum(len(_pack(page, order)) for page in trials) / _WORTH_IT**order,
    )
    packed = [_pack(page, order) + checksum([page]) for page in pages]
    ends = np.cumsum([len(page) for page in packed[:-1]], dtype=_OFFSET).astype(_OFFSET)
    return b"".join([varints(order, length), ends.tobytes(), *packed])


class PagedArray:
    """Undoes `pack_pages` for any rows."""

    def __init__(self, data: Buffer, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self._dtype, self._rows, self._row_shape = dtype, shape[0], shape[1:]
        self._width = dtype.itemsize * math.prod(shape[1:])
        expect(self._rows * self._width <= MAX_BLOCK_BYTES, "an array is larger than a block")
        #: The memory that it holds now.
        self.nbytes = 0
        cursor = Cursor(data)
        if not self._rows * self._width:
            cursor.finish()
            return
        self._order = cursor.varint(_PLANE_DIFFERENCES, "an order of bytes")
        self._length = cursor.varint(self._rows, "a page's number of rows")
        expect(self._length, "a page has no rows")
        count = -(-self._rows // self._length)
        ends = np.frombuffer(cursor.take((count - 1) * _OFFSET.itemsize), _OFFSET)
        self._data = cursor.rest()
        self._edges = np.concatenate([[0], ends, [len(self._data)]])
        expect(np.diff(self._edges).min() > CHECKSUM_BYTES, "its pages are out of order")
        narrow = self._width <= _NARROW_ROW_BYTES
        # The system gives this memory only as it is filled.
        self._kept = np.empty((self._rows, self._width), np.uint8) if narrow else None
        self._is_kept = np.zeros(count, bool)

    def read(self, rows: Rows, out: Array | None = None) -> Array:
        """The rows, in `out` if it is given and contiguous."""
        count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        if out is None or not out.flags.c_contiguous:
            out = np.empty((count, *self._row_shape), self._dtype)
        if not out.nbytes:
            return out
        table = _bytes_of(out)
        if isinstance(rows, slice):
            self._read_run(rows, table)
        elif self._kept is not None:
            self._keep(rows // self._length, self._kept)
            self._kept.take(rows, axis=0, out=table, mode="clip")
        else:
            self._read_scattered(rows, table)
        if self._dtype.kind == "U":  # NumPy holds any number as a character, and Python does not.
            points = table.view(f"{self._dtype.byteorder}u4")
            expect(points.max() <= sys.maxunicode, "its text is not Unicode")
        return out

    def _read_run(self, rows: slice, table: Array) -> None:
        for number in range(rows.start // self._length, -(-rows.stop // self._length)):
            offset = number * self._length - rows.start
            page = self._page(number)[max(-offset, 0) : len(table) - offset]
            table[max(offset, 0) :][: len(page)] = page

    def _keep(self, pages: Array, kept: Array) -> None:
        for number in set(pages[~self._is_kept[pages]].tolist()):
            page = self._page(number)
            kept[number * self._length :][: len(page)] = page
            self._is_kept[number] = True
            self.nbytes += page.nbytes

    def _read_scattered(self, rows: Array, table: Array) -> None:
        places = np.argsort(rows)
        numbers, within = np.divmod(rows[places], self._length)
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
        for first, stop in zip(firsts, [*firsts[1:], len(rows)], strict=True):
            run = first if stop == first + 1 else slice(first, stop)
            table[places[run]] = self._page(int(numbers[first]))[within[run]]

    def _page(self, number: int) -> Array:
        data = self._data[self._edges[number] : self._edges[number + 1]]
        rows = min(self._length, self._rows - number * self._length)
        raw = np.frombuffer(unpack_bytes(data[:-CHECKSUM_BYTES], rows * self._width), np.uint8)
        expect(len(raw) == rows * self._width, "a page is cut short")
        if self._order == _ROWS:
            page = raw.reshape(rows, self._width)
        else:
            page = _transposed(raw.reshape(self._width, rows))
            if self._order == _PLANE_DIFFERENCES:
                page = np.add.accumulate(page, axis=0, dtype=np.uint8)
        verify([page], data[-CHECKSUM_BYTES:])
        return page


def _bytes_of(array: Array) -> Array:
    """A view of a contiguous array as rows of bytes."""
    return array.reshape(-1).view(np.uint8).reshape(len(array), -1)


def _transposed(table: Array) -> Array:
    if len(table) > _NARROW_ROW_BYTES:
        return np.ascontiguousarray(table.T)
    # NumPy's own loop would run along the short side, which is several times slower.
    return np.stack(list(table), axis=1)


def _pack(page: Array, order: int) -> bytes:
    if order == _PLANE_DIFFERENCES:
        page = np.concatenate([page[:1], page[1:] - page[:-1]])
    return pack_bytes((page if order == _ROWS else page.T).tobytes(), _LEVEL)
