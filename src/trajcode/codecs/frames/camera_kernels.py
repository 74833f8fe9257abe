"""The loops that code camera frames. docs/format-frames.md specifies them.

Each sample has two linear predictions, one from its own frame alone and one that also reads its
reference. The one that did better nearby is used. The miss is coded by rANS, with a table for each
size of the misses nearby.
"""

from typing import Any

import numpy as np

from trajcode.codecs.frames.answers import at, signed
from trajcode.columns import Array
from trajcode.jit import bare_kernel, inline

#: A plane has this many samples of border on each side.
BORDER = 2
#: A sample's neighbours in its own plane, as (down, across). The last two are in its own row.
OWN_TAPS = (
    (-1, -2), (-1, -1), (-1, 0), (-1, 1), (-1, 2), (-2, -1), (-2, 0), (-2, 1), (0, -2), (0, -1),
)  # fmt: skip
#: The other planes that are read, each in a square of 3×3: (frames back, channels back).
OTHER_PLANES = ((0, 1), (0, 2), (1, 0), (1, 1))
TAPS = 46
WEIGHT_BITS = 12
CHANCE_BITS = 12
TABLES, TOKENS = 64, 65
#: An rANS state is at least this, and below 2^63.
LEAST_STATE = 1 << 31
#: Only frames of this depth have holes: samples of 0, where a depth camera saw nothing.
HOLED_DEPTH = 16

