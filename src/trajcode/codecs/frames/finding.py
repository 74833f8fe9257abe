"""Finding the columns that hold frames, and how their rows are made of them.

Everything here is a guess that affects size alone: whatever it says, the values come back exactly.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xxhash

from trajcode.codecs.frames.raster import MOST_PIXELS
from trajcode.columns import Array, Column, Stack, cached_runs

# Smaller grids are better off as states, or as vectors.
_LEAST_SIDE = 16
_LEAST_FLAT_SIDE = 32
_MOST_SLOTS = 1 << 14
# A longer axis before the height is time, and no stack of channels.
_MOST_CHANNELS_FIRST = 12
_SAMPLE_ROWS, _SAMPLE_BYTES = 48, 1 << 21
# Channels that are coded together predict one another, so parting them must save this much.
_WORTH_PARTING = 0.65


class FoundFamily(NamedTuple):
    """Columns that share frames, such as a state and the next state, with their samples."""

    stack: Stack
    samples: dict[str, Array]


def image_shape(column: Column) -> tuple[int, int, int, int] | None:
    """A row's shape as (all before, height, width, all after), if it could hold images."""
    if not isinstance(column, np.ndarray) or column.ndim < 2 or not column.size:
        return None
    if column.dtype.kind not in "biuf" or column.itemsize > 8:
        return None
    shape = column.shape[1:]
    if len(shape) == 1:
        return _unflattened(shape[0]) if column.dtype == np.uint8 else None
    axis = max(range(len(shape) - 1), key=lambda k: (min(shape[k : k + 2]), k))
    before, after = math.prod(shape[:axis]), math.prod(shape[axis + 2 :])
    height, width = shape[axis : axis + 2]
    fits = min(height, width) >= _LEAST_SIDE and height * width <= MOST_PIXELS
    return (before, height, width, after) if fits and before * after <= _MOST_SLOTS else None


def _unflattened(size: int) -> tuple[int, int, int, int] | None:
    for channels in (1, 3):
        side = math.isqrt(size // channels)
        if _LEAST_FLAT_SIDE**2 <= side * side <= MOST_PIXELS and side * side * channels == size:
            return 1, side, side, channels
    return None


def find_families(columns: Mapping[str, Column]) -> Iterator[FoundFamily]:
    """The columns of frames, each in one family."""
    alike: dict[tuple[Any, ...], dict[str, Array]] = {}
    for name in columns:
        column = columns[name]
        if isinstance(column, np.ndarray) and (image := image_shape(column)):
            alike.setdefault((column.dtype, column.shape[1:], image), {})[name] = column
    for (dtype, shape, image), left in alike.items():
        for sample_type, levels in _readings(dtype):
            read = {name: as_samples(column, sample_type, levels) for name, column in left.items()}
            if samples := {name: array for name, array in read.items() if array is not None}:
                stack = _likeliest_stack(Stack(dtype, shape, image, levels=levels), samples)
                yield from _families(stack, samples)
            left = {name: column for name, column in left.items() if name not in samples}


def _readings(dtype: np.dtype[Any]) -> Iterator[tuple[np.dtype[Any], Array | None]]:
    """The ways in which images are commonly held in a dtype: as they are, or scaled from bytes."""
    yield np.dtype(np.uint8), None
    yield np.dtype(np.uint16), None
    if dtype.kind == "f":
        for whole in (np.arange(256, dtype=dtype), np.arange(256.0)):
            for levels in (whole / 255, whole * (1 / 255), whole / 255 - 0.5, whole / 127.5 - 1):
                yield np.dtype(np.uint8), levels.astype(dtype)


def as_samples(column: Array, dtype: np.dtype[Any], levels: Array | None) -> Array | None:
    """The column as bytes or 16-bit samples, or None if they would not give back all its bits."""
    if column.dtype == dtype:
        return column
    samples, bits = np.empty(column.shape, dtype), f"u{column.itemsize}"
    with np.errstate(all="ignore"):
        for rows in cached_runs(column):
            values = column[rows]
            if levels is None:
                samples[rows] = values
                again = samples[rows].astype(column.dtype)
            else:
                scale = np.float32(255 / (levels[-1] - levels[0]))
                samples[rows] = values * scale + (0.5 - levels[0] * scale)
                again = levels.take(samples[rows])
            if not np.array_equal(again.view(bits), values.view(bits)):
                return None
    return samples


def split_frames(samples: Array, stack: Stack) -> Array:
    """Some rows of a column as the frames that they are made of, each flat."""
    pixels, channels = math.prod(stack.frame[:3]), stack.frame[3]
    if samples.itemsize == channels == 1 and stack.beside == 4:
        # The commonest stack on the last axis. NumPy shifts words faster than it picks bytes.
        words = np.ascontiguousarray(samples).reshape(-1).view("<u4").reshape(-1, pixels)
        planes = np.empty((len(words), 4, pixels), np.uint8)
        for place in range(4):
            planes[:, place] = words >> 8 * place
        return planes.reshape(-1, pixels)
    frames = samples.reshape(-1, pixels, stack.beside, channels).swapaxes(1, 2)
    return np.ascontiguousarray(frames).reshape(-1, pixels * channels)


def _likeliest_stack(whole: Stack, samples: dict[str, Array]) -> Stack:
    """Frames have as many channels as they can, unless fewer make them repeat, as in a stack."""
    _, height, width, after = whole.frame
    *_, before, _, _ = (1, 1, 1, *[length for length in whole.shape if length > 1])
    before = before if before <= _MOST_CHANNELS_FIRST else 1
    stacks = [
        whole._replace(frame=(first, height, width, last), beside=after // last)
        for channels in (3, 4, 2, 1)
        for first, last in [(1, channels) if after > 1 else (channels, 1)]
        if before % first == 0 and after % last == 0
    ]
    if len(stacks) == 1:
        return stacks[0]

    def cost(stack: Stack) -> float:
        distinct = set().union(*(_digests(array, stack) for array in samples.values()))
        channels = stack.frame[0] * stack.frame[3]
        return len(distinct) * channels * (1 if stack is stacks[0] else 1 / _WORTH_PARTING)

    return min(stacks, key=cost)


def _digests(samples: Array, stack: Stack) -> set[int]:
    """The hashes of the frames in a run of rows from the middle, as episodes may begin still."""
    rows = min(max(_SAMPLE_BYTES // samples[:1].nbytes, 8), _SAMPLE_ROWS)
    run = samples[max(len(samples) - rows, 0) // 2 :][:rows]
    return set(map(xxhash.xxh3_64_intdigest, split_frames(run, stack)))


def _families(stack: Stack, samples: dict[str, Array]) -> list[FoundFamily]:
    families: list[tuple[set[int], FoundFamily]] = []
    for name, array in samples.items():
        digests = _digests(array, stack)
        for known, family in families:
            if 4 * len(digests & known) >= len(digests):
                family.samples[name] = array
                break
        else:
            families.append((digests, FoundFamily(stack, {name: array})))
    return [family for _, family in families]
