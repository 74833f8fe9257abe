"""The parts of a group's payload, and their order."""

import functools
from typing import NamedTuple

import numpy as np

from trajcode.codecs.checksum import CHECKSUM_BYTES
from trajcode.codecs.vectors.constants import (
    CONTEXTS,
    MAX_PAGE_ROWS,
    MAX_PARAMETER_BYTES,
    MAX_TABLES,
    PACKED,
    STATE_BITS,
    SYMBOLS,
)
from trajcode.codecs.vectors.features import Feature, pack_feature, unpack_features
from trajcode.codecs.vectors.row_layout import RowLayout
from trajcode.codecs.vectors.symbol_tables import table_count
from trajcode.columns import Array
from trajcode.errors import expect
from trajcode.packing.compressors import pack_array, pack_bytes, unpack_array, unpack_bytes
from trajcode.wire import Buffer, Cursor, sized, varint, varints

_COUNTS = np.dtype("<u4")
_LEVEL = 9


class VectorPayload(NamedTuple):
    page_rows: int
    page_bits: Array
    page_bytes: Buffer
    checksums: Buffer
    features: list[Feature]
    #: For each coded feature, the contexts that have a table of their own.
    masks: list[int]
    roots: Array
    restarts: Array
    #: The values of each packed feature.
    packed: list[Buffer]


def pack_payload(parts: VectorPayload, layout: RowLayout, value_bytes: dict[str, float]) -> bytes:
    """A column's share is the bytes of its values, and its part of the parameters and tables."""
    each = [pack_feature(feature, layout) for feature in parts.features]
    described = pack_bytes(b"".join([varint(len(each)), *each]), _LEVEL)
    tables = pack_bytes(varints(*parts.masks) + parts.roots.tobytes(), _LEVEL)
    shares, rate = dict(value_bytes), (len(described) + len(tables)) / sum(map(len, each))
    for feature, description in zip(parts.features, each, strict=True):
        if feature.column in shares:
            shares[feature.column] += len(description) * rate
    gaps = np.diff(parts.restarts, prepend=0).astype(_COUNTS)
    return b"".join(
        [
            varints(*map(int, shares.values()), parts.page_rows),
            sized(pack_array(parts.page_bits.astype(_COUNTS))),
            parts.page_bytes,
            parts.checksums,
            sized(described),
            sized(tables),
            varint(len(gaps)),
            sized(pack_array(gaps)),
            *map(sized, parts.packed),
        ]
    )


@functools.lru_cache(maxsize=1)
def _features(packed: bytes, layout: RowLayout) -> list[Feature]:
    """Blocks that were fitted together have the same features, which are slow to read."""
    cursor = Cursor(unpack_bytes(packed, MAX_PARAMETER_BYTES))
    features = unpack_features(cursor, layout)
    cursor.finish()
    return features


def unpack_payload(payload: Buffer, layout: RowLayout, rows: int) -> VectorPayload:
    """Its `page_bytes` run on to the payload's end, since the kernel reads whole words."""
    cursor = Cursor(payload)
    for _ in layout.own:
        cursor.varint()
    page_rows = cursor.varint(MAX_PAGE_ROWS, "the length of a page")
    expect(0 < page_rows <= rows, "a page's length does not fit the block")
    pages = -(-rows // page_rows)
    page_bits = unpack_array(cursor.sized(), _COUNTS, (pages,)).astype(np.int64)
    expect(page_bits.min() >= STATE_BITS, "a page is cut short")
    page_bytes = cursor.data[cursor.position :]
    cursor.take(int(((page_bits + 7) >> 3).sum()))
    checksums = cursor.take(pages * CHECKSUM_BYTES)

    features = _features(bytes(cursor.sized()), layout)
    tables = Cursor(unpack_bytes(cursor.sized(), MAX_PARAMETER_BYTES))
    masks = [tables.varint((1 << CONTEXTS) - 1, "a mask") for f in features if f.coded]
    expect(table_count(masks) <= MAX_TABLES, "there are too many tables")
    roots = np.frombuffer(tables.take(table_count(masks) * SYMBOLS), np.uint8)
    tables.finish()

    count = cursor.varint(rows, "a number of restarts")
    restarts = unpack_array(cursor.sized(), _COUNTS, (count,)).cumsum(dtype=np.int64)
    expect(not count or restarts[-1] < rows, "a restart lies past the block")
    packed: list[Buffer] = [cursor.sized() for f in features if f.grid.kind == PACKED]
    cursor.finish()
    roots = roots.reshape(-1, SYMBOLS)
    return VectorPayload(
        page_rows, page_bits, page_bytes, checksums, features, masks, roots, restarts, packed
    )
