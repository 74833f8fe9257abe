"""Bytes and arrays packed by general compressors, with no search and no kernels."""

import contextlib
import math
import threading
from typing import Any

import numpy as np
import pcodec
import zstandard

from trajcode.columns import MAX_BLOCK_BYTES, Array
from trajcode.errors import CorruptError
from trajcode.wire import Buffer, Cursor

# The tag 4 is the learned codec's, for text that it models.
_STORED, _ZSTD, _CONSTANT, _PCODEC = b"\0", b"\1", b"\2", b"\3"
# Both libraries open with four fixed bytes, which the tag makes needless.
_ZSTD_MAGIC = zstandard.FRAME_HEADER
_PCODEC_MAGIC = b"pco!"
# Below this many bytes, either library's framing outweighs what it can save.
_TOO_SHORT = 24
_SAMPLE_BYTES = 1 << 15
_KEPT_WINDOW = 1 << 20

_this_thread = threading.local()


def pack_bytes(data: Buffer, level: int | None = None) -> bytes:
    """Store or compress a byte string. Short ones can afford a higher level."""
    size = len(data)
    if size < _TOO_SHORT:
        return _STORED + data if size else b""
    if level is None:
        level = 19 if size <= 1 << 16 else 12 if size <= 1 << 20 else 3
    compressors = vars(_this_thread).setdefault("compressors", {})
    if level not in compressors:
        compressors[level] = zstandard.ZstdCompressor(level)
    frame = memoryview(compressors[level].compress(data))[len(_ZSTD_MAGIC) :]
    return _ZSTD + frame if len(frame) < size else _STORED + data


def unpack_bytes(data: Buffer, limit: int = MAX_BLOCK_BYTES) -> bytes:
    """Undo `pack_bytes`, refusing a result longer than `limit`."""
    return _unpack_buffer(data, limit).tobytes()


def _unpack_buffer(data: Buffer, limit: int) -> Array:
    tag, body = bytes(data[:1]), memoryview(data)[1:]
    if tag in (b"", _STORED) and len(body) <= limit:
        return np.array(body, np.uint8)
    if tag == _ZSTD:
        frame = _ZSTD_MAGIC + body
        with contextlib.suppress(zstandard.ZstdError):
            size = zstandard.frame_content_size(frame)
            if 0 < size <= limit:
                out = np.empty(size, np.uint8)
                if _decompressor(size).stream_reader(frame).readinto(out.data) == size:
                    return out
    raise CorruptError("the data is damaged: a byte string does not unpack")


def _decompressor(size: int) -> zstandard.ZstdDecompressor:
    """Making one takes as long as a short frame does. One that is kept also keeps its window."""
    if size > _KEPT_WINDOW:
        return zstandard.ZstdDecompressor()
    if not hasattr(_this_thread, "decompressor"):
        _this_thread.decompressor = zstandard.ZstdDecompressor()
    kept: zstandard.ZstdDecompressor = _this_thread.decompressor
    return kept


def pack_array(array: Array) -> bytes:
    """Pack an array of fixed-size items, whose dtype and shape the decoder will be told."""
    if array.size == 0:
        return b""
    flat = np.ascontiguousarray(
        array.view(opaque(array.dtype)) if array.dtype.names else array
    ).reshape(-1)
    if flat.nbytes == 0:
        return b""
    data = flat.view(np.uint8)
    width = flat.itemsize
    if _is_constant(data, width):
        return _CONSTANT + data[:width].tobytes().rstrip(b"\0")
    number = _number_type(flat.dtype)
    if number is None or len(data) < _TOO_SHORT:
        packed = pack_bytes(data.data, 3 if len(data) > 1 << 18 else None)
        if array.ndim > 2 and len(data) > max(1 << 18, 8 * len(packed)):
            # On drawn frames, unlike photographs, the high levels are quick and gain severalfold.
            return min(packed, pack_bytes(data.data, 19 if len(data) <= 1 << 22 else 12), key=len)
        return packed
    numbers = np.require(flat.view(number.newbyteorder(flat.dtype.byteorder)), number, "A")
    packed = _PCODEC + pcodec.standalone.simple_compress(numbers, pcodec.ChunkConfig())[4:]
    # zstd wins only where runs of values repeat, which its fastest level shows on a sample.
    sample = data[:_SAMPLE_BYTES].data
    if len(pack_bytes(sample, 1)) * len(data) > 1.1 * len(packed) * len(sample):
        return packed
    return min(packed, pack_bytes(data.data), key=len)


def unpack_array(data: Buffer, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """Undo `pack_array`."""
    count = math.prod(shape)
    size = count * dtype.itemsize
    if size > MAX_BLOCK_BYTES:
        raise CorruptError("the data is damaged: an array is larger than a block")
    if size == 0:
        Cursor(data).finish()
        return np.ndarray(shape, dtype)
    tag, body = bytes(data[:1]), memoryview(data)[1:]
    number = _number_type(dtype)
    if tag == _CONSTANT and len(body) <= dtype.itemsize:
        item = bytes(body).ljust(dtype.itemsize, b"\0")
        return np.frombuffer(bytearray(item) * count, dtype).reshape(shape)
    if tag == _PCODEC and number is not None:
        numbers = _unpack_numbers(body, np.empty(count, number))
        ordered = numbers.astype(number.newbyteorder(dtype.byteorder), copy=False)
        return ordered.view(dtype).reshape(shape)
    raw = _unpack_buffer(data, size)
    if len(raw) != size:
        raise CorruptError("the data is damaged: an array is cut short")
    return raw.view(dtype).reshape(shape)


def opaque(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A dtype to copy items as. NumPy copies records field by field, and loses their padding."""
    return np.dtype(f"V{dtype.itemsize}") if dtype.names and not dtype.hasobject else dtype


def _is_constant(data: Array, width: int) -> bool:
    if data[:width].tobytes() != data[-width:].tobytes():
        return False
    head = data[: 64 * width]
    return all(np.array_equal(part[width:], part[:-width]) for part in (head, data))


def _number_type(dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    """The type as which pcodec takes this dtype's items, if it does."""
    if dtype.kind not in "iufmM" or dtype.itemsize not in (2, 4, 8):
        return None
    return np.dtype(f"{'i' if dtype.kind in 'mM' else dtype.kind}{dtype.itemsize}")


def _unpack_numbers(body: Buffer, out: Array) -> Array:
    try:
        progress = pcodec.standalone.simple_decompress_into(_PCODEC_MAGIC + body, out)
        if progress.finished and progress.n_processed == len(out):
            return out
    except BaseException as error:  # A Rust panic is no Exception.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
    raise CorruptError("the data is damaged: numbers do not unpack")
