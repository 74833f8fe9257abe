"""The description of a block's columns: names, types, shapes and roles."""

import functools
import json
import math
import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from trajcode.columns import MAX_BLOCK_BYTES, MAX_COLUMNS, Columns, ColumnSpec
from trajcode.errors import CorruptError, InputError, LimitError
from trajcode.roles import (
    ROLES_WITH_PARTS,
    STREAM_ROLES,
    Roles,
    part_key,
    role_of_key,
    with_parts,
)
from trajcode.wire import Cursor, text, varint, varints

_ROLE_IDS = {
    None: 0, "state": 1, "action": 2, "reward": 3, "next_state": 4, "terminated": 5, "truncated": 6,
    "episode": 7, "episode_start": 8, "episode_end": 9, "step_type": 10,
}  # fmt: skip
# These bytes stand before the tag of a column, which may have another role too.
_STREAM_ROLE_IDS = {"stream": 11, "stream_row": 12}
# Any other type is spelled out after a 0.
_TYPE_CODES = {
    1: "?", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 6: "u1", 7: "<u2", 8: "<u4", 9: "<u8", 10: "<f2",
    11: "<f4", 12: "<f8", 13: "T", 14: "O",
}  # fmt: skip
_ROLES = {number: role for role, number in _ROLE_IDS.items()}
_STREAM_ROLES = {number: role for role, number in _STREAM_ROLE_IDS.items()}
_TYPES = {number: np.dtype(code) for number, code in _TYPE_CODES.items()}
_ROLE_MASK, _NAMED_AS_ROLE, _CATEGORICAL, _SHAPED, _WALKED = 15, 16, 32, 64, 128
_MAX_DIMENSIONS = 31


class SchemaColumn(NamedTuple):
    spec: ColumnSpec
    role: str | None = None  # Its key in `Roles`, which is `state#2` for a state's second part.
    mark: str = ""  # One of the `STREAM_ROLES`, or "walked".

    @property
    def walked(self) -> bool:
        """Only in a block of format 1, where it tells the column's group."""
        return self.mark == "walked"


Schema = tuple[SchemaColumn, ...]


def schema_of(columns: Columns, roles: Roles) -> Schema:
    keys, marks = {}, {}
    for key, name in roles.items():
        if key.startswith(STREAM_ROLES):
            marks[name] = role_of_key(key)
        else:
            keys[name] = key
    return tuple(
        [
            SchemaColumn(ColumnSpec.of(n, c), keys.get(n), marks.get(n, ""))
            for n, c in columns.items()
        ]
    )


def roles_of(schema: Schema) -> Roles:
    marked = {role: [f.spec.name for f in schema if f.mark == role] for role in STREAM_ROLES}
    return {field.role: field.spec.name for field in schema if field.role} | with_parts(marked)


@functools.lru_cache(maxsize=64)
def pack_schema(schema: Schema) -> bytes:
    parts: list[bytes] = []
    for spec, key, mark in schema:
        role, walked = key and role_of_key(key), mark == "walked"
        if mark in _STREAM_ROLE_IDS:
            parts.append(bytes([_STREAM_ROLE_IDS[mark]]))
        tag = _ROLE_IDS[role] | _NAMED_AS_ROLE * (spec.name == role)
        tag |= _CATEGORICAL * spec.categorical | _SHAPED * bool(spec.shape) | _WALKED * walked
        parts += bytes([tag]), b"" if spec.name == role else text(spec.name), _pack_type(spec)
        if len(spec.shape) > _MAX_DIMENSIONS:
            raise LimitError(f"column {spec.name!r} has more than {_MAX_DIMENSIONS + 1} dimensions")
        if spec.shape:
            parts.append(varints(len(spec.shape), *spec.shape))
    return b"".join(parts)


@functools.lru_cache(maxsize=64)
def unpack_schema(data: bytes) -> Schema:
    cursor = Cursor(data)
    fields: list[SchemaColumn] = []
    parts: Counter[str | None] = Counter()
    while cursor.remaining and len(fields) < 4 * MAX_COLUMNS:
        tag = cursor.take(1)[0]
        if mark := _STREAM_ROLES.get(tag, ""):
            tag = cursor.take(1)[0]
        if tag & _ROLE_MASK not in _ROLES:
            raise CorruptError(f"a column has the unknown role {tag & _ROLE_MASK}")
        role = _ROLES[tag & _ROLE_MASK]
        name = role if role and tag & _NAMED_AS_ROLE else cursor.text()
        dtype = _unpack_type(cursor)
        dimensions = (
            cursor.varint(_MAX_DIMENSIONS, "a number of dimensions") if tag & _SHAPED else 0
        )
        shape = tuple(cursor.varint(MAX_BLOCK_BYTES, "a dimension") for _ in range(dimensions))
        if math.prod(filter(None, shape)) * max(dtype.itemsize, 1) > MAX_BLOCK_BYTES:
            raise CorruptError(f"the rows of column {name!r} are past the limit of a block")
        spec = ColumnSpec(name, dtype, shape, bool(tag & _CATEGORICAL))
        if spec.categorical and (shape or dtype.kind not in "USTO"):
            raise CorruptError(f"the data is damaged: column {name!r} cannot be categorical")
        key = role and part_key(role, parts[role])
        parts[role] += 1
        fields.append(SchemaColumn(spec, key, "walked" if tag & _WALKED else mark))
    cursor.finish()
    shared = any(role and role not in ROLES_WITH_PARTS and n > 1 for role, n in parts.items())
    if len({field.spec.name for field in fields}) < len(fields) or shared:
        raise CorruptError("the data is damaged: two columns have the same name or role")
    return tuple(fields)


def _pack_type(spec: ColumnSpec) -> bytes:
    for number, dtype in _TYPES.items():
        if spec.dtype == dtype:
            return varint(number)
    try:
        with warnings.catch_warnings(action="ignore"):
            description = np.lib.format.dtype_to_descr(spec.dtype)
        packed = varint(0) + text(json.dumps(description, separators=(",", ":")))
        if _unpack_type(Cursor(packed)) == spec.dtype:
            return packed
    except (CorruptError, TypeError, ValueError):
        pass
    raise InputError(f"column {spec.name!r} has the type {spec.dtype}, which cannot be stored")


def _unpack_type(cursor: Cursor) -> np.dtype[Any]:
    if number := cursor.varint(max(_TYPES), "a type's id"):
        return _TYPES[number]
    description = cursor.text()
    try:
        with warnings.catch_warnings(action="error"):
            dtype = np.lib.format.descr_to_dtype(json.loads(description))
    except (
        TypeError,
        ValueError,
        LookupError,
        SyntaxError,
        RecursionError,
        OverflowError,
        Warning,
    ):
        raise CorruptError(f"a column has the unknown type {description[:80]}") from None
    if dtype.hasobject or dtype.subdtype or (dtype.itemsize == 0 and dtype.names is None):
        raise CorruptError(f"a column has the type {dtype}, which is not allowed")
    return dtype
