"""Arrow arrays that are not columns, as the bytes of a piece's layout.

Lists of numbers are taken apart and packed as numbers, since logs with one episode a row are made
of little else.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajcode import wire
from trajcode.columns import Array
from trajcode.formats.arrow.arrays import deserialise, serialise
from trajcode.formats.arrow.plan import is_list_type, is_number_type
from trajcode.packing.number_layouts import pack_rows, unpack_rows

_LENGTH = np.dtype("<i8")


def pack_arrays(arrays: dict[str, pa.Array]) -> bytes:
    parts: list[bytes] = []
    for name, array in arrays.items():
        numbers = _pack_lists(array)
        rest = pa.nulls(0, array.type) if numbers else array
        parts += wire.text(name), wire.sized(serialise(rest)), wire.sized(numbers)
    return b"".join(parts)


def unpack_arrays(layout: bytes) -> dict[str, pa.Array]:
    cursor, arrays = wire.Cursor(layout), {}
    while cursor.remaining:
        name, array, numbers = cursor.text(), deserialise(cursor.sized()), cursor.sized()
        arrays[name] = _unpack_lists(array.type, wire.Cursor(numbers)) if numbers else array
    return arrays


def _pack_lists(array: pa.Array) -> bytes:
    """The lengths at each depth and then the numbers; or nothing, if it is not all numbers."""
    rows, levels = len(array), []
    while is_list_type(array.type) and not array.null_count:
        levels.append(pc.list_value_length(array).to_numpy().astype(_LENGTH))
        array = array.flatten()
    if not levels or array.null_count or not is_number_type(array.type):
        return b""
    numbers = array.to_numpy(zero_copy_only=False).reshape(_shape(levels[-1]))
    return wire.varint(rows) + b"".join(wire.sized(pack_rows(part)) for part in (*levels, numbers))


def _shape(lengths: Array) -> tuple[int, ...]:
    """Innermost lists of one length are rows of features."""
    if len(lengths) > 1 and lengths.min() == lengths.max():
        return len(lengths), int(lengths[0])
    return (int(lengths.sum()),)


def _unpack_lists(kind: pa.DataType, cursor: wire.Cursor) -> pa.Array:
    count, levels = cursor.varint(), []
    while is_list_type(kind):
        lengths = unpack_rows(cursor.sized(), _LENGTH, (count,))
        levels.append((kind, lengths))
        kind, count = kind.value_type, int(lengths.sum())
    numbers = unpack_rows(cursor.sized(), np.dtype(kind.to_pandas_dtype()), _shape(levels[-1][1]))
    array = pa.array(numbers.ravel(), kind)
    for kind, lengths in reversed(levels):
        array = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), array)
        array.validate(full=True)
        array = array.cast(kind)
    return array
