"""A walk's group: its notes, a dictionary for each column of text, and its bits."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from trajcode.codecs.opened import AS_NUMBERS
from trajcode.codecs.seam import Stored
from trajcode.codecs.walk import numbering
from trajcode.codecs.walk.notes import decode_walk
from trajcode.codecs.walk.numbering import Numbered
from trajcode.codecs.walk.ready_tables import ReadyTable, detached_table, stored_table
from trajcode.columns import Columns, ColumnSpec, Steps
from trajcode.container.schema import Schema
from trajcode.errors import CorruptError, expect
from trajcode.roles import LOG_ROLES, STEP_ROLES
from trajcode.wire import Cursor, sized


def join_group(notes: bytes, numbered: Numbered, roles: Sequence[str], bits: bytes) -> bytes:
    """`roles` are those of the group's columns, in their order."""
    return b"".join([*map(sized, [notes, *map(numbered.section, roles)]), bits])


def decode_group(stored: Stored, out: Steps) -> Columns:
    """The columns, and under `AS_NUMBERS` the numbers that they were carried as."""
    cursor, rows = Cursor(stored.payload), stored.rows
    notes, *sections = [cursor.sized() for _ in range(1 + len(stored.schema))]
    carried, table_roles = _carried(stored.schema)
    numbers = {}
    for role, (_, spec, dtype) in carried.items():
        direct = spec.name in out and dtype == spec.dtype and not spec.shape
        numbers[role] = out[spec.name] if direct else np.empty(rows, dtype)
    if stored.codec in ("adaptive-mdp", "fixed-width"):
        from trajcode.codecs.walk.tableless import decode_steps

        decode_steps(stored.codec, cursor.rest(), notes, numbers)
    else:
        ready = _table(stored, table_roles)
        decode_walk(ready, stored.codec, cursor.rest(), notes, numbering.with_state(numbers))
    columns: Columns = {}
    for role, (position, spec, dtype) in carried.items():
        columns[AS_NUMBERS + spec.name] = numbers[role]
        if dtype == spec.dtype and not spec.shape:
            columns[spec.name] = numbers[role]
        elif numbering.is_text(spec):
            columns[spec.name] = numbering.from_numbers(numbers[role], spec, sections[position])
        else:
            columns[spec.name] = numbers[role].astype(spec.dtype).reshape(rows, *spec.shape)
    return columns


def _table(stored: Stored, roles: tuple[str, ...]) -> ReadyTable:
    if stored.model is None:
        raise CorruptError("the data is damaged: a walk has no model")
    (origin, fingerprint), given, record = stored.model
    if origin == "detached":
        return detached_table(given, stored.codec, roles, fingerprint)
    ready = stored_table(record())
    expect(tuple(ready.table.values) == roles, "a block's columns are not those of its model")
    return ready


@functools.lru_cache(maxsize=64)
def _carried(
    schema: Schema,
) -> tuple[dict[str, tuple[int, ColumnSpec, np.dtype[Any]]], tuple[str, ...]]:
    """Each column's position, description and number type, by role; and the table's roles."""
    found = {}
    for position, (spec, role, _) in enumerate(schema):
        dtype = numbering.number_type(spec, role)
        if role is None or dtype is None:
            raise CorruptError(f"the data is damaged: a walk cannot hold column {spec.name!r}")
        found[role] = (position, spec, dtype)
    carried = {role: found[role] for role in STEP_ROLES if role in found}
    return carried, tuple(role for role in LOG_ROLES if role in carried or role == "state")
