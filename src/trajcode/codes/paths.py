"""Trajectories as paths. A path is the row of `source.graph()` that each step takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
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
from trajcode.memo import remembered
from trajcode.roles import TRAJECTORY_ROLES
from trajcode.theory.costs import cost_of
from trajcode.theory.information import step_information
from trajcode.theory.trellis import moves_apart

MAX_TRAJECTORIES = 100_000
#: Limits on a list of paths: the steps of one, and of all together.
MAX_PATH_STEPS = 10_000
MAX_LISTED_STEPS = 20_000_000


def to_path(source: Source, trajectory: Any) -> Array:
    """The row of each step. Columns other than the state, action and reward are ignored."""
    graph, steps = source.graph(), to_indices(source.mdp, trajectory)
    if "reward" not in steps:
        raise InputError("no column holds the reward; a trajectory has states, actions and rewards")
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
        steps = {**to_indices(source.mdp, drawn), "truncated": np.arange(count * n) % n == n - 1}
        bits = step_information(source, steps).reshape(count, n).sum(axis=1)
        # Each draw but the last has paid for the first state of the next.
        starts = cost_of(source.mdp.initial[steps["state"][n::n]])
        bits += np.append(0, starts) - np.append(starts, 0)
        return cls(source.graph().find_rows(steps).reshape(count, n), bits)


@dataclass(frozen=True, eq=False)
class Layers:
    """K^n as a walk of 2n edges: from START to a state, to a row, to a state, and so on to a row.

    State i is node i + 1, and row k is node `first_row + k`. Each trajectory is exactly one walk.
    """

    offsets: Array  # [nodes + 1]: the edges out of each node, in order of target.
    target: Array
    probability: Array
    first_row: int
    row_state: Array

    @staticmethod
    @remembered
    def of(graph: Graph) -> "Layers":
        initial, folded, rows = graph.mdp.initial, graph.folded, len(graph.probability)
        starts, first_row = np.flatnonzero(initial), len(initial) + 1
        row_offsets = rows + sparse.offsets(folded.row, rows)[1:]
        following = folded.probability / graph.probability[folded.row]
        return Layers(
            np.append(0, len(starts) + np.append(graph.row_offsets, row_offsets)),
            np.concatenate([starts + 1, first_row + np.arange(rows), folded.target + 1]),
            np.concatenate([initial[starts], graph.probability, following]),
            first_row,
            graph.rows["state"],
        )

    def nodes(self, path: Array) -> Array:
        """The 2n + 1 nodes that a path visits."""
        nodes = np.full(2 * len(path) + 1, START)
        nodes[1::2], nodes[2::2] = self.row_state[path] + 1, self.first_row + path
        return nodes

    def edges(self, path: Array) -> Array:
        """The 2n edges that a path takes."""
        nodes = self.nodes(path)
        return self._keys.searchsorted(nodes[:-1] << 32 | nodes[1:])

    def path(self, edges: Array) -> Array:
        return self.target[edges[..., 1::2]] - self.first_row

    @cached_property
    def _keys(self) -> Array:
        degree = np.diff(self.offsets)
        return np.repeat(np.arange(len(degree)) << 32, degree) | self.target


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
            node = layers.target[edge]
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
