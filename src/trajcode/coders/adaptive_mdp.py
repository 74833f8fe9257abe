"""A coder that learns both the policy and the dynamics as the steps go by.

An action is predicted from its state, and an outcome from its state and action. Counts in such a
narrow context are interpolated with those in a wider one, and with the chance of a symbol that is
new to both. The three weights are learned too. docs/format-walk-coders.md specifies it all.
"""

from typing import Any

import numpy as np
from numpy import uint64 as u64

from trajcode.coders.range_coder import finish, put, refill
from trajcode.coders.steps import (
    ACTION,
    MAX_RESULTS,
    NEXT_STATE,
    RESULT,
    STATE,
    TRUNCATED,
    Alphabets,
)
from trajcode.coders.symbols import not_a_walk
from trajcode.columns import Array
from trajcode.jit import bare_kernel, inline, rarely
from trajcode.wire import Buffer

# A list of symbols is searched from its start, so it has a greatest length, and all have a total.
_LONGEST_LIST, _ALL_LISTS = 1000, 1 << 24
_VISIT, _MOST_TOTAL = 4, 65000
_SHARE_BITS, _LEAST_SHARE = 28, 256

# What is coded from lists. An outcome is a next state and a result.
_ACTIONS, _OUTCOMES, _RESULTS = range(3)
_RESULT_BITS = MAX_RESULTS.bit_length() - 1
# A context's counts come after their total and the number of them that are not 0.
_TOTAL, _DISTINCT, _HEAD = range(3)
# The counts of 0s and 1s that code flags and the binary digits of new symbols.
_FOLLOWS, _TRUNCATES, _TREES = 0, 2, 4

