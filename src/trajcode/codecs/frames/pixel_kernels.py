"""The loops that code the pixels of a drawn tile. docs/format-frames.md specifies them.

In a row that may have changed, each pixel is guessed from what came after the same neighbours
before. One that no guess names is spelled bit by bit.
"""

from typing import Any

import numpy as np

from trajcode.codecs.frames.answers import ask, ask_plainly, at, signed, stir
from trajcode.codecs.frames.guesses import (
    VALUE,
    is_fresh,
    key_of,
    learn,
    place_of,
    recall,
    vote,
)
from trajcode.columns import Array
from trajcode.jit import bare_kernel, inline, prefetch

TILE = 8
#: A canvas has this many pixels of zeros around its tiles.
MARGIN = 2
#: The canvases: the frame as far as it is painted, its reference, and the encoder's whole frame.
PAINTED, REFERENCE, TRUTH = 0, 1, 2

_SCALE_STARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 1024)
_SCALES = np.searchsorted(_SCALE_STARTS, np.arange(1025), "right").astype(np.int8)
# The first mixer of each kind of question. Those below are for tiles.
_PIXEL_MIXERS, _ROW_MIXERS, _BIT_MIXERS = 16, 48, 64


@inline
def _scale(difference: int) -> int:
    """A difference's rough size and its sign, from 0 to 31."""
    return 2 * _SCALES[at(min(abs(difference), len(_SCALES) - 1))] + (difference < 0)


@inline
def _median(west: int, north: int, corner: int) -> int:
    return max(min(west, north), min(max(west, north), west + north - corner))


@bare_kernel
def _spell(
    coder: Any, stream: Array, truth: int, near: tuple[int, ...], channels: int, depth: int
) -> int:
    """Code a pixel's bits, given its neighbours and the first guess that it was not."""
    west, north, corner, past, past_west, past_north, wrong = near
    value = spatial_error = temporal_error = 0
    for channel in range(channels):
        shift, mask = channel * depth, (1 << depth) - 1
        left, up = west >> shift & mask, north >> shift & mask
        spatial = _median(left, up, corner >> shift & mask)
        change = left - (past_west >> shift & mask) + up - (past_north >> shift & mask)
        temporal = (past >> shift & mask) + (change >> 1)
        roughness, motion = _scale(abs(left - up)) >> 2, _scale(abs(change)) >> 2
        sample = 0
        for bit in range(depth - 1, -1, -1):
            middle = sample | 1 << bit
            known = stir(value | middle << shift, channel)
            level = bit * 2 + (channel > 0)
            contexts = (
                known,
                stir(known, wrong + 1),
                ((_scale(spatial + spatial_error - middle) * 8 + roughness) * 32 + level) * 8 + 1,
                ((_scale(temporal + temporal_error - middle) * 8 + motion) * 32 + level) * 8 + 1,
            )
            answer = truth >> shift + bit & 1 == 1
            sample |= ask(coder, stream, answer, _BIT_MIXERS + level, contexts) << bit
        value |= sample << shift
        spatial_error, temporal_error = sample - spatial, sample - temporal
    return value


@inline
def _pixel_keys(now: Array, then: Array, y: int, x: int) -> tuple[int, int, int]:
    """Hashes of two of a pixel's neighbours, of six, and of those with five of the reference."""
    row, above, here, left, right = at(y), at(y - 1), at(x), at(x - 1), at(x + 1)
    close = key_of(1, (now[row, left], now[above, here]))
    further = now[row, at(x - 2)], now[at(y - 2), here], now[above, right], now[above, left]
    past = (
        then[row, here],
        then[row, left],
        then[above, here],
        then[row, right],
        then[at(y + 1), here],
    )
    wide = key_of(close, further)
    return close, wide, key_of(wide, past)


