"""The loops that look for memory in a log. No decoder depends on them."""

import numpy as np
from numpy import uint64 as u64

from trajcode.columns import Array
from trajcode.jit import bare_kernel, inline

_MIXER = 0x9E3779B97F4A7C15
#: One row in 2^this is an anchor.
ANCHOR_BITS = 10
#: A slot of `test_contexts` has a kind of row in so many bits, and part of its context's hash.
KIND_BITS = 18


@inline
def _mixed(value: u64) -> u64:
    return (value ^ value >> u64(32)) * u64(_MIXER)


@bare_kernel
def find_anchors(states: Array, actions: Array, anchors: Array) -> int:
    """Hash some runs of 64 rows, chosen by content, so that a run that recurs is chosen again."""
    window, found = u64(0), 0
    for row in range(len(states)):
        step = _mixed(u64(states[row])) + u64(actions[row]) + u64(1)
        window = (window << u64(1)) + (_mixed(step) >> u64(7) ^ _mixed(step))
        if window >> u64(64 - ANCHOR_BITS) == 0 and found < len(anchors):
            anchors[found] = window
            found += 1
    return found


@bare_kernel
def test_contexts(
    states: Array,
    kinds: Array,
    chances: Array,
    weights: Array,
    past: Array,
    spans: Array,
    stride: int,
    slots: Array,
    scores: Array,
) -> None:
    """Score each context: a row's state, and `past` from `far` rows back to just before `near`.

    Each row is guessed to be of the kind that last came in its context. `chances` say how often
    that would be right if only the state mattered. A score is the weighted excess of right
    guesses, and its variance. `past` is overwritten.
    """
    for row in range(1, len(past)):
        past[row] += past[row - 1] * u64(_MIXER)
    mask = u64(len(slots) - 1)
    for index in range(len(spans)):
        near, far, power = spans[index, 0], spans[index, 1], u64(1)
        for _ in range(far - near):
            power *= u64(_MIXER)
        for slot in range(len(slots)):
            slots[slot] = 0
        excess = variance = np.float32(0)
        for row in range(far, len(kinds), stride):
            key = past[u64(row - near)] - past[u64(row - far)] * power
            key = _mixed(key + states[u64(row)]) >> u64(32)
            check, kind = key >> u64(KIND_BITS) | u64(1), u64(kinds[u64(row)])
            last = u64(slots[key & mask])
            slots[key & mask] = check << u64(KIND_BITS) | kind
            guess = last & u64(2**KIND_BITS - 1)
            weight = weights[guess] * np.float32(last >> u64(KIND_BITS) == check)
            chance = chances[guess]
            excess += weight * (np.float32(guess == kind) - chance)
            variance += weight * weight * chance * (np.float32(1) - chance)
        scores[index, 0], scores[index, 1] = excess, variance
