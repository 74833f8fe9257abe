"""Columns from their forms. See `reduce` for the way there."""

import operator
from typing import Any

import numpy as np

from trajcode.codecs.learned.forms import (
    LETTERS,
    MAX_PLACES,
    MAX_SHARED_ENTRIES,
    Form,
    shared_labels,
    shifted,
)
from trajcode.codecs.learned.strings import unpack_values
from trajcode.columns import MAX_BLOCK_BYTES, Array, Categorical, Column, ColumnSpec
from trajcode.errors import CorruptError
from trajcode.packing.compressors import unpack_array
from trajcode.wire import Cursor

_CODE = np.dtype("<i4")


def restore_plain(cursor: Cursor, spec: ColumnSpec, rows: int) -> Column:
    if not spec.categorical:
        return unpack_values(cursor.rest(), spec.dtype, (rows, *spec.shape))
    entries = _read_entries(Cursor(cursor.sized()), spec.dtype)
    return Categorical(_checked(unpack_array(cursor.rest(), _CODE, (rows,)), entries), entries)


class Restorer:
    """Restores a block's columns in order, since each may draw on those before."""

    def __init__(self, given: list[Column]) -> None:
        self.columns = given
        self._dictionaries: dict[int, Array] = {}
        # For text and dictionaries, whose size the columns' shapes do not show.
        self._room = 2 * MAX_BLOCK_BYTES

    def add_plain(self, column: Column) -> None:
        self._spend(column.values if isinstance(column, Categorical) else column)
        self.columns.append(column)

    def add(self, form: Form, cursor: Cursor, spec: ColumnSpec, variables: list[Array]) -> None:
        if spec.categorical and form not in (Form.DICTIONARY, Form.LETTERS):
            raise CorruptError("the data is damaged: a text column has the form of another kind")
        ways = {
            Form.NUMBERS: _numbers,
            Form.DICTIONARY: self._dictionary,
            Form.REPEATS: self._repeats,
            Form.COPY: self._copy,
            Form.GATHER: self._gather,
            Form.LETTERS: _letters,
        }
        self.columns.append(ways[form](cursor, spec, variables))

    def _dictionary(self, cursor: Cursor, spec: ColumnSpec, variables: list[Array]) -> Column:
        (codes,) = variables
        if back := cursor.varint():
            entries, own_codes = self._shared_dictionary(cursor, spec, len(self.columns) - back)
            codes = own_codes.take(_checked(codes, own_codes))
        else:
            entries = _read_entries(cursor, spec.dtype, spec.shape)
            self._dictionaries[len(self.columns)] = entries
        self._spend(entries)
        if spec.categorical:
            return Categorical(_checked(codes, entries).copy(), entries)
        return self._take(entries, codes)

    def _shared_dictionary(
        self, cursor: Cursor, spec: ColumnSpec, base: int
    ) -> tuple[Array, Array]:
        """Its entries, and the place among them of each of the variable's numbers."""
        known = self._dictionaries.get(base)
        if known is None or (known.dtype, known.shape[1:]) != (spec.dtype, spec.shape):
            raise CorruptError("the data is damaged: a column shares a dictionary that it cannot")
        count = cursor.varint(MAX_SHARED_ENTRIES, "a dictionary's size")
        places = unpack_array(cursor.sized(), _CODE, (count,))
        fresh = unpack_values(cursor.rest(), spec.dtype, (int((places < 0).sum()), *spec.shape))
        labels = shared_labels(places, len(known))
        entries = self._take(np.concatenate([known, fresh], dtype=spec.dtype), labels)
        own_codes = np.full(len(known) + len(fresh), -1, np.int32)
        own_codes[labels] = np.arange(count)
        return entries, own_codes

    def _repeats(self, cursor: Cursor, spec: ColumnSpec, variables: list[Array]) -> Column:
        from trajcode.codecs.learned import scans

        codes = np.empty_like(variables[0])
        distinct = scans.follow_repeats(variables[0], codes)
        return self._take(unpack_values(cursor.rest(), spec.dtype, (distinct, *spec.shape)), codes)

    def _copy(self, cursor: Cursor, spec: ColumnSpec, variables: list[Array]) -> Column:
        back, side = divmod(cursor.varint(), 3)
        return _patch(shifted(self._source(back, spec), side - 1), variables[0] != 0, cursor)

    def _gather(self, cursor: Cursor, spec: ColumnSpec, variables: list[Array]) -> Column:
        source, (origins,) = self._source(cursor.varint(), spec), variables
        return _patch(source.take(origins - 1, axis=0, mode="clip"), origins == 0, cursor)

    def _source(self, back: int, spec: ColumnSpec) -> Array:
        usable = 0 < back <= len(self.columns) and not spec.dtype.hasobject
        source = self.columns[-back] if usable else None
        if not isinstance(source, np.ndarray) or ColumnSpec.of(spec.name, source) != spec:
            raise CorruptError("the data is damaged: a column copies one of another kind")
        return source

    def _take(self, entries: Array, codes: Array) -> Array:
        self._spend(entries, _checked(codes, entries))
        return entries.take(codes, axis=0)

    def _spend(self, rows: Array, codes: Array | None = None) -> None:
        """Count the size of the rows, or of those that the codes pick, against the limit."""
        self._room -= rows.nbytes if codes is None else len(codes) * rows[:1].nbytes
        if rows.dtype.hasobject and rows.size:
            sizes = np.fromiter(map(operator.length_hint, rows.reshape(-1)), np.int64)
            sizes = sizes.reshape(len(rows), -1).sum(axis=1)
            self._room -= int((sizes if codes is None else sizes[codes]).sum())
        if self._room < 0:
            raise CorruptError("the data is damaged: its text is larger than a block")


