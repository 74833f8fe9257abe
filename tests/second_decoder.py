"""A slow decoder of the blocks of .trj files, written from docs/format.md.

Each codec has a file of its own beside this one. They share with the package only the decoding of
packed arrays and of the learned codec's sections.
"""

import json
import zlib

import numpy as np
import second_frames
import second_packed
import second_streams
import second_vectors
import xxhash
from second_walk import ROLES, Fields, decode_walk, derived_model, is_text, learned, stored_model

from trajcode.columns import ColumnSpec

TYPES = [None, "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "T", "O"]
ALL_ROLES = (None, *ROLES, "episode", "episode_start", "episode_end", "step_type")
WALKS, CHECKSUMMED = (1, 2, 3, 4, 10, 11), (5, 10)


def records(data):
    assert data[:5] in (b"\x89TRJ\x01", b"\x89TRJ\x02")
    size = int.from_bytes(data[-8:-4], "little")
    yield from listed_records(data, len(data) - size, size)


def listed_records(data, offset, size):
    index = Fields(Fields(data[offset + 3 : offset + size]).sized())
    _, offset, size, count = index.varints(4)
    if size:
        yield from listed_records(data, offset, size)
    end = offset + size or 5
    for _ in range(count):
        kind, gap, size = index.varints(3)
        index.varints(3) if kind == ord("B") else index.take(8 * (kind == ord("M")))
        record, end = data[end + gap : end + gap + size], end + gap + size
        assert record[:3] == bytes([0xF7, 0x8D, kind])
        assert zlib.crc32(record[:-4]) == int.from_bytes(record[-4:], "little")
        yield chr(kind), Fields(Fields(record[3:]).sized())


def read_schema(fields):
    """Each column's description and role, and the places of version 1's walked columns."""
    schema, walked = [], []
    while tag := fields.take(1):
        tag = fields.take(1)[0] if tag[0] in (11, 12) else tag[0]
        role = ALL_ROLES[tag & 15]
        name = role if tag & 16 else fields.sized().decode("utf-8", "surrogatepass")
        number = fields.varint()
        dtype = np.lib.format.descr_to_dtype(TYPES[number] or json.loads(fields.sized()))
        shape = tuple(fields.varints(fields.varint())) if tag & 64 else ()
        walked += [len(schema)] * (tag >> 7)
        schema.append((ColumnSpec(name, dtype, shape, bool(tag & 32)), role))
    return schema, walked


def column_set(fields):
    places, end = [], 0
    for _ in range(fields.varint()):
        start = end + fields.varint()
        end = start + fields.varint()
        places += range(start, end)
    return places


def cell_hashes(column):
    def number(cell):
        if isinstance(cell, str):
            return xxhash.xxh3_64_intdigest(cell.encode("utf-8", "surrogatepass"))
        return xxhash.xxh3_64_intdigest(cell, 1) if isinstance(cell, bytes) else 0

    return np.array([number(cell) for cell in column.ravel().tolist()], "<u8")


def checksum(specs, columns):
    data = b"".join(
        (cell_hashes(c) if spec.categorical or c.dtype.hasobject else c).tobytes()
        for spec, c in zip(specs, (columns[spec.name] for spec in specs), strict=True)
    )
    return xxhash.xxh3_64_intdigest(data).to_bytes(8, "little")[:4]


def decode_groups(fields, schema, rows, find_model):
    columns = {}
    while len(columns) < len(schema):
        codec, flags = divmod(fields.varint(), 4)
        reads = [schema[k][0] for k in column_set(fields)] if flags & 2 else []
        if flags & 1:
            own, payload = [c for c in schema if c[0].name not in columns], fields.rest()
        else:
            own, payload = [schema[k] for k in column_set(fields)], fields.sized()
        given = {spec: columns[spec.name] for spec in reads}
        body = payload[:-4] if codec in CHECKSUMMED else payload
        columns |= decode_group(codec, Fields(body), own, rows, given, find_model)
        assert codec not in CHECKSUMMED or checksum([s for s, _ in own], columns) == payload[-4:]
    return {spec.name: columns[spec.name] for spec, _ in schema}


def decode_group(codec, fields, schema, rows, given, find_model):
    specs = [spec for spec, _ in schema]
    names, forms = [s.name for s in specs], [(s.dtype, s.shape) for s in specs]
    if codec in WALKS:
        notes, *sections = [fields.sized() for _ in range(1 + len(schema))]
        return decode_walk(codec, fields.rest(), notes, sections, schema, rows, find_model)[0]
    if codec == 5:
        sections = [*(fields.sized() for _ in schema[1:]), fields.rest()]
        contexts = {
            s.name: cell_hashes(c).astype("i4") if is_text(s) else c for s, c in given.items()
        }
        return learned(sections, specs, rows, contexts)
    if codec == 6:
        return second_vectors.decode_group(fields.rest(), specs, rows, list(given.values()))
    if codec == 7:
        columns = second_frames.decode_frames(fields.rest(), forms, rows, *given.values())
        return dict(zip(names, columns, strict=True))
    if codec == 8:

        def inner(listed, data, count):
            nested = [(ColumnSpec(*column[:4]), column[4]) for column in listed]
            return decode_groups(Fields(data), nested, count, find_model)

        listed = [(*spec, role) for spec, role in schema]
        return second_streams.decode_streams(fields.rest(), listed, rows, inner)
    assert codec == 9
    return second_packed.decode_group(fields.rest(), specs, rows)


def decode_block(fields, models, source):
    _, rows, _, _, _, kind = fields.varints(6)
    fields.varints(2 * (kind < 8))
    schema, walked = read_schema(Fields(fields.sized()))
    has_model = kind & 1 if kind >= 8 else kind > 0
    origin, fingerprint = (fields.varint(), fields.take(8)) if has_model else (None, None)

    def find_model(roles):
        return dict([derived_model(source, roles)] if origin == 1 else models)[fingerprint]

    if kind >= 8:
        fields.varints(kind & 2)
        fields.take(fields.varint() if kind & 4 else 0)
        return decode_groups(fields, schema, rows, find_model)
    bits, notes = (fields.sized(), fields.sized()) if kind else (None, None)
    sections, columns, numbers = [fields.sized() for _ in schema], {}, {}
    if kind:
        own = [sections[k] for k in walked], [schema[k] for k in walked]
        columns, numbers = decode_walk(kind, bits, notes, *own, rows, find_model)
    others = [k for k in range(len(schema)) if k not in walked]
    columns |= learned([sections[k] for k in others], [schema[k][0] for k in others], rows, numbers)
    return {spec.name: columns[spec.name] for spec, _ in schema}


def decode(data, source=None):
    """The columns of all the blocks. For a block that learned its policy, `source` is uniform."""
    blocks = list(decode_blocks(data, source))
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def decode_blocks(data, source=None):
    models = {}
    for kind, fields in records(data):
        if kind == "M":
            models.update([stored_model(fields)])
        elif kind == "B":
            yield decode_block(fields, models, source)
