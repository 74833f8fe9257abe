"""pandas, Polars and Arrow tables as plain columns."""

import contextlib
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from trajcode.columns import Array, Categorical, Columns, as_columns, suits_fixed_width
from trajcode.errors import InputError
from trajcode.formats.arrow import pieces as arrow_pieces
from trajcode.formats.arrow import plan as arrow_plan
from trajcode.sequences import exact_array


def frame_columns(table: Any) -> Columns:
    """The table's columns. One that a plain array would change is refused."""
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        return as_columns(_from_pandas(table))
    if not hasattr(table, "__arrow_c_stream__") or not hasattr(table, "columns"):
        raise InputError(
            "steps must be a mapping of names to columns, or a pandas, Polars or Arrow table, "
            f"not {type(table).__name__}"
        )
    if hasattr(table, "to_arrow"):
        for name, kind in table.schema.items():
            # Polars hands Arrow the addresses of objects, and wide integers in a form of its own.
            if kind.is_object() or "Int128" in str(kind):
                raise _refusal(name, f"values of type {kind}")
        table = table.to_arrow()
    return as_columns(_from_arrow(pa.table(table)))


def series_columns(name: str, series: Any) -> Columns:
    """One pandas, Polars or Arrow column. That of a struct gives one for each field."""
    if isinstance(series, pa.Array | pa.ChunkedArray):
        return _from_arrow(pa.table({name: series}))
    if hasattr(series, "to_arrow") and hasattr(series, "to_frame"):
        return frame_columns(series.to_frame(name))
    if hasattr(series, "columns") or not hasattr(series, "dtype"):
        return {name: series}  # A table or a single value, which NumPy can judge.
    import pandas

    return _from_series(name, pandas.Series(series, copy=False))


def _from_arrow(table: pa.Table) -> Columns:
    _check_names(table.column_names)
    nodes = arrow_plan.plan(table.schema)
    arrow_plan.survey(nodes, table)
    for node in nodes:
        for inner in node.walk():
            _check(inner)
    piece = arrow_pieces.to_piece(nodes, table)
    # Long labels stay in their dictionary, where each is held once.
    return arrow_pieces.shown_columns(piece, keep=_has_long_labels)


def _has_long_labels(column: Categorical) -> bool:
    return not suits_fixed_width(max(map(len, column.values), default=0), len(column))


def _check(node: arrow_plan.FieldNode) -> None:
    kind = arrow_plan.storage_type(node.type)
    held = arrow_plan.held_as(kind)
    # Text has None, and times have NaT. NaN would not tell a null from a NaN.
    if node.has_nulls and (not held or held[1].kind in "biuf"):
        raise _refusal(node.name, "nulls")
    if node.opaque:
        ragged = "lists of different lengths or " if node.is_list else ""
        raise _refusal(node.name, f"{ragged}values of type {node.type}")
    if getattr(kind, "tz", None):
        raise _refusal(node.name, f"the time zone {kind.tz}")


def _from_pandas(frame: Any) -> Columns:
    if any(frame.index.names) or not np.array_equal(frame.index, np.arange(len(frame))):
        try:
            frame = frame.reset_index()
        except ValueError:
            # An index that repeats a column says nothing more.
            name = frame.index.name
            if name not in frame or not np.array_equal(frame.index, frame[name]):
                raise InputError("the index has the name of a column: rename one") from None
    _check_names(list(frame.columns))
    parts = [_from_series(name, series) for name, series in frame.items()]
    _check_names([name for part in parts for name in part])
    return {name: column for part in parts for name, column in part.items()}


def _from_series(name: str, series: Any) -> Columns:
    if series.dtype == object:
        return _from_objects(name, series)
    if isinstance(series.dtype, np.dtype):
        return {name: series.to_numpy()}
    return _through_arrow(name, series)


def _from_objects(name: str, series: Any) -> Columns:
    """Arrow would make a mixture of types into one type, so each is checked first."""
    kinds = set(map(type, series.dropna()))
    if kinds <= {str, np.str_} or kinds <= {bytes, np.bytes_}:
        return _through_arrow(name, series)
    if kinds <= {np.ndarray, list, tuple} and not series.hasnans:
        return {name: _stacked(name, series.tolist())}
    if len(kinds) > 1 or dict in kinds or series.hasnans:
        found = sorted({type(cell).__name__ for cell in series})
        raise _refusal(name, f"objects of type {' and '.join(found)}")
    return _through_arrow(name, series, series.tolist())


def _stacked(name: str, cells: list[Any]) -> Array:
    with contextlib.suppress(InputError):
        alike = len({cell.dtype for cell in cells if isinstance(cell, np.ndarray)}) < 2
        if alike and (stacked := exact_array(name, cells)).dtype != object:
            return stacked
    raise _refusal(name, "rows of different lengths or types")


def _through_arrow(name: str, series: Any, objects: list[Any] | None = None) -> Columns:
    """Arrow drops what its types lack, such as nanoseconds, so `objects` must come back."""
    try:
        table = pa.table({name: pa.array(series)})
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        raise _refusal(name, f"values of type {series.dtype}") from None
    if objects is not None and table[0].to_pylist() != objects:
        raise _refusal(name, f"objects of type {type(objects[0]).__name__}")
    # A period would become a bare count.
    if getattr(table.schema[0].type, "extension_name", "").startswith("pandas."):
        raise _refusal(name, f"values of type {series.dtype}")
    return _from_arrow(table)


def _check_names(names: list[Any]) -> None:
    as_columns(dict.fromkeys(names, np.empty(0)))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two columns are both named {repeated[0]!r}")


def _refusal(name: str, what: str) -> InputError:
    return InputError(
        f"column {name!r} has {what}, which a plain array cannot hold: convert it, or save the "
        "table as Parquet and encode the file"
    )
