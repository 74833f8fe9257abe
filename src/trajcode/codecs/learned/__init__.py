"""The codec of any columns: it learns contexts for whole numbers, and packs whatever is left."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from trajcode.codecs.checksum import cell_hashes
from trajcode.codecs.learned.size_estimate import estimate_bytes, sample_columns, sample_rows
from trajcode.codecs.opened import AS_NUMBERS
from trajcode.codecs.seam import Offer, Request, Rows, Stored
from trajcode.columns import Categorical, Column, Columns, ColumnSpec, Steps
from trajcode.container.schema import Schema
from trajcode.roles import STEP_ROLES
from trajcode.wire import Buffer, Cursor, sized

_GLANCE_ROWS = 256


def offer(request: Request) -> Offer:
    """It takes every free column, with the roles that other codecs have taken as contexts."""
    names = tuple(request.free)
    roles = {name: role for role, name in request.roles.items() if role in STEP_ROLES}
    reads = tuple(
        name
        for name in request.readable
        if name in roles and name not in names and _is_context(name, request.piece[name])
    )

    block_rows = request.blocks()[0].stop

    def code(rows: Rows, threads: int, names: Sequence[str] = names) -> bytes:
        from trajcode.codecs.learned.sections import encode_columns

        given = {name: _context(column) for name, column in request.columns(reads, rows).items()}
        columns = request.columns(names, rows)
        *others, last = encode_columns(columns, request.roles, given, threads, block_rows)
        return b"".join([*map(sized, others), last])

    # A piece that was its own sample is not coded again.
    coded: dict[tuple[int, int], bytes] = {}

    def encode(rows: slice, threads: int) -> bytes:
        if (rows.start, rows.stop) not in coded:
            coded[rows.start, rows.stop] = code(rows, threads)
        return coded[rows.start, rows.stop]

    @functools.cache
    def bits() -> float:
        threads, some = request.settings.threads, sample_columns(names)
        count = sample_rows(request.rows, row_bytes(some))
        if count == request.rows and len(some) == len(names):
            return 8 * sum(len(encode(rows, threads)) for rows in request.blocks())
        size = estimate_bytes(request, count, lambda rows: len(code(rows, threads, some)))
        return 8 * size * row_bytes(names) / row_bytes(some)

    def row_bytes(names: Sequence[str]) -> int:
        return max(sum(ColumnSpec.of(name, request.piece[name]).row_bytes for name in names), 1)

    return Offer("learned", names, encode, bits, reads)


def decode(stored: Stored, out: Steps) -> Columns:
    from trajcode.codecs.learned.sections import decode_columns

    if stored.codec == "learned":
        given = {name: _context(column) for name, column in stored.given().items()}
    else:
        walked = {column.role: column.spec.name for column in stored.reads}
        names = [AS_NUMBERS + walked[role] for role in STEP_ROLES if role in walked]
        given = stored.read(slice(0, stored.rows), names)
    specs = [column.spec for column in stored.schema]
    sections = _sections(stored.payload, len(specs))
    return decode_columns(sections, specs, stored.rows, given, stored.threads)


def column_bytes(payload: Buffer, schema: Schema) -> dict[str, int]:
    sections = _sections(payload, len(schema))
    return {c.spec.name: len(section) for c, section in zip(schema, sections, strict=True)}


def _sections(payload: Buffer, count: int) -> list[Buffer]:
    cursor = Cursor(payload)
    return [*(cursor.sized() for _ in range(count - 1)), cursor.rest()]


def _is_context(name: str, column: Column) -> bool:
    """A measurement that seldom recurs tells nothing as a context, and costs a reader time."""
    spec = ColumnSpec.of(name, column)
    if math.prod(spec.shape) != 1 or spec.dtype.kind not in "biufUST":
        return False
    if isinstance(column, Categorical) or spec.dtype.kind != "f":
        return True
    some = column[:: len(column) // _GLANCE_ROWS + 1]
    return 2 * len(np.unique(some)) <= len(some)


def _context(column: Column) -> Column:
    """Text is read as hashes, since its codes may differ between an encoder and a decoder."""
    if isinstance(column, Categorical) or column.dtype.kind in "UST":
        return cell_hashes(column).astype(np.int32)
    return column
