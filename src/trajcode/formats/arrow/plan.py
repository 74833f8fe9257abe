"""Which fields of an Arrow schema can be plain columns, and under what names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajcode.columns import HIDDEN

_BAD_ITEMS = (pa.null(), pa.string_view(), pa.binary_view())


@dataclass
class FieldNode:
    """A field of a schema, with what all the rows of a file show of it."""

    name: str
    type: pa.DataType
    nullable: bool
    children: list["FieldNode"]
    is_list: bool
    opaque: bool
    length: int | None  # Of its lists, once one has been seen.
    has_nulls: bool = False
    is_wide: bool = False

    @property
    def holds_opaque(self) -> bool:
        return any(inner.opaque for inner in self.walk())

    def walk(self) -> Iterator["FieldNode"]:
        yield self
        for child in self.children:
            yield from child.walk()


def plan(schema: pa.Schema) -> list[FieldNode]:
    """Name the columns of a schema. `survey` must see all rows before `to_piece` sees any."""
    taken: set[str] = set()

    def node(name: str, column: pa.Field, is_item: bool = False) -> FieldNode:
        while not is_item and (name in taken or name.startswith(HIDDEN)):
            name = "_" + name
        taken.add(name)
        kind = storage_type(column.type)
        is_list = is_list_type(kind)
        children = [node(name, kind.value_field, True)] if is_list else []
        if pa.types.is_struct(kind):
            children = [node(f"{name}/{child.name}", child) for child in kind]
        opaque = children[0].holds_opaque if is_list else not (children or held_as(kind))
        # Arrow cannot pick and cast lists of these.
        opaque |= is_list and any(inner.type in _BAD_ITEMS for inner in children[0].walk())
        length = getattr(kind, "list_size", None)
        return FieldNode(name, column.type, column.nullable, children, is_list, opaque, length)

    return [node(column.name, column) for column in schema]


def survey(nodes: list[FieldNode], table: pa.Table) -> None:
    """Note what these rows show, so that a column has one dtype and shape in all pieces."""
    for node, column in zip(nodes, table.columns, strict=True):
        for chunk in column.chunks:
            _survey(node, chunk)


def _survey(node: FieldNode, array: pa.Array) -> None:
    if node.opaque:
        return
    array = unwrapped(array)
    node.has_nulls |= array.null_count > 0
    if node.is_list:
        lengths = {node.length, *_extremes(pc.list_value_length(array))} - {None}
        for inner in node.walk():
            inner.has_nulls |= node.has_nulls  # The items of a null list are null.
        _survey(node.children[0], array.flatten())
        node.opaque = len(lengths) > 1 or node.children[0].holds_opaque
        node.length = lengths.pop() if lengths else None
    elif node.children:
        for child, values in zip(node.children, array.flatten(), strict=True):
            _survey(child, values)
    elif array.type in (pa.int64(), pa.uint64()):
        # Integers with nulls show as floats, unless that would round them.
        node.is_wide |= any(abs(value or 0) > 2**53 for value in _extremes(array))
        node.opaque = node.is_wide and node.has_nulls


def _extremes(array: pa.Array) -> Iterable[int | None]:
    return pc.min_max(array).as_py().values()


def held_as(kind: pa.DataType) -> Any:
    """The Arrow type and the dtype in which a column holds values of this type, if it can."""
    types = pa.types
    if types.is_dictionary(kind):
        return held_as(kind.value_type)
    if is_number_type(kind):
        return kind, np.dtype(kind.to_pandas_dtype())
    if types.is_temporal(kind) and not types.is_interval(kind):
        unit = "D" if types.is_date32(kind) else getattr(kind, "unit", "ms")
        moment = types.is_date(kind) or types.is_timestamp(kind)
        carrier = pa.int32() if kind.bit_width == 32 else pa.int64()
        return carrier, np.dtype(f"{'M' if moment else 'm'}8[{unit}]")
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return pa.large_string(), np.dtype("T")
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(
        kind
    ):
        return pa.large_binary(), np.dtype(object)
    return None


def is_list_type(kind: pa.DataType) -> bool:
    return (
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def is_number_type(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def storage_type(kind: pa.DataType) -> pa.DataType:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def unwrapped(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array
