"""A source as seen through some of a step's columns: a random walk on a labelled graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trajcode import sparse
from trajcode.columns import Array, Steps
from trajcode.errors import LimitError
from trajcode.mdp.model import MDP

MAX_FOLDED_EDGES = 20_000_000


class Folded(NamedTuple):
    """A graph with restarts as ordinary edges, sorted by row and then target."""

    offsets: Array  # [I + 1]: the edges out of each state.
    row: Array
    target: Array
    probability: Array


@dataclass(frozen=True, eq=False)
class Graph:
    """The rows that a log can hold, and the state that follows each.

    A *row* is one combination of the visible columns; rows are sorted by them. After a row the walk
    either makes a *move* to a state, or restarts from `mdp.initial`. So, given its state, row k is
    followed by state s with probability `move(k, s) + restart[k] * initial[s]`. Keeping restarts
    apart, as a term of rank one, keeps the graph sparse.
    """

    mdp: MDP
    rows: Steps  # Indices of states and actions; values of rewards.
    probability: Array  # Of each row, given its state.
    restart: Array  # The part of that probability which ends the episode.
    move_row: Array
    move_target: Array
    move_probability: Array

    @classmethod
    def of(cls, mdp: MDP, joint: Array, roles: tuple[str, ...]) -> "Graph":
        """`joint` is the probability of each outcome given its state alone."""
        live = np.flatnonzero(joint > 0)
        mass, ending, target = joint[live], mdp.terminated[live], mdp.next_state[live]
        visible = {role: getattr(mdp, role)[live] for role in roles}
        first, row = sparse.group_rows(list(visible.values()))
        going_row, going_target = row[~ending], target[~ending]
        first_move, move = sparse.group_rows([going_row, going_target])
        return cls(
            mdp,
            {role: column[first] for role, column in visible.items()},
            np.bincount(row, mass),
            np.bincount(row, mass * ending),
            going_row[first_move],
            going_target[first_move],
            np.bincount(move, mass[~ending]).astype(np.float64),
        )

    @cached_property
    def row_offsets(self) -> Array:
        """[I + 1]: the rows of each state."""
        return sparse.offsets(self.rows["state"], self.mdp.n_states)

    @cached_property
    def merged_moves(self) -> tuple[Array, Array]:
        """Each move's probability with the restarts that reach its target too; and, for each row,
        the share of the start law that lies outside the targets of its moves."""
        start = self.mdp.initial[self.move_target]
        rows = len(self.probability)
        covered = np.bincount(self.move_row, start > 0, rows) == np.count_nonzero(self.mdp.initial)
        outside = np.where(covered, 0, np.maximum(1 - np.bincount(self.move_row, start, rows), 0))
        return self.move_probability + self.restart[self.move_row] * start, outside

    @cached_property
    def folded(self) -> Folded:
        """Every (row, following state) as one edge, for algorithms that must list them."""
        starts, ending = np.flatnonzero(self.mdp.initial), np.flatnonzero(self.restart)
        size = len(self.move_row) + len(starts) * len(ending)
        if size > MAX_FOLDED_EDGES:
            raise LimitError(
                f"with its restarts the model has {size:,} edges; the limit is {MAX_FOLDED_EDGES:,}"
            )
        row = np.append(self.move_row, np.repeat(ending, len(starts)))
        target = np.append(self.move_target, np.tile(starts, len(ending)))
        mass = np.append(
            self.move_probability, np.outer(self.restart[ending], self.mdp.initial[starts])
        )
        first, edge = sparse.group_rows([row, target])
        offsets = sparse.offsets(self.rows["state"][row[first]], self.mdp.n_states)
        return Folded(offsets, row[first], target[first], np.bincount(edge, mass))

    def find_rows(self, steps: Steps) -> Array:
        """The row of each step of `labels.to_indices`, or −1 where the source has no such row."""
        from trajcode.mdp.lookup import find_entries

        wanted = [steps[role] for role in self.rows][1:]
        keys = list(self.row_indices.values())[1:]
        return find_entries(self.row_offsets, keys, steps["state"], wanted)

    def move_mass(self, row: Array, target: Array) -> Array:
        """The probability of each row together with a move to the target."""
        from trajcode.mdp.lookup import find_entries

        move = find_entries(self._move_offsets, [self.move_target], row, [target])
        return np.append(self.move_probability, 0)[move]

    @cached_property
    def _move_offsets(self) -> Array:
        return sparse.offsets(self.move_row, len(self.probability))

    @cached_property
    def row_indices(self) -> Steps:
        """The rows as `labels.to_indices` gives them."""
        indices = dict(self.rows)
        if "reward" in indices:
            indices["reward"] = np.searchsorted(self.mdp.reward_values, indices["reward"])
        return indices
