"""Quick guesses at code lengths, by which the search ranks plans. No decoder depends on them.

All of them count in `counts`, a hash table at least four times as long as the rows. An entry holds
a round, part of a key and a count. Starting a new round empties the table at no cost.
"""

import math

import numpy as np

from trajcode.codecs.learned.keys import HISTORY_BASE
from trajcode.columns import Array
from trajcode.jit import bare_kernel, inline

_MULTIPLIER = 0x2545F4914F6CDD1D
_COUNT_BITS, _KEY_BITS, _ROUND_BITS = 18, 21, 24
# How many observations a context's parent is worth: where the context settles the symbol, where
# it narrows it down, and where it only tilts the odds.
_SHARP, _NARROW, _MILD = 0.05, 1.5, 14.0
# Probabilities are multiplied this many at a time, to save logarithms.
BATCH = 16
# Added to a key, this keeps it apart from every plain symbol.
_APART = 1 << 40


@inline
def _next_round(counts: Array) -> int:
    if counts[-1] == 2**_ROUND_BITS - 1:  # A later round would not fit in an entry.
        for place in range(len(counts)):
            counts[place] = 0
    counts[-1] += 1
    return counts[-1]


@inline
def _tally(counts: Array, turn: int, key: int) -> int:
    """Count `key`, and say how often it came before in this round."""
    key *= _MULTIPLIER
    owner, mask = turn << _KEY_BITS | key >> 20 & 2**_KEY_BITS - 1, len(counts) - 2
    place = np.uint64(key >> 44 & mask)
    while counts[place] >> _COUNT_BITS != owner:
        if counts[place] >> _COUNT_BITS + _KEY_BITS != turn:
            counts[place] = owner << _COUNT_BITS
        else:
            place = np.uint64(np.int64(place) + 1 & mask)
    counts[place] += 1
    return (counts[place] & 2**_COUNT_BITS - 1) - 1


@inline
def _bare_chance(counts: Array, turn: int, symbol: int, distance: int, seen: int) -> float:
    """With no context: a new symbol is the likelier the nearer it is to the usual ones."""
    novel = 0.25 / (2.0 + abs(distance))
    return (_tally(counts, turn, symbol) + (2.0 + seen / 16) * novel) / (seen + 2.0)


@bare_kernel
def rate_references(
    bank: Array, values: Array, references: Array, counts: Array, out: Array
) -> None:
    """For each reference (a place): the usual step, and the nats under either transform."""
    rows, centre = len(values), 0
    for value in values:
        centre += value
    centre //= rows
    for index, place in enumerate(references):
        step = votes = 0
        for row in range(rows):
            change = values[row] - bank[place + row]
            step = step if votes else change
            votes += 1 if change == step else -1
        step = step if 4 * votes > rows else 0
        turn, difference_cost, exception_cost = _next_round(counts), 0.0, 0.0
        for start in range(0, rows, BATCH):
            difference = exception = 1.0
            for row in range(start, min(start + BATCH, rows)):
                value = values[np.uint64(row)]
                change = value - bank[np.uint64(place + row)] - step
                missed = change != 0
                symbol = _APART + (value * 2 + 1) * missed
                difference *= _bare_chance(counts, turn, change, change, row)
                exception *= _bare_chance(counts, turn, symbol, (value - centre) * missed, row)
            difference_cost -= math.log(difference)
            exception_cost -= math.log(exception)
        out[index, 0], out[index, 1], out[index, 2] = step, difference_cost, exception_cost


