"""Trajectories as paths. A path is the row of `source.graph()` that each step takes."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from trajcode import sparse
from trajcode.coders.walks import START
from trajcode.columns import Array, Steps, concatenate
from trajcode.errors import ImpossibleStepError, InputError, LimitError
from trajcode.mdp.graph import Graph
from trajcode.mdp.labels import to_indices, to_labels
from trajcode.mdp.sampling import generator
from trajcode.mdp.source import Seed, Source
from trajcode.roles import TRAJECTORY_ROLES
from trajcode.theory.costs import cost_of
from trajcode.theory.pricing import following_chances, start_chance
from trajcode.theory.trellis import Layers, moves_apart

MAX_TRAJECTORIES = 100_000
#: Limits on a list of paths: the steps of one, and of all together.
MAX_PATH_STEPS = 10_000
MAX_LISTED_STEPS = 20_000_000


def to_path(source: Source, trajectory: Any) -> Array:
    """The row of each step. Columns other than the state, action and reward are ignored."""
    graph, steps = source.graph(), to_indices(source.mdp, trajectory)
    for role, values in (
        ("action", source.mdp.n_actions),
        ("reward", len(source.mdp.reward_values)),
    ):
        if role not in steps and values > 1:
            raise InputError(
                f"no column holds the {role}; a trajectory has states, actions and rewards"
            )
        steps.setdefault(role, np.zeros(len(steps["state"]), np.int64))
    state, path = steps["state"], graph.find_rows(steps)
    entered = source.mdp.initial[state] > 0
    entered[1:] &= graph.restart[path[:-1]] > 0
    entered[1:] |= graph.move_mass(path[:-1], state[1:]) > 0
    impossible = np.flatnonzero(~entered | (path < 0))
    if len(impossible):
        step = impossible[0]
        if state[step] >= 0 and entered[step]:
            cause = "its action and reward cannot occur in its state"
        else:
            cause = "its state cannot " + ("follow the step before" if step else "come first")
        raise ImpossibleStepError(f"step {step:,} is impossible under the source: {cause}")
    return path


def to_trajectory(source: Source, path: Array) -> Steps:
    rows = source.graph().rows
    return to_labels(source.mdp, {role: rows[role][path] for role in TRAJECTORY_ROLES})


class Draws(NamedTuple):
    """Trajectories drawn from a source."""

    paths: Array  # [draws, n]
    bits: Array  # −log₂ p of each.

    @classmethod
    def of(cls, source: Source, n: int, count: int, seed: Seed) -> "Draws":
        random = generator(seed)
        drawn = concatenate([source.trajectory(n, random) for _ in range(count)])
        paths = source.graph().find_rows(to_indices(source.mdp, drawn)).reshape(count, n)
        return cls(paths, cost_of(path_chances(source, paths)).sum(axis=(1, 2)))


def path_chances(source: Source, paths: Array) -> Array:
    """[paths, n, 2]: the probability of each step's state given the step before, and of its row.

    A row of −1, which the source lacks, has no chance.
    """
    graph, state = source.graph(), np.append(source.graph().rows["state"], -1)[paths]
    move, restart = following_chances(graph, paths[:, :-1].ravel(), state[:, 1:].ravel())
    following = (move + restart).reshape(len(paths), -1)
    entering = np.hstack([start_chance(source, state[:, :1]), following])
    return np.stack([entering, np.append(graph.probability, 0)[paths]], axis=2)


class WalkTree:
    """Every walk of `depth` edges from one node, numbered in order of their edges."""

    def __init__(self, layers: Layers, root: int, depth: int) -> None:
        #: For each level, the first child of each walk, and what turns a child into its edge.
        self._levels: list[tuple[Array, Array]] = []
        node, self.probability = np.array([root]), np.ones(1)
        for _ in range(depth):
            first_edge = layers.offsets[node]
            degree = layers.offsets[node + 1] - first_edge
            parent, edge = sparse.expand_ranges(first_edge, degree)
            first_child = np.cumsum(degree) - degree
            self._levels.append((first_child, first_edge - first_child))
            node = layers.head[edge]
            self.probability = self.probability[parent] * layers.probability[edge]

    def number(self, edges: list[int]) -> int:
        number = 0
        for (_, shift), edge in zip(self._levels, edges, strict=True):
            number = edge - shift[number]
        return int(number)

    def edges(self, number: Array | int) -> Array:
        """The edges of one walk, or a row of them for each of many."""
        edges = np.empty((*np.shape(number), len(self._levels)), np.int64)
        for level, (first_child, shift) in reversed(list(enumerate(self._levels))):
            parent = first_child.searchsorted(number, "right") - 1
            edges[..., level], number = number + shift[parent], parent
        return edges


def continuation_counts(graph: Graph, last: Array) -> Iterator[Array]:
    """For k = 0, 1, …: the ways to take k steps from each state, and then one of `last[state]`.

    Counts stop growing at 10¹⁵. Restarts are not listed, so this is quick on any model.
    """
    starts, ends, apart = graph.mdp.initial > 0, graph.restart > 0, moves_apart(graph)
    tail, head = graph.rows["state"][graph.move_row[apart]], graph.move_target[apart]
    endings = np.bincount(graph.rows["state"], ends, len(starts))
    counts = last.astype(np.float64)
    while True:
        yield counts
        moved = np.bincount(tail, counts[head], len(starts))
        counts = np.minimum(moved + endings * counts[starts].sum(), 1e15)


def longest_listable(source: Source, n: int, most: int = MAX_TRAJECTORIES) -> int:
    """The greatest length up to n at which there are at most `most` trajectories to list."""
    graph, starts = source.graph(), source.mdp.initial > 0
    counts = continuation_counts(graph, np.diff(graph.row_offsets))
    for length, count in enumerate(islice(counts, min(n, MAX_PATH_STEPS)), 1):
        if count[starts].sum() > min(most, MAX_LISTED_STEPS // length):
            return length - 1
    return min(n, MAX_PATH_STEPS)


class Paths(NamedTuple):
    """All trajectories of one length, in rising order of their rows."""

    rows: Array  # [trajectories, n]
    probability: Array


def all_paths(source: Source, n: int) -> Paths:
    """Every possible trajectory of n steps, or LimitError if they are too many."""
    fits = longest_listable(source, n)
    if fits < n:
        raise LimitError(
            f"the trajectories of {n:,} steps are too many to list (the limit is "
            f"{MAX_TRAJECTORIES:,}); " + (f"n = {fits:,} would work" if fits else "no n would work")
        )
    layers = Layers.of(source.graph())
    tree = WalkTree(layers, START, 2 * n)
    return Paths(layers.path(tree.edges(np.arange(len(tree.probability)))), tree.probability)
