"""Keeping each distinct frame of a family of columns once, as its steps come."""

import math
from collections.abc import Mapping

import numpy as np
import xxhash

from trajcode.codecs.frames.finding import FoundFamily, as_samples, split_frames
from trajcode.columns import Array, Frames, cached_runs


class DistinctFrames:
    def __init__(self, family: FoundFamily) -> None:
        self.names, self._stack = list(family.samples), family.stack
        self._dtype = family.samples[self.names[0]].dtype
        self.frame_bytes = math.prod(self._stack.frame) * self._dtype.itemsize
        self._bytes = bytearray()
        self._numbers: dict[int, int] = {}  # By hash.

    @property
    def nbytes(self) -> int:
        return len(self._bytes)

    def samples_of(self, columns: Mapping[str, Array]) -> dict[str, Array] | None:
        """The family's samples in later steps, or None if those are of another kind."""
        read = {n: as_samples(columns[n], self._dtype, self._stack.levels) for n in self.names}
        samples = {name: array for name, array in read.items() if array is not None}
        return samples if len(samples) == len(read) else None

    def add(self, samples: Mapping[str, Array]) -> dict[str, Array]:
        """Keep the new frames, and give each column's codes. Frames are numbered as they come."""
        first, slots = samples[self.names[0]], self._stack.slots
        codes = np.empty((len(first), len(self.names), slots), np.int32)
        size = self.frame_bytes
        for rows in cached_runs(first):
            runs = [
                split_frames(samples[name][rows], self._stack).data.cast("B") for name in samples
            ]
            codes[rows].reshape(-1)[:] = [
                self._number(run[start : start + size])
                for row in range(0, len(runs[0]), slots * size)
                for run in runs
                for start in range(row, row + slots * size, size)
            ]
        return {name: codes[:, place] for place, name in enumerate(samples)}

    def _number(self, frame: memoryview) -> int:
        digest = xxhash.xxh3_64_intdigest(frame)
        while (number := self._numbers.get(digest)) is not None:
            if self._bytes.startswith(frame, number * self.frame_bytes):
                return number
            digest += 1  # Two frames have one hash.
        self._bytes += frame
        number = self._numbers[digest] = len(self._bytes) // self.frame_bytes - 1
        return number

    def columns(self, codes: Mapping[str, Array]) -> dict[str, Frames]:
        """The finished columns. They share this object's memory, so no more can be added."""
        frames = np.frombuffer(self._bytes, self._dtype).reshape(-1, math.prod(self._stack.frame))
        return {name: Frames(codes[name], frames, self._stack) for name in self.names}