@bare_kernel
def rate_taps(
    bank: Array,
    taps: Array,
    symbols: Array,
    keys: Array,
    chances: Array,
    warm_up: int,
    toll: float,
    counts: Array,
    out: Array,
) -> None:
    """For each tap (a place and a shift) added to the context `keys`: nats, and the best prior.

    `chances` are those that the context gave each symbol. Rows before `warm_up` are not charged,
    and each new context costs `toll`, for the time and the bits that the coder loses on it.
    """
    rows, best = len(symbols), np.inf
    for index in range(len(taps)):
        place, shift, turn = taps[index, 0], taps[index, 1], _next_round(counts)
        sharp_cost = narrow_cost = mild_cost = least = 0.0
        fresh = done = 0
        while done < rows and least + toll * fresh <= best:
            sharp = narrow = mild = sharp_total = narrow_total = mild_total = 1.0
            charged, start, done = done >= warm_up, done, min(done + BATCH, rows)
            for row in range(start, done):
                at = np.uint64(row)
                key = keys[at] + (bank[np.uint64(place + row)] >> shift)
                total = float(_tally(counts, turn, key))
                hits = float(_tally(counts, turn, (key + _APART) * _MULTIPLIER + symbols[at]))
                fresh += (total == 0) & charged
                sharp *= hits + _SHARP * chances[at]
                narrow *= hits + _NARROW * chances[at]
                mild *= hits + _MILD * chances[at]
                sharp_total *= total + _SHARP
                narrow_total *= total + _NARROW
                mild_total *= total + _MILD
            if charged:
                sharp_cost += math.log(sharp_total / sharp)
                narrow_cost += math.log(narrow_total / narrow)
                mild_cost += math.log(mild_total / mild)
                least = min(sharp_cost, narrow_cost, mild_cost)
        out[index, 0] = (least + toll * fresh) * (rows - warm_up) / (done - warm_up)
        out[index, 1] = _SHARP if least == sharp_cost else _MILD if least == mild_cost else _NARROW
        best = min(best, out[index, 0])


@bare_kernel
def add_tap(
    values: Array, symbols: Array, keys: Array, chances: Array, prior: float, counts: Array
) -> None:
    """Make `values` part of the context, in `keys` and in `chances`."""
    turn = _next_round(counts)
    for row in range(len(symbols)):
        keys[row] = (keys[row] + values[row] + _APART) * _MULTIPLIER
        total = _tally(counts, turn, keys[row] - 1)
        hits = _tally(counts, turn, keys[row] + symbols[row])
        chances[row] = max((hits + prior * chances[row]) / (total + prior), 1e-10)


@bare_kernel
def screen_taps(
    bank: Array, places: Array, symbols: Array, keys: Array, odds: Array, slots: Array, out: Array
) -> None:
    """For each tap (a place) added to the context `keys`: how surely it tells more, as a z-score.

    Each symbol is guessed to be the last that came in its longer context. A right guess wins its
    `odds`, which are fair under the shorter one. This is several times quicker than `rate_taps`.
    """
    mask = len(slots) - 1
    for index, place in enumerate(places):
        won = spread = np.float32(0)
        for row in range(len(symbols)):
            at = np.uint64(row)
            key = (keys[at] + bank[np.uint64(place + row)] + (index << 32)) * _MULTIPLIER
            slot, entry = np.uint64(key >> 44 & mask), key >> 28 << 16 ^ symbols[at] & 0xFFFF
            difference = (slots[slot] ^ entry) & 0xFFFFFFFF
            slots[slot] = entry
            gain = odds[at] * np.float32(difference == 0) - np.float32(difference >> 16 == 0)
            won += gain
            spread += gain * gain
        out[index] = won / math.sqrt(spread + 1)


@bare_kernel
def most_alike(lines: Array, own: Array) -> int:
    """The first of the lines that agree with `own` in the most places."""
    best = most = 0
    for index in range(len(lines)):
        agreement = np.int32(0)
        for row in range(len(own)):
            agreement = np.int32(agreement + (lines[index, row] == own[row]))
        if agreement > most:
            best, most = index, int(agreement)
    return best


@bare_kernel
def hash_windows(values: Array, order: int, out: Array) -> None:
    """A hash of the `order` values that end at each row."""
    window, power = 0, 1
    for _ in range(order):
        power *= HISTORY_BASE
    for row in range(len(values)):
        window = window * HISTORY_BASE + values[row]
        window -= values[row - order] * power if row >= order else 0
        out[row] = window * _MULTIPLIER >> 32


@bare_kernel
def bare_chances(symbols: Array, centre: int, counts: Array, out: Array) -> None:
    turn = _next_round(counts)
    for row in range(len(symbols)):
        out[row] = _bare_chance(counts, turn, symbols[row], symbols[row] - centre, row)
