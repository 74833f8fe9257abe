"""The three ways to code a family's distinct frames, each in pages, and the choice between them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import zstandard

from trajcode.codecs.checksum import checksum
from trajcode.codecs.frames.raster import Raster
from trajcode.columns import Array
from trajcode.errors import CorruptError, expect
from trajcode.packing.compressors import pack_bytes, unpack_bytes
from trajcode.parallel import map_all
from trajcode.wire import Buffer, sized, varints

ZSTD, DRAWN, CAMERA = 0, 1, 2
#: The most bits that a drawn pixel can have.
_PIXEL_BITS = 32

_FAST_PAGE_BYTES, _ZSTD_PAGE_BYTES = 1 << 17, 1 << 25
_ZSTD_LEVEL, _QUICK_ZSTD_LEVEL = 7, 3
_CAMERA_PAGE_SAMPLES, _LEAST_CAMERA_PAGE = 1 << 22, 8
# Between these shares of pixels that equal a neighbour, both predictive methods are tried.
_SURELY_CAMERA, _SURELY_DRAWN = 0.35, 0.85
_TRIAL_SAMPLES, _LEAST_TRIAL, _TRIAL_DISCOUNT = 1 << 19, 3, 0.95


class Pages(NamedTuple):
    method: int
    frames: int  # In each page but the last.
    dictionary: Buffer  # Packed. It is empty but for zstd.
    coded: list[bytes]  # Each with its checksum.

    @property
    def size(self) -> int:
        return len(self.dictionary) + sum(map(len, self.coded))

    def pack(self) -> bytes:
        head = varints(self.frames) + sized(self.dictionary)
        return b"".join([head, *map(sized, self.coded)])


def fast_pages(frames: Array, threads: int) -> Pages:
    """Small pages, with frames from all over as their dictionary."""
    length = max(_FAST_PAGE_BYTES // frames[0].nbytes, 1)
    spread = frames[len(frames) // (2 * length) :: -(-len(frames) // length)].tobytes()
    dictionary = pack_bytes(spread, _ZSTD_LEVEL)
    # On camera frames a dictionary does not pay, and high levels are slow for nothing.
    if len(frames) <= length or 2 * len(dictionary) > len(spread):
        return _zstd_pages(frames, length, _QUICK_ZSTD_LEVEL, b"", threads)
    return _zstd_pages(frames, length, _ZSTD_LEVEL, dictionary, threads)


def _zstd_pages(frames: Array, length: int, level: int, dictionary: bytes, threads: int) -> Pages:
    def encode(starts: range) -> list[bytes]:
        compressor = zstandard.ZstdCompressor(level, _zstd_dictionary(dictionary))
        pages = [frames[start : start + length] for start in starts]
        return [compressor.compress(page.data) + checksum([page]) for page in pages]

    starts = range(0, len(frames), length)
    share = -(-len(starts) // threads)
    runs = map_all(encode, [starts[k : k + share] for k in range(0, len(starts), share)], threads)
    return Pages(ZSTD, length, dictionary, [page for run in runs for page in run])


def smallest_pages(frames: Array, references: Array, raster: Raster, threads: int) -> Pages:
    """Predict the frames as drawings or as photographs, unless zstd does better."""
    method = _likelier_method(frames, references, raster)
    least = max(_CAMERA_PAGE_SAMPLES // raster.samples, _LEAST_CAMERA_PAGE)
    length = len(frames) if method == DRAWN else -(-len(frames) // max(len(frames) // least, 1))

    def encode(start: int) -> bytes:
        rows = slice(start, start + length)
        coded = _encoder(method)(frames[rows], page_references(references, rows), raster)
        return b"" if coded is None else coded + checksum([frames[rows]])

    pages = Pages(method, length, b"", map_all(encode, range(0, len(frames), length), threads))
    trial = frames[_trial_rows(frames)]
    rival = len(pack_bytes(trial.data.cast("B"), _QUICK_ZSTD_LEVEL)) * len(frames) / len(trial)
    if all(pages.coded) and pages.size < _TRIAL_DISCOUNT * rival:
        return pages
    plain = _zstd_pages(frames, -(-_ZSTD_PAGE_BYTES // raster.nbytes), _ZSTD_LEVEL, b"", threads)
    return pages if all(pages.coded) and pages.size < plain.size else plain


def page_references(references: Array, page: slice) -> Array:
    """The references within a page. One that is outside it gives way to the frame before."""
    within = references[page] - page.start
    return np.where(within >= 0, within, np.arange(len(within)) - 1)


def repeat_share(frames: Array, references: Array, raster: Raster) -> float:
    """About what share of the pixels equal the one to their left, or that of their reference."""
    numbers = np.arange(len(frames) - 1, -1, -max(len(frames) // 8, 1))
    planes = raster.planes(frames)[:, :, :: max(raster.height // 16, 1)]
    these, those = planes[numbers], planes[references[numbers]]
    still = (these == those).all(axis=1)[..., 1:] & (references[numbers] >= 0)[:, None, None]
    return float(np.mean(still | (these[..., 1:] == these[..., :-1]).all(axis=1)))


def _likelier_method(frames: Array, references: Array, raster: Raster) -> int:
    share = repeat_share(frames, references, raster)
    if raster.channels * raster.depth > _PIXEL_BITS or share < _SURELY_CAMERA:
        return CAMERA
    if share > _SURELY_DRAWN:
        return DRAWN
    rows = _trial_rows(frames)
    drawn, camera = (
        _encoder(method)(frames[rows], page_references(references, rows), raster)
        for method in (DRAWN, CAMERA)
    )
    # The model of drawn frames goes on learning after the trial.
    return DRAWN if drawn and camera and _TRIAL_DISCOUNT * len(drawn) < len(camera) else CAMERA


def _trial_rows(frames: Array) -> slice:
    length = max(_TRIAL_SAMPLES // frames.shape[1], _LEAST_TRIAL)
    start = max(len(frames) - length, 0) // 2
    return slice(start, start + length)


def _encoder(method: int) -> Callable[[Array, Array, Raster], bytes | None]:
    from trajcode.codecs.frames import camera, drawn

    return drawn.encode_page if method == DRAWN else camera.encode_page


def page_decoder(
    method: int, dictionary: Buffer, raster: Raster
) -> Callable[[Buffer, Array, Raster, Array], None]:
    """What fills a page's frames, given its bytes and references. zstd's is for one thread."""
    if method != ZSTD:
        from trajcode.codecs.frames import camera, drawn

        fits = method == CAMERA or raster.channels * raster.depth <= _PIXEL_BITS
        expect(fits, "its drawn frames have too many bits in a pixel")
        return drawn.decode_page if method == DRAWN else camera.decode_page
    decompressor = zstandard.ZstdDecompressor(_zstd_dictionary(dictionary))

    def decode(data: Buffer, _references: Array, _raster: Raster, out: Array) -> None:
        try:
            size = decompressor.stream_reader(data).readinto(out.data.cast("B"))
        except zstandard.ZstdError:
            raise CorruptError("the data is damaged: a page of frames does not unpack") from None
        expect(size == out.nbytes, "a page of frames is cut short")

    return decode


def _zstd_dictionary(packed: Buffer) -> zstandard.ZstdCompressionDict | None:
    content, raw = unpack_bytes(packed), zstandard.DICT_TYPE_RAWCONTENT
    return zstandard.ZstdCompressionDict(content, raw) if content else None
