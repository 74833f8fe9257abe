"""The windows of an archive: consecutive steps of one episode, each known by its first step."""

import numpy as np

from trajcode.archive.block_store import BlockStore
from trajcode.archive.episode_index import EpisodeIndex
from trajcode.archive.stream_episodes import stored_marks
from trajcode.columns import Array
from trajcode.episodes import boundary_columns
from trajcode.errors import InputError
from trajcode.roles import Roles
from trajcode.streams import steps_in_row, stream_columns, stream_episodes


class RunWindows:
    """Windows of episodes that lie one after another."""

    def __init__(self, length: int) -> None:
        self._length = length

    def firsts(self, store: BlockStore, run: range) -> Array:
        """The steps of a run at which a window begins."""
        steps = np.arange(run.start, run.stop)
        if self._length == 1:
            return steps
        stop = min(run.stop + self._length - 1, store.edges[-1])
        return steps[_fits(steps, EpisodeIndex(store).starts(run.start, stop), stop, self._length)]

    def steps(self, firsts: Array, places: Array) -> Array:
        """For each window, its steps at these places."""
        return firsts[:, None] + places


class StreamWindows:
    """Windows of a file whose rows mix several streams. It holds two numbers for each step."""

    def __init__(self, length: int, store: BlockStore, roles: Roles) -> None:
        names = dict.fromkeys([*stream_columns(roles), *boundary_columns(roles)])
        marks = stored_marks(store, list(names))
        if steps_in_row(marks, roles):
            raise InputError(
                "a row holds steps of several environments or agents, so an episode is not a run "
                "of rows and has no windows: Reader.episode gives one at a time"
            )
        self._order, starts = stream_episodes(marks, roles)
        self._length, self._starts = length, np.flatnonzero(starts)
        self._ranks = np.empty_like(self._order)
        self._ranks[self._order] = np.arange(len(self._order))

    def firsts(self, store: BlockStore, run: range) -> Array:
        ranks = self._ranks[run.start : run.stop]
        return run.start + np.flatnonzero(
            _fits(ranks, self._starts, len(self._order), self._length)
        )

    def steps(self, firsts: Array, places: Array) -> Array:
        return self._order[self._ranks[firsts][:, None] + places]


Windows = RunWindows | StreamWindows


def _fits(firsts: Array, starts: Array, stop: int, length: int) -> Array:
    """Whether each window ends before the next episode starts, and before `stop`."""
    ends = np.append(starts, stop)
    return firsts + length <= ends[np.searchsorted(ends, firsts, "right")]
