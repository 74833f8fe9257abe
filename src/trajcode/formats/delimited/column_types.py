"""One reading of each column for a whole file, though its pieces are read one by one."""

import json
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from trajcode.columns import HIDDEN, Array, Categorical, Steps, holds_exactly
from trajcode.errors import expect
from trajcode.formats.contents import Member, Members, Piece
from trajcode.formats.delimited.layout import Field, SpelledTable, unpack
from trajcode.formats.delimited.values import cell_texts, true_values
from trajcode.formats.failures import rebuilding

_MEMBER = HIDDEN + "readings"
TEXT = "text"
_NUMBERS = ("bool", "int64", "uint64", "float64")


class Reading(NamedTuple):
    """A column's type, which is text or a dtype's name, and the shape of its rows."""

    type: str
    shape: tuple[int, ...] = ()


class _Seen(NamedTuple):
    reading: Reading
    all_missing: bool = False
    negative: bool = False
    exact_as_float: bool = True


class Readings:
    """Gathers how each piece reads, to find the columns in which they disagree."""

    def __init__(self) -> None:
        self._seen: dict[str, set[_Seen]] = {}

    def add(self, table: SpelledTable) -> None:
        for name, field in table.fields.items():
            if len(field.column):
                self._seen.setdefault(name, set()).add(_look_at(field, table))

    def add_missing(self, name: str) -> None:
        """Note that some piece lacks values of this column."""
        self._seen[name].add(_Seen(Reading("float64"), all_missing=True))

    def type_of(self, name: str) -> str:
        return _common(self._seen[name]).type

    def settled(self) -> dict[str, Reading]:
        return {
            name: _common(seen)
            for name, seen in self._seen.items()
            if len({one.reading for one in seen}) > 1
        }

    def member(self) -> Member:
        return Member(_MEMBER, json.dumps(self.settled(), separators=(",", ":")).encode())


def view(members: Members, pieces: Callable[[], Iterable[Piece]]) -> Callable[[Piece], Steps]:
    """Gives the steps of a piece. `pieces` is empty for a file of one, which needs no settling."""
    if _MEMBER in members:
        with rebuilding("the types of a CSV file's columns"):
            listed = json.loads(bytes(members[_MEMBER])).items()
            settled = {name: Reading(kind, tuple(shape)) for name, (kind, shape) in listed}
    else:
        readings = Readings()
        for piece in pieces():
            readings.add(unpack(piece))
        settled = readings.settled()

    def steps(piece: Piece) -> Steps:
        table = unpack(piece)
        return {name: read_as(f, table, settled.get(name)) for name, f in table.fields.items()}

    return steps


def _look_at(field: Field, table: SpelledTable) -> _Seen:
    if isinstance(field.column, Categorical) or field.in_text:
        return _Seen(Reading(TEXT))
    values = true_values(field, table)
    if values.dtype.kind in "UT":
        return _Seen(Reading(TEXT))
    reading, low, high = Reading(values.dtype.name, values.shape[1:]), values.min(), values.max()
    if values.dtype.kind == "f":
        return _Seen(reading, all_missing=bool(np.isnan(low) and np.isnan(values).all()))
    exact = max(-int(low), int(high)) <= 2**53 or holds_exactly(np.dtype(float), values)
    return _Seen(reading, negative=bool(low < 0), exact_as_float=exact)


def _common(seen: set[_Seen]) -> Reading:
    """The narrowest reading that holds every value exactly."""
    types = {one.reading.type for one in seen}
    shapes = {one.reading.shape for one in seen if not one.all_missing} or {()}
    if TEXT in types or len(shapes) > 1:
        return Reading(TEXT)
    widest = max(types, key=_NUMBERS.index)
    rounded = widest == "float64" and not all(one.exact_as_float for one in seen)
    wrapped = widest == "uint64" and any(one.negative for one in seen)
    return Reading(TEXT) if rounded or wrapped else Reading(widest, shapes.pop())


def read_as(field: Field, table: SpelledTable, reading: Reading | None) -> Array:
    """The field's values in the reading that was settled for its file, if one was."""
    if reading is not None and reading.type == TEXT and not isinstance(field.column, Categorical):
        return cell_texts(field, table)
    values = true_values(field, table)
    if reading is None or reading.type == TEXT:
        return values
    sound = reading.type in _NUMBERS and values.dtype.kind in "biuf" and len(reading.shape) < 2
    expect(
        sound and all(n in range(1 << 24) for n in reading.shape), "a column has an unknown type"
    )
    if values.shape[1:] != reading.shape:
        return np.full((len(values), *reading.shape), np.nan)
    return values.astype(reading.type, copy=False)
