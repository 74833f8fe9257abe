"""Single Arrow arrays from NumPy's, and as bytes."""

import numpy as np
import pyarrow as pa

from trajcode import wire
from trajcode.columns import Array
from trajcode.errors import InputError


def from_numpy(name: str, column: Array) -> pa.Array:
    """A plain column as an Arrow array, with fixed-size lists for its trailing dimensions."""
    flat = column.ravel()
    try:
        if 0 in column.shape[1:]:
            raise TypeError("its rows are empty")
        if flat.dtype.kind in "USTO":
            array = _from_text(flat.tolist())  # Arrow would end a fixed-width string at a NUL.
        else:
            array = pa.array(flat.astype(flat.dtype.newbyteorder("="), copy=False))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"column {name!r} ({column.dtype}) cannot be converted: {error}"
        ) from error
    for length in column.shape[:0:-1]:
        array = pa.FixedSizeListArray.from_arrays(array, length)
    return array


def _from_text(cells: list[object]) -> pa.Array:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str, np.str_}:
        return pa.array(cells, pa.large_string())
    if kinds <= {bytes, np.bytes_}:
        return pa.array(cells, pa.large_binary())
    raise TypeError("its objects are neither all str nor all bytes")


def whole(column: pa.ChunkedArray) -> pa.Array:
    if not column.num_chunks:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def serialise(array: pa.Array) -> bytes:
    batch, sink = pa.record_batch([array], [""]), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def deserialise(data: wire.Buffer) -> pa.Array:
    batch = pa.ipc.open_stream(bytes(data)).read_next_batch()
    batch.validate(full=True)
    return batch.column(0)
