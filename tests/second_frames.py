"""A slow second decoder of the frames codec, written from docs/format-frames.md alone."""

import bisect
import itertools
import math
from collections import defaultdict

import numpy as np
import xxhash
import zstandard

from trajcode.packing.compressors import unpack_array, unpack_bytes
from trajcode.wire import Cursor

M, WORD = 0x2545F4914F6CDD1D, 1 << 64
FACTORS = (
    0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9,
    0x3F58476D1CE4E5B9, 0x14D049BB133111EB,
)  # fmt: skip
ODDS = [(128 + x % 128) << x // 128 for x in range(2048)]
UPPER = [65536 * odds // (odds + 128) for odds in ODDS]
CHANCES = [65536 - chance for chance in UPPER[:0:-1]] + UPPER
OWN_TAPS = (
    (-1, -2), (-1, -1), (-1, 0), (-1, 1), (-1, 2), (-2, -1), (-2, 0), (-2, 1), (0, -2), (0, -1),
)  # fmt: skip


def decode_frames(payload, columns, rows, action=None):
    """The columns of a group, in a list. `columns` has the dtype and the row's shape of each."""
    data, found = Cursor(payload), {}
    actions = [0] * rows if action is None else action.astype(np.int64).reshape(-1).tolist()
    while len(found) < len(columns):
        places = [data.varint() for _ in range(data.varint())]
        family = _family(Cursor(data.sized()), *columns[places[0]], len(places), actions)
        found.update(zip(places, family, strict=True))
    return [found[place] for place in range(len(columns))]


def _family(body, dtype, shape, members, actions):
    first, height, width, last, beside, size, method = (body.varint() for _ in range(7))
    levels, order, rows = body.sized(), body.sized(), len(actions)
    slots = members * math.prod(shape) // (first * height * width * last)
    codes, references = _answered(order, slots, actions) if method else _aged(order, slots, rows)
    _check(np.array(codes, "<u4"), body.take(4))
    length, dictionary, frames = body.varint(), unpack_bytes(body.sized()), []
    for start in range(0, len(references), length):
        page = body.sized()
        within = [
            reference - start if reference >= start else number - 1
            for number, reference in enumerate(references[start : start + length])
        ]
        if method:
            decode = _drawn if method == 1 else _camera
            planes = decode(Cursor(page[:-4]), within, first * last, height, width, 8 * size)
            samples = np.array(planes, f"<u{size}").reshape(-1, first, last, height, width)
            samples = samples.transpose(0, 1, 3, 4, 2)
        else:
            raw = zstandard.ZstdCompressionDict(dictionary, zstandard.DICT_TYPE_RAWCONTENT)
            unpack = zstandard.ZstdDecompressor(raw if dictionary else None).decompress
            samples = np.frombuffer(unpack(page[:-4]), f"<u{size}")
        _check(samples, page[-4:])
        frames += list(samples.reshape(len(within), -1, last))
    cells = np.array(frames)[codes].reshape(rows, members, -1, beside, first * height * width, last)
    samples = cells.transpose(1, 0, 2, 4, 3, 5).reshape(members, rows, *shape)
    return unpack_array(levels, dtype, (256,))[samples] if levels else samples.astype(dtype)


def _check(array, checksum):
    assert xxhash.xxh3_64_intdigest(array.tobytes()).to_bytes(8, "little")[:4] == checksum


def clamp(x, least, most):
    return min(max(x, least), most)


def signed_32(x):
    return (x + 2**31) % 2**32 - 2**31


def stir(key, value):
    return ((key ^ key >> 32) + value) * M % WORD


def key(k, *values):
    return stir((k + sum(f * v for f, v in zip(FACTORS, values, strict=False))) % WORD, 1)


class Answers:
    def __init__(self, stream):
        self.bytes = itertools.chain(bytes(stream), itertools.repeat(0))
        self.low, self.high = 0, 2**48 - 1
        self.code = int.from_bytes(bytes(itertools.islice(self.bytes, 6)), "big")
        self.counters = defaultdict(lambda: [0, 0])
        self.mixers = defaultdict(lambda: [22000] * 4)

    def plain(self, context):
        counter = self._counter(context, 0)
        return self._read(max((counter[0] >> 6) + 32768, 1), [counter])

    def mixed(self, mixer, *contexts):
        counters = [self._counter(context, place) for place, context in enumerate(contexts)]
        inputs = [
            bisect.bisect_left(CHANCES, 16 * ((lean >> 10) + 2048) + 8) - 2047
            for lean, _ in counters
        ]
        pairs = list(zip(self.mixers[mixer], inputs, strict=True))
        chance = CHANCES[clamp(sum(w * x for w, x in pairs) >> 16, -2047, 2047) + 2047]
        answer = self._read(chance, counters)
        error = 65536 * answer - chance
        self.mixers[mixer] = [signed_32(w + ((x * error + 2**14) >> 15)) for w, x in pairs]
        return answer

    def _counter(self, context, place):
        return self.counters[(4 * context + place) * M % WORD >> 47]

    def _read(self, chance, counters):
        middle = self.low + ((self.high - self.low) >> 16) * chance
        y = int(self.code <= middle)
        self.low, self.high = (self.low, middle) if y else (middle + 1, self.high)
        while self.low >> 40 == self.high >> 40:
            self.low, self.high = self.low % 2**40 * 256, self.high % 2**40 * 256 + 255
            self.code = self.code % 2**40 * 256 + next(self.bytes)
        for counter in counters:
            lean, n = counter
            lean += ((y * 2**22 - 2**21 - y - lean) * (2**17 // (2 * n + 3))) >> 16
            counter[:] = lean, min(n + 1, 255)
        return y


def _aged(order, slots, rows):
    codes, count = [], 0
    for age in unpack_array(order, np.dtype("<u4"), (slots, rows)).T.reshape(-1).tolist():
        codes.append(count - age)
        count += age == 0
    return codes, [-1] * count


def _answered(order, slots, actions):
    data = Cursor(order)
    lags = [(data.varint(), data.varint()) for _ in range(slots)]
    answers, cells = Answers(data.rest()), slots * len(actions)
    following = [-1] * 2 ** min(cells.bit_length() + 3, 20)
    codes, references, history = [], [], 0

    def back(lag):
        return codes[-lag] if 0 < lag <= len(codes) else -1

    for cell in range(cells):
        slot, count = cell % slots, len(references)
        copy_lag, lag = lags[slot]
        before, action = back(lag), actions[(cell - lag) // slots] if lag <= cell else 0
        exact = (stir(stir(4, before), action) >> 40) % len(following)
        loose = (stir(5, before) >> 40) % len(following)
        options = (
            back(copy_lag),
            following[exact],
            count,
            before,
            back(lag + slots),
            following[loose],
        )
        known = (options[1] >= 0) + 2 * (options[1] == before) + 4 * (before == count - 1)
        for rank, code in enumerate(options):
            q = stir(6, (8 * slot + rank) * 8 + known)
            contexts = stir(q, history & 7), stir(stir(q, action), 1), stir(stir(q, history), 2)
            pair = stir(stir(stir(7, rank), before), code)
            if code >= 0 and code not in options[:rank] and answers.mixed(rank, *contexts, pair):
                break
        else:
            rank, code = 6, 0
            for bit in reversed(range(max(count - 1, 0).bit_length())):
                m = code | 1 << bit
                contexts = stir(1, m), stir(stir(2, m), before), stir(3, bit)
                if m < count and answers.mixed(6, *contexts, clamp((before - m) >> bit, -4, 4)):
                    code = m
        if rank > 0:
            following[exact] = following[loose] = code
        if rank > 0 or slot == 0:
            history = (8 * history + rank) & 511
        if code == count:
            references.append(before)
        codes.append(code)
    return codes, references


class Guesses:
    def __init__(self, bits):
        self.size, self.table = 2**bits, {}

    def recall(self, key):
        value, sureness, check = self.table.get((key >> 40) % self.size, (0, 0, 0))
        return (value, sureness) if check == (key >> 16) % 2**24 else (0, 0)

    def teach(self, keys, guesses, v):
        for key, (value, sureness) in zip(keys, guesses, strict=False):
            if value == v:
                stored = v, min(sureness + 1, 7)
            else:
                stored = (value, 2) if sureness > 2 else (v, 1)
            self.table[(key >> 40) % self.size] = (*stored, (key >> 16) % 2**24)


def _votes(guesses, v):
    votes = 0
    for value, sureness in guesses:
        digits = (0, 3, 4, 5, 5, 6, 6, 7) if value == v else (0, 1, 1, 2, 2, 2, 2, 2)
        votes = 8 * votes + digits[sureness]
    return votes


def _fresh(options, first):
    for rank, (v, sureness) in enumerate(options):
        if rank >= first and sureness and not any(s and u == v for u, s in options[:rank]):
            yield rank, v, sureness


def _drawn(page, references, channels, height, width, depth):
    guesses, places = Guesses(page.varint()), 2 ** page.varint()
    answers, shelf = Answers(page.rest()), defaultdict(lambda: [0] * 64)
    frames, names, references = {-1: defaultdict(int)}, {-1: defaultdict(int)}, [*references, -1]
    span = math.ceil(width / 8) + 2
    for number, reference in enumerate(references[:-1]):
        frame, now = frames[number], names[number] = frames[reference].copy(), defaultdict(int)
        then, earlier = names[reference], names[references[reference]]
        for r, c in itertools.product(range(math.ceil(height / 8)), range(span - 2)):
            t = (r + 1) * span + c + 1
            pixels = list(itertools.product(range(8 * r, 8 * r + 8), range(8 * c, 8 * c + 8)))
            name, keys, options = _tile(answers, guesses, places, t, span, now, then, earlier)
            if name is None:
                h = stirred = 0
                for y in range(8 * r, min(8 * r + 8, height)):
                    stays = _stays(answers, y, 8 * c, frame, frames[reference], h, stirred)
                    stirred |= not stays
                    for x in range(8 * c, min(8 * c + 8, width)):
                        if not stays:
                            given = frame, frames[reference], channels, depth
                            frame[y, x] = _pixel(answers, guesses, y, x, *given)
                        h = stir(h, frame[y, x] + 1)
                name = (h >> 40) % places
                shelf[name] = [frame[place] for place in pixels]
            elif name != then[t]:
                frame.update(zip(pixels, shelf[name], strict=True))
            now[t] = name
            guesses.teach(keys, options, name)
    return [
        (frames[number][y, x] >> channel * depth) % 2**depth
        for number, channel, y, x in np.ndindex(len(frames) - 1, channels, height, width)
    ]


def _tile(answers, guesses, places, t, span, now, then, earlier):
    """Its name if that is guessed, and the keys to teach with their guesses."""
    past, up, down, left, right = then[t], t - span, t + span, t - 1, t + 1
    spot = key(3, t, past)
    wide = key(spot, now[up], now[left], now[up - 1], now[up + 1])
    full = key(wide, earlier[t], then[up], then[left], then[down], then[right])
    keys = full, wide, key(spot, earlier[t])
    moved = (now[up] != then[up]) + 2 * (now[left] != then[left]) + 4 * (past != earlier[t])
    moved += 8 * (then[down] != earlier[down]) + 16 * (then[right] != earlier[right])
    options = [*map(guesses.recall, keys), (past, 1)]
    tried = int(options[0] == (past, 7))
    if tried and answers.plain(8 * moved + 4):
        return past, (), ()
    for rank, v, _ in _fresh(options, tried):
        if v < places:
            same, votes = int(v == past), _votes(options[:3], v)
            if answers.mixed(
                4 * rank + tried,
                ((2 * votes + same) * 4 + tried) * 8 + 3,
                (((4 * moved + rank) * 2 + same) * 8 + (votes >> 6)) * 8 + 3,
                key(4, t, moved & 7, same + 2 * tried),
                key(5, v, past, moved & 3),
            ):
                return v, keys, options
            tried += 1
    return None, keys, options


def _stays(answers, y, x, now, then, h, stirred):
    near = [(y, x - 1), *((y - 1, x + k) for k in range(-1, 8))]
    if any(now[place] != then[place] for place in near):
        return False
    state = 2 * (y % 8) + stirred
    pattern = sum(9 ** (7 - k) * (then[y, x + k] + 5 * then[y + 1, x + k]) for k in range(8))
    place = key(6, y + 2, x + 2, stirred)
    return answers.mixed(48 + stirred, 8 * state + 5, place, stir(pattern, stirred), key(h, state))


def _pixel(answers, guesses, y, x, now, then, channels, depth):
    w, n, nw = now[y, x - 1], now[y - 1, x], now[y - 1, x - 1]
    p, pw, pn = then[y, x], then[y, x - 1], then[y - 1, x]
    same, close = (w == pw) + 2 * (n == pn), key(1, w, n)
    wide = key(close, now[y, x - 2], now[y - 2, x], now[y - 1, x + 1], nw)
    full, spot = key(wide, p, pw, pn, then[y, x + 1], then[y + 1, x]), key(2, y + 2, x + 2, same)
    keys = full, wide, key(close, p), spot
    options = [*map(guesses.recall, keys), (p, 1), (w, 1), (n, 1)]
    for tried, (rank, v, sureness) in enumerate(_fresh(options, 0)):
        like, again = same + 4 * (v == p) + 8 * (v == w) + 16 * (v == n), int(tried > 0)
        if rank == 0:
            if answers.plain((8 * like + sureness) * 8):
                keys = keys[:1]
                break
        elif answers.mixed(
            16 + 4 * rank + min(tried, 3),
            (4 * _votes(options[:4], v) + min(tried, 3)) * 8 + 2,
            (((like + 32 * (w == nw) + 64 * (n == nw) + 128 * again) * 8 + rank) * 8 + sureness) * 8
            + 2,
            stir(close, 2 * v + again),
            stir(spot, 2 * v + again),
        ):
            break
    else:
        wrong = next((value for value, sureness in options[1:3] if sureness), p)
        v = _spelled(answers, (w, n, nw, p, pw, pn), wrong, channels, depth)
    guesses.teach(keys, options, v)
    return v


def scale(d):
    steps = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 1024)
    return (d < 0) + 2 * sum(abs(d) >= step for step in steps)


def _spelled(answers, neighbours, wrong, channels, depth):
    pixel = e1 = e2 = 0
    for channel in range(channels):
        w, n, nw, p, pw, pn = ((v >> channel * depth) % 2**depth for v in neighbours)
        spatial, change, sample = sorted([w, n, w + n - nw])[1], w - pw + n - pn, 0
        temporal = p + (change >> 1)
        for bit in reversed(range(depth)):
            m, level = sample | 1 << bit, 2 * bit + (channel > 0)
            known = stir(pixel | m << channel * depth, channel)
            if answers.mixed(
                64 + level,
                known,
                stir(known, wrong + 1),
                ((8 * scale(spatial + e1 - m) + (scale(abs(w - n)) >> 2)) * 32 + level) * 8 + 1,
                ((8 * scale(temporal + e2 - m) + (scale(abs(change)) >> 2)) * 32 + level) * 8 + 1,
            ):
                sample = m
        pixel, e1, e2 = pixel | sample << channel * depth, sample - spatial, sample - temporal
    return pixel


class Misses:
    def __init__(self, page):
        chances = unpack_array(page.sized(), np.dtype("<i2"), (64, 65))
        self.starts = [[0, *itertools.accumulate(table)] for table in chances.tolist()]
        self.state = int.from_bytes(page.take(8), "little")
        self.words = iter(np.frombuffer(page.rest(), "<u4").tolist())

    def read(self, table):
        """A miss, or None for a hole."""
        starts, slot = self.starts[table], self.state % 4096
        token = bisect.bisect_right(starts, slot) - 1
        self._become(
            (starts[token + 1] - starts[token]) * (self.state >> 12) + slot - starts[token]
        )
        if token < 16 or token == 64:
            return token if token < 16 else None
        n = token // 4 - 2
        bits = self.state % 2**n
        self._become(self.state >> n)
        return (4 + token % 4) * 2**n + bits

    def _become(self, state):
        self.state = state if state >= 2**31 else state * 2**32 + next(self.words, 0)


def _token(miss):
    n = miss.bit_length() - 3
    return miss if miss < 16 else 4 * (n + 2) + (miss >> n) - 4


def _camera(page, references, channels, height, width, depth):
    weights = unpack_array(page.sized(), np.dtype("<i2"), (channels, 2, 46)).tolist()
    misses, blank = Misses(page), np.zeros((height + 4, width + 4), np.int64)
    frames, sizes = np.zeros((len(references) + 1, channels, height, width), np.int64), blank
    for number, reference in enumerate(references):
        past, planes = frames[reference].copy(), []
        for x in range(1, width if depth == 16 else 0):
            past[..., x] = np.where(past[..., x] == 0, past[..., x - 1], past[..., x])
        past = list(np.pad(past, ((0, 0), (2, 2), (2, 2)), "edge"))
        for channel in range(channels):
            earlier, reference_earlier = [blank, blank, *planes], [blank, *past]
            others = earlier[-1], earlier[-2], past[channel], reference_earlier[channel]
            plane, holes, sizes = _plane(misses, weights[channel], others, sizes, depth)
            planes.append(plane)
            frames[number, channel] = (plane * (1 - holes))[2:-2, 2:-2]
    return frames[:-1]


def _plane(misses, weights, others, older, depth):
    plane, holes, sizes, leads = np.zeros((4, *older.shape), np.int64)
    plane[:2] = others[2][2]
    for y in range(2, len(plane) - 2):
        plane[y, :2] = plane[y - 1, 2]
        run, west, far_west = 0, int(sizes[y - 1, 2]), int(sizes[y - 1, 2])
        for x in range(2, plane.shape[1] - 2):
            squares = np.ravel([other[y - 1 : y + 2, x - 1 : x + 2] for other in others])
            taps = np.array([*(plane[y + down, x + across] for down, across in OWN_TAPS), *squares])
            first = signed_32(int(taps[:28] @ weights[0][:28]))
            second = signed_32(int(taps @ weights[1]))
            run += int(leads[y - 1, x - 1 : x + 2].sum() + leads[y - 2, x])
            fine = clamp(first if run < 0 else second, 0, (2**depth - 1) * 4096)
            guess, sign = (fine + 2048) >> 12, 1 if fine % 4096 < 2048 else -1
            nearby = sizes[y - 1, x - 1 : x + 3].sum() + sizes[y - 1, x] + sizes[y - 2, x]
            nearby = int(nearby + far_west + 2 * west + 2 * older[y, x])
            beside = holes[y, x - 1] + 2 * holes[y - 1, x]
            miss = misses.read(60 + beside if beside else min(_token(min(nearby >> 1, 65535)), 60))
            if miss is None:
                holes[y, x], sample, miss = 1, guess, west
            else:
                sample = (guess + sign * ((miss + 1) // 2 if miss % 2 else -miss // 2)) % 2**depth
            lead = (abs(4096 * sample - first) - abs(4096 * sample - second)) >> 10
            plane[y, x], sizes[y, x], leads[y, x] = sample, miss, lead
            run, west, far_west = lead + (run >> 2), miss, west
        plane[y, -2:] = plane[y, -3]
    plane[-2:] = plane[-3]
    return plane, holes, sizes
