"""Steps as bit fields of one width, which needs no table and reads at the speed of memory.

All that it saves is the unused bits of each column, and each state that the step before led to.
"""

from collections.abc import Iterator

import numpy as np
from numpy import uint64 as u64

from trajcode.coders.steps import ACTION, NEXT_STATE, RESULT, STATE, TRUNCATED, Alphabets
from trajcode.coders.symbols import not_a_walk
from trajcode.columns import Array
from trajcode.jit import bare_kernel, choose
from trajcode.packing.compressors import pack_array, unpack_array
from trajcode.wire import Buffer, Cursor, sized, varint

_CACHED_STEPS = 1 << 15
_STATES = np.dtype("<u2")


def fields(alphabets: Alphabets) -> dict[int, tuple[int, int]]:
    """The width and the lowest bit of each part of a word. The state is only in decoded words."""
    states, actions, results = ((size - 1).bit_length() for size in alphabets[:3])
    flags = states + actions + results
    return {
        NEXT_STATE: (states, 0),
        ACTION: (actions, states),
        RESULT: (results, states + actions),
        TRUNCATED: (1, flags),
        STATE: (states, flags + 2),
    }


def encode(steps: Array, alphabets: Alphabets) -> bytes:
    count, places = steps.shape[1], fields(alphabets)
    width = places[STATE][1]
    packed, jumps = np.zeros(count * width // 64 + 2, "<u8"), np.empty(count + 1, _STATES)
    jumped = _pack(steps, places[ACTION][1], places[RESULT][1], width, packed, jumps)
    bits = packed.view(np.uint8)[: -(-count * width // 8)]
    return b"".join([varint(jumped), sized(pack_array(jumps[:jumped])), bits.data])


def decode(data: Buffer, count: int, alphabets: Alphabets) -> Iterator[tuple[slice, Array]]:
    """Runs of steps and their words, which last until the next run. A field may have any bits."""
    cursor, places = Cursor(data), fields(alphabets)
    jumped, width = cursor.varint(count, "the number of jumps"), places[STATE][1]
    jumps = np.append(unpack_array(cursor.sized(), _STATES, (jumped,)), np.uint16(0))
    if cursor.remaining != -(-count * width // 8):
        raise not_a_walk()
    bits = np.frombuffer(cursor.rest(), np.uint8)
    packed, words = np.zeros(_CACHED_STEPS + 1, "<u8"), np.empty(_CACHED_STEPS, np.uint64)
    following = used = 0
    for start in range(0, count, _CACHED_STEPS):
        some = words[: count - start]
        run = bits[start * width // 8 :][: _CACHED_STEPS * width // 8]
        packed.view(np.uint8)[: len(run)] = run
        following, used = _unpack(packed, width, places[STATE][0], jumps, used, following, some)
        yield slice(start, start + len(some)), some
    if used != jumped:
        raise not_a_walk()


@bare_kernel
def _pack(
    steps: Array, action_bit: int, result_bit: int, width: int, packed: Array, jumps: Array
) -> int:
    """Gives the number of jumps: the states that the step before did not lead to."""
    following = jumped = full = filled = pending = u64(0)
    for step in range(steps.shape[1]):
        jumps[jumped], jump = steps[STATE, step], u64(steps[STATE, step] != following)
        jumped, following = jumped + jump, u64(steps[NEXT_STATE, step])
        word = following | u64(steps[ACTION, step]) << u64(action_bit)
        word |= u64(steps[RESULT, step]) << u64(result_bit)
        word |= (u64(steps[TRUNCATED, step]) | jump << u64(1)) << u64(width - 2)
        pending |= word << filled
        filled += u64(width)
        if filled >= u64(64):
            packed[full], full, filled = pending, full + u64(1), filled - u64(64)
            pending = word >> u64(width) - filled
    packed[full] = pending
    return int(jumped)


@bare_kernel
def _unpack(
    packed: Array, width: int, state_width: int, jumps: Array, used: int, state: int, words: Array
) -> tuple[int, int]:
    """Gives the state that the last step leads to, and the number of jumps used so far."""
    mask, state_mask = u64((1 << width) - 1), u64((1 << state_width) - 1)
    following, jump, last = u64(state), u64(used), u64(len(jumps) - 1)
    for step in range(len(words)):
        at, shift = u64(step * width) >> u64(6), u64(step * width) & u64(63)
        word = (packed[at] >> shift | packed[at + u64(1)] << u64(1) << u64(63) - shift) & mask
        jumps_here = word >> u64(width - 1)
        here = choose(jumps_here != 0, u64(jumps[min(jump, last)]), following)
        words[step] = word | here << u64(width)
        following, jump = word & state_mask, jump + jumps_here
    return int(following), int(jump)
