"""The loops that code drawn frames. docs/format-frames.md specifies them.

A frame is painted over its reference, tile by tile. Each tile is first guessed whole, from what
came after the same neighbouring tiles before. Only if no guess is right are its pixels coded.
"""

from typing import Any

import numpy as np

from trajcode.codecs.frames.answers import ask, ask_plainly, at, signed
from trajcode.codecs.frames.guesses import (
    SUREST,
    VALUE,
    is_fresh,
    key_of,
    learn,
    recall,
    vote,
)
from trajcode.codecs.frames.pixel_kernels import (
    MARGIN,
    PAINTED,
    REFERENCE,
    TILE,
    TRUTH,
    code_pixels,
)
from trajcode.columns import Array
from trajcode.jit import bare_kernel, inline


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
        past = signed(then[here])
        spot = key_of(3, (tile, past))
        near = now[above], now[before], now[at(tile - span - 1)], now[at(tile - span + 1)]
        wide = key_of(spot, near)
        full = key_of(wide, (earlier[here], then[above], then[before], then[below], then[after]))
        stirring = (now[above] != then[above]) + 2 * (now[before] != then[before])
        stirring += 4 * (past != earlier[here]) + 8 * (then[below] != earlier[below])
        stirring += 16 * (then[after] != earlier[after])
        best = recall(guesses, full)
        is_sure = best == SUREST << 32 | past
        if is_sure:
            source = canvases[REFERENCE]
            right = not coder.decoding and _is_true(canvases, top, left, source, top, left)
            if ask_plainly(coder, stream, int(right), stirring * 8 + 4):
                now[here] = past
                continue
        keys = full, wide, key_of(spot, (earlier[here],))
        options = (
            best,
            recall(guesses, keys[1]),
            recall(guesses, keys[2]),
            past | 1 << 32,
        )
        name, tried = -1, int(is_sure)
        for rank in range(tried, 4):
            option = options[at(rank)] & VALUE
            if not is_fresh(options, rank) or option * TILE >= len(shelf):
                continue
            right = False
            if not coder.decoding:
                source = canvases[REFERENCE] if option == past else shelf
                y, x = (top, left) if option == past else (option * TILE, 0)
                right = _is_true(canvases, top, left, source, y, x)
            votes = vote(options[0], option) * 8 + vote(options[1], option)
            votes = (votes * 8 + vote(options[2], option)) * 2 + (option == past)
            contexts = (
                (votes * 4 + tried) * 8 + 3,
                (((stirring * 4 + rank) * 2 + (option == past)) * 8 + (votes >> 7)) * 8 + 3,
                key_of(4, (tile, stirring & 7, (option == past) + 2 * tried)),
                key_of(5, (option, past, stirring & 3)),
            )
            if ask(coder, stream, right, rank * 4 + tried, contexts):
                name = option
                break
            tried += 1
        if name < 0:
            digest = code_pixels(coder, stream, guesses, canvases, top, left, raster)
            name = digest >> 40 & len(shelf) // TILE - 1
            _copy_tile(shelf, name * TILE, 0, canvases[PAINTED], top, left)
        elif name != past:
            _copy_tile(canvases[PAINTED], top, left, shelf, name * TILE, 0)
        now[here] = name
        for rank in range(3):
            learn(guesses, keys[rank], options[rank], name)


@inline
def _move_run(pixels: Array, samples: Array, step: int, shift: int, raster: Any, out: Any) -> None:
    """Move a row between pixels and samples, which come `step` to a pixel from bit `shift` up."""
    depth = 8 * samples.itemsize
    if out:
        for x in range(raster.width):
            for k in range(step):
                samples[at(x * step + k)] = pixels[at(x)] >> shift + k * depth
    else:
        for x in range(raster.width):
            pixel = signed(pixels[at(x)]) if shift else 0
            for k in range(step):
                pixel |= signed(samples[at(x * step + k)]) << shift + k * depth
            pixels[at(x)] = pixel


@bare_kernel
def _move(canvas: Array, frame: Array, raster: Any, out: Any) -> None:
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
