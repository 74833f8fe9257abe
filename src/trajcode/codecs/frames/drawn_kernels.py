"""The loops that code drawn frames. docs/format-frames.md specifies them.

A frame is painted over its reference, tile by tile. Each tile is first guessed whole, from what
came after the same neighbouring tiles before. If no guess is right, its pixels are guessed in the
same way, and a pixel that no guess names is spelled bit by bit.
"""

from typing import Any

import numpy as np

from trajcode.codecs.frames.answers import ask, ask_plainly, at, stir
from trajcode.columns import Array
from trajcode.jit import bare_kernel, inline, prefetch

TILE = 8
#: A canvas has this many pixels of zeros around its tiles.
MARGIN = 2
#: The canvases: the frame as far as it is painted, its reference, and the encoder's whole frame.
PAINTED, REFERENCE, TRUTH = 0, 1, 2

# A guess is a value (32 bits), how sure it is (3), and a check of the key that it belongs to (24).
_VALUE = (1 << 32) - 1
_SUREST = 7
_FACTORS = (
    0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9,
    0x3F58476D1CE4E5B9, 0x14D049BB133111EB,
)  # fmt: skip
_SCALE_STARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 1024)
_SCALES = np.searchsorted(_SCALE_STARTS, np.arange(1025), "right").astype(np.int8)
# The first mixer of each kind of question.
_TILE_MIXERS, _PIXEL_MIXERS, _BIT_MIXERS = 0, 16, 64


@inline
def _place(guesses: Array, key: int) -> Any:
    return at(key >> 40 & len(guesses) - 1)


@inline
def _recall(guesses: Array, key: int) -> int:
    """The sureness and the value of a key's guess, or 0 if it has none."""
    guess = guesses[_place(guesses, key)]
    return guess & (1 << 35) - 1 if guess >> 35 == key >> 16 & 0xFFFFFF else 0


@inline
def _learn(guesses: Array, key: int, guess: int, value: int) -> None:
    sureness = guess >> 32
    if guess & _VALUE == value:
        sureness = min(sureness + 1, _SUREST)
    elif sureness > 2:
        sureness, value = 2, guess & _VALUE
    else:
        sureness = 1
    guesses[_place(guesses, key)] = (key >> 16 & 0xFFFFFF) << 35 | sureness << 32 | value


@inline
def _vote(guess: int, value: int) -> int:
    """From 0 to 7: whether there is a guess, whether it is this value, and how sure it is."""
    sureness = guess >> 32
    if guess & _VALUE == value:
        return 0x76655430 >> 4 * sureness & 7
    return 0x22222110 >> 4 * sureness & 7


@inline
def _is_fresh(options: tuple[int, ...], rank: int) -> bool:
    """Whether an option is a guess, and one that no earlier option has made."""
    fresh = options[at(rank)] >> 32 > 0
    for earlier in range(rank):
        other = options[at(earlier)]
        fresh &= (other >> 32 == 0) | ((other ^ options[at(rank)]) & _VALUE != 0)
    return fresh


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
def _key(key: int, values: tuple[int, ...]) -> int:
    """A hash of more values. It is a sum, so that the processor can work on all of them at once."""
    total = np.uint64(key)
    for place in range(len(values)):
        total += np.uint64(values[place]) * np.uint64(_FACTORS[place])
    return stir(total, 1)


@inline
def _pixel_keys(now: Array, then: Array, y: int, x: int) -> tuple[int, int, int]:
    """Hashes of two of a pixel's neighbours, of six, and of those with five of the reference."""
    row, above, here, left, right = at(y), at(y - 1), at(x), at(x - 1), at(x + 1)
    close = _key(1, (now[row, left], now[above, here]))
    further = now[row, at(x - 2)], now[at(y - 2), here], now[above, right], now[above, left]
    past = (
        then[row, here],
        then[row, left],
        then[above, here],
        then[row, right],
        then[at(y + 1), here],
    )
    wide = _key(close, further)
    return close, wide, _key(wide, past)


