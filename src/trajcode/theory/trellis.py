"""K^n as a walk on listed edges, in two forms that are both made of stages.

A `Trellis` has an edge for each whole step, so that counts and costs need a node only for each
state. `Layers` has an edge for the row and another for the next state, so that a coder's tables
hold small laws.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trajcode import sparse
from trajcode.coders.walks import START
from trajcode.columns import Array
from trajcode.errors import LimitError
from trajcode.mdp.graph import Graph
from trajcode.mdp.source import Source
from trajcode.memo import remembered

MAX_EDGES = 3_000_000


def moves_apart(graph: Graph) -> Array:
    """Which moves lead to a state that no restart of their row leads to."""
    return (graph.restart[graph.move_row] == 0) | (graph.mdp.initial[graph.move_target] == 0)


def edge_counts(graph: Graph) -> Array:
    """How many states can follow each row."""
    moves = np.bincount(graph.move_row[moves_apart(graph)], minlength=len(graph.restart))
    return moves + (graph.restart > 0) * np.count_nonzero(graph.mdp.initial)


@dataclass(frozen=True, eq=False)
class Stage:
    """The edges between one layer of nodes and the next, sorted by tail, row and head."""

    tail: Array
    head: Array
    row: Array
    probability: Array
    tails: int
    heads: int

    @cached_property
    def cost(self) -> Array:
        return -np.log2(self.probability)

    @cached_property
    def offsets(self) -> Array:
        return sparse.offsets(self.tail, self.tails)

    def find(self, row: Array, head: Array) -> Array:
        return np.searchsorted(self._keys, row * self.heads + head)

    @cached_property
    def _keys(self) -> Array:
        return self.row * self.heads + self.head


class Trellis:
    """K^n as n + 1 edges: one to the first state, n − 1 steps, and a last row.

    The inner layers have a node for each reachable state; the first and last have one node.
    """

    def __init__(self, source: Source) -> None:
        self._graph, self._reachable = source.graph(), source.reachable
        self._node = np.cumsum(source.reachable) - 1
        self.width = int(source.reachable.sum())
        starts = np.flatnonzero(source.mdp.initial)
        none = np.zeros_like(starts)
        self.first = Stage(
            none, self._node[starts], none, source.mdp.initial[starts], 1, self.width
        )
        rows = np.arange(len(self._graph.probability))
        self.last = self._stage(rows, np.zeros_like(rows), self._graph.probability, 1)

    @cached_property
    def step(self) -> Stage:
        graph = self._graph
        size = edge_counts(graph).sum()
        if size > MAX_EDGES:
            raise LimitError(
                f"with its restarts the model has {size:,} edges, and the limit is {MAX_EDGES:,}; "
                "n = 1 would work"
            )
        folded = graph.folded
        return self._stage(folded.row, self._node[folded.target], folded.probability, self.width)

    def stages(self, n: int) -> list[Stage]:
        return [self.first, *([self.step] * (n - 1) if n > 1 else []), self.last]

    def edges(self, path: Array) -> Array:
        """The edge that a path of rows takes at each stage."""
        node, none = self._node[self._graph.rows["state"][path]], np.zeros(1, np.int64)
        steps = [self.step.find(path[:-1], node[1:])] if len(path) > 1 else []
        ends = self.first.find(none, node[:1]), self.last.find(path[-1:], none)
        return np.concatenate([ends[0], *steps, ends[1]])

    def path(self, edges: Array) -> Array:
        last = self.last.row[edges[-1:]]
        return np.append(self.step.row[edges[1:-1]], last) if len(edges) > 2 else last

    def _stage(self, row: Array, head: Array, probability: Array, heads: int) -> Stage:
        state = self._graph.rows["state"][row]
        # A product of probabilities may have rounded to zero; its edge must keep a finite cost.
        probability = np.maximum(probability, np.finfo(float).smallest_subnormal)
        kept = self._reachable[state]
        return Stage(
            self._node[state[kept]], head[kept], row[kept], probability[kept], self.width, heads
        )


@dataclass(frozen=True, eq=False)
class Layers(Stage):
    """K^n as 2n edges of one stage: from START to a state, to a row, to a state, and so on.

    State i is node i + 1, and row k is node `first_row + k`. An edge's `row` is its tail.
    """

    first_row: int
    row_state: Array

    @staticmethod
    @remembered
    def of(graph: Graph) -> "Layers":
        initial, folded, state = graph.mdp.initial, graph.folded, graph.rows["state"]
        starts, first_row = np.flatnonzero(initial), len(initial) + 1
        tail = np.concatenate([np.full_like(starts, START), state + 1, first_row + folded.row])
        head = np.concatenate([starts + 1, first_row + np.arange(len(state)), folded.target + 1])
        following = folded.probability / graph.probability[folded.row]
        chance = np.concatenate([initial[starts], graph.probability, following])
        nodes = first_row + len(state)
        return Layers(tail, head, tail, chance, nodes, nodes, first_row, state)

    def nodes(self, path: Array) -> Array:
        """The 2n + 1 nodes that a path visits."""
        nodes = np.full(2 * len(path) + 1, START)
        nodes[1::2], nodes[2::2] = self.row_state[path] + 1, self.first_row + path
        return nodes

    def edges(self, path: Array) -> Array:
        """The 2n edges that a path takes."""
        nodes = self.nodes(path)
        return self.find(nodes[:-1], nodes[1:])

    def path(self, edges: Array) -> Array:
        return self.head[edges[..., 1::2]] - self.first_row
