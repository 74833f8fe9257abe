"""Numbering the distinct pairs of two long columns, with no sort and little memory."""

from typing import NamedTuple

import numpy as np

from trajcode.columns import Array
from trajcode.jit import inline, kernel

_FIRST_BITS = 10
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Pairs(NamedTuple):
    """The distinct pairs, numbered in the order in which they first appear."""

    number: Array  # Of each entry's pair.
    left: Array
    right: Array
    times: Array  # How often each pair appears.


def number_pairs(left: Array, right: Array) -> Pairs:
    """Both columns hold whole numbers from 0 to 2³¹ − 1."""
    number = np.empty(len(left), np.int32)
    left, right = (np.ascontiguousarray(column, np.int32) for column in (left, right))
    keys, times = _number(left, right, number)
    return Pairs(number, keys >> 32, keys & 0xFFFFFFFF, times)


@inline
def _slot_of(key: int, slots: Array, keys: Array, bits: int) -> int:
    """Where the hash table holds this key's number, or else the empty slot that would."""
    slot = np.int64(np.uint64(key) * _GOLDEN >> np.uint64(64 - bits))
    while slots[slot] >= 0 and keys[slots[slot]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot)


@kernel
def _number(left: Array, right: Array, number: Array) -> tuple[Array, Array]:
    # Pages of these that are never written take no memory.
    keys, times = np.empty(len(left), np.int64), np.empty(len(left), np.int64)
    bits, found, place = _FIRST_BITS, 0, 0
    while place < len(left):
        slots = np.full(1 << bits, -1, np.int32)
        for known in range(found):
            slots[_slot_of(keys[known], slots, keys, bits)] = known
        while place < len(left) and 2 * found < len(slots):
            key = np.int64(left[place]) << 32 | right[place]
            slot = _slot_of(key, slots, keys, bits)
            if slots[slot] < 0:
                slots[slot], keys[found], times[found] = found, key, 0
                found += 1
            number[place] = slots[slot]
            times[slots[slot]] += 1
            place += 1
        bits += 2
    return keys[:found], times[:found]
