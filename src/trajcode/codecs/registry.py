"""The table of codecs. A new codec is one module or package, and one line here."""

import functools
import importlib
from typing import Any, NamedTuple

from trajcode.container.ids import named

# Asking the import system each time would slow the decoding of short episodes.
_imported = functools.cache(importlib.import_module)


class Codec(NamedTuple):
    id: int  # What stands for it in a file.
    name: str
    module: str
    #: Whether the seam adds a checksum of its columns to its payload.
    checksummed: bool = True

    def load(self) -> Any:
        return _imported(self.module)


#: Modules are asked for offers in this order. The last takes whatever is left, and its estimate is
#: what the others must beat.
CODECS = [
    # The groups inside it have their own checksums.
    Codec(8, "streams", "trajcode.codecs.streams", checksummed=False),
    # Frames, vectors and packed columns checksum their own pages, before copies are expanded.
    Codec(7, "frames", "trajcode.codecs.frames", checksummed=False),
    # A walk uses integers alone, and fills columns faster than a checksum reads them.
    Codec(1, "ans", "trajcode.codecs.walk", checksummed=False),
    Codec(2, "huffman", "trajcode.codecs.walk", checksummed=False),
    Codec(3, "arithmetic", "trajcode.codecs.walk", checksummed=False),
    Codec(4, "adaptive-policy", "trajcode.codecs.walk", checksummed=False),
    Codec(10, "adaptive-mdp", "trajcode.codecs.walk"),
    Codec(11, "fixed-width", "trajcode.codecs.walk", checksummed=False),
    Codec(6, "vectors", "trajcode.codecs.vectors", checksummed=False),
    Codec(9, "packed", "trajcode.codecs.packed", checksummed=False),
    Codec(0, "learned (format 1)", "trajcode.codecs.learned", checksummed=False),
    Codec(5, "learned", "trajcode.codecs.learned"),
]


def codec_named(name: str) -> Codec:
    return next(codec for codec in CODECS if codec.name == name)


def codec_numbered(number: int) -> Codec:
    return codec_named(named(number, {codec.name: codec.id for codec in CODECS}, "codec"))
