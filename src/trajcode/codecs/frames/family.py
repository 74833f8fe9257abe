"""The bytes of a family: columns that share their frames. docs/format-frames.md specifies them."""

import math
import mmap
import threading
from collections.abc import Callable, Sequence

import numpy as np

from trajcode.codecs.checksum import CHECKSUM_BYTES, checksum, verify
from trajcode.codecs.frames import methods, order
from trajcode.codecs.frames.methods import CAMERA, ZSTD
from trajcode.codecs.frames.raster import MOST_PIXELS, Raster
from trajcode.codecs.seam import Rows
from trajcode.columns import MAX_BLOCK_BYTES, Array, ColumnSpec, Frames, Stack
from trajcode.errors import expect
from trajcode.packing.compressors import pack_array, unpack_array
from trajcode.parallel import map_all
from trajcode.wire import Cursor, sized, varints

_MOST_CHANNELS = 4
#: A smaller frame would have a decoder spend more memory on its slot than on its samples.
_LEAST_SIDE = 8
_LEVELS = 256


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
    """Decodes each page when one of its frames is first read, and keeps it."""

    def __init__(
        self,
        cursor: Cursor,
        specs: Sequence[ColumnSpec],
        rows: int,
        actions: Callable[[], Array],
        threads: int,
    ) -> None:
        expect(rows and len({spec[1:] for spec in specs}) == 1, "its frames are not alike")
        self._stack, self._raster, self._method = _read_stack(cursor, specs[0])
        slots, self._threads = len(specs) * self._stack.slots, threads
        if self._method == ZSTD:
            codes = order.unpack_ages(cursor.sized(), rows, slots)
            self._references = np.zeros(0, np.int64)
        else:
            codes, lags = order.decode_order(cursor.sized(), slots, actions())
            self._references = order.references(codes, lags)
        verify([codes.astype("<u4")], cursor.take(CHECKSUM_BYTES))
        parts = np.split(codes.astype(np.int32), len(specs), axis=1)
        self._codes = {spec.name: part for spec, part in zip(specs, parts, strict=True)}
        count = int(codes.max()) + 1
        self._page_frames, self._dictionary = cursor.varint(MAX_BLOCK_BYTES), cursor.sized()
        expect(self._page_frames, "a page has no frames")
        self._pages = [cursor.sized() for _ in range(0, count, self._page_frames)]
        cursor.finish()
        # Unlike NumPy's huge pages, these take memory only where frames have been decoded.
        memory = mmap.mmap(-1, count * self._raster.nbytes, access=mmap.ACCESS_COPY)
        self._frames = np.frombuffer(memory, self._raster.dtype).reshape(count, -1)
        self._missing, self._lock = np.ones(len(self._pages), bool), threading.Lock()
        self.nbytes = 4 * codes.size + self._references.nbytes

    def read(self, name: str, rows: Rows, out: Array | None) -> Array:
        codes = self._codes[name][rows]
        with self._lock:
            if self._missing.any():
                pages = codes // self._page_frames
                self._decode(np.unique(pages[self._missing[pages]]).tolist())
        return Frames(codes, self._frames, self._stack).expand(out)

    def _decode(self, pages: list[int]) -> None:
        def decode_all(pages: list[int]) -> None:
            decode = methods.page_decoder(self._method, self._dictionary, self._raster)
            for page in pages:
                rows = slice(page * self._page_frames, (page + 1) * self._page_frames)
                data, out = self._pages[page], self._frames[rows]
                references = self._references
                if self._method != ZSTD:
                    references = methods.page_references(references, rows)
                decode(data[:-CHECKSUM_BYTES], references, self._raster, out)
                verify([out], data[-CHECKSUM_BYTES:])

        threads = min(self._threads if self._method == CAMERA else 1, len(pages))
        map_all(decode_all, [pages[k::threads] for k in range(threads)], threads)
        self._missing[pages] = False
        self.nbytes += len(pages) * self._frames[: self._page_frames].nbytes
