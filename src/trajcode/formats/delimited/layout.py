"""What a piece holds beside its values: how each cell is spelled. See docs/format-csv.md."""

import operator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from trajcode.columns import HIDDEN, Array, Categorical, Column, Columns
from trajcode.errors import CorruptError
from trajcode.formats.contents import Piece
from trajcode.wire import Cursor, sized, varint, varints

#: The most text that one piece may stand for.
MAX_TEXT_BYTES = 1 << 28

ENCODINGS = {0: "utf-8", 1: "utf-16-le", 2: "utf-16-be"}

_ENCODING_IDS = {name: number for number, name in ENCODINGS.items()}
# Kinds of style. The first two serve every type of column, and the rest only numbers.
SHORTEST, LITERAL, SHORTEST_SINGLE, SIGNIFICANT, PLACES = 0, 1, 2, 3, 4
UNQUOTED, QUOTED, QUOTED_IF_NEEDED = 0, 1, 2
FLAG_WORDS = {0: (b"False", b"True"), 1: (b"FALSE", b"TRUE"), 2: (b"false", b"true")}

# More unusual spellings than this go to a column, where the coder's contexts can predict them.
_FEW, _RARE = 32, 4096


class Style(NamedTuple):
    """How a value becomes text. The defaults cost no bytes."""

    kind: int = SHORTEST
    decimals: int = 0  # The fewest digits after the point.
    quoting: int = UNQUOTED
    flag_case: int = 0  # Picks from FLAG_WORDS.
    comma: int = 0
    precision: int = 17
    small: int = 4  # Sizes from 10^-small to below 10^large are written without an exponent.
    large: int = 16
    mantissa_decimals: int = 0
    integers: int = 1  # The fewest digits before the point.
    width: int = 0
    plus: int = 0
    bare_point: int = 0
    capital_e: int = 0
    exponent_digits: int = 2
    exponent_plus: int = 1
    latin: int = 0


# The bit that says of each setting that it is stored.
_SETTING_BITS = {
    0: "kind", 1: "decimals", 2: "quoting", 3: "flag_case", 4: "comma", 5: "precision", 6: "small",
    7: "large", 8: "mantissa_decimals", 9: "integers", 10: "width", 11: "plus", 12: "bare_point",
    13: "capital_e", 14: "exponent_digits", 15: "exponent_plus", 16: "latin",
}  # fmt: skip
MOST = Style(PLACES, 64, 2, 2, 1, 64, 64, 64, 64, 64, 64, 1, 1, 1, 4, 1, 1)


def is_valid(style: Style) -> bool:
    return all(map(operator.le, style, MOST)) and (
        style.kind != SIGNIFICANT or 1 <= style.precision <= 19
    )


class Spelling(NamedTuple):
    """A cell is its prefix, its value in a style, and its suffix. A literal has no value."""

    style: Style
    prefix: bytes
    suffix: bytes


@dataclass
class Field:
    """A column with the spelling of each of its values."""

    column: Column
    spellings: list[Spelling]
    which: Array  # int32 (rows, values in a row), into `spellings`.
    in_text: bool = False  # Whether these are numbers within a text, which is what users see.

    def __getitem__(self, rows: slice) -> "Field":
        return replace(self, column=self.column[rows], which=self.which[rows])

    @classmethod
    def plain(cls, column: Column, spelling: Spelling) -> "Field":
        """One value a row, all spelled alike."""
        return cls(column, [spelling], np.broadcast_to(np.int32(0), (len(column), 1)))


class Head(NamedTuple):
    """The text above the first row: `before`, a run of the columns' names, and `after`."""

    before: bytes = b""
    first: int = 0
    names: int = 0
    between: bytes = b""
    after: bytes = b""


@dataclass
class SpelledTable:
    """Everything about a piece of a file."""

    fields: dict[str, Field]
    separator: int
    marks: int  # The decimal marks that its numbers may have.
    encoding: str
    head: Head


def check_size(size: int) -> int:
    if size > MAX_TEXT_BYTES:
        raise CorruptError(f"the data is damaged: a block stands for {size:,} bytes of text")
    return size


def pack(table: SpelledTable) -> Piece:
    columns: Columns = {name: field.column for name, field in table.fields.items()}
    numbers: dict[Spelling, int] = {}
    records = []
    for place, field in enumerate(table.fields.values()):
        own = [numbers.setdefault(spelling, len(numbers)) for spelling in field.spellings]
        record, hidden = _pack_choices(np.array(own, np.int32), field.which)
        records += [varint(field.in_text) * (len(_shape(field.column)) > 1), record]
        if hidden is not None:
            columns[f"{HIDDEN}{place}"] = hidden.reshape(_shape(field.column))
    head = table.head
    parts = [bytes([table.separator, 4 * _ENCODING_IDS[table.encoding] + table.marks])]
    parts += [sized(head.before), varint(head.names)]
    if head.names:
        parts += [varint(head.first), sized(head.between), sized(head.after)]
    parts += [varint(len(numbers)), *map(_pack_spelling, numbers), *records]
    return Piece(columns, b"".join(parts))


