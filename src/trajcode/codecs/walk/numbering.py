"""Which of a block's columns a walk can carry, and their form as plain numbers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trajcode import sparse
from trajcode.codecs.learned.sections import decode_columns, encode_columns
from trajcode.columns import (
    MAX_BLOCK_STEPS,
    Array,
    Categorical,
    Column,
    Columns,
    ColumnSpec,
    Steps,
    fits_exactly,
    row_count,
    take_rows,
)
from trajcode.errors import CorruptError
from trajcode.mdp.labels import as_text, index_of
from trajcode.packing.compressors import pack_array, unpack_array
from trajcode.roles import STEP_ROLES, Roles
from trajcode.wire import Buffer, Cursor, sized, varint

_TEXT_NUMBERS = np.dtype(np.int32)
_FLAG_TYPES, _USUAL_TYPES = {np.dtype(bool)}, set(map(np.dtype, "?bBhHiIlLfd"))


class Numbered(NamedTuple):
    """Role columns as flat native arrays, by role."""

    columns: Steps
    dictionaries: dict[str, tuple[Array, Array]]  # For each column of text, numbers and values.
    has_state: bool  # If not, the state is always 0.

    def take(self, rows: slice) -> "Numbered":
        if (rows.start, rows.stop) == (0, len(self.columns["state"])):
            return self
        return self._replace(columns=take_rows(self.columns, rows))

    def section(self, role: str) -> bytes:
        """What turns a column's numbers back into its text; nothing, if it is not text."""
        if role not in self.dictionaries:
            return b""
        numbering, values = self.dictionaries[role]
        used = np.isin(numbering, self.columns[role])
        [coded] = encode_columns({"": values[used]}, {}, {})
        return varint(int(used.sum())) + sized(pack_array(numbering[used])) + coded


def is_text(spec: ColumnSpec) -> bool:
    plain = spec.dtype.kind in "UST" and not hasattr(spec.dtype, "na_object")
    return spec.categorical or (plain and not spec.shape)


def number_type(spec: ColumnSpec, role: str | None) -> np.dtype[Any] | None:
    """The type in which a walk carries this column, if it can."""
    if is_text(spec):
        return _TEXT_NUMBERS if role in ("state", "action", "next_state") else None
    if spec.dtype.kind not in "biuf" or spec.dtype.itemsize > 8 or set(spec.shape) - {1}:
        return None
    if role == "truncated":
        return np.dtype(bool)
    return spec.dtype.newbyteorder("=") if role in STEP_ROLES else None


def as_numbers(
    columns: Columns, roles: Roles, labels: Mapping[str, Array | None] | None
) -> Numbered | None:
    """The role columns that a walk can carry; None if neither state nor action is among them.

    Text becomes its place among the role's `labels`. With no labels, the text at hand is numbered.
    """
    numbers: Steps = {}
    texts: dict[str, Categorical] = {}
    for role in STEP_ROLES:
        column = columns.get(roles[role]) if role in roles else None
        if column is None:
            continue
        known = labels.get(role) if labels else None
        if known is None and isinstance(column, np.ndarray) and _is_carried_as_it_is(column, role):
            numbers[role] = column
            continue
        spec = ColumnSpec.of(role, column)
        dtype = number_type(spec, role)
        if dtype is None or (labels and is_text(spec) != (known is not None)):
            continue
        if isinstance(column, Categorical) or is_text(spec):
            texts[role] = _categorical(column)
            column = texts[role].codes
        flat = column if column.ndim == 1 else column.reshape(len(column))
        if flat.dtype != dtype or not flat.flags.carray:
            flat = np.require(flat, dtype, ["C", "A"])
        if role != "truncated" or column.dtype == bool or fits_exactly(column, dtype):
            numbers[role] = flat
    if "state" not in numbers and "action" not in numbers:
        return None
    dictionaries = {}
    for role, text in texts.items():
        numbering = _numbering(text.values, labels[role] if labels else _all_text(texts, role))
        numbers[role], dictionaries[role] = numbering[text.codes], (numbering, text.values)
    return Numbered(with_state(numbers), dictionaries, "state" in numbers)


def _is_carried_as_it_is(column: Array, role: str) -> bool:
    """The usual case, which short episodes cannot afford to find the long way."""
    usual = _FLAG_TYPES if role == "truncated" else _USUAL_TYPES
    return column.dtype in usual and column.ndim == 1 and column.flags.carray


def with_state(numbers: Steps) -> Steps:
    """A log with no state, such as a bandit's, is a walk that stays in state 0."""
    return (
        numbers
        if "state" in numbers
        else {"state": np.zeros(row_count(numbers), np.uint8), **numbers}
    )


def from_numbers(numbers: Array, spec: ColumnSpec, dictionary: Buffer) -> Column:
    """A column of text, from its numbers and its section."""
    cursor = Cursor(dictionary)
    count = cursor.varint(MAX_BLOCK_STEPS, "the size of a dictionary")
    numbering = unpack_array(cursor.sized(), _TEXT_NUMBERS, (count,))
    [values] = decode_columns([cursor.rest()], [ColumnSpec("", spec.dtype)], count, {}).values()
    assert isinstance(values, np.ndarray)
    order = np.argsort(numbering, kind="stable")
    place = sparse.find(numbering[order], numbers)
    if (place < 0).any():
        raise CorruptError(f"the data is damaged: column {spec.name!r} is not in its dictionary")
    codes = order[place].astype(np.int32)
    return Categorical(codes, values) if spec.categorical else values[codes]


def _categorical(column: Column) -> Categorical:
    if isinstance(column, Categorical):
        return column
    values, codes = np.unique(column, return_inverse=True)
    return Categorical(codes.astype(np.int32), values)


def _all_text(texts: Mapping[str, Categorical], role: str) -> Array:
    """States and next states share one numbering."""
    alike = [
        text.values for other, text in texts.items() if (other == "action") == (role == "action")
    ]
    return np.unique(np.concatenate(list(map(as_text, alike))))


def _numbering(values: Array, labels: Array | None) -> Array:
    """A distinct number for each value: its label's place, or one beyond all the labels."""
    assert labels is not None
    place = index_of(values, labels)
    numbering = len(labels) + np.arange(len(values))
    first = np.unique(place, return_index=True)[1]
    first = first[place[first] >= 0]
    numbering[first] = place[first]
    return numbering.astype(_TEXT_NUMBERS)
