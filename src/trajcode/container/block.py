"""The framing of a block: everything but the meaning of its coded bytes."""

from typing import NamedTuple

from trajcode.columns import MAX_BLOCK_BYTES
from trajcode.container.groups import Group, pack_groups, unpack_groups
from trajcode.container.ids import FINGERPRINT_BYTES, FORMAT_IDS, ORIGIN_IDS, named
from trajcode.container.index import Extent
from trajcode.container.schema import Schema, pack_schema, unpack_schema
from trajcode.errors import CorruptError, LimitError, expect
from trajcode.roles import STEP_ROLES
from trajcode.wire import Buffer, Cursor, sized, varint, varints

# A block's kind is _GROUPED with any of the three flags. In format 1 it is a codec's id.
_GROUPED, _HAS_MODEL, _HAS_MISMATCHES, _HAS_LAYOUT = 8, 1, 2, 4
_FORMAT_1_LEARNED, _FORMAT_1_WALKS = 0, (1, 2, 3, 4)


class ModelReference(NamedTuple):
    origin: str
    fingerprint: bytes


class Mismatches(NamedTuple):
    """What a given model found in some steps. It serves reports, and no decoder."""

    impossible: int = 0  # The steps that it has no place for.
    broken_links: int = 0  # The breaks in the chain of states.


class Body(NamedTuple):
    """A block without its place in a file, so that it depends on no other block."""

    format: str
    schema: Schema
    mismatches: Mismatches
    model: ModelReference | None
    groups: list[Group]
    layout: Buffer

    def pack(self) -> bytes:
        kind = _GROUPED
        parts: list[Buffer] = [sized(pack_schema(self.schema))]
        if self.model:
            kind |= _HAS_MODEL
            parts += varint(ORIGIN_IDS[self.model.origin]), self.model.fingerprint
        if any(self.mismatches):
            kind |= _HAS_MISMATCHES
            parts.append(varints(*self.mismatches))
        if len(self.layout):
            kind |= _HAS_LAYOUT
            parts.append(sized(self.layout))
        return b"".join([varints(FORMAT_IDS[self.format], kind), *parts, pack_groups(self.groups)])


class Block(NamedTuple):
    first_step: int
    extent: Extent
    body: Body

    def pack(self) -> bytes:
        return varints(self.first_step, *self.extent) + self.body.pack()

    @classmethod
    def unpack(cls, payload: Buffer) -> "Block":
        cursor = Cursor(payload)
        first_step, extent = cursor.varint(), Extent.read(cursor)
        file_format, kind = named(cursor.varint(), FORMAT_IDS, "file format"), cursor.varint()
        if kind == _FORMAT_1_LEARNED or kind in _FORMAT_1_WALKS:
            return cls(first_step, extent, _format_1_body(cursor, file_format, kind, extent.steps))
        if kind & ~(_HAS_MODEL | _HAS_MISMATCHES | _HAS_LAYOUT) != _GROUPED:
            raise CorruptError(f"a block is of the unknown kind {kind}: upgrade trajcode")
        schema = read_schema(cursor, extent.steps)
        model = _read_model(cursor) if kind & _HAS_MODEL else None
        mismatches = (
            _read_mismatches(cursor, extent.steps) if kind & _HAS_MISMATCHES else Mismatches()
        )
        layout = cursor.sized() if kind & _HAS_LAYOUT else b""
        groups = unpack_groups(cursor, len(schema))
        return cls(first_step, extent, Body(file_format, schema, mismatches, model, groups, layout))


def check_rows(schema: Schema, rows: int) -> None:
    """Hold a block to the limit, before anything is allocated for it."""
    size = rows * sum([column.spec.row_bytes for column in schema])
    if size > MAX_BLOCK_BYTES:
        raise LimitError(
            f"{rows:,} rows take {size:,} bytes; a block's limit is {MAX_BLOCK_BYTES:,}"
        )


def read_schema(cursor: Cursor, rows: int) -> Schema:
    schema = unpack_schema(bytes(cursor.sized()))
    check_rows(schema, rows)
    return schema


def _read_model(cursor: Cursor) -> ModelReference:
    origin = named(cursor.varint(), ORIGIN_IDS, "origin of a model")
    return ModelReference(origin, bytes(cursor.take(FINGERPRINT_BYTES)))


def _read_mismatches(cursor: Cursor, rows: int) -> Mismatches:
    return Mismatches(cursor.varint(rows), cursor.varint(rows))


def _format_1_body(cursor: Cursor, file_format: str, codec: int, rows: int) -> Body:
    """A block of format 1 is at most two groups: a walk, and learned columns that read it."""
    mismatches, schema = _read_mismatches(cursor, rows), read_schema(cursor, rows)
    walked = tuple([k for k, column in enumerate(schema) if column.walked])
    others = tuple([k for k, column in enumerate(schema) if not column.walked])
    sound = all(schema[k].role in STEP_ROLES for k in walked)
    expect(
        sound and bool(walked) == (codec in _FORMAT_1_WALKS), "its columns do not suit its codec"
    )
    model = _read_model(cursor) if walked else None
    walk = [cursor.sized(), cursor.sized()] if walked else []
    sections = [cursor.sized() for _ in schema]
    groups = []
    if walked:
        parts = [walk[1], *(sections[k] for k in walked)]
        groups.append(Group(codec, walked, (), b"".join([*map(sized, parts), walk[0]])))
    if others:
        payload = b"".join([*(sized(sections[k]) for k in others[:-1]), sections[others[-1]]])
        groups.append(Group(_FORMAT_1_LEARNED, others, walked, payload))
    return Body(file_format, schema, mismatches, model, groups, cursor.rest())
