"""Where an archive's episodes begin."""

import bisect
import itertools

import numpy as np

from trajcode.archive.block_store import BlockStore
from trajcode.columns import Array


class EpisodeIndex:
    """The file's index counts each block's episodes, and the block's own marks place them."""

    def __init__(self, store: BlockStore) -> None:
        self._store = store
        self._extents = [entry.extent for entry in store.catalog.blocks]
        self._firsts = [0, *itertools.accumulate([extent.episodes for extent in self._extents])]
        self._starts: dict[int, Array] = {}

    def __len__(self) -> int:
        return self._firsts[-1]

    def first_step(self, episode: int) -> int:
        """An episode's first step, or the end of the file for one past the last."""
        if episode >= len(self):
            return self._store.edges[-1]
        number = bisect.bisect_right(self._firsts, episode) - 1
        if episode == self._firsts[number] and self._extents[number].opens:
            return self._store.edges[number]
        return int(self._starts_in(number)[episode - self._firsts[number]])

    def starts(self, start: int, stop: int) -> Array:
        """The steps in this range that begin an episode."""
        found = [self._starts_in(number) for number, _ in self._store.rows_of(start, stop)]
        steps = np.concatenate([np.zeros(0, np.int64), *found])
        return steps[(start <= steps) & (steps < stop)]

    def _starts_in(self, number: int) -> Array:
        if number not in self._starts:
            extent = self._extents[number]
            rows = np.zeros(extent.opens, np.int64)
            if extent.later_starts:
                with self._store.visit(number) as block:
                    rows = np.append(rows, block.later_starts())
            self._starts[number] = self._store.edges[number] + rows
        return self._starts[number]
