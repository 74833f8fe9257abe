"""Coding what is not one row a step: other arrays, attributes and opaque files."""

from collections.abc import Iterator

import numpy as np

from trajcode.archive.route import choose_route
from trajcode.codecs.opened import OpenColumns
from trajcode.codecs.seam import Request, Settings
from trajcode.columns import BLOCK_BYTES, MAX_BLOCK_STEPS, Array, expand, rows_per_block
from trajcode.container import parts as kinds
from trajcode.container.block import check_rows
from trajcode.container.groups import Group, pack_groups, unpack_groups
from trajcode.container.parts import Part
from trajcode.container.schema import pack_schema, schema_of, unpack_schema
from trajcode.errors import CorruptError, expect
from trajcode.formats.contents import Member
from trajcode.packing.compressors import pack_bytes, unpack_bytes
from trajcode.wire import Cursor, sized, varint

_FORMAT_1_LEARNED = 0


def member_parts(member: Member, threads: int) -> Iterator[Part]:
    value = member.value
    if isinstance(value, bytes):
        kind, size = kinds.BYTES, BLOCK_BYTES
    else:
        kind, value = kinds.ARRAY if value.ndim else kinds.SCALAR, np.atleast_1d(value)
        size = rows_per_block({"": value})
    starts = range(0, max(len(value), 1), size)
    for number, start in enumerate(starts):
        part = value[start : start + size]
        content = pack_bytes(part) if isinstance(part, bytes) else _encode_array(part, threads)
        yield Part(member.name, number, len(starts), kind, content)


def _encode_array(array: Array, threads: int) -> bytes:
    schema = schema_of({"": array}, {})
    check_rows(schema, len(array))
    route = choose_route(Request({"": array}, {}, Settings(threads=threads), choose_route))
    groups = route.encode(slice(0, len(array)), threads)
    return sized(pack_schema(schema)) + varint(len(array)) + pack_groups(groups)


def join_parts(parts: list[Part], threads: int) -> Array | bytes:
    """The member that these are all the parts of."""
    if parts[0].kind == kinds.BYTES:
        return b"".join(unpack_bytes(part.content, BLOCK_BYTES) for part in parts)
    arrays = [_decode_array(part, threads) for part in parts]
    scalar = parts[0].kind in (kinds.SCALAR, kinds.FORMAT_1_SCALAR)
    alike = len({(array.dtype, array.shape[1:]) for array in arrays}) == 1
    if not alike or (scalar and [array.shape for array in arrays] != [(1,)]):
        raise CorruptError(f"the data is damaged: the parts of {parts[0].name!r} do not fit")
    whole = np.concatenate(arrays, dtype=arrays[0].dtype) if len(arrays) > 1 else arrays[0]
    return whole.reshape(()) if scalar else whole


def _decode_array(part: Part, threads: int) -> Array:
    cursor = Cursor(part.content)
    schema, rows = unpack_schema(bytes(cursor.sized())), cursor.varint(MAX_BLOCK_STEPS, "a length")
    expect(len(schema) == 1, "a member is not one array")
    check_rows(schema, rows)
    if part.kind in (kinds.ARRAY, kinds.SCALAR):
        groups = unpack_groups(cursor, 1)
    else:
        groups = [Group(_FORMAT_1_LEARNED, (0,), (), cursor.rest())]
    [column] = OpenColumns(schema, groups, rows, None, threads).read().values()
    return expand(column)
