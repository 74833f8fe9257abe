"""Pages of drawn frames, such as a game's, whose tiles and colours come again and again."""

import numpy as np

from trajcode.codecs.frames import answers
from trajcode.codecs.frames.drawn_kernels import MARGIN, TILE, code_frames
from trajcode.codecs.frames.raster import Raster
from trajcode.columns import Array
from trajcode.wire import Buffer

_MOST_SHELF_BITS, _MOST_GUESS_BITS = 17, 21


def encode_page(frames: Array, references: Array, raster: Raster) -> bytes | None:
    """None if the frames would grow."""
    coders, stream = answers.new_encoder(frames.nbytes)
    _code(coders, stream, frames, references, raster)
    return answers.written(coders, stream)


def decode_page(data: Buffer, references: Array, raster: Raster, out: Array) -> None:
    _code(*answers.new_decoder(data), out, references, raster)


def _code(coders: Array, stream: Array, frames: Array, references: Array, raster: Raster) -> None:
    down, across = -(-raster.height // TILE), -(-raster.width // TILE)
    tile_bits = (len(frames) * down * across).bit_length()
    guesses = np.zeros(1 << min(tile_bits + 5, _MOST_GUESS_BITS), np.int64)
    shelf = np.zeros((TILE << min(tile_bits + 1, _MOST_SHELF_BITS), TILE), np.uint32)
    canvases = np.zeros((3, down * TILE + 2 * MARGIN, across * TILE + 2 * MARGIN), np.uint32)
    names = np.zeros((len(frames) + 1, (down + 2) * (across + 2)), np.int32)
    code_frames(coders, stream, frames, references, guesses, canvases, shelf, names, raster)
