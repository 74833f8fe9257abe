"""The episodes of an archive that mixes the steps of several streams."""

import math
from collections.abc import Callable

import numpy as np

from trajcode.archive.block_store import BlockStore
from trajcode.columns import Array, Steps, concatenate, expand
from trajcode.episodes import boundary_columns
from trajcode.errors import InputError
from trajcode.roles import Roles
from trajcode.streams import (
    has_each_step,
    has_last_observation,
    has_streams,
    steps_in_row,
    stream_columns,
    stream_episodes,
)


class StreamEpisodes:
    """Episodes in the order of their first steps. `read` gives all the rows of some columns."""

    def __init__(self, roles: Roles, read: Callable[[list[str]], Steps]) -> None:
        marks = read(list(dict.fromkeys([*stream_columns(roles), *boundary_columns(roles)])))
        self._axes = steps_in_row(marks, roles)
        self._time_is_in_row = "stream_row" in roles
        self._order, starts = stream_episodes(marks, roles)
        edges = np.append(np.flatnonzero(starts), len(starts))
        by_first_step = np.argsort(self._order[edges[:-1]])
        self._spans = np.stack([edges[:-1], edges[1:]], axis=1)[by_first_step]

    def __len__(self) -> int:
        return len(self._spans)

    @property
    def has_a_step_a_row(self) -> bool:
        return not self._axes

    def steps_of(self, numbers: range) -> Array:
        """The steps of one episode after another."""
        spans = self._spans[numbers.start : numbers.stop].tolist()
        return np.concatenate([self._order[:0], *(self._order[low:high] for low, high in spans)])

    def episode(self, number: int, take: Callable[[Array], Steps]) -> Steps:
        """An episode with one row a step. `take` gives the archive's rows of some numbers."""
        width = math.prod(self._axes)
        rows, places = np.divmod(self._order[slice(*self._spans[number])], width)
        rows, row_of_step = np.unique(rows, return_inverse=True)
        steps = {}
        for name, column in take(rows).items():
            if self._time_is_in_row and has_last_observation(column, self._axes):
                column = column[:, :-1]
            if has_each_step(column, self._axes):
                by_place = column.reshape(len(rows), width, *column.shape[1 + len(self._axes) :])
                steps[name] = by_place[row_of_step, places]
            else:
                steps[name] = column[row_of_step]
        return steps


def stored_marks(store: BlockStore, names: list[str]) -> Steps:
    """All the rows of some columns as they were stored, hidden ones too."""
    runs = []
    for number in range(len(store.catalog.blocks)):
        block = store.open(number, shared=False)
        if lacking := [name for name in names if name not in block.specs]:
            raise InputError(
                "the rows mix the steps of several environments or agents, and their episodes "
                f"cannot be told apart, since some rows lack the column {lacking[0]!r}"
            )
        runs.append({n: expand(c) for n, c in block.peek(slice(0, block.rows), names).items()})
    return concatenate(runs)


def require_episodes_in_runs(roles: Roles) -> None:
    """Refuse whatever takes an episode for a run of rows, where it is none."""
    if has_streams(roles):
        names = " and ".join(map(repr, stream_columns(roles)))
        raise InputError(
            f"the rows mix the steps of several environments or agents, as {names} shows, so an "
            "episode is not a run of rows: Reader.episode gives them one at a time"
        )
