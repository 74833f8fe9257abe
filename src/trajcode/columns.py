"""Tables of steps: equally long columns, by name."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trajcode.errors import InputError, LimitError, some_of
from trajcode.sequences import exact_array

Array = NDArray[Any]
Steps = dict[str, Array]

#: A column whose name starts with this serves a file's layout and is not shown to users.
HIDDEN = "\0"

MAX_COLUMNS = 1 << 16
MAX_BLOCK_STEPS = 1 << 20
#: The most that one block, member or byte string of a file may decode to.
MAX_BLOCK_BYTES = 1 << 30
#: Writers cut wide tables into blocks of about this many bytes.
BLOCK_BYTES = 1 << 26
# Fixed-width strings, which NumPy saves without pickling, may take this much for any text.
_FIXED_WIDTH_BYTES = 1 << 28
_NARROW_TEXT = 64
_CACHED_BYTES = 1 << 18


@dataclass(frozen=True)
class Categorical:
    """A column of text as `values[codes]`, which spares readers a string for every cell."""

    codes: NDArray[np.int32]
    values: Array

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> "Categorical":
        return Categorical(self.codes[rows], self.values)


class Stack(NamedTuple):
    """How frames make one row of a column."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # Of a row.
    frame: tuple[int, int, int, int]  # Channels first, height, width and channels last.
    beside: int = 1  # How many frames share a pixel, as in a stack along the last axis.
    levels: Array | None = None  # The value that each sample stands for, if not itself.

    @property
    def slots(self) -> int:
        """The number of frames in a row."""
        return math.prod(self.shape) // math.prod(self.frame)


@dataclass(frozen=True)
class Frames(Categorical):
    """A column of images, which holds each distinct frame once.

    `values` has a frame's samples in each row, and may be shared with other columns. `codes` has,
    for each step, the numbers of its frames.
    """

    stack: Stack

    def __getitem__(self, rows: slice | Array) -> "Frames":
        return Frames(self.codes[rows], self.values, self.stack)

    def merged(self, axes: int) -> "Column":
        """The column with the first axes of its rows made into more rows."""
        shape = self.stack.shape[axes:]
        if math.prod(shape) % (math.prod(self.stack.frame) * self.stack.beside):
            return self.expand().reshape(-1, *shape)  # A frame lies across those axes.
        stack = self.stack._replace(shape=shape)
        return Frames(self.codes.reshape(-1, stack.slots), self.values, stack)

    def expand(self, out: Array | None = None) -> Array:
        """The images, which are written into `out` if it is given and contiguous."""
        dtype, shape, frame, beside, levels = self.stack
        if out is None or not out.flags.c_contiguous or out.dtype != dtype:
            out = np.empty((len(self), *shape), dtype)
        if beside == 1 and levels is None and dtype == self.values.dtype:
            flat = out.reshape(*self.codes.shape, self.values.shape[1])
            self.values.take(self.codes, axis=0, out=flat, mode="clip")  # "raise" would buffer.
            return out
        codes, pixels = self.codes.reshape(-1, beside), math.prod(frame[:3])
        target = out.reshape(len(codes), pixels, beside, frame[3])
        for rows in cached_runs(target):
            for place in range(beside):
                samples = self.values[codes[rows, place]].reshape(-1, pixels, frame[3])
                target[rows, :, place] = samples if levels is None else levels.take(samples)
        return out


Column = Array | Categorical
Columns = dict[str, Column]


