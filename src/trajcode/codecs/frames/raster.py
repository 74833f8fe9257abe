"""The raster of a frame: its size, its channels, and how its samples are laid out."""

from typing import Any, NamedTuple

import numpy as np

from trajcode.columns import Array

#: The most that a frame can have, since a decoder takes some tens of bytes for each.
MOST_PIXELS = 1 << 25


class Raster(NamedTuple):
    """A frame is a flat run of samples, with its channels either first or last."""

    height: int
    width: int
    channels: int
    pixel_step: int  # From a sample to that of the next pixel: 1 if the channels are first.
    channel_step: int
    depth: int  # The bits of a sample: 8 or 16.

    @classmethod
    def of(cls, shape: tuple[int, ...], depth: int) -> "Raster":
        """The shape is (channels first, height, width, channels last), with a 1 at either end."""
        first, height, width, last = shape
        return cls(height, width, first * last, last, height * width if first > 1 else 1, depth)

    @property
    def samples(self) -> int:
        return self.height * self.width * self.channels

    @property
    def nbytes(self) -> int:
        return self.samples * self.depth // 8

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.depth // 8}")

    def planes(self, frames: Array) -> Array:
        """A view of flat frames as (frames, channels, height, width)."""
        if self.pixel_step == 1:
            return frames.reshape(-1, self.channels, self.height, self.width)
        return frames.reshape(-1, self.height, self.width, self.channels).transpose(0, 3, 1, 2)
