"""Where an archive's episodes begin, and the table that lists them."""

import bisect
import itertools

import numpy as np

from trajcode.archive.block_store import BlockStore
from trajcode.archive.stream_episodes import StreamEpisodes
from trajcode.columns import Array, Steps, take_rows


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


def run_table(firsts: Array, steps: range, rewards: Array | None) -> Steps:
    """The table of episodes that lie one after another, and fill these steps."""
    table = {"first_step": firsts, "length": np.diff(firsts, append=steps.stop)}
    if rewards is not None and rewards.dtype.kind in "biuf":
        table["return"] = np.add.reduceat(rewards, firsts - steps.start, dtype=np.float64)
    return table


def stream_table(episodes: StreamEpisodes, numbers: range, rewards: Array | None) -> Steps:
    """The table of some episodes whose steps are mixed."""
    columns = {} if rewards is None else {"reward": rewards}
    found = [episodes.episode(k, lambda r: {"row": r} | take_rows(columns, r)) for k in numbers]
    edges = np.cumsum([0, *(len(episode["row"]) for episode in found)])
    if rewards is not None:
        rewards = np.concatenate([episode["reward"] for episode in found] or [rewards[:0]])
    firsts = np.array([episode["row"][0] for episode in found], np.int64)
    return run_table(edges[:-1], range(edges[-1]), rewards) | {"first_step": firsts}
