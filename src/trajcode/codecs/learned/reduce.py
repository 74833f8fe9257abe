"""Finding the form of each column by itself. See `restore` for the way back."""

import functools
import math
from collections.abc import Hashable

import numpy as np

from trajcode.codecs.learned import scans
from trajcode.codecs.learned.forms import (
    LETTERS,
    MAX_LETTERS,
    MAX_PLACES,
    Form,
    Reduced,
    as_plain,
    as_words,
    no_payload,
    pack_entries,
)
from trajcode.codecs.learned.plans import MAX_VALUE
from trajcode.codecs.learned.strings import pack_values
from trajcode.columns import Array, Categorical, Column, expand
from trajcode.wire import signed_varint, varint

#: Spelling words out is for short logs, which cannot pay for learning each word.
MAX_LETTER_CELLS = 1 << 22

_MAX_FEATURES = 256
_MAX_ENTRIES = 1 << 16
_POWERS = 10.0 ** np.arange(MAX_PLACES + 1)[:, None]


def reduce_column(column: Column) -> Reduced:
    if isinstance(column, Categorical):
        return _as_dictionary(column.codes.astype(np.int32, copy=False), column.values)
    objects_in_rows = column.dtype.hasobject and (column.ndim > 1 or column.dtype.kind == "V")
    if column.nbytes == 0 or objects_in_rows:
        return as_plain(column)
    rows, features = len(column), math.prod(column.shape[1:])
    if features == 1 and (numbers := _as_numbers(column)):
        return numbers
    repeated = _as_repeated(column)
    # A short column cannot pay for a plan for each of many features.
    by_feature = 1 < features <= min(_MAX_FEATURES, rows // 8)
    if by_feature and (not repeated or repeated.form == Form.REPEATS):
        return _as_numbers(column) or repeated or as_plain(column)
    return repeated or as_plain(column)


def word_length(column: Column) -> int:
    """The length that a column's words share, if they are many, and short enough to spell out."""
    words = column.values if isinstance(column, Categorical) else column
    if words.ndim > 1 or words.dtype.kind not in "UTO":
        return 0
    longest = min(MAX_LETTERS, MAX_LETTER_CELLS // len(column))
    for some in (words[:32], words):
        distinct = {word if isinstance(word, str) else "" for word in some.tolist()}
        lengths = set(map(len, distinct))
        if len(lengths) != 1 or not 1 < max(lengths) <= longest:
            return 0
    legible = all(ord(letter) in LETTERS for letter in set("".join(distinct)))
    return max(lengths) if legible and len(distinct) > max(len(column) // 64, 32) else 0


def as_letters(column: Column, length: int) -> Reduced:
    letters = expand(column).astype(f"U{length}").view(np.int32).reshape(-1, length)
    return Reduced(Form.LETTERS, list(letters.T.copy()), no_payload)


def row_keys(rows: Array) -> list[Hashable]:
    """Objects that are equal where the rows are. What is no string is left for packing to judge."""
    if rows.dtype.hasobject:
        return [item if isinstance(item, str | bytes) else id(item) for item in rows.tolist()]
    words = as_words(rows)
    return words.view(f"V{8 * words.shape[1]}").reshape(-1).tolist()


def _as_numbers(column: Array) -> Reduced | None:
    table = column.reshape(len(column), -1)
    if column.dtype.kind == "f" and column.itemsize in (4, 8):
        places = _decimal_places(table)
        return None if places is None else _as_decimals(column, places)
    if column.dtype.kind not in "biu":
        return None
    table = table.view(np.uint8) if column.dtype.kind == "b" else table
    low, high = int(table.min()), int(table.max())
    if low == high:
        return as_plain(column)
    if max(-low, high) >= MAX_VALUE:
        return None
    return Reduced(Form.NUMBERS, list(table.T.astype(np.int32, order="C")), no_payload)


def _decimal_places(table: Array) -> int | None:
    """The places to which a sample of these numbers was rounded, if that is worth using."""
    with np.errstate(all="ignore"):
        sample = np.unique(table[:: len(table) // 128 + 1, :8])
        whole = np.rint(sample * _POWERS)
        exact = ((whole / _POWERS).astype(sample.dtype) == sample) & (abs(whole) < MAX_VALUE // 2)
    places = int(exact.sum(axis=1).argmax())
    fitting = whole[places][exact[places]]
    if len(sample) - len(fitting) > min(4, len(sample) // 4):
        return None
    # Numbers rounded to significant digits, not to places, mostly end in a wasted zero.
    padded = len(sample) > 64 and np.mean(fitting % 10 == 0) > 0.5
    # A few values far apart are cheaper in a dictionary.
    sparse = len(sample) < min(len(table) // 4, 64) and np.ptp(fitting) > 16 * len(sample)
    return None if places and (padded or sparse) else places


def _as_decimals(column: Array, places: int) -> Reduced | None:
    """Short decimals as whole numbers. A few other values get the numbers above the largest."""
    features = column.reshape(len(column), -1).T
    with np.errstate(invalid="ignore"):
        values = np.require(features, np.float64, ["C", "A", "W"]).reshape(-1)
    numbers = np.empty(features.shape, np.int32)
    scans.scale_decimals(values, 10.0**places, column.itemsize == 4, numbers.reshape(-1))
    low, high = int(numbers.min()), int(numbers.max())
    if low == high:
        return None if low == scans.ODD else as_plain(column)
    payload = varint(places)
    if low == scans.ODD:
        odd = numbers == scans.ODD
        others, codes = np.unique(features[odd].view(f"u{column.itemsize}"), return_inverse=True)
        if len(others) > 8 + numbers.size // 256:
            return None
        numbers[odd] = high + 1 + codes
        payload += signed_varint(high + 1) + pack_entries(others.view(column.dtype), pack_values)
    return Reduced(Form.NUMBERS, list(numbers), lambda _: payload)


def _as_repeated(column: Array) -> Reduced | None:
    """The form of a column in which at least a fifth of the rows have come before."""
    rows = len(column)
    if rows > 1 << 12:
        sample = column[_scattered_rows(rows)]
        if number_rows(sample, len(sample) - 4) is None:
            return None
    numbered = number_rows(column, rows * 4 // 5)
    if numbered is None:
        return None
    codes, firsts = numbered
    if len(firsts) == 1:
        return as_plain(column)
    few = len(firsts) <= min(rows // 4, _MAX_ENTRIES)
    if len(firsts) > 256 or not few:
        distances = np.empty_like(codes)
        scans.measure_repeats(codes, firsts.copy(), distances)
        # Values that recur in long runs are cheaper in their order than in a dictionary.
        if not few or np.count_nonzero(np.diff(distances)) < rows / 8:
            return Reduced(Form.REPEATS, [distances], lambda pack: pack(column[firsts]))
    entries = column[firsts]
    if column.dtype.kind in "iufmM" and entries.size == len(entries):
        order = entries.reshape(-1).argsort(kind="stable")
        codes, entries = order.argsort().astype(np.int32).take(codes), entries[order]
    return _as_dictionary(codes, entries)


@functools.lru_cache(maxsize=4)
def _scattered_rows(rows: int) -> Array:
    """Enough rows to hold some twelve equal pairs if a fifth of all rows are repeats."""
    return np.unique(np.random.default_rng(0).integers(rows, size=8 * math.isqrt(rows)))


def number_rows(column: Array, most: int) -> tuple[Array, Array] | None:
    """Each row's code and each code's first row, unless more than `most` rows differ."""
    if column.dtype.hasobject:
        known: dict[Hashable, int] = {}
        column = np.array([known.setdefault(key, len(known)) for key in row_keys(column)], np.int64)
    codes, firsts = np.empty(len(column), np.int32), np.empty(most, np.int32)
    table = np.zeros(2 << most.bit_length(), np.int32)
    distinct = scans.number_rows(as_words(column), table, codes, firsts)
    return (codes, firsts[:distinct]) if distinct >= 0 else None


def _as_dictionary(codes: Array, entries: Array) -> Reduced:
    return Reduced(
        Form.DICTIONARY, [codes], lambda pack: varint(0) + pack_entries(entries, pack), entries
    )
