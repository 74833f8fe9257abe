"""A second decoder of one variable, written from docs/format-columns.md."""

import collections
import itertools

import numpy as np
import pytest

from trajcode.codecs.learned.engine import decode_variables, encode_symbols
from trajcode.codecs.learned.plans import MEMORIES, Plan, RowHistory, Tap, read_plan, write_plan
from trajcode.wire import Cursor

Z = itertools.accumulate(range(2047), lambda z, _: z * 4271771996 >> 32, initial=2**32)
SQUASH = {j: min(2**48 // (2**32 + z), 65535) for j, z in enumerate(Z)}
UPPER = np.searchsorted(list(SQUASH.values()), 32768 + 16 * np.arange(2048)).tolist()
STRETCH = [-j for j in UPPER[::-1]] + UPPER
SQUASH |= {-j: 65536 - p for j, p in SQUASH.items()}


def stir(key, value):
    return (key + value + 1) * 0x2545F4914F6CDD1D % 2**64


def fields(counter):
    return counter >> 12, counter >> 3 & 511, counter >> 2 & 1, counter & 3


def grade(counter):
    _, count, both, _ = fields(counter)
    return both + 2 * sum(count >= least for least in (1, 2, 3, 5, 9, 24, 100))


class SecondDecoder:
    def __init__(self, plan, stream):
        self.plan, self.memory = plan, MEMORIES[plan.memory]
        self.bytes = itertools.chain(stream, itertools.repeat(0))
        self.lo, self.hi = 0, 2**40 - 1
        self.code = int.from_bytes(bytes(itertools.islice(self.bytes, 5)))
        self.lines, self.symbols, self.risk = {}, [], 2**23
        self.weights = collections.defaultdict(lambda: 98304 // (len(plan.contexts) + 1))
        self.shared, self.biases, self.recent = (collections.Counter() for _ in range(3))
        self.hash = self.source = self.matched = self.asked = self.wrong = 0
        self.string, self.places = [], {}
        self.expected = self.match = self.run = self.misses = 0

    def read(self, p):
        mid = self.lo + ((self.hi - self.lo) * p >> 16)
        answer = int(self.code <= mid)
        self.lo, self.hi = (self.lo, mid) if answer else (mid + 1, self.hi)
        while self.lo >> 32 == self.hi >> 32:
            self.lo, self.hi = self.lo % 2**32 * 256, self.hi % 2**32 * 256 + 255
            self.code = self.code % 2**32 * 256 + next(self.bytes)
        return answer

    def take_in(self, counter, a):
        lean, count, both, last = fields(counter)
        lean += ((a * (2**20 - 1) - 2**19 - lean) * (2**17 // (2 * count + 3)) + 65535 * a) >> 16
        both |= count > 0 and a != last % 2
        return 4096 * lean + 8 * min(count + 1, self.memory) + 4 * both + 2 * (last % 2) + a

    def line(self, key):
        return self.lines.setdefault(key >> 32 | 1, [0] * 16)

    def ask(self, first, other_keys, slot, stage):
        lean, count, both, last = fields(first[slot])
        if self.plan.skips_mixing and count >= min(30, self.memory):
            if both:
                a = self.read(max((lean >> 4) + 32768, 1))
            elif self.read((self.risk >> 16) + 1):
                a, self.risk = 1 - last % 2, min(self.risk + 2**19, 2**31)
            else:
                self.risk -= self.risk >> 13
                return last % 2
            first[slot] = self.take_in(first[slot], a)
            return a
        lines, g = [first, *map(self.line, other_keys)], grade(first[slot])
        inputs = [(line[slot], STRETCH[(line[slot] >> 20) + 2048]) for line in lines]
        total = 128 * self.biases[g, last]
        for i, (counter, odds) in enumerate(inputs):
            total += odds * (self.weights[stage, i, grade(counter)] + self.shared[g, i])
        p = SQUASH[max(-2047, min(total >> 16, 2047))]
        a = self.read(p)
        self.biases[g, last] += (65536 * a - p + 16) >> 5
        for i, (counter, odds) in enumerate(inputs):
            push = ((65536 * a - p) * odds + 2**14) >> 15
            self.weights[stage, i, grade(counter)] += push
            self.shared[g, i] += push
            lines[i][slot] = self.take_in(counter, a)
        return a

    def stirred(self, keys, question, hint):
        stirred = [stir(key, question) for key in keys]
        if self.plan.history and self.plan.history.match_order:
            stirred[-1] = stir(keys[-1], hint)
        return stirred

    def window(self, order):
        last = self.string[::-1][:order]
        return sum(y * 0x5851F42D4C957F2D**j for j, y in enumerate(last)) % 2**64

    def trust_in_match(self, order, rows):
        if self.match:
            wrong = self.symbols[-1] != self.expected
            self.run = 0 if wrong else self.run + 1
            self.misses, self.match = (2 * self.misses + wrong) % 256, self.match + 1
        h = stir(self.window(order), 0)
        j, check = (h >> 44) % 2 ** min(rows.bit_length() + 1, 20), (h >> 33) % 2048
        r, known = self.places.get(j, (0, 0))
        if r and known == check and self.run < order:
            self.match, self.run, self.misses = r, order, 0
        self.places[j] = len(self.symbols), check
        if not self.match:
            return 0
        self.expected = self.symbols[self.match]
        g = sum(least <= self.run - order + 1 for least in (1, 2, 3, 5, 9, 24, 100))
        return 1 + 4 * g + min(self.misses.bit_count(), 3)

    def symbol(self, k, *others):
        if 2 * len(self.lines) >= 2**self.plan.table_bits:
            self.lines.clear()
        if self.plan.lzp and self.matched >= 2**self.plan.lzp:
            wrong = self.read((2 * self.wrong + 1) * 32767 // (self.asked + 1) + 1)
            self.asked, self.wrong = self.asked + 1, self.wrong + wrong
            if not wrong:
                return self.symbols[self.source]
        page = None
        for number, key in enumerate([k, stir(k, -2), stir(k, -3)][: self.plan.pages]):
            page = self.line(key)
            for r, y in enumerate(page[9 : 9 + page[1]]):
                keys = self.stirred(others, -2 - y, int(y == self.expected))
                if self.ask(page, keys, 2 + r, min(number + r, 1)):
                    return y
            if page[1] < 7:
                break
        x = 0
        for done, b in enumerate(reversed(range(self.plan.top.bit_length()))):
            if done % 4 == 0:
                d = 8 * self.expected >> b
                hint = 32 * b + (3 + d % 16 if d >> 4 == x >> (b + 1) else 2)
                slot, keys = 1, self.stirred([k, *others], (x + 2**32) >> b, hint)
                first = self.line(keys[0])
            a = x + 2**b <= self.plan.top and self.ask(
                first, keys[1:], slot, 2 + min((b + 1) // 2, 3)
            )
            x, slot = x + a * 2**b, 2 * slot + a
        if page and page[1] < 7:
            page[2 + page[1]], page[9 + page[1]] = self.take_in(0, 1), x
            page[1] += 1
        return x

    def move_lzp(self, x):
        self.hash = (4 * self.hash + stir(0, x)) % 2**64
        h = stir(0, self.hash)
        if self.source and self.symbols[self.source] == x:
            self.source, self.matched = self.source + 1, self.matched + 1
        elif self.matched >= 2 * 2**self.plan.lzp:
            self.source, self.matched = self.source + 1, 2**self.plan.lzp
        else:
            self.source, self.matched = self.recent[h >> 48], 0
        if not self.recent[h >> 48] or (h >> 44) % 16 == 0:
            self.recent[h >> 48] = len(self.symbols)

    def decode(self, given):
        def with_taps(key, taps):
            for tap in taps:
                values, row = self.symbols if tap.variable else given, len(self.symbols) - tap.lag
                key = stir(key, (values[row] if row >= 0 else 0) >> tap.shift)
            return key

        for _ in given:
            starts = [i * 2**40 for i in range(len(self.plan.contexts))]
            if history := self.plan.history:
                self.string.append(with_taps(7 * 2**40, history.taps))
                starts = [s + self.window(k) for s, k in zip(starts, history.orders, strict=True)]
                if history.match_order:
                    starts[-1] += self.trust_in_match(history.match_order, len(given)) * 2**32
            keys = [
                with_taps(start, filter(context.__contains__, self.plan.taps)) % 2**64
                for start, context in zip(starts, self.plan.contexts, strict=True)
            ]
            self.symbols.append(self.symbol(*keys))
            if self.plan.lzp:
                self.move_lzp(self.symbols[-1])
        return self.symbols


@pytest.mark.parametrize("table_bits", [9, 16])
@pytest.mark.parametrize(
    "options",
    [
        *({}, {"pages": 3, "memory": 0}),
        *({"pages": 1, "skips_mixing": True}, {"skips_mixing": True, "lzp": 3}),
        {"history": RowHistory((Tap(0), Tap(1, 1)), (0, 63, 2), 0)},
        {"history": RowHistory((Tap(1, 1),), (1, 0, 0), 4)},
        {"history": RowHistory((Tap(1, 1), Tap(1, 63, shift=8)), (0, 3, 0), 9), "pages": 2},
    ],
    ids=str,
)
def test_both_decoders_read_the_stream(options, table_bits):
    rng = np.random.default_rng(0)
    given = rng.integers(-2, 2, 1200, dtype=np.int32)
    symbols = np.where(rng.random(1200) < 0.25 * (given + 2), rng.integers(300, size=1200), 7)
    symbols[50::400] = 299
    symbols[700:1100], symbols[900] = symbols[200:600], 1
    variables = [given, symbols.astype(np.int32)]
    contexts = ((Tap(0),), (Tap(1, 2, shift=3), Tap(0)), ())
    plan = Plan(Tap(1, 1), top=299, contexts=contexts, **options)

    plan, stream = encode_symbols(plan, variables[1], lambda t: variables[t.variable], table_bits)
    plan = read_plan(Cursor(write_plan(plan, 1)), 1, 2)

    assert SecondDecoder(plan, stream).decode(given.tolist()) == symbols.tolist()
    assert decode_variables([given], [plan], [stream], 1200)[0].tolist() == symbols.tolist()
