"""Columns parked on disk, for files that need them in another order or need their dtypes first."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from trajcode.columns import BLOCK_BYTES, Array, ColumnSpec, Steps, as_text, fits_exactly, row_count
from trajcode.errors import InputError
from trajcode.formats import npy


class _SpooledRows(NamedTuple):
    offset: int
    size: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class Spool:
    """Runs of rows by column name. Text of any length comes back as objects."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._runs: dict[str, list[_SpooledRows]] = defaultdict(list)
        self.rows = 0
        self.specs: dict[str, ColumnSpec] = {}

    def add(self, name: str, array: Array) -> None:
        offset = self._file.seek(0, 2)
        size = self._file.write(_text_bytes(name, array) if _is_text(array) else npy.raw(array))
        self._runs[name].append(_SpooledRows(offset, size, array.dtype, array.shape))

    def runs(self, name: str) -> Iterator[Array]:
        for run in self._runs[name]:
            self._file.seek(run.offset)
            if _is_text(run):
                yield _text_array(self._file.read(run.size)).reshape(run.shape)
            else:
                yield npy.read_values(self._file, run.dtype, run.shape)

    def add_steps(self, chunk: Steps) -> None:
        """Add a run of all columns, and widen their `specs` to hold it."""
        self.rows += row_count(chunk)
        for name, column in chunk.items():
            self.add(name, column)
            known = self.specs.setdefault(name, ColumnSpec.of(name, column))
            if known.shape != column.shape[1:]:
                raise InputError(f"column {name!r} changes the shape of its rows")
            self.specs[name] = known._replace(dtype=_widened(known, column))

    def column(self, name: str) -> Iterator[Array]:
        """The runs of a column of steps, all of the dtype in its spec."""
        dtype = self.specs[name].dtype
        for run in self.runs(name):
            if run.dtype == dtype:
                yield run
            elif dtype.kind == "O":
                yield as_text(run).astype(object)
            elif fits_exactly(run, dtype):
                yield run.astype(dtype)
            else:
                raise InputError(f"no one dtype holds all the values of column {name!r} exactly")

    def chunks(self) -> Iterator[Steps]:
        for runs in zip(*map(self.column, self.specs), strict=True):
            yield dict(zip(self.specs, runs, strict=True))


@contextmanager
def spooled(beside: Path, chunks: Iterable[Steps] = ()) -> Iterator[Spool]:
    """A spool on the disk of an output file, since the system's scratch folder may be small."""
    with tempfile.SpooledTemporaryFile(BLOCK_BYTES, dir=str(beside.parent)) as file:
        spool = Spool(file)
        for chunk in chunks:
            spool.add_steps(chunk)
        yield spool


def cell_type(name: str, cells: Array, holder: str) -> type:
    """Whether a column of objects holds str or bytes, for a file that has no missing values."""
    types = set(map(type, cells.flat))
    if type(None) in types:
        raise InputError(f"{holder} cannot hold the missing values of column {name!r}; Parquet can")
    return bytes if bytes in types else str


def _is_text(array: Array | _SpooledRows) -> bool:
    return array.dtype.kind in "TO"


def _widened(known: ColumnSpec, column: Array) -> np.dtype[Any]:
    if _is_text(column) or known.dtype == object:
        return np.dtype(object)
    if known.dtype == column.dtype:
        return known.dtype
    try:
        return np.promote_types(known.dtype, column.dtype)
    except TypeError:
        raise InputError(f"column {known.name!r} is {known.dtype}, then {column.dtype}") from None


def _text_bytes(name: str, array: Array) -> bytes:
    from trajcode.formats.arrow import arrays as arrow_arrays

    return arrow_arrays.serialise(arrow_arrays.from_numpy(name, array.ravel()))


def _text_array(data: bytes) -> Array:
    from trajcode.formats.arrow import arrays as arrow_arrays

    return arrow_arrays.deserialise(data).to_numpy(zero_copy_only=False)
