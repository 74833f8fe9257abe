"""What the coders of archives share: a graph with integer frequencies, and a walk on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from trajcode.columns import Array
from trajcode.errors import LimitError
from trajcode.wire import Buffer

PRECISION = 24
TOTAL = 1 << PRECISION

#: The node from which a fresh episode's first state is drawn. State i is node i + 1.
START = 0
#: Set on a step whose state was drawn from START.
FRESH = 1 << 31
#: Set on a step before which the time limit or a jump sent the walk to START.
CUT = 1 << 30
EDGE_MASK = CUT - 1
#: A step that no walk reaches, for a deadline that is not set.
NEVER = 1 << 40
MAX_EDGES = 1 << 25
MAX_DEGREE = TOTAL // 2


@dataclass(frozen=True, eq=False)
class WalkGraph:
    """Nodes whose edges have frequencies of at least 1 that sum to TOTAL.

    A node may have no edges. START has at least one; its edges lead to distinct other nodes.
    """

    offsets: Array  # int64 [nodes + 1]: the edges out of each node.
    frequency: Array  # int64 [edges]
    target: Array  # int64 [edges]: the next node; START after an edge that ends the episode.
    action: Array  # int64 [edges]: a node's edges of one action are adjacent and share this number.

    @cached_property
    def source(self) -> Array:
        """The node that each edge leaves."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @cached_property
    def cumulative(self) -> Array:
        """The total frequency of the edges before each edge in its node."""
        return (np.cumsum(self.frequency) - self.frequency) % TOTAL

    @cached_property
    def start_edge(self) -> Array:
        """For each node, the edge that leads to it from START, or −1."""
        edges = np.full(len(self.offsets) - 1, -1)
        edges[self.target[: self.offsets[1]]] = np.arange(self.offsets[1])
        return edges

    @cached_property
    def entry_edge(self) -> Array:
        """For each edge, the `start_edge` of the node that it leaves."""
        return self.start_edge[self.source]


class Breaks(NamedTuple):
    """The places where a walk does not follow its edges. A decoder is told them beforehand.

    Every decoder follows this rule, from `node = START` and no deadline:

        for step in range(count):
            flags = 0
            if step == deadline:
                node, flags = START, CUT
            if step is steps[k] for some k:
                node, flags = nodes[k], CUT if nodes[k] == START else 0
            if node == START:
                node, flags = target[decode(START)], flags | FRESH
                deadline = step + time_limit
            edge = decode(node)
            walk[step], node = edge | flags, target[edge]

    A time limit of 0 therefore means none.
    """

    steps: Array  # int64, rising
    nodes: Array  # int64
    time_limit: int


class WalkCoder(Protocol):
    """Built once for a graph, then used for many walks, from any thread.

    A walk is a uint32 array with an edge and its flags for each step. A FRESH step is coded as
    the edge from START to its node, and then its own edge.
    """

    def __init__(self, graph: WalkGraph) -> None: ...

    def encode(self, walk: Array, breaks: Breaks) -> bytes: ...

    def decode(self, data: Buffer, count: int, breaks: Breaks) -> Array:
        """Gives a walk of valid edges, or raises CorruptError, whatever the data."""


def frequencies(offsets: Array, weight: Array, totals: Array | int = TOTAL) -> Array:
    """Scale each node's positive integer weights to its total, by integer arithmetic alone.

    Each edge gets 1 and its share of the rest, rounded down; the first heaviest gets what is left.
    """
    degree = np.diff(offsets)
    first, degree = offsets[:-1][degree > 0], degree[degree > 0]
    whole = np.repeat(np.add.reduceat(weight, first), degree)
    frequency = 1 + weight * np.repeat(totals - degree, degree) // whole
    heaviest = np.flatnonzero(weight == np.repeat(np.maximum.reduceat(weight, first), degree))
    left = totals - np.add.reduceat(frequency, first)
    frequency[heaviest[np.searchsorted(heaviest, first)]] += left
    return frequency


def check_size(offsets: Array) -> None:
    if offsets[-1] > MAX_EDGES or np.diff(offsets).max() > MAX_DEGREE:
        raise LimitError(
            f"the model is too large to code with: the limits are {MAX_EDGES:,} outcomes, and "
            f"{MAX_DEGREE:,} from one state"
        )