# Contexts that have been seen about as often, and with about as many symbols, share their weights.
_NARROW_BOUNDS = (1, 2, 3, 4, 6, 8, 10, 16, 32, 64, 128, 256, 1024, 4096)
_WIDE_BOUNDS = (2, 8, 32, 128, 512, 2048, 8192)
_NARROW_GRADES, _WIDE_GRADES = (
    np.searchsorted(bounds, np.arange(1 << 14), "right").astype(np.uint8)
    for bounds in (_NARROW_BOUNDS, _WIDE_BOUNDS)
)
_NARROW_LEVELS, _WIDE_LEVELS = len(_NARROW_BOUNDS) + 1, len(_WIDE_BOUNDS) + 1
_RATES = ((1 << 16) // (5 + np.arange(4096) // 5)).astype(np.int32)

#: The counts of all contexts, the symbols of all lists, and the counts of all flags and digits.
Tables = tuple[Array, Array, Array]
_CODER = np.dtype(
    [
        *((name, "u8") for name in ("low", "size")),
        *((name, "i8") for name in ("used", "states", "actions", "results", "by_next_state")),
        # For each kind of list: its room, and where its contexts, its symbols and its tree begin.
        *((name, "i8", 3) for name in ("room", "wide", "narrow", "symbols", "tree")),
        # By kind of list and by how much is known: the three shares, and how often they were used.
        ("shares", "i4", 3 * _NARROW_LEVELS**2 * _WIDE_LEVELS * 4),
    ]
)


def encode(steps: Array, alphabets: Alphabets) -> bytes:
    # No step has over 70 choices, nor any choice over 30 bits. Most of this is never touched.
    words = np.empty(66 * steps.shape[1] + 1, "<u4")
    return words[: _encode(*_fresh_tables(alphabets), steps, words)].tobytes()


def decode(data: Buffer, count: int, alphabets: Alphabets) -> Array:
    if len(data) % 4 or not len(data) or not alphabets.fit:
        raise not_a_walk()
    words = np.append(np.frombuffer(data, "<u4"), np.uint32(0))
    steps = np.zeros((5, count), np.uint16)
    if _decode(*_fresh_tables(alphabets), steps, words) != len(words):
        raise not_a_walk()
    return steps


def _fresh_tables(alphabets: Alphabets) -> tuple[Array, Tables]:
    states, actions, results, _ = alphabets
    coders = np.zeros(1, _CODER)
    for name, value in alphabets._asdict().items():
        coders[name] = value
    longest = min(_LONGEST_LIST, _ALL_LISTS // (states * actions))
    room = np.array([actions, min(states * results, longest), min(results, longest)])
    wide, narrow = np.array([1, states, states]), states * np.array([1, actions, actions])
    counts = np.cumsum([0, *wide * (room + _HEAD), *narrow * (room + _HEAD)])
    symbols = np.cumsum([0, *wide * room])
    trees = _TREES + 2 * np.cumsum([states, actions, states, results])
    coder = coders[0]
    coder["room"], coder["wide"], coder["narrow"] = room, counts[:3], counts[3:6]
    coder["symbols"], coder["tree"] = symbols[:3], trees[:3]
    coder["shares"].reshape(-1, 4)[:, :3] = (1 << _SHARE_BITS) // 3
    answers = np.zeros(2 * trees[-1], np.int32)
    return coders, (np.zeros(counts[-1], np.uint16), np.empty(symbols[-1], np.int32), answers)


@inline
def _whole(number: Any) -> Any:
    """As a signed 64-bit number, since numba makes a float of a signed and an unsigned one."""
    return np.int64(number)


@inline
def _choose(coder: Any, words: Array, unit: u64, below: int, weight: int, decoding: bool) -> None:
    rise, size = unit * u64(below), unit * u64(weight)
    if decoding:
        coder.low, coder.size, coder.used = refill(coder.low - rise, size, words, coder.used)
    else:
        coder.low, coder.size, coder.used = put(coder.low, rise, size, words, coder.used)


@inline
def _code_bit(coder: Any, answers: Array, words: Array, at: int, bit: int, decoding: bool) -> int:
    zeros, ones = answers[u64(2 * at)] + 1, answers[u64(2 * at + 1)] + 1
    unit = coder.size // u64(zeros + ones)
    if decoding:
        bit = int(coder.low >= unit * u64(zeros))
    _choose(coder, words, unit, zeros * bit, ones if bit else zeros, decoding)
    answers[u64(2 * at + bit)] += 1
    return bit


@inline
def _code_digits(
    coder: Any, answers: Array, words: Array, tree: int, size: int, symbol: int, decoding: bool
) -> int:
    """Code a symbol below `size` by halving the range in which it lies."""
    low, high = 0, size
    while high - low > 1:
        middle = low + high >> 1
        above = _code_bit(coder, answers, words, tree + middle, int(symbol >= middle), decoding)
        low, high = (middle, high) if above else (low, middle)
    return low


@inline
def _count(counts: Array, context: int, place: int, length: int, step: int) -> None:
    at = u64(context + _HEAD + place)
    counts[u64(context + _DISTINCT)] += counts[at] == 0
    counts[at] += step
    counts[u64(context + _TOTAL)] += step
    if counts[u64(context + _TOTAL)] > _MOST_TOTAL:
        total = 0
        for other in range(context + _HEAD, context + _HEAD + length):
            counts[u64(other)] = counts[u64(other)] + 1 >> 1
            total += counts[u64(other)]
        counts[u64(context + _TOTAL)] = total


@inline
def _code_listed(
    coder: Any,
    counts: Array,
    listed: Array,
    words: Array,
    kind: int,
    wide: int,
    narrow: int,
    symbol: int,
    decoding: bool,
) -> tuple[int, int]:
    """Code a symbol's place in the list, or the list's length. Gives it, and its wide count."""
    length, wide_total = _whole(counts[u64(wide + _DISTINCT)]), _whole(counts[u64(wide)])
    distinct, total = _whole(counts[u64(narrow + _DISTINCT)]), _whole(counts[u64(narrow)])
    grade = (kind * _NARROW_LEVELS + _NARROW_GRADES[u64(total >> 2)]) * _NARROW_LEVELS
    grade = (grade + _NARROW_GRADES[u64(distinct)]) * _WIDE_LEVELS
    at = 4 * (grade + _WIDE_GRADES[u64(wide_total >> 2)])
    shares = coder.shares
    own = _whole(np.uint32(shares[u64(at)]) // np.uint32(total + 1)) + 1
    shared = _whole(np.uint32(shares[u64(at + 1)]) // np.uint32(wide_total + 1)) + 1
    new = shares[u64(at + 2)] + _LEAST_SHARE
    unit = coder.size // u64(own * total + shared * wide_total + new)
    target = _whole(coder.low // unit) if decoding else 1 << 40
    place = below = own_part = shared_part = 0
    while place < length:
        own_part = own * counts[u64(narrow + _HEAD + place)]
        shared_part = shared * counts[u64(wide + _HEAD + place)]
        if below + own_part + shared_part > target if decoding else listed[u64(place)] == symbol:
            break
        below, place = below + own_part + shared_part, place + 1
    if place == length:
        own_part = shared_part = 0
    else:
        new = 0
    weight = own_part + shared_part + new
    _choose(coder, words, unit, below, weight, decoding)
    # Each share moves toward its part in the symbol's weight, as in online EM.
    inverse, uses = _whole(u64(1 << 32 + _SHARE_BITS) // u64(weight)), shares[u64(at + 3)]
    rate = _RATES[u64(uses)]
    shares[u64(at)] += ((own_part * inverse >> 32) - shares[u64(at)]) * rate >> 16
    shares[u64(at + 1)] += ((shared_part * inverse >> 32) - shares[u64(at + 1)]) * rate >> 16
    shares[u64(at + 2)] += ((new * inverse >> 32) - shares[u64(at + 2)]) * rate >> 16
    shares[u64(at + 3)] = min(uses + 1, len(_RATES) - 1)
    # The wide context counts mostly what the narrow one did not explain.
    return place, _VISIT - (3 * own_part * inverse + (1 << 59) >> 60)


@inline
def _code_part(
    coder: Any,
    tables: Tables,
    words: Array,
    kind: int,
    contexts: tuple[int, int],
    symbol: int,
    size: int,
    decoding: bool,
) -> tuple[int, bool, int]:
    """Code a symbol by its list, or by its digits if it is new; of an outcome, the next state's.

    Gives the symbol, whether it is new, and where the list keeps it, or −1.
    """
    counts, symbols, answers = tables
    room = coder.room[kind]
    first = coder.symbols[kind] + contexts[0] * room
    wide = coder.wide[kind] + contexts[0] * (room + _HEAD)
    narrow = coder.narrow[kind] + contexts[1] * (room + _HEAD)
    length = _whole(counts[u64(wide + _DISTINCT)])
    place, wide_count = _code_listed(
        coder, counts, symbols[u64(first) :], words, kind, wide, narrow, symbol, decoding
    )
    is_new = place == length
    if rarely(is_new):
        symbol = symbol >> _RESULT_BITS if kind == _OUTCOMES else symbol
        symbol = _code_digits(coder, answers, words, coder.tree[kind], size, symbol, decoding)
        if place == room:
            return symbol, is_new, -1
        symbols[u64(first + place)], length = symbol, length + 1
    elif decoding:
        symbol = _whole(symbols[u64(first + place)])
    _count(counts, narrow, place, length, _VISIT)
    _count(counts, wide, place, length, wide_count)
    return symbol, is_new, first + place


@inline
def _code_steps(coder: Any, tables: Tables, steps: Array, words: Array, decoding: bool) -> None:
    """One loop serves both directions, so that they cannot drift apart."""
    _, symbols, answers = tables
    next_state = age = limit = 0
    ended = 1
    for step in range(steps.shape[1]):
        state = _whole(steps[STATE, step])
        if _code_bit(coder, answers, words, _FOLLOWS + ended, int(state != next_state), decoding):
            state = _code_digits(coder, answers, words, _TREES, coder.states, state, decoding)
            ended = 1
        elif decoding:
            state = next_state
        action, result = _whole(steps[ACTION, step]), _whole(steps[RESULT, step])
        action = _code_part(
            coder, tables, words, _ACTIONS, (0, state), action, coder.actions, decoding
        )[0]
        contexts = state, state * coder.actions + action
        outcome = _whole(steps[NEXT_STATE, step]) << _RESULT_BITS | result
        outcome, is_new, kept_at = _code_part(
            coder, tables, words, _OUTCOMES, contexts, outcome, coder.states, decoding
        )
        if is_new:
            contexts = (outcome, outcome) if coder.by_next_state else contexts
            result = _code_part(
                coder, tables, words, _RESULTS, contexts, result, coder.results, decoding
            )[0]
            outcome = outcome << _RESULT_BITS | result
            if kept_at >= 0:
                symbols[u64(kept_at)] = outcome
        next_state, result = outcome >> _RESULT_BITS, outcome & MAX_RESULTS - 1
        age = 1 if ended else age + 1
        truncated, due = _whole(steps[TRUNCATED, step]), int(age == limit)
        truncated = _code_bit(coder, answers, words, _TRUNCATES + due, truncated, decoding)
        limit, ended = age if truncated else limit, truncated | result & 1
        if decoding:
            steps[STATE, step], steps[ACTION, step], steps[RESULT, step] = state, action, result
            steps[NEXT_STATE, step], steps[TRUNCATED, step] = next_state, truncated


@bare_kernel
def _encode(coders: Array, tables: Tables, steps: Array, words: Array) -> int:
    """Gives the number of words written."""
    coder = coders[0]
    coder.size = ~u64(0)
    _code_steps(coder, tables, steps, words, False)
    return finish(coder.low, words, coder.used)


@bare_kernel
def _decode(coders: Array, tables: Tables, steps: Array, words: Array) -> int:
    """Gives the number of words read."""
    coder = coders[0]
    coder.low, coder.size, coder.used = u64(words[0]) << u64(32) | u64(words[1]), ~u64(0), 2
    _code_steps(coder, tables, steps, words, True)
    return int(coder.used)