@inline
def _code_pixel(
    coder: Any, stream: Array, guesses: Array, canvases: Array, y: int, x: int, raster: Any
) -> int:
    here, above, left = at(x), at(y - 1), at(x - 1)
    now, then, row = canvases[PAINTED], canvases[REFERENCE], at(y)
    truth = signed(canvases[TRUTH, row, here])
    west, north = signed(now[row, left]), signed(now[above, here])
    corner, past = signed(now[above, left]), signed(then[row, here])
    past_west, past_north = signed(then[row, left]), signed(then[above, here])
    close, wide, full = _pixel_keys(now, then, y, x)
    same = (west == past_west) + 2 * (north == past_north)

    best = recall(guesses, full)
    if best:
        value = best & VALUE
        likeness = same + 4 * (value == past) + 8 * (value == west) + 16 * (value == north)
        if ask_plainly(coder, stream, int(value == truth), (likeness * 8 + (best >> 32)) * 8):
            learn(guesses, full, best, value)
            return value
    keys = full, wide, key_of(close, (past,)), key_of(2, (y, x, same))
    options = (
        best,
        recall(guesses, keys[1]),
        recall(guesses, keys[2]),
        recall(guesses, keys[3]),
        past | 1 << 32,
        west | 1 << 32,
        north | 1 << 32,
    )
    value, tried = -1, int(best != 0)
    for rank in range(1, 7):
        if not is_fresh(options, rank):
            continue
        option = options[at(rank)] & VALUE
        votes = vote(options[0], option) * 8 + vote(options[1], option)
        votes = (votes * 8 + vote(options[2], option)) * 8 + vote(options[3], option)
        likeness = same + 4 * (option == past) + 8 * (option == west) + 16 * (option == north)
        likeness += 32 * (west == corner) + 64 * (north == corner) + 128 * (tried > 0)
        contexts = (
            (votes * 4 + min(tried, 3)) * 8 + 2,
            ((likeness * 8 + rank) * 8 + (options[at(rank)] >> 32)) * 8 + 2,
            stir(close, option * 2 + (tried > 0)),
            stir(keys[3], option * 2 + (tried > 0)),
        )
        if ask(coder, stream, option == truth, _PIXEL_MIXERS + rank * 4 + min(tried, 3), contexts):
            value = option
            break
        tried += 1
    if value < 0:
        wrong = (options[1] if options[1] else options[2] if options[2] else past) & VALUE
        near = west, north, corner, past, past_west, past_north, wrong
        value = _spell(coder, stream, truth, near, raster.channels, raster.depth)
    for rank in range(4):
        learn(guesses, keys[rank], options[rank], value)
    return value


@inline
def _row_stays(
    coder: Any, stream: Array, canvases: Array, y: int, left: int, digest: int, stirred: int
) -> bool:
    """Whether a tile's row is that of the reference. It is asked only where nothing near moved."""
    now, then, row, above = canvases[PAINTED], canvases[REFERENCE], at(y), at(y - 1)
    near = now[row, at(left - 1)] ^ then[row, at(left - 1)]
    for x in range(left - 1, left + TILE):
        near |= now[above, at(x)] ^ then[above, at(x)]
    if near:
        return False
    changes = pattern = 0
    for x in range(left, left + TILE):
        changes |= canvases[TRUTH, row, at(x)] ^ then[row, at(x)]
        pattern = 9 * pattern + signed(then[row, at(x)]) + 5 * signed(then[at(y + 1), at(x)])
    state = (y - MARGIN) % TILE * 2 + stirred
    contexts = (
        state * 8 + 5,
        key_of(6, (y, left, stirred)),
        stir(pattern, stirred),
        key_of(digest, (state,)),
    )
    return ask(coder, stream, changes == 0, _ROW_MIXERS + stirred, contexts) == 1


@bare_kernel
def code_pixels(
    coder: Any, stream: Array, guesses: Array, canvases: Array, top: int, left: int, raster: Any
) -> int:
    """Paint one tile row by row, and give a hash of it."""
    now, right = canvases[PAINTED], min(left + TILE, raster.width + MARGIN)
    # Waiting for memory is much of the work. A decoder's best bet is that nothing has changed.
    likely = now if coder.decoding else canvases[TRUTH]
    digest = stirred = signed(0)
    for y in range(top, min(top + TILE, raster.height + MARGIN)):
        if not _row_stays(coder, stream, canvases, y, left, digest, stirred):
            stirred = 1
            for x in range(left, left + TILE):
                _, wide, full = _pixel_keys(likely, canvases[REFERENCE], y, x)
                prefetch(guesses, place_of(guesses, full))
                prefetch(guesses, place_of(guesses, wide))
            for x in range(left, right):
                now[at(y), at(x)] = _code_pixel(coder, stream, guesses, canvases, y, x, raster)
        for x in range(left, right):
            digest = stir(digest, signed(now[at(y), at(x)]) + 1)
    return digest
