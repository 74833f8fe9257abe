"""Packing arrays of any type, among them text and bytes of any length."""

import contextlib
import math
from typing import Any

import numpy as np

from trajcode.columns import MAX_BLOCK_BYTES, Array
from trajcode.errors import CorruptError, InputError, LimitError, expect
from trajcode.packing.compressors import pack_bytes, unpack_bytes
from trajcode.packing.number_layouts import pack_rows, unpack_rows
from trajcode.wire import Buffer, Cursor, sized

#: The bytes of text that may be modelled where nothing else is said.
USUAL_ALLOWANCE = 1 << 18
# The tag of modelled text, which no packed byte string begins with.
_TEXT = b"\4"
# UTF-8 never uses these three bytes.
_BYTES, _MISSING, _SEPARATOR = b"\xfd", b"\xfe", b"\xff"
_SAMPLE_BYTES = 1 << 15
# Text of these lengths may be modelled, which saves a fifth over zstd but takes 0.4 s a megabyte.
_MODELLED_TEXT = range(256, (1 << 20) + 1)


def pack_values(rows: Array, allowance: int = USUAL_ALLOWANCE) -> bytes:
    """As `pack_rows`, for text too, which is modelled if it has at most `allowance` bytes."""
    return _pack_strings(rows, allowance) if rows.dtype.hasobject and rows.size else pack_rows(rows)


def unpack_values(data: Buffer, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """Undo `pack_values`."""
    count = math.prod(shape)
    if not dtype.hasobject or not count:
        return unpack_rows(data, dtype, shape)
    expect(count * dtype.itemsize <= MAX_BLOCK_BYTES, "an array is larger than a block")
    return _unpack_strings(Cursor(data), dtype, count).reshape(shape)


def _pack_strings(array: Array, allowance: int) -> bytes:
    """The items joined by a separator. A bytes object leaves its length there, and goes apart."""
    if array.dtype.kind not in "OT":
        raise InputError("its records hold objects")
    text, blobs = _join_strings(array)
    if len(text) + len(blobs) >= MAX_BLOCK_BYTES:
        raise LimitError(f"its text is longer than the limit of {MAX_BLOCK_BYTES:,} bytes a block")
    return sized(pack_bytes(blobs)) + _pack_text(text, allowance)


def _join_strings(array: Array) -> tuple[bytes, bytes]:
    items = array.reshape(-1).tolist()
    # Ordinary text is encoded in one call, which is several times faster.
    with contextlib.suppress(TypeError):
        text = "\0".join(items).encode("utf-8", "surrogatepass")
        if text.count(0) < len(items):
            return text.replace(b"\0", _SEPARATOR), b""
    parts, blobs = [], []
    for item in items:
        if isinstance(item, str):
            parts.append(item.encode("utf-8", "surrogatepass"))
        elif isinstance(item, bytes):
            parts.append(b"%b%d" % (_BYTES, len(item)))
            blobs.append(item)
        elif item is None or array.dtype.kind == "T":
            parts.append(_MISSING)
        else:
            raise InputError(f"objects must be str, bytes or None, not {type(item).__name__}")
    return _SEPARATOR.join(parts), b"".join(blobs)


def _pack_text(data: bytes, allowance: int) -> bytes:
    if len(data) > 4 * allowance:
        # Random ids are smallest at the lowest level, which looks for no short matches.
        sample = data[:_SAMPLE_BYTES]
        return pack_bytes(data, min((1, 3), key=lambda level: len(pack_bytes(sample, level))))
    packed = pack_bytes(data, 12 if len(data) > allowance else None)
    if len(data) > allowance or len(data) not in _MODELLED_TEXT:
        return packed
    from trajcode.codecs.learned.text_model import pack_text

    modelled = pack_text(data)
    return min(packed, _TEXT + modelled, key=len) if modelled else packed


def _unpack_strings(cursor: Cursor, dtype: np.dtype[Any], count: int) -> Array:
    blobs = Cursor(unpack_bytes(cursor.sized()))
    text = _unpack_text(cursor.rest(), MAX_BLOCK_BYTES - blobs.remaining)
    if text.count(_SEPARATOR) != count - 1 or dtype.kind not in "OT":
        raise CorruptError("the data is damaged: a column of text has the wrong length")
    missing = getattr(dtype, "na_object", None)
    try:
        if not any(mark in text for mark in (b"\0", _MISSING, _BYTES)):
            return _split_words(text.replace(_SEPARATOR, b"\0") + b"\0", dtype, count)
        items = [
            missing
            if part == _MISSING
            else bytes(blobs.take(abs(int(part[1:]))))
            if part.startswith(_BYTES)
            else part.decode("utf-8", "surrogatepass")
            for part in text.split(_SEPARATOR)
        ]
        return np.array(items, dtype)
    except (ValueError, TypeError):
        raise CorruptError("the data is damaged: text is not UTF-8") from None


def _split_words(text: bytes, dtype: np.dtype[Any], count: int) -> Array:
    """Words that each end in a NUL. Equally long ones, such as ids, need no Python strings."""
    width = len(text) // count
    if dtype.kind == "T" and text[width - 1 :: width] == bytes(count) and text.isascii():
        return np.frombuffer(text, f"S{width}").astype(dtype)
    return np.array(text.decode("utf-8", "surrogatepass").split("\0")[:-1], dtype)


def _unpack_text(data: memoryview, limit: int) -> bytes:
    if data[:1] != _TEXT:
        return unpack_bytes(data, limit)
    from trajcode.codecs.learned.text_model import unpack_text

    return unpack_text(Cursor(data[1:]), min(limit, _MODELLED_TEXT[-1])).tobytes()
