"""The forms in which a column is stored: variables to be modelled, and a payload beside them."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from trajcode.columns import Array, Categorical, Column, ColumnSpec
from trajcode.packing.compressors import pack_array
from trajcode.wire import Cursor, sized, varint

MAX_PLACES = 15
MAX_SHARED_ENTRIES = 1 << 16
MAX_LETTERS = 128
#: Letters stay between NUL, which NumPy strips, and the surrogates.
LETTERS = range(1, 0xD800)


#: One more than the highest id that a form may have. A section's head counts in this base.
FORM_IDS = 7
#: Packs an array of any type.
Pack = Callable[[Array], bytes]


class Form(IntEnum):
    PLAIN = 0  # no variable
    NUMBERS = 1  # a variable for each feature: whole numbers, or short decimals times 10^places
    DICTIONARY = 2  # a variable that picks one of the distinct rows
    REPEATS = 3  # a variable that says how far back the same row stood, or 0 for a new row
    COPY = 4  # a variable that is 1 where the row differs from another column's
    GATHER = 5  # a variable that says which row of another column this is, from 1, or 0 for none
    LETTERS = 6  # a variable for each character of equally long words, such as game boards


class Reduced(NamedTuple):
    """A column in its form."""

    form: Form
    variables: list[Array]
    #: Called late, since packing is slow and a better form may turn up.
    payload: Callable[[Pack], bytes]
    #: The rows of a dictionary.
    entries: Array | None = None


def as_plain(column: Column) -> Reduced:
    def payload(pack: Pack) -> bytes:
        if isinstance(column, Categorical):
            return sized(pack_entries(column.values, pack)) + pack_array(column.codes.astype("<i4"))
        return pack(column)

    return Reduced(Form.PLAIN, [], payload)


def no_payload(_: Pack) -> bytes:
    return b""


def pack_entries(entries: Array, pack: Pack) -> bytes:
    return varint(len(entries)) + pack(entries)


def variable_count(form: Form, spec: ColumnSpec, cursor: Cursor) -> int:
    if form == Form.LETTERS:
        return cursor.varint(MAX_LETTERS, "the length of a word")
    return math.prod(spec.shape) if form == Form.NUMBERS else int(form != Form.PLAIN)


def as_words(rows: Array) -> Array:
    """The bytes of each row as 64-bit words, so that rows compare bit for bit."""
    data = np.ascontiguousarray(rows).reshape(len(rows), -1).view(np.uint8)
    if data.shape[1] % 8:
        padded = np.zeros((len(rows), data.shape[1] + 7 & ~7), np.uint8)
        padded[:, : data.shape[1]] = data
        data = padded
    return np.require(data.view(np.int64), requirements=["A", "W"])


def shifted(column: Array, lag: int) -> Array:
    """For each row, the one `lag` before it, or the nearest that exists."""
    return column.take(np.arange(-lag, len(column) - lag), axis=0, mode="clip")


def shared_labels(places: Array, known: int) -> Array:
    """The numbers of a dictionary's entries: their places among `known` others, or new ones."""
    labels = places.astype(np.int32)
    fresh = places < 0
    labels[fresh] = known + np.arange(np.count_nonzero(fresh))
    return labels