# The first 16 tokens stand for themselves. Then each power of two is cut into four.
_EXTRA_BITS = np.array([0] * 16 + [token // 4 - 2 for token in range(16, 64)] + [0])
_FIRST_VALUES = np.cumsum(1 << _EXTRA_BITS) - (1 << _EXTRA_BITS)
_TOKEN_OF = np.repeat(np.arange(TOKENS, dtype=np.uint8), 1 << _EXTRA_BITS)
_HOLE = 1 << 16  # The miss that stands for a hole.
_LAST_SIZE_TABLE = 60  # The tables after it are for samples beside holes.


@bare_kernel
def _add_square(sums: Array, plane: Array, weights: Array, span: int) -> None:
    """Add a finished plane's part to the predictions of a whole plane."""
    a, b, c, d, e = weights[0], weights[1], weights[2], weights[3], weights[4]
    f, g, h, i = weights[5], weights[6], weights[7], weights[8]
    up, level, down, to = plane, plane[span:], plane[2 * span :], sums[span + 1 :]
    for k in range(len(down) - 2):
        x, y, z = at(k), at(k + 1), at(k + 2)
        total = a * up[x] + b * up[y] + c * up[z] + d * level[x] + e * level[y] + f * level[z]
        to[x] += total + g * down[x] + h * down[y] + i * down[z]


@bare_kernel
def _add_rows_above(sums: Array, plane: Array, weights: Array, start: int, span: int) -> None:
    """Add the part of the two rows above to the predictions of the row that begins at `start`."""
    a, b, c, d = weights[0], weights[1], weights[2], weights[3]
    e, f, g, h = weights[4], weights[5], weights[6], weights[7]
    up, top, to = plane[start - span - 2 :], plane[start - 2 * span - 1 :], sums[start:]
    for k in range(span - 2 * BORDER):
        x, y, z = at(k), at(k + 1), at(k + 2)
        total = a * up[x] + b * up[y] + c * up[z] + d * up[at(k + 3)] + e * up[at(k + 4)]
        to[x] += total + f * top[x] + g * top[y] + h * top[z]


@inline
def _refilled(state: int, position: int, words: Array) -> tuple[int, int]:
    if state >= LEAST_STATE:
        return state, position
    return state << 32 | (words[at(position)] if position < len(words) else 0), position + 1


@bare_kernel
def _code_row(
    coder: Any, plane: Array, work: Array, weights: Array, start: int, raster: Any, done: int
) -> None:
    """Note the misses of a row in `coder.words`, or read them from there and make the row."""
    alone, helped, sizes, earlier_sizes, leads = work[0], work[1], work[2], work[3], work[4]
    holes, has_holes = work[5], raster.depth == HOLED_DEPTH
    span, most = raster.width + 2 * BORDER, (1 << raster.depth) - 1
    state, position = coder.registers[0], coder.registers[1]
    west = far_west = signed(plane[start - 1])
    size = far_size = signed(sizes[start - span])
    lead = 0
    for x in range(raster.width):
        here, up = at(start + x), start + x - span
        first = signed(np.int32(alone[here] + weights[0, 8] * far_west + weights[0, 9] * west))
        second = signed(np.int32(helped[here] + weights[1, 8] * far_west + weights[1, 9] * west))
        lead += leads[at(up - 1)] + leads[at(up)] + leads[at(up + 1)] + leads[at(up - span)]
        fine = min(max(first if lead < 0 else second, 0), most << WEIGHT_BITS)
        guess = fine + (1 << WEIGHT_BITS - 1) >> WEIGHT_BITS
        sign = 1 - (fine >> WEIGHT_BITS - 2 & 2)  # The side of the guess that is likelier.
        nearby = sizes[at(up - 1)] + sizes[at(up)] + sizes[at(up + 1)] + sizes[at(up - span)]
        nearby += sizes[at(up)] + sizes[at(up + 2)] + far_size + 2 * (size + earlier_sizes[here])
        table = min(_TOKEN_OF[at(min(nearby >> 1, 65535))], _LAST_SIZE_TABLE)
        if has_holes and (holes[at(start + x - 1)] or holes[at(up)]):
            table = _LAST_SIZE_TABLE + holes[at(start + x - 1)] + 2 * holes[at(up)]
        if coder.decoding:
            slot = state & (1 << CHANCE_BITS) - 1
            token = coder.tokens[at(table << CHANCE_BITS | slot)]
            share = coder.shares[at(table * TOKENS + token)]
            state = (share >> 16) * (state >> CHANCE_BITS) + slot - (share & 65535)
            state, position = _refilled(state, position, coder.words)
            miss = signed(token)
            if token >= 16:
                miss = _FIRST_VALUES[token] + (state & (1 << _EXTRA_BITS[token]) - 1)
                state, position = _refilled(state >> _EXTRA_BITS[token], position, coder.words)
            value = guess - sign * (miss >> 1 ^ -(miss & 1)) & most
        else:
            value = signed(plane[here])
            error = (sign * (guess - value) + (most + 1 >> 1) & most) - (most + 1 >> 1)
            miss = _HOLE if has_holes and value == 0 else error << 1 ^ error >> 63
            coder.words[at(done + x)] = table << 17 | miss
            coder.shares[at(table * TOKENS + _TOKEN_OF[at(miss)])] += 1
        if has_holes:
            holes[here] = miss == _HOLE
            if miss == _HOLE:  # Its neighbours are predicted as if it had been guessed.
                value, miss = guess, size
        plane[here] = value
        exact = value << WEIGHT_BITS
        own_lead = abs(exact - first) - abs(exact - second) >> WEIGHT_BITS - 2
        leads[here], sizes[here] = own_lead, miss
        lead = own_lead + (lead >> 2)
        far_west, west, far_size, size = west, value, size, miss
    coder.registers[0], coder.registers[1] = state, position


@inline
def _code_plane(
    coder: Any, planes: Array, work: Array, weights: Array, frame: Array, channel: int, raster: Any
) -> None:
    span, done = raster.width + 2 * BORDER, coder.registers[2]
    plane, past = planes[0, channel], planes[1, channel]
    for k in range(len(plane)):
        work[0, k] = work[1, k] = 0
        work[3, k] = work[2, k]
    for other in range(len(OTHER_PLANES)):
        frames_back, channels_back = OTHER_PLANES[other]
        if channels_back <= channel:
            for kind in range(frames_back, 2):
                taps = weights[kind, len(OWN_TAPS) + 9 * other :]
                _add_square(work[kind], planes[frames_back, channel - channels_back], taps, span)
    for k in range(BORDER * span):
        plane[k] = past[BORDER * span + k % span]
    for y in range(raster.height):
        start = (y + BORDER) * span + BORDER
        end, step = start + raster.width, raster.pixel_step
        first = y * raster.width * step + channel * raster.channel_step
        plane[start - 2] = plane[start - 1] = plane[start - span]
        for kind in range(2):
            _add_rows_above(work[kind], plane, weights[kind], start, span)
        if not coder.decoding:
            for x in range(raster.width):
                plane[at(start + x)] = frame[at(first + x * step)]
        _code_row(coder, plane, work, weights, start, raster, done + y * raster.width)
        if coder.decoding:
            for x in range(raster.width):
                frame[at(first + x * step)] = plane[at(start + x)] * (1 - work[5, at(start + x)])
        plane[end] = plane[end + 1] = plane[end - 1]
    for k in range((BORDER + raster.height) * span, len(plane)):
        plane[k] = plane[k - span]
    coder.registers[2] = done + raster.height * raster.width


@inline
def _load_plane(plane: Array, frame: Array, channel: int, raster: Any) -> None:
    """Put a reference's channel in a plane, with the nearest samples in its border and holes."""
    span, step = raster.width + 2 * BORDER, raster.pixel_step
    for y in range(raster.height + 2 * BORDER):
        row = min(max(y - BORDER, 0), raster.height - 1)
        first, start = row * raster.width * step + channel * raster.channel_step, y * span + BORDER
        end = start + raster.width
        for x in range(raster.width):
            plane[at(start + x)] = frame[at(first + x * step)]
        if raster.depth == HOLED_DEPTH:
            for x in range(start + 1, end):
                plane[at(x)] = plane[at(x)] or plane[at(x - 1)]
        plane[start - 2] = plane[start - 1] = plane[start]
        plane[end] = plane[end + 1] = plane[end - 1]


@bare_kernel
def code_frames(
    coder: Any,
    frames: Array,
    references: Array,
    planes: Array,
    work: Array,
    weights: Array,
    raster: Any,
) -> None:
    """Note the frames' misses, or make the frames. The first one's reference is −1, and blank."""
    for number in range(len(frames)):
        if references[number] >= 0:
            for channel in range(raster.channels):
                _load_plane(planes[1, channel], frames[references[number]], channel, raster)
        for channel in range(raster.channels):
            _code_plane(coder, planes, work, weights[channel], frames[number], channel, raster)


@bare_kernel
def write_misses(words: Array, shares: Array) -> tuple[int, int]:
    """Replace the noted misses, from the end, by their code. Gives the state and the first word."""
    state, position = LEAST_STATE, len(words)
    for k in range(len(words) - 1, -1, -1):
        table, miss = words[at(k)] >> 17, words[at(k)] & (1 << 17) - 1
        token = _TOKEN_OF[at(miss)]
        if token >= 16:
            if state >> 63 - _EXTRA_BITS[token]:
                position -= 1
                words[at(position)], state = state, state >> 32
            state = state << _EXTRA_BITS[token] | miss - _FIRST_VALUES[token]
        share = shares[at(table * TOKENS + token)]
        if state >> 63 - CHANCE_BITS >= share >> 16:
            position -= 1
            words[at(position)], state = state, state >> 32
        whole = signed(at(state) // at(share >> 16))
        state += (whole << CHANCE_BITS) - whole * (share >> 16) + (share & 65535)
    return state, position
