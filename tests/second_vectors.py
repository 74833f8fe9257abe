"""A slow decoder of the vectors codec, written from docs/format-vectors.md.

It shares nothing with the package but the unpacking that docs/format-columns.md specifies.
"""

import itertools
import math
import struct
from collections import Counter
from types import SimpleNamespace

import numpy as np
import xxhash
from second_walk import Fields

from trajcode.packing.compressors import unpack_array, unpack_bytes
from trajcode.packing.number_layouts import unpack_rows

BINARY, LATTICE, DIGITS, PACKED, READ, INDICATOR = range(6)
NOTHING = SimpleNamespace(bits=0, told=(0.0, 0.0, 0.0), hit=0)
#: How often each branch was taken, for tests of what their inputs reach.
reached = Counter()


def decode_group(payload, specs, rows, given=()):
    """The columns by name. Each spec has a name, dtype and shape. `given` has the arrays read."""
    columns = [np.zeros((rows, math.prod(spec.shape)), spec.dtype) for spec in specs]
    columns += [as_floats(column).reshape(rows, -1) for column in given]
    items = [column.view(f"<u{column.itemsize}") for column in columns]
    fields = Fields(payload)
    *_, length = fields.varints(len(specs) + 1)
    firsts = range(0, rows, length)
    lengths = unpack_array(fields.sized(), np.dtype("<u4"), (len(firsts),)).tolist()
    pages = [Page(fields.take((bits + 7) // 8), bits) for bits in lengths]
    checksums = struct.unpack(f"<{len(pages)}I", fields.take(4 * len(pages)))

    described = Fields(unpack_bytes(fields.sized()))
    features = [read_feature(described, items) for _ in range(described.varint())]
    tables, coded = Fields(unpack_bytes(fields.sized())), [f for f in features if f.kind < PACKED]
    for feature, mask in zip(coded, tables.varints(len(coded)), strict=True):
        shared = [states(tables.take(133)) for _ in range(2)]
        feature.tables = [
            states(tables.take(133)) if mask >> c & 1 else shared[c >= 50] for c in range(60)
        ]
    count = fields.varint()
    restarts = set(np.cumsum(unpack_array(fields.sized(), np.dtype("<u4"), (count,))).tolist())
    for f in features:
        if f.kind == PACKED:
            column = columns[f.column]
            column[:, f.item] = unpack_rows(fields.sized(), column.dtype, (rows,))

    for first, page, checksum in zip(firsts, pages, checksums, strict=True):
        its = [column[first : first + length] for column in items]
        decode_page(page, features, its, {row - first for row in restarts})
        joined = np.hstack([column.view("u1") for column in its]).tobytes()
        assert xxhash.xxh3_64_intdigest(joined) % 2**32 == checksum
    return {s.name: c.reshape(rows, *s.shape) for s, c in zip(specs, columns, strict=False)}


def as_floats(column):
    if column.dtype.kind in "biuf":
        return np.ascontiguousarray(column, None if column.dtype.kind == "f" else "<f8")
    reached["text"] += 1
    return np.array([float(cell_hash(cell) >> 11) for cell in column.ravel().tolist()])


def cell_hash(cell):
    if isinstance(cell, str):
        return xxhash.xxh3_64_intdigest(cell.encode("utf-8", "surrogatepass"))
    return xxhash.xxh3_64_intdigest(cell, seed=1) if isinstance(cell, bytes) else 0


def read_feature(fields, items):
    flags, column, item = fields.varints(3)
    f = SimpleNamespace(kind=flags & 7, delay=flags >> 3 & 1, column=column, item=item)
    f.width = 8 if f.kind in (LATTICE, DIGITS) else items[column].itemsize
    f.common = [int.from_bytes(fields.take(f.width), "little") for _ in range(flags >> 4)] + [0, 0]
    reached.update([f"kind {f.kind}", f"delay {f.delay}"])
    if f.kind < PACKED:
        f.grid = struct.unpack("<3d", fields.take(24)) if f.kind == LATTICE else fields.varint()
        f.source, f.cue = fields.varints(2)
        f.low, f.high = struct.unpack("<2f", fields.take(8))
        f.typical = fields.varint() - 200
        f.predictors = [read_predictor(fields) for _ in range(3)]
    return f


def read_predictor(fields):
    def signed():
        number = fields.varint()
        return -(number + 1) // 2 if number & 1 else number // 2

    def terms():
        count = fields.varint()
        return [
            (math.ldexp(signed(), signed()), fields.varints(fields.varint())) for _ in range(count)
        ]

    p = SimpleNamespace(terms=terms(), square=terms(), scale=terms())
    p.damping = 2.0 ** (fields.varint() - 200) if p.square else None
    return p


def states(roots):
    """For each state: its symbol, the bits to read, and what to add them to."""
    present = list(itertools.accumulate(int(root > 0) for root in roots))
    squares = list(itertools.accumulate(root * root for root in roots))
    ends = [
        n + q * (1024 - present[-1]) // squares[-1] for n, q in zip(present, squares, strict=True)
    ]
    symbols, x = [0] * 1024, {}
    for symbol, (start, end) in enumerate(itertools.pairwise([0, *ends])):
        x[symbol] = end - start
        for slot in range(start, end):
            symbols[643 * slot % 1024] = symbol
    table = []
    for symbol in symbols:
        n = max(11 - x[symbol].bit_length(), 0)
        table.append((symbol, n, (x[symbol] << n) - 1024))
        x[symbol] += 1
    return table


class Page:
    def __init__(self, data, length):
        self.data, self.front, self.back = data, 0, length
        self.state = self.from_back(10)

    def field(self, start, count):
        return int.from_bytes(self.data[start // 8 :][:9], "little") >> start % 8 & 2**count - 1

    def plain(self, count):
        self.front += count
        return self.field(self.front - count, count)

    def from_back(self, count):
        self.back -= count
        return self.field(self.back, count)

    def symbol(self, table):
        symbol, count, base = table[self.state]
        self.state = base + self.from_back(count)
        return symbol


def decode_page(page, features, items, restarts):
    rows, age = len(items[0]), 0
    steps = [[NOTHING] * len(features)] * 2
    for t in range(rows):
        age = 0 if t == 0 or t in restarts else min(age + 1, 2)
        steps = [[], *steps[:2]]
        for f in features:
            at = (t - f.delay) % rows, f.item
            if f.kind < PACKED:
                left = decode_feature(page, f, steps, age)
                if f.kind == BINARY:
                    items[f.column][at] = left.bits
            else:
                bits = int(items[f.column][at])
                value = float(bits == f.common[0]) if f.kind == INDICATOR else value_of(bits, f)
                left = SimpleNamespace(bits=bits, told=(value, 0.0, 0.0), hit=0)
            steps[0].append(left)


def decode_feature(page, f, steps, age):
    def named(factor):
        return steps[(factor - 1) % 3][(factor - 1) // 9] if factor else NOTHING

    def total(terms, size=None):
        result = 0.0
        for product, factors in terms:
            for factor in factors:
                what = (factor - 1) // 3 % 3
                product *= named(factor).told[what] if factor else size
                reached[f"what {what}, lag {(factor - 1) % 3}" if factor else "size"] += 1
            result += product
        return result

    predictor = next((p for p in f.predictors[age:] if p.terms), None)
    p = total(predictor.terms) if predictor else 0.0
    if predictor and predictor.square:
        reached["square"] += 1
        q = max(total(predictor.square), 0.0)
        r = 0 - math.sqrt(q) if p < 0 else math.sqrt(q)
        p = r + (p - r) * (predictor.damping / (q + predictor.damping))
    situation = 5 if age == 0 else 4 if p < f.low or p > f.high else named(f.cue).hit
    p = clamp(p, f.low, f.high)
    scale = next((p.scale for p in f.predictors[age:] if p.scale), [])
    level = clamp(total(scale, clamp(octaves(p) - f.typical, 0, 64)) + f.typical, -200, 200)
    even = int(level + 1027)
    place, spacing = place_of(p, f, even)
    h = int(clamp((level - spacing) * 2 + 4, 0, 127))

    symbol = page.symbol(f.tables[10 * situation + (h if h < 8 else 8 + h % 2)])
    reached.update([f"symbol {min(symbol, 5)}", f"situation {situation}"])
    hit = symbol if symbol < 4 else 0
    if hit:
        bits = [named(f.source).bits, *f.common][hit - 1]
    elif symbol == 4:
        reached[f"escape {f.width}"] += 1
        bits = page.plain(8 * f.width)
    else:
        if symbol:
            c = (symbol + 59 + 2 * (max(h - 4, 0) // 2)) % 128
            n, negative = max(c // 2 - 1, 0), page.plain(1)
            distance = c if c < 2 else (2 + c % 2 << n) + page.plain(n)
            place += -distance if negative else distance
            reached["long distance"] += n > 55
        number = number_at(place, f, even, page)
        bits = int.from_bytes(struct.pack("<f" if f.width == 4 else "<d", number), "little")

    value, trend = value_of(bits, f), steps[1][len(steps[0])].told[2]
    miss = trend if hit else clamp(max(octaves(value - p), spacing - 2) - f.typical, -32, 32)
    trend = trend + int((miss - trend) * 64) / 256 if age else 0.0
    return SimpleNamespace(bits=bits, told=(value, miss, trend), hit=hit)


def clamp(x, low, high):
    return min(max(x, low), high)


def magnitude_bits(x):
    return struct.unpack("<Q", struct.pack("<d", abs(x)))[0]


def octaves(x):
    return (magnitude_bits(x) >> 44) / 256 - 1023


def value_of(bits, f):
    [value] = struct.unpack("<f" if f.width == 4 else "<d", bits.to_bytes(f.width, "little"))
    return value if 2.0**-126 <= abs(value) < 2.0**128 else 0.0


def powers(decade):
    return float(10 ** max(decade - 22, 0)), float(10 ** max(22 - decade, 0))


def place_of(p, f, even):
    exponent = magnitude_bits(p) >> 52
    if f.kind == BINARY:
        e, fraction = divmod(magnitude_bits(p) + 2 ** (52 - f.grid) // 2, 2**52)
        s = 2**52 + fraction >> 52 - f.grid
        place = s + (e - even << f.grid) if e >= even else s >> even - e
        spacing = max(exponent, even) - (1023 + f.grid)
    elif f.kind == LATTICE:
        step, origin, divisor = f.grid
        p = (p * divisor - origin) / step
        place, spacing = int(min(abs(p), 2.0**50) + 0.5), octaves(step / divisor)
    else:
        m, d = 10 ** (f.grid - 1), clamp((exponent - 1023) * 1233 // 4096 + 23 - f.grid, 0, 43)
        times, over = powers(d)
        d += abs(p) * over / times >= 10 * m
        times, over = powers(d)
        place = int(min(abs(p) * over / times, 2.0**50) + 0.5) + 9 * m * d
        spacing = octaves(times / over)
    return -place if p < 0 else place, spacing


def number_at(place, f, even, page):
    a = abs(place)
    if f.kind == LATTICE:
        step, origin, divisor = f.grid
        return (place * step + origin) / divisor
    if f.kind == DIGITS:
        m = 10 ** (f.grid - 1)
        d = int(clamp((a - m) / (9 * m), 0, 44))
        times, over = powers(d)
        magnitude = (a - 9 * m * d) * times / over
    elif a:
        k = max(f.grid + 1 - a.bit_length(), 0)
        reached["lacking"] += k > 0
        bits = (even - k - 1 << 52) + ((a << k) + page.plain(k) << 52 - f.grid)
        [magnitude] = struct.unpack("<d", struct.pack("<Q", bits))
    else:
        magnitude = 0.0
    return -magnitude if place < 0 else magnitude