def _numbers(cursor: Cursor, spec: ColumnSpec, variables: list[Array]) -> Column:
    numbers = variables[0] if len(variables) == 1 else np.ascontiguousarray(np.array(variables).T)
    numbers = numbers.reshape(-1, *spec.shape)
    if spec.dtype.kind == "b":
        return numbers.astype(np.uint8).view(spec.dtype)
    if spec.dtype.kind in "iu":
        return numbers.astype(spec.dtype)
    if spec.dtype.kind != "f" or spec.dtype.itemsize not in (4, 8):
        raise CorruptError("the data is damaged: a column of numbers has another kind")
    places = cursor.varint(MAX_PLACES, "a number of decimal places")
    column = (numbers / float(10**places) if places else numbers).astype(spec.dtype, copy=False)
    if cursor.remaining:
        first = cursor.signed_varint()
        odd = numbers >= first
        others = _read_entries(cursor, spec.dtype)
        column[odd] = others[_checked(numbers[odd].astype(np.int64) - first, others)]
    return column


def _letters(cursor: Cursor, spec: ColumnSpec, variables: list[Array]) -> Column:
    letters = np.stack(variables, axis=1)
    legible = int(letters.min()) in LETTERS and int(letters.max()) in LETTERS
    if not legible or spec.shape or spec.dtype.kind not in "UTO":
        raise CorruptError("the data is damaged: its letters do not make a column of text")
    words = letters.view(f"U{len(variables)}").reshape(-1)
    if not spec.categorical:
        return words.astype(spec.dtype)
    values, codes = np.unique(words, return_inverse=True)
    return Categorical(codes.astype(np.int32), values.astype(spec.dtype))


def _patch(column: Array, differs: Array, cursor: Cursor) -> Array:
    shape = (int(np.count_nonzero(differs)), *column.shape[1:])
    column[differs] = unpack_values(cursor.rest(), column.dtype, shape)
    return column


def _read_entries(cursor: Cursor, dtype: np.dtype[Any], shape: tuple[int, ...] = ()) -> Array:
    count = cursor.varint(MAX_BLOCK_BYTES, "a dictionary's size")
    return unpack_values(cursor.rest(), dtype, (count, *shape))


def _checked(codes: Array, entries: Array) -> Array:
    if len(codes) and not 0 <= codes.min() <= codes.max() < len(entries):
        raise CorruptError("the data is damaged: a code has no entry in its dictionary")
    return codes
