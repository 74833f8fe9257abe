"""Which frame is in each slot of each row.

`codes` has a row for each step and a column for each slot. Read row by row, it numbers the frames
in the order in which they first come.
"""

import numpy as np

from trajcode.columns import Array
from trajcode.errors import expect
from trajcode.packing.compressors import pack_array, unpack_array
from trajcode.wire import Buffer, Cursor, varints

_AGE = np.dtype("<u4")
_MOST_SUCCESSOR_BITS = 20
# How the encoder looks for lags.
_SAMPLE_CELLS, _TRIED_COPY_LAGS = 1 << 14, 4
_COMPARED_FRAMES, _COMPARED_SAMPLES, _REACH = 24, 1024, 32
# A sample is noisy, so a frame from further back must win by this factor.
_CLEARLY_LIKER = 1.4


def renumbered(codes: Array) -> tuple[Array, Array]:
    """Any codes in order of first coming, and the old number of each frame."""
    used, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return np.argsort(order)[places].reshape(codes.shape), used[order]


def pack_ages(codes: Array) -> bytes:
    """Without adaptive coding: how many frames have come since each one first did, with itself."""
    ages = (_counts(codes) - codes.reshape(-1)).reshape(codes.shape)
    return pack_array(ages.T.astype(_AGE))


def unpack_ages(data: Buffer, rows: int, slots: int) -> Array:
    ages = unpack_array(data, _AGE, (slots, rows)).T.reshape(-1)
    codes = np.cumsum(ages == 0) - np.maximum(ages, 1)
    expect(codes.min() >= 0, "a step has a frame from before the first")
    return codes.reshape(rows, slots)


def _counts(codes: Array) -> Array:
    """For each cell, how many frames have come before it."""
    return np.concatenate([[0], np.maximum.accumulate(codes.reshape(-1))[:-1] + 1])


def encode_order(codes: Array, lags: Array, actions: Array) -> bytes:
    from trajcode.codecs.frames import answers

    # No cell has more than 37 answers, and no answer takes more than 6 bytes.
    coders, stream = answers.new_encoder(222 * codes.size)
    _code(coders, stream, codes, lags, actions)
    return varints(*lags.reshape(-1).tolist()) + (answers.written(coders, stream) or b"")


def decode_order(data: Buffer, slots: int, actions: Array) -> tuple[Array, Array]:
    """The codes and the lags."""
    from trajcode.codecs.frames import answers

    cursor, codes = Cursor(data), np.zeros((len(actions), slots), np.int64)
    lags = np.reshape([cursor.varint(1 << 32, "a lag") for _ in range(2 * slots)], (slots, 2))
    expect(lags[:, 1].all(), "a frame is its own reference")
    _code(*answers.new_decoder(cursor.rest()), codes, lags, actions)
    return codes, lags


def _code(coders: Array, stream: Array, codes: Array, lags: Array, actions: Array) -> None:
    from trajcode.codecs.frames.order_kernels import code_order

    successors = np.full(1 << min(codes.size.bit_length() + 3, _MOST_SUCCESSOR_BITS), -1)
    code_order(coders, stream, codes.reshape(-1), lags, actions, successors)


def references(codes: Array, lags: Array) -> Array:
    """For each frame, the one that it is predicted from, or −1."""
    cells = codes.reshape(-1)
    firsts = np.flatnonzero(cells == _counts(codes))
    earlier = firsts - lags[firsts % len(lags), 1]
    return np.where(earlier >= 0, cells[np.maximum(earlier, 0)], -1)


def find_lags(codes: Array, frames: Array) -> Array:
    """For each slot, how many cells back its frame most often is, and a new frame's likest."""
    cells, slots = codes.reshape(-1), codes.shape[1]
    head = cells[: max(_SAMPLE_CELLS, 8 * slots)]
    by_frame = np.argsort(head, kind="stable")
    gaps = np.zeros(len(head), np.int64)
    gaps[by_frame[1:]] = np.diff(by_frame) * (np.diff(head[by_frame]) == 0)
    firsts = np.flatnonzero(cells == _counts(codes))
    thin = frames[:, :: frames.shape[1] // _COMPARED_SAMPLES | 1]
    lags = [
        (_copy_lag(head, gaps, slot, slots), _likest_lag(cells, thin, firsts, slot, slots))
        for slot in range(slots)
    ]
    return np.array(lags, np.int64)


def _copy_lag(cells: Array, gaps: Array, slot: int, slots: int) -> int:
    """0 if no lag gives most of the slot's frames."""
    places, counts = np.arange(slot, len(cells), slots), np.bincount(gaps[slot::slots])[1:]
    best, most = 0, len(places) * 3 // 4
    for lag in np.argsort(-counts, kind="stable")[:_TRIED_COPY_LAGS] + 1:
        later = places[places >= lag]
        if (copies := np.count_nonzero(cells[later] == cells[later - lag])) > most:
            best, most = int(lag), int(copies)
    return best


def _likest_lag(cells: Array, frames: Array, firsts: Array, slot: int, slots: int) -> int:
    own = firsts[(firsts % slots == slot) & (firsts > 0)]
    if not len(own):
        return 1
    own = own[len(own) // 4 :]
    own = own[:: -(-len(own) // _COMPARED_FRAMES)]
    lags = np.append(np.arange(1, _REACH + 1), slots)
    lags = lags[lags <= own[0]]
    these, those = frames[cells[own, None]], frames[cells[own[:, None] - lags]]
    distances = (np.maximum(these, those) - np.minimum(these, those)).sum(axis=(0, 2))
    return int(lags[np.argmax(distances <= _CLEARLY_LIKER * distances.min())])