def unpack(piece: Piece) -> SpelledTable:
    cursor = Cursor(piece.layout)
    separator = cursor.take(1)[0]
    encoding, marks = divmod(cursor.varint(4 * max(ENCODINGS) + 3, "an encoding"), 4)
    names = [name for name in piece.columns if not name.startswith(HIDDEN)]
    head = Head(bytes(cursor.sized()), 0, cursor.varint(len(names), "a count of names"))
    if head.names:
        first = cursor.varint(len(names) - head.names, "the first name")
        head = Head(head.before, first, head.names, bytes(cursor.sized()), bytes(cursor.sized()))
    spellings = [_unpack_spelling(cursor) for _ in range(cursor.varint(cursor.remaining))]
    if len({len(column) for column in piece.columns.values()}) > 1:
        raise CorruptError("the data is damaged: its columns differ in length")
    fields, size = {}, 0
    for place, name in enumerate(names):
        hidden = piece.columns.get(f"{HIDDEN}{place}")
        field = fields[name] = _unpack_field(cursor, spellings, piece.columns[name], hidden)
        size = check_size(size + sum(len(s.prefix) + len(s.suffix) for s in field.spellings))
    cursor.finish()
    return SpelledTable(fields, separator, marks, ENCODINGS[encoding], head)


def _pack_spelling(spelling: Spelling) -> bytes:
    return _pack_style(spelling.style) + sized(spelling.prefix) + sized(spelling.suffix)


def _unpack_spelling(cursor: Cursor) -> Spelling:
    changed = cursor.varint((2 << max(_SETTING_BITS)) - 1, "a style")
    style = _unpack_style(changed, bytes(cursor.take(changed.bit_count())))
    return Spelling(style, bytes(cursor.sized()), bytes(cursor.sized()))


@lru_cache(maxsize=256)
def _pack_style(style: Style) -> bytes:
    changed = {
        bit: getattr(style, name)
        for bit, name in sorted(_SETTING_BITS.items())
        if getattr(style, name) != getattr(Style(), name)
    }
    return varint(sum(1 << bit for bit in changed)) + bytes(changed.values())


@lru_cache(maxsize=256)
def _unpack_style(changed: int, settings: bytes) -> Style:
    names = [name for bit, name in sorted(_SETTING_BITS.items()) if changed >> bit & 1]
    style = Style(**dict(zip(names, settings, strict=True)))
    if not is_valid(style):
        raise CorruptError("the data is damaged: a style has an impossible setting")
    return style


def _pack_choices(numbers: Array, which: Array) -> tuple[bytes, Array | None]:
    """The usual spelling at each place in a cell, then the exceptions or a column of them all."""
    if len(numbers) == 1 and which.shape[1] == 1:
        return varints(int(numbers[0]), 0), None
    if not len(which):
        return bytes(which.shape[1] + 1), None
    usual = np.array([np.bincount(lane[:: 1 + len(lane) // 999]).argmax() for lane in which.T])
    record = varints(*numbers[usual].tolist())
    places = np.flatnonzero(which != usual)
    if len(places) > max(_FEW, which.size // _RARE):
        marks = np.where(which == usual, 0, numbers[which] + 1)
        return record + varint(1), marks.astype(np.int64)
    gaps = np.diff(places, prepend=-1) - 1
    odd = numbers[which.ravel()[places]]
    return record + varints(2 * len(places), *gaps.tolist(), *odd.tolist()), None


def _unpack_field(
    cursor: Cursor, spellings: list[Spelling], column: Column, hidden: Column | None
) -> Field:
    shape, last = _shape(column), len(spellings) - 1
    in_text = len(shape) > 1 and bool(cursor.varint(1, "a flag"))
    usual = [cursor.varint(last, "a spelling") for _ in range(shape[1] if shape[1:] else 1)]
    which = np.empty((len(column), len(usual)), np.int32)
    count, dense = divmod(cursor.varint(2 * which.size + 1, "a count of odd cells"), 2)
    if len(shape) == 1 and not count and not dense:
        return Field.plain(column, spellings[usual[0]])
    places = np.cumsum([cursor.varint(which.size) + 1 for _ in range(count)], dtype=np.int64) - 1
    odd = [cursor.varint(last, "a spelling") for _ in range(count)]
    if count and places[-1] >= which.size:
        raise CorruptError("the data is damaged: an odd cell lies outside its column")
    used = np.array(sorted({*usual, *odd}))
    if dense:
        if not isinstance(hidden, np.ndarray) or hidden.dtype != np.int64 or hidden.shape != shape:
            raise CorruptError("the data is damaged: a column of spellings is missing")
        if hidden.size and not 0 <= hidden.min() <= hidden.max() <= len(spellings):
            raise CorruptError("the data is damaged: a cell has an unknown spelling")
        marks = hidden.reshape(which.shape)
        used = np.union1d(used, np.flatnonzero(np.bincount(marks.ravel())[1:]))
        which[:] = np.searchsorted(used, np.where(marks, marks - 1, usual))
    else:
        which[:] = np.searchsorted(used, usual)
    which.ravel()[places] = np.searchsorted(used, odd)
    return Field(column, [spellings[number] for number in used], which, in_text)


def _shape(column: Column) -> tuple[int, ...]:
    """The shape of a column, which must be of a type that a CSV file gives."""
    if isinstance(column, Categorical):
        codes, values = column.codes, column.values
        known = not len(codes) or 0 <= codes.min() <= codes.max() < len(values)
        if known and values.dtype.kind in "TU" and values.ndim == 1:
            return (len(column),)
    elif (
        column.dtype in (np.int64, np.float64, bool) and column.ndim <= 2 and all(column.shape[1:])
    ):
        return column.shape
    raise CorruptError("the data is damaged: a column is of a type that CSV does not have")
