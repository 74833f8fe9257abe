"""NumPy's .npy files, read without trusting their headers and without unpickling."""

import functools
import io
import math
import warnings
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from trajcode.columns import Array
from trajcode.errors import InputError

_READ_BYTES = 1 << 24
# Records with a field for each of tens of thousands of features fit.
_MAX_HEADER_BYTES = 1 << 21
_MAX_REMEMBERED_BYTES = 1 << 10


class ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]

    @property
    def data_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape[1:])

    @property
    def transposed(self) -> bool:
        """Whether the values are stored in another order than by rows."""
        return self.fortran and len(self.shape) > 1 and self.data_bytes > 0


def read_header(stream: IO[bytes], size: int) -> ArrayHeader:
    """The header of a file of `size` bytes that holds one plain array and nothing else."""
    version = npy_format.read_magic(stream)
    if version not in ((1, 0), (2, 0)):
        raise InputError(f"it is of .npy version {version[0]}.{version[1]}")
    field = stream.read(2 * version[0])  # The length of the header's text.
    text = stream.read(min(int.from_bytes(field, "little"), _MAX_HEADER_BYTES + 1))
    parse = _parse if len(text) <= _MAX_REMEMBERED_BYTES else _parse.__wrapped__
    header = parse(version[0], field + text)
    if header.dtype.hasobject:
        raise InputError("it holds pickled objects, which are never loaded")
    if min(header.shape, default=0) < 0 or stream.tell() + header.data_bytes != size:
        raise InputError(f"its size does not fit the shape {header.shape} that it declares")
    return header


@functools.lru_cache(maxsize=4096)
def _parse(version: int, data: bytes) -> ArrayHeader:
    """Parsing takes longer than reading a small array, and the files of a folder repeat headers."""
    parse = npy_format.read_array_header_1_0 if version == 1 else npy_format.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):  # Python 2 wrote 3L for 3.
        return ArrayHeader(*parse(io.BytesIO(data), max_header_size=_MAX_HEADER_BYTES))


def read_values(stream: IO[bytes], dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """The next values of the stream, in C order."""
    data = np.empty(dtype.itemsize * math.prod(shape), np.uint8)
    for start in range(0, len(data), _READ_BYTES):
        part = data[start : start + _READ_BYTES]
        if stream.readinto(part.data) != len(part):  # type: ignore[attr-defined]
            raise InputError("an array is cut short")
    return np.ndarray(shape, dtype, data)


def read_body(stream: IO[bytes], header: ArrayHeader) -> Array:
    """The whole array that follows a header."""
    if header.fortran:
        return read_values(stream, header.dtype, header.shape[::-1]).T
    return read_values(stream, header.dtype, header.shape)


def raw(array: Array) -> memoryview:
    """The bytes of the array in C order."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
