"""Checksums of decoded values, by which a decoder that drifts gives an error and no other data."""

from collections.abc import Iterable

import numpy as np
import xxhash

from trajcode.columns import Array, Categorical, Column
from trajcode.errors import CorruptError
from trajcode.wire import Buffer

CHECKSUM_BYTES = 4


def checksum(columns: Iterable[Column]) -> bytes:
    """The low bytes of the XXH3-64 of the columns' values, one column after another."""
    state = xxhash.xxh3_64()
    for column in columns:
        if isinstance(column, Categorical) or column.dtype.hasobject:
            state.update(cell_hashes(column).data)
        elif column.nbytes:
            items = column.view(f"V{column.itemsize}")  # A record's padding counts too.
            state.update(np.ascontiguousarray(items).reshape(-1).view(np.uint8).data)
    return state.intdigest().to_bytes(8, "little")[:CHECKSUM_BYTES]


def verify(columns: Iterable[Column], expected: Buffer) -> None:
    if checksum(columns) != expected:
        raise CorruptError(
            "the decoded values do not match their checksum: the data is damaged, or this process "
            "rounds differently, as when a library makes it flush denormal numbers to zero"
        )


def cell_hashes(column: Column) -> Array:
    """A number for each cell of text or bytes, which does not depend on how the column is held."""
    if isinstance(column, Categorical):
        return cell_hashes(column.values)[column.codes]
    cells = column.reshape(-1).tolist()
    try:
        return np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, cells)), "<u8", len(cells))
    except (TypeError, UnicodeError):
        return np.fromiter(map(_hash, cells), "<u8", len(cells))


def _hash(cell: object) -> int:
    if isinstance(cell, str):
        return xxhash.xxh3_64_intdigest(cell.encode("utf-8", "surrogatepass"))
    return xxhash.xxh3_64_intdigest(cell, seed=1) if isinstance(cell, bytes) else 0
