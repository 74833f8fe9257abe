"""The fields that all episodes of Minari's Arrow or Parquet storage share."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from trajcode.errors import InputError
from trajcode.formats.arrow.arrays import whole
from trajcode.formats.shared_types import shared_dtype

#: Goes through the episodes' tables, any number of times.
Tables = Callable[[], Iterable[pa.Table]]


def common_schema(schemas: list[pa.Schema], tables: Tables) -> tuple[pa.Schema, list[str]]:
    """The fields that all have, with one type or with numbers that one type holds.

    A struct whose type differs, as that of the infos may, is *opened*: its children count as fields
    of their own, `struct/child`. The names of those structs come second.
    """
    opened: list[str] = []
    fields = []

    def columns(name: str) -> Iterator[pa.ChunkedArray]:
        return (flattened(table, opened)[name] for table in tables())

    def visit(prefix: str, parents: list[Any]) -> None:
        types = [{field.name: field.type for field in parent} for parent in parents]
        for child in types[0]:
            if not all(child in found for found in types):
                continue
            name, kinds = prefix + child, {found[child] for found in types}
            if len(kinds) == 1:
                fields.append(pa.field(name, kinds.pop()))
            elif _may_open(kinds, types) and not any(c.null_count for c in columns(name)):
                opened.append(name)
                visit(f"{name}/", list(kinds))
            elif kind := _number_type(kinds, partial(columns, name)):
                fields.append(pa.field(name, kind))

    if schemas:
        visit("", schemas)
        if not fields:
            raise InputError("its episodes have no column in common")
    return pa.schema(fields), opened


def _may_open(kinds: set[pa.DataType], siblings: list[dict[str, pa.DataType]]) -> bool:
    """Whether all are structs, whose children would get names of their own."""
    if not all(pa.types.is_struct(kind) and kind.num_fields for kind in kinds):
        return False
    children = [[field.name for field in kind] for kind in kinds]
    names = [name for found in (*children, *siblings) for name in found]
    return all(len(set(c)) == len(c) for c in children) and not any("/" in name for name in names)


def _number_type(
    kinds: set[pa.DataType], columns: Callable[[], Iterable[pa.ChunkedArray]]
) -> pa.DataType | None:
    if not all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
        return None
    dtypes = {np.dtype(kind.to_pandas_dtype()) for kind in kinds}
    dtype = shared_dtype(dtypes, lambda: (column.drop_null().to_numpy() for column in columns()))
    return None if dtype is None else pa.from_numpy_dtype(dtype)


def flattened(table: pa.Table, opened: Collection[str]) -> dict[str, pa.ChunkedArray]:
    """A table's columns in order, with each opened struct replaced by its children."""

    def visit(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
        if name not in opened:
            yield name, column
            return
        for field, child in zip(column.type, column.flatten(), strict=True):
            yield from visit(f"{name}/{field.name}", child)

    return dict(item for name in table.column_names for item in visit(name, table[name]))


def assembled(
    schema: pa.Schema, opened: Collection[str], shared: Mapping[str, Any], others: Iterator[Any]
) -> pa.Table:
    """Undo `flattened`, given the common columns by name and the others in order."""

    def build(name: str, kind: pa.DataType) -> pa.ChunkedArray:
        if name in opened:
            children = [whole(build(f"{name}/{field.name}", field.type)) for field in kind]
            return pa.chunked_array([pa.StructArray.from_arrays(children, fields=list(kind))])
        return cast_to(shared[name] if name in shared else pa.chunked_array([next(others)]), kind)

    return pa.table([build(field.name, field.type) for field in schema], schema=schema)


def cast_to(column: Any, kind: pa.DataType) -> Any:
    return column if column.type == kind else column.cast(kind, safe=False)
