"""The exact spectrum of K^n: how many trajectories have each probability.

Trajectories that reach the same state at the same cost are counted together, so the work grows as
a power of n. It is small when the source has few distinct probabilities.
"""

from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from trajcode import sparse
from trajcode.columns import Array
from trajcode.errors import LimitError
from trajcode.mdp.source import Source
from trajcode.theory.trellis import Stage, Trellis

MAX_ARCS = 2_500_000
# What a layer costs however small it is, in arcs. This also keeps sums of costs within 63 bits.
_LAYER_OVERHEAD = 400
# Costs are whole multiples of this many bits, so that their sums do not depend on the order.
_UNIT = 2.0**-36
#: In bits a step: a cost this close to a boundary is on it.
TIE = 1e-10

_LONGEST: WeakKeyDictionary[Source, int] = WeakKeyDictionary()


class _Nodes(NamedTuple):
    """The distinct states and costs at which the beginnings of trajectories end."""

    state: Array
    cost: Array
    mass: Array


class _Layer(NamedTuple):
    """The arcs into each node, by their edge and the node that they leave."""

    offsets: Array
    edge: Array
    parent: Array
    parent_counts: Array  # Of each node of the layer before, as Python integers.
    shift: Array  # With `place`: the arc from node k along edge e is `place[shift[k] + e]`.
    place: Array


class Spectrum:
    """Groups of equally likely trajectories, likeliest first, and a rank for each trajectory.

    Group k has `counts[k]` trajectories of `costs[k]` bits, with the ranks from `ranks[k]` on.
    Together they have probability `masses[k]`. `ranks[-1]` is the number of trajectories.
    """

    def __init__(self, source: Source, n: int) -> None:
        self.n, self._trellis = n, Trellis(source)
        if n > _LONGEST.get(source, n):
            raise _too_long(n, _LONGEST[source])
        self._layers: list[_Layer] = []
        nodes = _Nodes(np.zeros(1, np.int64), np.zeros(1, np.int64), np.ones(1))
        counts, room, last = np.ones(1, object), MAX_ARCS, self._trellis.last
        for steps in range(n + 1):
            stage = last if steps == n else self._trellis.step if steps else self._trellis.first
            # The last stage is not held to the limit: it has no more arcs than a step would.
            if 0 < steps < n and _arcs(nodes, stage) > room:
                _LONGEST[source] = steps
                raise _too_long(n, steps)
            nodes, layer = _extend(nodes, counts, stage)
            counts = np.add.reduceat(counts[layer.parent], layer.offsets[:-1])
            room -= len(layer.edge) + _LAYER_OVERHEAD
            self._layers.append(layer)
        self.costs, self.masses = nodes.cost * _UNIT, nodes.mass
        self.counts: list[int] = counts.tolist()
        self.ranks = [0, *accumulate(self.counts)]

    def within(self, entropy: float, delta: float) -> slice:
        """The groups whose cost is within δ a step of the entropy, ties included."""
        reach = self.n * (delta + TIE)
        low, high = np.searchsorted(self.costs, [entropy - reach, entropy + reach])
        return slice(int(low), int(high))

    def probability(self, groups: slice) -> float:
        return float(self.masses[groups].sum() / self.masses.sum())

    def rank(self, path: Array) -> int:
        """The place of a possible path, from 0 for the likeliest."""
        node, rank = 0, 0
        for layer, edge in zip(self._layers, self._trellis.edges(path).tolist(), strict=True):
            arc = layer.place[layer.shift[node] + edge]
            node = int(layer.offsets.searchsorted(arc, "right")) - 1
            rank += layer.parent_counts[layer.parent[layer.offsets[node] : arc]].sum()
        return self.ranks[node] + rank

    def unrank(self, rank: int) -> Array:
        node = bisect_right(self.ranks, rank) - 1
        rank -= self.ranks[node]
        edges = []
        for layer in reversed(self._layers):
            arcs = slice(layer.offsets[node], layer.offsets[node + 1])
            before = [0, *accumulate(layer.parent_counts[layer.parent[arcs]])]
            place = bisect_right(before, rank) - 1
            rank, node = rank - before[place], layer.parent[arcs][place]
            edges.append(layer.edge[arcs][place])
        return self._trellis.path(np.array(edges[::-1]))


def longest_exact(source: Source) -> int:
    """The greatest n that has a spectrum, once a greater one has been refused; until then, 1."""
    return _LONGEST.get(source, 1)


def _arcs(nodes: _Nodes, stage: Stage) -> int:
    return int(np.diff(stage.offsets)[nodes.state].sum())


def _extend(nodes: _Nodes, counts: Array, stage: Stage) -> tuple[_Nodes, _Layer]:
    first = stage.offsets[nodes.state]
    degree = stage.offsets[nodes.state + 1] - first
    parent, edge = sparse.expand_ranges(first, degree)
    state = stage.head[edge]
    cost = nodes.cost[parent] + np.rint(stage.cost[edge] / _UNIT).astype(np.int64)
    order = np.lexsort((cost, state))
    parent, edge, state, cost = parent[order], edge[order], state[order], cost[order]
    new = np.flatnonzero(np.append(True, (state[1:] != state[:-1]) | (cost[1:] != cost[:-1])))
    mass = np.add.reduceat(nodes.mass[parent] * stage.probability[edge], new)
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    shift = np.cumsum(degree) - degree - first
    layer = _Layer(np.append(new, len(edge)), edge, parent, counts, shift, place)
    return _Nodes(state[new], cost[new], mass), layer


def _too_long(n: int, longest: int) -> LimitError:
    return LimitError(
        f"trajectories of {n:,} steps have too many distinct probabilities to rank exactly; "
        f"n = {longest:,} would work"
    )
