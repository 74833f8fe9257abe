"""The bytes of a family: columns that share their frames. docs/format-frames.md specifies them."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from trajcode.codecs.checksum import CHECKSUM_BYTES, checksum, verify
from trajcode.codecs.frames import methods, order
from trajcode.codecs.frames.methods import CAMERA, ZSTD
from trajcode.codecs.frames.open_pages import OpenPages
from trajcode.codecs.frames.raster import MOST_PIXELS, Raster
from trajcode.codecs.seam import Rows
from trajcode.columns import MAX_BLOCK_BYTES, Array, ColumnSpec, Frames, Stack, Steps
from trajcode.errors import expect
from trajcode.packing.compressors import pack_array, unpack_array
from trajcode.wire import Cursor, sized, varints

_MOST_CHANNELS = 4
#: A smaller frame would have a decoder spend more memory on its slot than on its samples.
_LEAST_SIDE = 8
_LEVELS = 256
_NO_REFERENCES = np.zeros(0, np.int64)


def encode_family(columns: Sequence[Frames], actions: Array, fast: bool, threads: int) -> bytes:
    frames, stack = columns[0].values, columns[0].stack
    codes, used = order.renumbered(np.concatenate([column.codes for column in columns], axis=1))
    in_order = np.array_equal(used, np.arange(len(used)))
    frames, raster = (
        frames[: len(used)] if in_order else frames[used],
        _raster(stack, frames.itemsize),
    )
    if fast:
        pages = methods.fast_pages(frames, threads)
    else:
        lags = order.find_lags(codes, frames)
        pages = methods.smallest_pages(frames, order.references(codes, lags), raster, threads)
    plain = pages.method == ZSTD
    return b"".join(
        [
            varints(*stack.frame, stack.beside, frames.itemsize, pages.method),
            sized(b"" if stack.levels is None else pack_array(stack.levels)),
            sized(order.pack_ages(codes) if plain else order.encode_order(codes, lags, actions)),
            checksum([codes.astype("<u4")]),
            pages.pack(),
        ]
    )


def _raster(stack: Stack, sample_bytes: int) -> Raster:
    return Raster.of(stack.frame, 8 * sample_bytes)


def _read_stack(cursor: Cursor, spec: ColumnSpec) -> tuple[Stack, Raster, int]:
    """How rows are made of frames, the raster of those, and the method that codes them."""
    first, height, width, last, beside = (cursor.varint(MAX_BLOCK_BYTES) for _ in range(5))
    sample_bytes, method = cursor.varint(2, "a sample's size"), cursor.varint(CAMERA, "a method")
    stack = Stack(spec.dtype, spec.shape, (first, height, width, last), beside)
    size, together = math.prod(spec.shape), math.prod(stack.frame) * beside
    sound = min(first, last) == 1 and first * last <= _MOST_CHANNELS
    sound &= min(height, width) >= _LEAST_SIDE and 0 < together <= size and size % together == 0
    sound &= spec.dtype.kind in "biuf" and 0 < sample_bytes <= spec.dtype.itemsize
    expect(sound and height * width <= MOST_PIXELS, "its frames do not fit their column")
    if levels := cursor.sized():
        expect(sample_bytes == 1, "its frames have too few levels")
        stack = stack._replace(levels=unpack_array(levels, spec.dtype, (_LEVELS,)))
    return stack, _raster(stack, sample_bytes), method


class OpenFamily:
    """Holds the order of the frames, and expands them for the rows that are read."""

    def __init__(
        self,
        cursor: Cursor,
        specs: Sequence[ColumnSpec],
        rows: int,
        actions: Callable[[], Array],
        threads: int,
    ) -> None:
        expect(rows and len({spec[1:] for spec in specs}) == 1, "its frames are not alike")
        self._stack, raster, method = _read_stack(cursor, specs[0])
        slots = len(specs) * self._stack.slots
        if method == ZSTD:
            codes, references = order.unpack_ages(cursor.sized(), rows, slots), _NO_REFERENCES
        else:
            codes, lags = order.decode_order(cursor.sized(), slots, actions())
            references = order.references(codes, lags)
        verify([codes.astype("<u4")], cursor.take(CHECKSUM_BYTES))
        parts = np.split(codes.astype(np.int32), len(specs), axis=1)
        self._codes = {spec.name: part for spec, part in zip(specs, parts, strict=True)}
        self._pages = OpenPages(cursor, method, int(codes.max()) + 1, references, raster, threads)

    @property
    def nbytes(self) -> int:
        return sum([codes.nbytes for codes in self._codes.values()]) + self._pages.nbytes

    def read(self, rows: Rows, names: Sequence[str], out: Steps) -> Steps:
        codes = np.stack([self._codes[name][rows] for name in names])
        frames, codes = self._pages.frames(codes, at_random=not isinstance(rows, slice))
        return {
            name: Frames(own, frames, self._stack).expand(out.get(name))
            for name, own in zip(names, codes, strict=True)
        }
