"""Decoding the pages that hold some frames, and keeping those that are worth it."""

import threading

import numpy as np

from trajcode.codecs.checksum import CHECKSUM_BYTES, verify
from trajcode.codecs.frames.methods import CAMERA, ZSTD, page_decoder, page_references
from trajcode.codecs.frames.raster import Raster
from trajcode.columns import MAX_BLOCK_BYTES, Array
from trajcode.errors import expect
from trajcode.parallel import map_all
from trajcode.wire import Cursor

# zstd fills a small page faster than the system hands out the memory to keep it in. So pages that
# are read at random, and lie this far apart on average, are not kept.
_APART = 8


class OpenPages:
    """The `count` frames of a family. It may be used by several threads."""

    def __init__(
        self,
        cursor: Cursor,
        method: int,
        count: int,
        references: Array,
        raster: Raster,
        threads: int,
    ) -> None:
        self._length, dictionary = cursor.varint(MAX_BLOCK_BYTES), cursor.sized()
        expect(self._length, "a page has no frames")
        self._pages = [cursor.sized() for _ in range(0, count, self._length)]
        cursor.finish()
        self._count, self._references, self._raster = count, references, raster
        self._decoder = page_decoder(method, dictionary, raster)
        self._threads = threads if method == CAMERA else 1
        self._is_quick = method == ZSTD and len(self._pages) > _APART
        self._kept, self._missing = self._room(0), np.ones(len(self._pages), bool)
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        return self._kept.nbytes + self._references.nbytes

    def frames(self, codes: Array, at_random: bool) -> tuple[Array, Array]:
        """An array with at least the frames of these codes, and their places in it."""
        with self._lock:
            if not self._missing.any() or not codes.size:
                return self._kept, codes
            pages = codes // self._length
            pages = np.unique(pages[self._missing[pages]])
            if not len(self._kept):
                if (
                    at_random
                    and self._is_quick
                    and pages[-1] - pages[0] > _APART * (len(pages) - 2)
                ):
                    return self._picked(codes, pages)
                self._kept = self._room(self._count)
            jobs = [(page, self._kept[self._rows(page)]) for page in pages.tolist()]
            map_all(lambda job: self._decode(*job), jobs, self._threads)
            self._missing[pages] = False
            return self._kept, codes

    def _picked(self, codes: Array, pages: Array) -> tuple[Array, Array]:
        """Just the frames of these codes, from pages that pass through one buffer."""
        wanted, places = np.unique(codes, return_inverse=True)
        frames, buffer = self._room(len(wanted)), self._room(min(self._length, self._count))
        ends = np.searchsorted(wanted, (pages + 1) * self._length).tolist()
        within = wanted % self._length
        for page, start, end in zip(pages.tolist(), [0, *ends], ends, strict=False):
            self._decode(page, buffer[: self._count - page * self._length])
            buffer.take(within[start:end], axis=0, out=frames[start:end], mode="clip")
        return frames, places.reshape(codes.shape)

    def _room(self, frames: int) -> Array:
        return np.empty((frames, self._raster.samples), self._raster.dtype)

    def _rows(self, page: int) -> slice:
        return slice(page * self._length, (page + 1) * self._length)

    def _decode(self, page: int, out: Array) -> None:
        data, references = self._pages[page], self._references
        if len(references):
            references = page_references(references, self._rows(page))
        self._decoder(data[:-CHECKSUM_BYTES], references, self._raster, out)
        verify([out], data[-CHECKSUM_BYTES:])
