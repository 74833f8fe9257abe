"""Arrays of numbers that no context explains, in the layout that packs them best."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trajcode.columns import MAX_BLOCK_BYTES, Array
from trajcode.errors import CorruptError
from trajcode.packing.compressors import pack_array, unpack_array
from trajcode.wire import Buffer, Cursor, sized, varint

_WHOLE, _FEATURES, _DIGITS = 0, 1, 2
_MIN_ROWS = 64
_MAX_FEATURES = 4096
_HEAD_CELLS = 1 << 14
_FEATURE_FRAMING = 32

_MAX_DIGITS = 15
# These powers of ten are exact, so that scaling by one rounds only once.
_MAX_POWER = 22
_POWERS = np.array([10**power for power in range(_MAX_POWER + 1)], np.float64)
_TIMES = np.concatenate([np.ones(_MAX_POWER), _POWERS])
_OVER = _TIMES[::-1].copy()
_NO_DECIMAL = 1


def pack_rows(rows: Array) -> bytes:
    """Pack an array whose dtype and shape the decoder will be told."""
    if not _has_layouts(rows.dtype, rows.shape):
        return pack_array(rows)
    table = rows.reshape(len(rows), -1)
    features = table.shape[1]
    head = table[: max(_MIN_ROWS, _HEAD_CELLS // features)]
    # Each feature's framing weighs far less in the whole than in the head.
    framing = _FEATURE_FRAMING * features * (1 - len(head) / len(table))
    layouts: dict[Callable[[Array], bytes], float] = {_pack_whole: 0}
    if features > 1:
        layouts[_pack_features] = framing
    if digits := _significant_digits(table):
        layouts[functools.partial(_pack_digits, digits)] = framing
    if len(head) == len(table) or len(layouts) == 1:
        return min((pack(table) for pack in layouts), key=len)
    return min(layouts, key=lambda pack: len(pack(head)) - layouts[pack])(table)


def unpack_rows(data: Buffer, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """Undo `pack_rows`."""
    if not _has_layouts(dtype, shape):
        return unpack_array(data, dtype, shape)
    cursor = Cursor(data)
    layout = cursor.varint(_DIGITS if _is_double(dtype) else _FEATURES, "a layout")
    if layout == _WHOLE:
        return unpack_array(cursor.rest(), dtype, shape)
    if math.prod(shape) * dtype.itemsize > MAX_BLOCK_BYTES:
        raise CorruptError("the data is damaged: an array is larger than a block")
    if layout == _DIGITS:
        return _unpack_digits(cursor, dtype, shape)
    features = [unpack_array(cursor.sized(), dtype, shape[:1]) for _ in range(math.prod(shape[1:]))]
    cursor.finish()
    return np.ascontiguousarray(np.array(features, dtype).T).reshape(shape)


def _has_layouts(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bool:
    wide_numbers = dtype.kind in "iufmM" and dtype.itemsize in (2, 4, 8)
    return wide_numbers and shape[0] >= _MIN_ROWS and 0 < math.prod(shape[1:]) <= _MAX_FEATURES


def _is_double(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" and dtype.itemsize == 8


def _pack_whole(table: Array) -> bytes:
    return varint(_WHOLE) + pack_array(table)


def _pack_features(table: Array) -> bytes:
    return varint(_FEATURES) + b"".join(sized(pack_array(feature)) for feature in table.T)


def _significant_digits(table: Array) -> int:
    """The digits to which most of these numbers were once printed, or 0."""
    if not _is_double(table.dtype):
        return 0
    sample = table[:: len(table) // 32, :4].astype(np.float64).reshape(-1)
    if sample.min() == sample.max():
        return 0
    digits = np.arange(1, _MAX_DIGITS + 1)[:, None]
    failures = (_to_decimals(sample, digits) == _NO_DECIMAL).sum(axis=1)
    return int(failures.argmin()) + 1 if failures.min() < len(sample) / 4 else 0


def _to_decimals(values: Array, digits: Any) -> Array:
    """Number the decimals with so many significant digits in order, 0 being zero."""
    least = 10 ** (digits - 1)
    with np.errstate(all="ignore"):
        sizes = np.abs(values)
        decades = np.floor(np.log10(sizes)).astype(np.int64) - digits + 1 + _MAX_POWER
        decades = np.clip(decades, 0, 2 * _MAX_POWER)
        leading = np.rint(sizes * _OVER[decades] / _TIMES[decades]).astype(np.int64)
        codes = (decades * 9 * least + leading - least + 2) * np.sign(values).astype(np.int64)
        exact = _from_decimals(codes, digits).view(np.int64) == values.view(np.int64)
    return np.where(exact, codes, _NO_DECIMAL)


def _from_decimals(codes: Array, digits: Any) -> Array:
    least = 10 ** (digits - 1)
    decades, rest = np.divmod(np.abs(codes) - 2, 9 * least)
    sizes = (rest + least) * _TIMES.take(decades, mode="clip") / _OVER.take(decades, mode="clip")
    return sizes * np.sign(codes)


def _pack_digits(digits: int, table: Array) -> bytes:
    codes = _to_decimals(table.astype(np.float64, copy=False), digits)
    others = pack_array(table[codes == _NO_DECIMAL])
    return (
        varint(_DIGITS)
        + varint(digits)
        + sized(others)
        + pack_rows(codes.astype("<i8", copy=False))
    )


def _unpack_digits(cursor: Cursor, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    digits, others = max(cursor.varint(_MAX_DIGITS, "a number of digits"), 1), cursor.sized()
    codes = unpack_rows(cursor.rest(), np.dtype("<i8"), shape)
    values, odd = _from_decimals(codes, digits).astype(dtype, copy=False), codes == _NO_DECIMAL
    values[odd] = unpack_array(others, dtype, (int(np.count_nonzero(odd)),))
    return values