@inline
def _code_pixel(
    coder: Any, stream: Array, guesses: Array, canvases: Array, y: int, x: int, raster: Any
) -> int:
    here, above, left = at(x), at(y - 1), at(x - 1)
    now, then, row = canvases[PAINTED], canvases[REFERENCE], at(y)
    truth = np.int64(canvases[TRUTH, row, here])
    west, north = np.int64(now[row, left]), np.int64(now[above, here])
    corner, past = np.int64(now[above, left]), np.int64(then[row, here])
    past_west, past_north = np.int64(then[row, left]), np.int64(then[above, here])
    close, wide, full = _pixel_keys(now, then, y, x)
    same = (west == past_west) + 2 * (north == past_north)

    best = _recall(guesses, full)
    if best:
        value = best & _VALUE
        likeness = same + 4 * (value == past) + 8 * (value == west) + 16 * (value == north)
        if ask_plainly(coder, stream, int(value == truth), (likeness * 8 + (best >> 32)) * 8):
            _learn(guesses, full, best, value)
            return value
    keys = full, wide, _key(close, (past,)), _key(2, (y, x, same))
    options = (
        best,
        _recall(guesses, keys[1]),
        _recall(guesses, keys[2]),
        _recall(guesses, keys[3]),
        past | 1 << 32,
        west | 1 << 32,
        north | 1 << 32,
    )
    value, tried = -1, int(best != 0)
    for rank in range(1, 7):
        if not _is_fresh(options, rank):
            continue
        option = options[at(rank)] & _VALUE
        votes = _vote(options[0], option) * 8 + _vote(options[1], option)
        votes = (votes * 8 + _vote(options[2], option)) * 8 + _vote(options[3], option)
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
        wrong = (options[1] if options[1] else options[2] if options[2] else past) & _VALUE
        near = west, north, corner, past, past_west, past_north, wrong
        value = _spell(coder, stream, truth, near, raster.channels, raster.depth)
    for rank in range(4):
        _learn(guesses, keys[rank], options[rank], value)
    return value


@bare_kernel
def _code_pixels(
    coder: Any, stream: Array, guesses: Array, canvases: Array, top: int, left: int, raster: Any
) -> int:
    """Paint one tile pixel by pixel, and give a hash of it."""
    # Waiting for memory is most of the work. A decoder's best bet is that nothing has changed.
    likely, digest = canvases[PAINTED if coder.decoding else TRUTH], 0
    for y in range(top, top + TILE):
        for x in range(left, left + TILE):
            prefetch(guesses, _place(guesses, _pixel_keys(likely, canvases[REFERENCE], y, x)[2]))
    for y in range(top, min(top + TILE, raster.height + MARGIN)):
        for x in range(left, min(left + TILE, raster.width + MARGIN)):
            value = _code_pixel(coder, stream, guesses, canvases, y, x, raster)
            canvases[PAINTED, at(y), at(x)] = value
            digest = stir(digest, value + 1)
    return digest


@inline
def _is_true(canvases: Array, top: int, left: int, other: Array, y: int, x: int) -> bool:
    """Whether the encoder's tile has the pixels that `other` has from (y, x) on."""
    different = 0
    for down in range(TILE):
        for across in range(TILE):
            pixel = canvases[TRUTH, at(top + down), at(left + across)]
            different |= pixel ^ other[at(y + down), at(x + across)]
    return different == 0


@inline
def _copy_tile(to: Array, top: int, left: int, source: Array, y: int, x: int) -> None:
    for down in range(TILE):
        for across in range(TILE):
            to[at(top + down), at(left + across)] = source[at(y + down), at(x + across)]


