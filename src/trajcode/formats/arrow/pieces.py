"""Arrow tables to columns and back.

A struct's fields become columns named `struct/field`, and lists of one length become trailing
dimensions. Nulls are marked by hidden columns. Whatever has no such form stays Arrow data, in the
piece's layout.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajcode.columns import HIDDEN, Array, Categorical, Column, Columns, Steps, expand, row_count
from trajcode.errors import expect
from trajcode.formats.arrow.arrays import whole
from trajcode.formats.arrow.opaque import pack_arrays, unpack_arrays
from trajcode.formats.arrow.plan import FieldNode, held_as, plan, storage_type, unwrapped
from trajcode.formats.contents import Piece
from trajcode.formats.failures import rebuilding
from trajcode.formats.step_arrays import plain

_NULL = HIDDEN + "?"
_OPAQUE = HIDDEN + "!"


@dataclass
class _Parts:
    columns: Columns = field(default_factory=dict)
    arrays: dict[str, pa.Array] = field(default_factory=dict)  # Opaque fields, and dictionaries.


def to_piece(nodes: list[FieldNode], table: pa.Table) -> Piece:
    parts = _Parts()
    for node, column in zip(nodes, table.columns, strict=True):
        _split(node, whole(column), (len(table),), parts)
    return Piece(parts.columns, pack_arrays(parts.arrays))


def _split(node: FieldNode, array: pa.Array, shape: tuple[int, ...], parts: _Parts) -> None:
    array = unwrapped(array)
    if node.opaque:
        parts.columns[_OPAQUE + node.name] = np.zeros(shape, bool)  # Keeps its place and rows.
        parts.arrays[node.name] = array
        return
    if pa.types.is_dictionary(array.type):
        used = array.dictionary.take(pc.unique(array.indices))
        if not array.dictionary.equals(pc.unique(used).drop_null()):
            parts.arrays[node.name] = array.dictionary
        if array.dictionary.null_count or held_as(array.type)[1].kind not in "TO":
            array = array.dictionary_decode()
    if node.has_nulls or array.null_count:
        parts.columns[_null_name(node)] = _numpy(array.is_null()).reshape(shape)
    if node.is_list:
        length, items = node.length or 0, array.flatten()
        if array.null_count:
            absent = np.repeat(_numpy(array.is_null()), length)
            items = items.take(pa.array(np.cumsum(~absent) - 1, mask=absent))
        _split(node.children[0], items, (*shape, length), parts)
    elif node.children:
        for child, values in zip(node.children, array.flatten(), strict=True):
            _split(child, values, shape, parts)
    else:
        parts.columns[node.name] = _leaf(array, shape)


def _leaf(array: pa.Array, shape: tuple[int, ...]) -> Column:
    carrier, dtype = held_as(array.type)
    if dtype.kind not in "TO":
        array = array.view(carrier)
        if array.null_count:
            array = array.fill_null(pa.array(np.zeros(1, carrier.to_pandas_dtype()))[0])
        return _numpy(array).astype(dtype, copy=False).reshape(shape)
    rows: Array | slice = slice(None)
    if pa.types.is_dictionary(array.type):  # Each label is handled once, however long it is.
        used = array.indices.dictionary_encode(null_encoding="encode")
        array, rows = array.dictionary.take(used.dictionary), _numpy(used.indices)
    coded = array.cast(carrier).fill_null("").dictionary_encode()
    text = Categorical(_numpy(coded.indices), _numpy(coded.dictionary).astype(dtype))[rows]
    return text if len(shape) == 1 else expand(text).reshape(shape)


def to_table(schema: pa.Schema, piece: Piece) -> pa.Table:
    parts, rows = _Parts(piece.columns, unpack_arrays(piece.layout)), row_count(piece.columns)
    table = pa.table([_join(node, (rows,), parts) for node in plan(schema)], schema=schema)
    table.validate(full=True)
    return table


def _join(node: FieldNode, shape: tuple[int, ...], parts: _Parts) -> pa.Array:
    kind = storage_type(node.type)
    marks = parts.columns.get(_null_name(node))
    # A field that cannot be null keeps its stand-ins under a null parent, if they are of its type.
    if not (node.nullable or pa.types.is_dictionary(kind) or pa.types.is_fixed_size_binary(kind)):
        marks = None
    absent = None if marks is None else expand(marks).ravel()
    mask = None if absent is None else pa.array(absent)
    if _OPAQUE + node.name in parts.columns:
        array = parts.arrays[node.name]
    elif node.is_list:
        leaf = next(inner for inner in node.walk() if not inner.children)
        length = expand(parts.columns[leaf.name]).shape[len(shape)]
        items = _join(node.children[0], (*shape, length), parts)
        if isinstance(kind, pa.FixedSizeListType) and length == kind.list_size > 0:
            array = pa.FixedSizeListArray.from_arrays(items, type=kind, mask=mask)
        else:
            offsets = np.arange(np.prod(shape) + 1) * length
            array = pa.LargeListArray.from_arrays(offsets, items)
            if absent is not None:
                array = array.take(pa.array(np.arange(len(array)), mask=absent))
            array = array.cast(kind)
    elif node.children:
        children = [_join(child, shape, parts) for child in node.children]
        array = pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)
    elif pa.types.is_dictionary(kind):
        column = parts.columns[node.name]
        if isinstance(column, Categorical):
            labels = _unleaf(column.values, kind.value_type, None)
            rows = pa.array(column.codes, mask=absent)
        else:
            labels, rows = (
                _unleaf(column, kind.value_type, absent),
                pa.array(np.arange(column.size), mask=absent),
            )
        used = pc.unique(labels.take(pc.unique(rows))).drop_null()
        dictionary = parts.arrays.get(node.name, used)
        codes = pc.index_in(labels, dictionary, skip_nulls=True).take(rows).cast(kind.index_type)
        expect(codes.null_count == rows.null_count, "a value is not in its dictionary")
        array = pa.DictionaryArray.from_arrays(codes, dictionary, ordered=kind.ordered)
    else:
        array = _unleaf(parts.columns[node.name], kind, absent)
    return array if kind == node.type else pa.ExtensionArray.from_storage(node.type, array)


def _unleaf(column: Column, kind: pa.DataType, absent: Array | None) -> pa.Array:
    carrier, dtype = held_as(kind)
    if dtype.kind not in "TO":
        values = expand(column).ravel().astype(carrier.to_pandas_dtype(), copy=False)
        return pa.array(values, carrier, mask=absent).view(kind)
    if not isinstance(column, Categorical):
        column = Categorical(np.arange(column.size, dtype=np.int32), column.ravel())
    if pa.types.is_null(kind):
        return pa.nulls(len(column))
    words = pa.array(column.values.astype(object), carrier)
    return words.take(pa.array(column.codes, mask=absent)).cast(kind)


def steps(piece: Piece) -> Steps:
    """Nulls show as NaN among numbers, NaT among times and None in text; opaque fields as text."""
    return plain(shown_columns(piece, keep=lambda _: False))


def shown_columns(piece: Piece, keep: Callable[[Categorical], bool]) -> Columns:
    """The columns of `steps`. Those that `keep` picks are left categorical."""
    shown: Columns = {}
    with rebuilding("an Arrow table"):
        arrays = unpack_arrays(piece.layout)
        for name, column in piece.columns.items():
            if name.startswith(_OPAQUE):
                name = name.removeprefix(_OPAQUE)
                expect(len(arrays[name]) == len(column), f"column {name!r} has the wrong length")
                shown[name] = np.array(list(map(_as_text, arrays[name].to_pylist())), object)
            elif _NULL + name in piece.columns:
                shown[name] = _with_nulls(expand(column), expand(piece.columns[_NULL + name]))
            elif not name.startswith(HIDDEN):
                shown[name] = (
                    column if isinstance(column, Categorical) and keep(column) else expand(column)
                )
    return shown


def _with_nulls(values: Array, absent: Array) -> Array:
    dtypes = {"b": np.float64, "i": np.float64, "u": np.float64, "T": object}
    filled = values.astype(dtypes.get(values.dtype.kind, values.dtype))
    filled[absent] = None
    return filled


def _as_text(value: object) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return None if value is None else str(value)


def _null_name(node: FieldNode) -> str:
    """A list has the name of its items, so their marks differ by the depth of lists."""
    return HIDDEN + _null_name(node.children[0]) if node.is_list else _NULL + node.name


def _numpy(array: pa.Array) -> Array:
    return array.to_numpy(zero_copy_only=False)
