"""Pages of camera frames, whose samples are near their neighbours but seldom equal to them."""

from typing import NamedTuple

import numpy as np

from trajcode.codecs.frames import camera_kernels as kernels
from trajcode.codecs.frames.camera_kernels import (
    BORDER,
    CHANCE_BITS,
    TABLES,
    TAPS,
    TOKENS,
    WEIGHT_BITS,
)
from trajcode.codecs.frames.raster import Raster
from trajcode.columns import Array
from trajcode.errors import expect
from trajcode.packing.compressors import pack_array, unpack_array
from trajcode.wire import Buffer, Cursor, sized

_FITTED_SAMPLES = 3000
_REWEIGHTINGS = 2
_WEST = len(kernels.OWN_TAPS) - 1
_SHORT = np.dtype("<i2")
# Every tap as (frames back, channels back, down, across).
_TAPS = np.array(
    [(0, 0, *tap) for tap in kernels.OWN_TAPS]
    + [(*plane, k // 3 - 1, k % 3 - 1) for plane in kernels.OTHER_PLANES for k in range(9)]
)


class _Coder(NamedTuple):
    decoding: bool
    registers: Array  # The rANS state, the next word, and the number of samples done.
    words: Array  # The code to read; or, for each sample, its table and its miss.
    shares: Array  # By table and token: its chance and those before it; or, encoding, its count.
    tokens: Array  # By table and slot, for decoding.


def encode_page(frames: Array, references: Array, raster: Raster) -> bytes:
    weights = np.stack([_fit(frames, references, raster, c) for c in range(raster.channels)])
    words, counts = np.empty(frames.size, np.uint32), np.zeros(TABLES * TOKENS, np.int64)
    coder = _Coder(False, np.zeros(3, np.int64), words, counts, np.empty(0, np.uint8))
    _code(coder, frames, references, weights, raster)
    chances = _rounded(counts.reshape(TABLES, TOKENS))
    state, first = kernels.write_misses(words, _shares(chances))
    tables = [sized(pack_array(table.astype(_SHORT))) for table in (weights, chances)]
    return b"".join([*tables, state.to_bytes(8, "little"), words[first:].astype("<u4").tobytes()])


def decode_page(data: Buffer, references: Array, raster: Raster, out: Array) -> None:
    cursor = Cursor(data)
    weights = unpack_array(cursor.sized(), _SHORT, (raster.channels, 2, TAPS))
    chances = unpack_array(cursor.sized(), _SHORT, (TABLES, TOKENS)).astype(np.int64)
    sound = chances.min() >= 0 and (chances.sum(axis=1) == 1 << CHANCE_BITS).all()
    state = int.from_bytes(cursor.take(8), "little", signed=True)
    expect(sound and cursor.remaining % 4 == 0, "a page of camera frames is malformed")
    words = np.frombuffer(cursor.rest(), "<u4").astype(np.uint32)
    tokens = np.repeat(np.tile(np.arange(TOKENS, dtype=np.uint8), TABLES), chances.reshape(-1))
    coder = _Coder(True, np.array([state, 0, 0]), words, _shares(chances), tokens)
    _code(coder, out, references, weights, raster)


def _code(coder: _Coder, frames: Array, references: Array, weights: Array, raster: Raster) -> None:
    size = (raster.height + 2 * BORDER) * (raster.width + 2 * BORDER)
    planes, work = np.zeros((2, raster.channels, size), np.int32), np.zeros((6, size), np.int32)
    kernels.code_frames(coder, frames, references, planes, work, weights.astype(np.int32), raster)


def _shares(chances: Array) -> Array:
    return (chances << 16 | np.cumsum(chances, axis=1) - chances).reshape(-1)


def _rounded(counts: Array) -> Array:
    """Chances that fill each table, with room for every token that came."""
    spare = (1 << CHANCE_BITS) - np.count_nonzero(counts, axis=1, keepdims=True)
    totals = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return np.diff(np.cumsum(counts, axis=1) * spare // totals, prepend=0) + np.where(
        counts.any(axis=1, keepdims=True), counts > 0, (np.arange(TOKENS) == 0) << CHANCE_BITS
    )


def _fit(frames: Array, references: Array, raster: Raster, channel: int) -> Array:
    """A channel's two sets of weights, which about minimise the misses of some of its samples."""
    places = np.arange(_FITTED_SAMPLES)
    # Steps of irrational length spread the samples evenly, with no random numbers.
    y = (places * 0.7548776662 % 1 * (raster.height - 3)).astype(np.int64) + 2
    x = (places * 0.5698402910 % 1 * (raster.width - 4)).astype(np.int64) + 2
    numbers = len(frames) - 1 - places * max(len(frames) - 1, 1) // _FITTED_SAMPLES
    starts = np.stack([numbers, np.maximum(references[numbers], 0)]) * raster.samples
    starts += (y * raster.width + x) * raster.pixel_step + channel * raster.channel_step
    offsets = _TAPS[:, 1:] @ [
        -raster.channel_step,
        raster.width * raster.pixel_step,
        raster.pixel_step,
    ]
    samples, weights = frames.reshape(-1), np.zeros((2, TAPS), np.int64)
    used = np.flatnonzero(_TAPS[:, 1] <= channel)
    taps = samples.take(starts[_TAPS[used, 0]] + offsets[used, None], mode="clip")
    wanted = samples.take(starts[0], mode="clip")
    if raster.depth == kernels.HOLED_DEPTH:
        whole = taps.all(axis=0) & (wanted > 0)
        taps, wanted = taps[:, whole], wanted[whole]
    west = taps[_WEST].astype(np.float64)
    taps, wanted = taps - west, wanted - west
    for kind in range(2):
        chosen = _TAPS[used, 0] <= kind
        weights[kind, used[chosen]] = _least_misses(taps[chosen], wanted)
        weights[kind, _WEST] += (1 << WEIGHT_BITS) - weights[kind].sum()
    return weights.clip(-32768, 32767)


def _least_misses(taps: Array, wanted: Array) -> Array:
    """Least squares, reweighted so that edges count for no more than they cost."""
    trust = np.ones(len(wanted))
    for _ in range(_REWEIGHTINGS + 1):
        # Sums of whole numbers are exact, so they do not depend on how BLAS splits them.
        trusted = taps * trust
        weights = np.linalg.solve(
            trusted @ trusted.T + np.eye(len(taps)), trusted @ (wanted * trust)
        )
        weights = np.rint(weights * (1 << WEIGHT_BITS))
        misses = np.abs(wanted - weights @ taps / (1 << WEIGHT_BITS))
        trust = np.ceil(16 / np.sqrt(1 + misses * 4 / (misses.sum() + 1) * len(misses)))
    return weights