class ColumnSpec(NamedTuple):
    """What a decoder is told of a column. A categorical one has the dtype of its values."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()
    categorical: bool = False

    @classmethod
    def of(cls, name: str, column: Column) -> "ColumnSpec":
        if isinstance(column, Frames):
            return cls(name, column.stack.dtype, column.stack.shape)
        if isinstance(column, Categorical):
            return cls(name, column.values.dtype, (), True)
        return cls(name, column.dtype, column.shape[1:])

    @property
    def row_bytes(self) -> int:
        return 4 if self.categorical else self.dtype.itemsize * math.prod(self.shape)


def expand(column: Column) -> Array:
    """The column as a plain array."""
    if isinstance(column, Frames):
        return column.expand()
    return column.values[column.codes] if isinstance(column, Categorical) else column


def cached_runs(array: Array) -> list[slice]:
    """Runs of rows that are small enough to stay in the processor's cache between two passes."""
    size = max(_CACHED_BYTES // max(array[:1].nbytes, 1), 1)
    return [slice(start, start + size) for start in range(0, len(array), size)]


def memory_held(column: Column) -> int:
    """Its bytes, not counting text that its items only point to."""
    if isinstance(column, Categorical):
        return column.codes.nbytes + column.values.nbytes
    return column.nbytes


def comparable(column: Column) -> Array:
    """An array whose entries are equal where the column's are."""
    return column.codes if isinstance(column, Categorical) else column


def comparable_pair(these: Column, those: Column) -> tuple[Array, Array]:
    """Two arrays whose rows are equal where the columns' are."""
    if isinstance(these, Frames) and isinstance(those, Frames) and these.values is those.values:
        return these.codes, those.codes
    return expand(these), expand(those)


def row_count(columns: Mapping[str, Column]) -> int:
    return len(next(iter(columns.values()))) if columns else 0


def rows_per_block(columns: Mapping[str, Column]) -> int:
    """How many rows of these columns make a block. Frames are held to the format's limit alone."""
    width = frames = 0
    for name, column in columns.items():
        row_bytes = ColumnSpec.of(name, column).row_bytes
        width += row_bytes
        frames += row_bytes if isinstance(column, Frames) else 0
    if frames and width <= MAX_BLOCK_BYTES:
        return min(rows_within_block(width - frames), MAX_BLOCK_BYTES // width)
    return rows_within_block(width)


def rows_within_block(row_bytes: int) -> int:
    if row_bytes > MAX_BLOCK_BYTES:
        raise LimitError(f"one row takes {row_bytes:,} bytes; the limit is {MAX_BLOCK_BYTES:,}")
    return min(max(BLOCK_BYTES // max(row_bytes, 1), 1), MAX_BLOCK_STEPS)


def suits_fixed_width(longest: int, count: int) -> bool:
    """Whether so many strings can all be given the room of the longest."""
    return longest <= _NARROW_TEXT or 4 * longest * count <= _FIXED_WIDTH_BYTES


def as_text(column: Array) -> Array:
    """The column as strings of any length. NumPy's own cast overlooks the order of bytes."""
    native = column if column.dtype.isnative else column.astype(column.dtype.newbyteorder("="))
    return native.astype("T", copy=False)


def take_rows(columns: Mapping[str, Any], rows: slice | Array) -> dict[str, Any]:
    return {name: column[rows] for name, column in columns.items()}


def holds_exactly(dtype: np.dtype[Any], column: Array) -> bool:
    """False if the type is a float that would round the column's integers."""
    if dtype.kind != "f" or column.dtype.kind not in "iu":
        return True
    with np.errstate(invalid="ignore"):
        return np.array_equal(column.astype(dtype).astype(column.dtype), column)


def fits_exactly(array: Array, dtype: np.dtype[Any]) -> bool:
    """Whether the array's bits survive a trip through another dtype."""
    with np.errstate(all="ignore"):
        return array.astype(dtype).astype(array.dtype).tobytes() == array.tobytes()


def concatenate(chunks: Sequence[Steps]) -> Steps:
    """Join runs of steps. A column whose type changes gets one that holds all of its values."""
    if len(chunks) == 1:
        return chunks[0]
    shapes = [{name: column.shape[1:] for name, column in chunk.items()} for chunk in chunks]
    if any(shape != shapes[0] for shape in shapes):
        raise InputError("the columns change their names or shapes on the way: read block by block")
    joined = {}
    for name in chunks[0]:
        parts = [chunk[name] for chunk in chunks]
        kinds = {part.dtype.kind for part in parts}
        if len({part.dtype for part in parts}) == 1:
            joined[name] = np.concatenate(parts, dtype=parts[0].dtype)
        elif kinds == {"U"}:
            longest = max(part.itemsize for part in parts) // 4
            fixed = suits_fixed_width(longest, sum(part.size for part in parts))
            fixed |= longest * sum(part.size for part in parts) <= sum(p.nbytes for p in parts)
            joined[name] = np.concatenate(parts if fixed else list(map(as_text, parts)))
        elif kinds == {"U", "T"}:
            joined[name] = np.concatenate(list(map(as_text, parts)))
        elif kinds & set("UT"):
            joined[name] = np.concatenate(parts, dtype=object)
        else:
            exact = all(holds_exactly(np.result_type(*parts), part) for part in parts)
            joined[name] = np.concatenate(parts, dtype=None if exact else object)
    return joined


def same_steps(these: Steps, those: Steps) -> bool:
    """Whether two tables have the same names, order, dtypes, shapes and bits."""

    def content(column: Array) -> object:
        return (
            column.dtype,
            column.shape,
            column.tolist() if column.dtype.hasobject else column.tobytes(),
        )

    return list(these) == list(those) and all(content(these[n]) == content(those[n]) for n in these)


def as_steps(table: Any) -> Steps:
    """Check a user's mapping of columns, and give each as an array."""
    return {name: expand(column) for name, column in as_columns(table).items()}


def as_columns(table: Any) -> Columns:
    if not hasattr(table, "keys"):
        raise InputError(f"steps must be a mapping of names to columns, not {type(table).__name__}")
    if len(table.keys()) > MAX_COLUMNS:
        raise InputError(f"there are {len(table.keys()):,} columns; the limit is {MAX_COLUMNS:,}")
    steps: Columns = {}
    for name in table.keys():  # noqa: SIM118 (data frames iterate in other ways)
        if not isinstance(name, str) or name.startswith(HIDDEN):
            raise InputError(f"{name!r} cannot name a column: names are ordinary strings")
        column = table[name]
        ready = type(column) in (np.ndarray, Categorical)
        column = steps[name] = column if ready else exact_array(name, column)
        if isinstance(column, np.ndarray) and column.ndim == 0:
            raise InputError(f"column {name!r} is a single value, not one entry a step")
    if len({len(column) for column in steps.values()}) > 1:
        examples = {len(column): name for name, column in steps.items()}
        lengths = some_of(f"{name!r} has {length:,}" for length, name in examples.items())
        raise InputError(f"the columns differ in length: {lengths}")
    return steps
