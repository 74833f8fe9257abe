"""Second decoders of the walks with no table, written from docs/format-walk-coders.md."""

import bisect
import itertools
from collections import Counter, defaultdict

import numpy as np

from trajcode.packing.compressors import unpack_array
from trajcode.wire import Cursor

NARROW_BOUNDS = (1, 2, 3, 4, 6, 8, 10, 16, 32, 64, 128, 256, 1024, 4096)
WIDE_BOUNDS = (2, 8, 32, 128, 512, 2048, 8192)


class Decoder:
    def __init__(self, data):
        self.words = itertools.chain(np.frombuffer(data, "<u4").tolist(), itertools.repeat(0))
        self.size, self.point = 2**64 - 1, next(self.words) << 32 | next(self.words)
        self.answers = defaultdict(lambda: [1, 1])
        self.lists, self.wide, self.narrow = (defaultdict(t) for t in (list, Counter, Counter))
        self.shares, self.uses = defaultdict(lambda: [2**28 // 3] * 3), Counter()

    def choose(self, weights):
        unit, ends = self.size // sum(weights), list(itertools.accumulate(weights))
        index = bisect.bisect_right(ends, self.point // unit)
        self.point -= unit * (ends[index] - weights[index])
        self.size = unit * weights[index]
        if self.size < 2**32:
            self.size, self.point = self.size << 32, self.point << 32 | next(self.words)
        return index

    def bit(self, *name):
        answer = self.choose(self.answers[name])
        self.answers[name][answer] += 1
        return answer

    def digits(self, tree, size):
        low, high = 0, size
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.bit(tree, middle) else (low, middle)
        return low

    def listed(self, kind, wide, narrow, room, read_new):
        symbols = self.lists[kind, wide]
        wide, narrow = self.wide[kind, wide], self.narrow[kind, narrow]
        grade = (
            kind,
            bisect.bisect_right(NARROW_BOUNDS, narrow.total() // 4),
            bisect.bisect_right(NARROW_BOUNDS, len(narrow)),
            bisect.bisect_right(WIDE_BOUNDS, wide.total() // 4),
        )
        shares = self.shares[grade]
        a, b = shares[0] // (narrow.total() + 1) + 1, shares[1] // (wide.total() + 1) + 1
        parts = [(a * narrow[j], b * wide[j], 0) for j in range(len(symbols))]
        parts.append((0, 0, shares[2] + 256))
        place = self.choose(list(map(sum, parts)))
        inverse, rate = 2**60 // sum(parts[place]), 2**16 // (5 + min(self.uses[grade], 4095) // 5)
        for k, part in enumerate(parts[place]):
            shares[k] += (part * inverse // 2**32 - shares[k]) * rate // 2**16
        self.uses[grade] += 1
        symbol = symbols[place] if place < len(symbols) else read_new()
        if place < room:
            symbols[place : place + 1] = [symbol]
            gain = 4 - (3 * parts[place][0] * inverse + 2**59) // 2**60
            for counts, step in ((narrow, 4), (wide, gain)):
                counts[place] += step
                if counts.total() > 65000:
                    for j in counts:
                        counts[j] = (counts[j] + 1) // 2
        return symbol


def decode(data, count, states, actions, results, by_next_state):
    """A list of state, action, next state, result and truncation for each step."""
    d, longest = Decoder(data), min(1000, 2**24 // (states * actions))
    steps, next_state, ended, age, limit = [], 0, 1, 0, 0

    def new_outcome():
        following = d.digits("next", states)
        contexts = (following, following) if by_next_state else (state, (state, action))
        room = min(results, longest)
        return following, d.listed("result", *contexts, room, lambda: d.digits("result", results))

    for _ in range(count):
        state = next_state
        if d.bit("jump", ended):
            state, ended = d.digits("start", states), 1
        action = d.listed("action", None, state, actions, lambda: d.digits("action", actions))
        room = min(states * results, longest)
        next_state, result = d.listed("outcome", state, (state, action), room, new_outcome)
        age = 1 if ended else age + 1
        truncated = d.bit("truncated", age == limit)
        limit, ended = age if truncated else limit, truncated | result % 2
        steps.append([state, action, next_state, result, truncated])
    return steps


def decode_fixed_width(data, count, states, actions, results):
    cursor = Cursor(data)
    jumped = cursor.varint()
    jumps = iter(unpack_array(cursor.sized(), np.dtype("<u2"), (jumped,)).tolist())
    bits = iter(np.unpackbits(np.frombuffer(cursor.rest(), np.uint8), bitorder="little").tolist())
    steps, state = [], 0
    for _ in range(count):
        next_state, action, result, truncated, jump = (
            sum(next(bits) << place for place in range((size - 1).bit_length()))
            for size in (states, actions, results, 2, 2)
        )
        steps.append([next(jumps) if jump else state, action, next_state, result, truncated])
        state = next_state
    return steps