@bare_kernel
def _code_tiles(
    coder: Any,
    stream: Array,
    guesses: Array,
    canvases: Array,
    shelf: Array,
    names: tuple[Array, Array, Array],
    raster: Any,
) -> None:
    """Paint one frame. `names` has its tiles' names, its reference's, and that one's reference's.

    A tile's name is its place on the shelf, which keeps the pixels of the tiles seen so far.
    """
    now, then, earlier = names
    span = (raster.width + TILE - 1) // TILE + 2
    for tile in range(span + 1, len(now) - span - 1):
        top, left = (tile // span - 1) * TILE + MARGIN, (tile % span - 1) * TILE + MARGIN
        if left < MARGIN or left >= raster.width + MARGIN:
            continue
        here, above, below = at(tile), at(tile - span), at(tile + span)
        before, after = at(tile - 1), at(tile + 1)
        past = np.int64(then[here])
        spot = _key(3, (tile, past))
        near = now[above], now[before], now[at(tile - span - 1)], now[at(tile - span + 1)]
        wide = _key(spot, near)
        full = _key(wide, (earlier[here], then[above], then[before], then[below], then[after]))
        stirring = (now[above] != then[above]) + 2 * (now[before] != then[before])
        stirring += 4 * (past != earlier[here]) + 8 * (then[below] != earlier[below])
        stirring += 16 * (then[after] != earlier[after])
        best = _recall(guesses, full)
        is_sure = best == _SUREST << 32 | past
        if is_sure:
            source = canvases[REFERENCE]
            right = not coder.decoding and _is_true(canvases, top, left, source, top, left)
            if ask_plainly(coder, stream, int(right), stirring * 8 + 4):
                now[here] = past
                continue
        keys = full, wide, _key(spot, (earlier[here],))
        options = (
            best,
            _recall(guesses, keys[1]),
            _recall(guesses, keys[2]),
            past | 1 << 32,
        )
        name, tried = -1, int(is_sure)
        for rank in range(tried, 4):
            option = options[at(rank)] & _VALUE
            if not _is_fresh(options, rank) or option * TILE >= len(shelf):
                continue
            right = False
            if not coder.decoding:
                source = canvases[REFERENCE] if option == past else shelf
                y, x = (top, left) if option == past else (option * TILE, 0)
                right = _is_true(canvases, top, left, source, y, x)
            votes = _vote(options[0], option) * 8 + _vote(options[1], option)
            votes = (votes * 8 + _vote(options[2], option)) * 2 + (option == past)
            contexts = (
                (votes * 4 + tried) * 8 + 3,
                (((stirring * 4 + rank) * 2 + (option == past)) * 8 + (votes >> 7)) * 8 + 3,
                _key(4, (tile, stirring & 7, (option == past) + 2 * tried)),
                _key(5, (option, past, stirring & 3)),
            )
            if ask(coder, stream, right, _TILE_MIXERS + rank * 4 + tried, contexts):
                name = option
                break
            tried += 1
        if name < 0:
            digest = _code_pixels(coder, stream, guesses, canvases, top, left, raster)
            name = digest >> 40 & len(shelf) // TILE - 1
            _copy_tile(shelf, name * TILE, 0, canvases[PAINTED], top, left)
        elif name != past:
            _copy_tile(canvases[PAINTED], top, left, shelf, name * TILE, 0)
        now[here] = name
        for rank in range(3):
            _learn(guesses, keys[rank], options[rank], name)


@inline
def _move_run(pixels: Array, samples: Array, step: int, shift: int, raster: Any, out: bool) -> None:
    """Move a row between pixels and samples, which come `step` to a pixel from bit `shift` up."""
    depth = 8 * samples.itemsize
    if out:
        for x in range(raster.width):
            for k in range(step):
                samples[at(x * step + k)] = pixels[at(x)] >> shift + k * depth
    else:
        for x in range(raster.width):
            pixel = np.int64(pixels[at(x)]) if shift else 0
            for k in range(step):
                pixel |= np.int64(samples[at(x * step + k)]) << shift + k * depth
            pixels[at(x)] = pixel


@bare_kernel
def _move(canvas: Array, frame: Array, raster: Any, out: bool) -> None:
    """Move a frame into a canvas or out of it. A pixel's first channel is in its lowest bits."""
    step = raster.pixel_step
    for plane in range(raster.channels // step):
        for y in range(raster.height):
            pixels, shift = canvas[at(y + MARGIN), MARGIN:], plane * raster.depth
            samples = frame[(plane * raster.height + y) * raster.width * step :]
            # With a constant step, the compiler moves many pixels at once.
            if step == 1:
                _move_run(pixels, samples, 1, shift, raster, out)
            elif step == 3:
                _move_run(pixels, samples, 3, 0, raster, out)
            else:
                _move_run(pixels, samples, step, 0, raster, out)


@inline
def _copy_canvas(canvases: Array, to: int, source: int) -> None:
    for y in range(canvases.shape[1]):
        for x in range(canvases.shape[2]):
            canvases[to, y, x] = canvases[source, y, x]


@bare_kernel
def code_frames(
    coders: Array,
    stream: Array,
    frames: Array,
    references: Array,
    guesses: Array,
    canvases: Array,
    shelf: Array,
    names: Array,
    raster: Any,
) -> None:
    """Write the frames or read them. The first one's reference is −1, the last row of `names`."""
    coder = coders[0]
    for number in range(len(frames)):
        reference = references[number]
        if reference != number - 1:
            _move(canvases[PAINTED], frames[reference], raster, np.bool_(False))
        earlier = references[reference] if reference >= 0 else -1
        _copy_canvas(canvases, REFERENCE, PAINTED)
        if not coder.decoding:
            _move(canvases[TRUTH], frames[number], raster, np.bool_(False))
        tiles = names[number], names[reference], names[earlier]
        _code_tiles(coder, stream, guesses, canvases, shelf, tiles, raster)
        if coder.decoding:
            _move(canvases[PAINTED], frames[number], raster, np.bool_(True))
        elif coder.position > len(stream):
            return
