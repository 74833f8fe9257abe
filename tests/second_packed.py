"""A slow decoder of the packed codec, written from docs/format-packed.md.

It shares nothing with the package.
"""

import math

import numpy as np
import xxhash
import zstandard
from second_walk import Fields


def decode_group(payload, specs, rows):
    """The columns by name. Each of the `specs` has a name, dtype, shape and categorical."""
    fields = Fields(payload)
    return {spec.name: column(Fields(fields.sized()), spec, rows) for spec in specs}


def column(fields, spec, rows):
    if not spec.categorical:
        return array(fields, spec.dtype, (rows, *spec.shape))
    count = fields.varint()
    values = array(Fields(fields.sized()), spec.dtype, (count,))
    return values[paged(fields, np.dtype("<i4"), (rows,))]


def array(fields, dtype, shape):
    if dtype.kind not in "OT":
        return paged(fields, dtype, shape)
    count, size = math.prod(shape), fields.varint()
    kinds = paged(Fields(fields.sized()), np.dtype("u1"), (count,)).tolist()
    ends = paged(Fields(fields.sized()), np.dtype("<u4"), (count,)).tolist()
    text = paged(fields, np.dtype("u1"), (size,)).tobytes()
    meanings = {0: lambda cell: cell.decode("utf-8", "surrogatepass"), 1: bytes, 2: lambda _: None}
    cells = [meanings[k](text[a:b]) for k, a, b in zip(kinds, [0, *ends], ends, strict=False)]
    return np.array(cells, dtype).reshape(shape)


def paged(fields, dtype, shape):
    rows, width = shape[0], dtype.itemsize * math.prod(shape[1:])
    if rows * width == 0:
        return np.zeros(shape, dtype)
    order, length = fields.varints(2)
    ends = [int.from_bytes(fields.take(4), "little") for _ in range((rows - 1) // length)]
    data, values = fields.data[fields.at :], b""
    for start, end in zip([0, *ends], [*ends, len(data)], strict=True):
        page = in_row_order(unpacked(data[start : end - 4]), order, width)
        assert xxhash.xxh3_64_intdigest(page) % 2**32 == int.from_bytes(
            data[end - 4 : end], "little"
        )
        values += page
    return np.frombuffer(values, dtype).reshape(shape)


def unpacked(data):
    assert data[0] in (0, 1)
    return zstandard.decompress(b"\x28\xb5\x2f\xfd" + data[1:]) if data[0] else data[1:]


def in_row_order(data, order, width):
    if order == 0:
        return data
    rows, page = len(data) // width, bytearray()
    for row in range(rows):
        for place in range(width):
            before = page[-width] if order == 2 and row else 0
            page.append((data[place * rows + row] + before) % 256)
    return bytes(page)
