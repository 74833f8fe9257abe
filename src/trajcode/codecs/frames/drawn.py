"""Pages of drawn frames, such as a game's, whose tiles and colours come again and again."""

import numpy as np

from trajcode.codecs.frames import answers
from trajcode.codecs.frames.pixel_kernels import MARGIN, TILE
from trajcode.codecs.frames.raster import Raster
from trajcode.codecs.frames.tile_kernels import code_frames
from trajcode.columns import Array
from trajcode.wire import Buffer, Cursor, varints

_MOST_GUESS_BITS, _MOST_SHELF_BITS = 24, 20
# Larger tables remember more, but are slower to reach.
_USUAL_GUESS_BITS, _USUAL_SHELF_BITS = 20, 15


def encode_page(frames: Array, references: Array, raster: Raster) -> bytes | None:
    """None if the frames would grow."""
    tile_bits = (len(frames) * raster.height * raster.width // TILE**2).bit_length()
    bits = min(tile_bits + 5, _USUAL_GUESS_BITS), min(tile_bits + 1, _USUAL_SHELF_BITS)
    coders, stream = answers.new_encoder(frames.nbytes)
    _code(coders, stream, frames, references, raster, bits)
    coded = answers.written(coders, stream)
    return coded and varints(*bits) + coded


def decode_page(data: Buffer, references: Array, raster: Raster, out: Array) -> None:
    cursor = Cursor(data)
    bits = cursor.varint(_MOST_GUESS_BITS), cursor.varint(_MOST_SHELF_BITS)
    _code(*answers.new_decoder(cursor.rest()), out, references, raster, bits)


def _code(
    coders: Array,
    stream: Array,
    frames: Array,
    references: Array,
    raster: Raster,
    bits: tuple[int, int],
) -> None:
    down, across = -(-raster.height // TILE), -(-raster.width // TILE)
    guesses, shelf = np.zeros(1 << bits[0], np.int64), np.zeros((TILE << bits[1], TILE), np.uint32)
    canvases = np.zeros((3, down * TILE + 2 * MARGIN, across * TILE + 2 * MARGIN), np.uint32)
    names = np.zeros((len(frames) + 1, (down + 2) * (across + 2)), np.int32)
    code_frames(coders, stream, frames, references, guesses, canvases, shelf, names, raster)
