"""The steps of JSON Lines as a user sees them, with the same columns in every piece."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from trajcode.columns import HIDDEN, MAX_BLOCK_BYTES, Array, Categorical, Steps, row_count
from trajcode.errors import LimitError, expect
from trajcode.formats.contents import Member, Members, Piece
from trajcode.formats.delimited.column_types import TEXT, Reading, Readings, read_as
from trajcode.formats.delimited.layout import Field, SpelledTable
from trajcode.formats.delimited.texts import Texts
from trajcode.formats.failures import rebuilding
from trajcode.formats.jsonl.layout import PlainText, unpack
from trajcode.formats.jsonl.token_columns import spelled_lines
from trajcode.formats.jsonl.tokens import scan, unescaped

_MEMBER = HIDDEN + "readings"


class Shapes:
    """Gathers the columns of each piece, to find the one type and shape that each has in all."""

    def __init__(self) -> None:
        self._readings, self._pieces = Readings(), list[dict[str, tuple[int, ...]]]()

    def add(self, table: SpelledTable, rows: int) -> None:
        self._readings.add(replace(table, fields={n: _flat(f) for n, f in table.fields.items()}))
        if rows:
            self._pieces.append({name: _shape(field) for name, field in table.fields.items()})

    def settled(self) -> dict[str, Reading]:
        shapes: dict[str, tuple[int, ...]] = {}
        for piece in self._pieces:
            shapes |= {name: max(shape, shapes.get(name, ())) for name, shape in piece.items()}
        for name, shape in shapes.items():
            if any(piece.get(name) != shape for piece in self._pieces):
                self._readings.add_missing(name)
        return {name: Reading(self._readings.type_of(name), s) for name, s in shapes.items()}

    def member(self) -> Member:
        return Member(_MEMBER, json.dumps(self.settled(), separators=(",", ":")).encode())


def view(members: Members, pieces: Callable[[], Iterable[Piece]]) -> Callable[[Piece], Steps]:
    """Gives the steps of a piece. `pieces` is empty for a file of one, which needs no settling."""
    with rebuilding("the columns of JSON Lines"):
        if _MEMBER in members:
            listed = json.loads(bytes(members[_MEMBER])).items()
            settled = {name: Reading(kind, tuple(shape)) for name, (kind, shape) in listed}
        else:
            shapes = Shapes()
            for piece in pieces():
                shapes.add(_table(piece), row_count(piece.columns))
            settled = shapes.settled()

    def steps(piece: Piece) -> Steps:
        table, rows = _table(piece), row_count(piece.columns)
        with rebuilding("the columns of JSON Lines"):
            if 8 * rows * sum(max(r.shape, default=1) for r in settled.values()) > MAX_BLOCK_BYTES:
                raise LimitError("the keys or lists of these lines differ too much to be one table")
            if not settled:
                return {name: _values(field, table, None) for name, field in table.fields.items()}
            return {n: _padded(table.fields.get(n), table, r, rows) for n, r in settled.items()}

    return steps


def _table(piece: Piece) -> SpelledTable:
    found = unpack(piece)
    if not isinstance(found, PlainText):
        return found.table
    tokens = scan(Texts.of([found.text]).pool, len(found.text), found.batches, True)
    expect(tokens.row_count == row_count(piece.columns), "its text does not have its steps")
    return spelled_lines(tokens, "utf-8", 1)[0].table


def _shape(field: Field) -> tuple[int, ...]:
    return () if isinstance(field.column, Categorical) else field.column.shape[1:]


def _flat(field: Field) -> Field:
    """Each value as a row, for there are no brackets among these spellings."""
    if isinstance(field.column, Categorical):
        return field
    return Field(field.column.ravel(), field.spellings, field.which.reshape(-1, 1))


def _values(field: Field, table: SpelledTable, kind: str | None) -> Array:
    if isinstance(column := field.column, Categorical):
        texts = np.array(list(map(unescaped, column.values.tolist())), "T")
        field = replace(field, column=Categorical(column.codes, texts))
    values = read_as(_flat(field), table, Reading(kind) if kind else None)
    return values.reshape(len(column), *_shape(field))


def _padded(field: Field | None, table: SpelledTable, reading: Reading, rows: int) -> Array:
    """NaN or empty text stands for the values that this piece lacks."""
    blank = np.array("") if reading.type == TEXT else np.array(np.nan)
    if field is None:
        return np.full((rows, *reading.shape), blank, None if rows else _dtype(reading))
    values = _values(field, table, reading.type)
    if values.shape[1:] == reading.shape:
        return values
    values = values.reshape(rows, -1)
    missing = np.full((rows, reading.shape[0] - values.shape[1]), blank)
    return np.concatenate([values, missing], axis=1)


def _dtype(reading: Reading) -> str:
    return "U1" if reading.type == TEXT else reading.type
