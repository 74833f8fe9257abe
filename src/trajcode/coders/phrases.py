"""Likely runs of steps as single symbols, which makes a predictable walk quicker to code.

Each node has a tree of the phrases that begin there (Tunstall's construction). A phrase's slots
are shared among its extensions in proportion to their frequencies, so only rounding is lost.
"""

from dataclasses import dataclass

import numpy as np

from trajcode import sparse
from trajcode.coders.walks import START, TOTAL, WalkGraph, frequencies
from trajcode.columns import Array

LONGEST = 8
MAX_LEVEL = 6
#: The most phrases that may be added to a graph's edges. More would fall out of the cache.
MAX_ADDED = 50_000
# A wider node would leave its rare edges too few slots.
_WIDEST = 256


@dataclass(frozen=True)
class Phrases:
    """The first phrases are the graph's edges. Those of START have no steps and no extensions."""

    root: Array  # The node at which it begins.
    last_edge: Array
    parent: Array  # The phrase without its last edge, or −1.
    length: Array
    cumulative: Array
    frequency: Array
    first_child: Array  # The others follow in the order of their edges. 0 if there are none.

    @classmethod
    def of(cls, graph: WalkGraph, level: int) -> "Phrases | None":
        """Extend each phrase of probability above 2**−level. None if that adds too many."""
        edges, degree = np.arange(len(graph.target)), np.diff(graph.offsets)
        open_ended = (degree > 0) & (degree <= _WIDEST)
        open_ended[START] = False
        layer = [graph.source, edges, np.full(len(edges), -1), np.minimum(graph.source, 1)]
        layer += [graph.cumulative, graph.frequency]
        layers, done = [], 0
        while True:
            root, last_edge, _, length, cumulative, frequency = layer
            grown = np.flatnonzero((frequency > TOTAL >> level) & (length > 0) & (length < LONGEST))
            grown = grown[open_ended[graph.target[last_edge[grown]]]]
            node = graph.target[last_edge[grown]]
            offsets = np.append(0, np.cumsum(degree[node]))
            first_child = np.zeros(len(root), np.int64)
            first_child[grown] = done + len(root) + offsets[:-1]
            layers.append([*layer, first_child])
            if len(grown) == 0:
                return cls(*(np.concatenate(column) for column in zip(*layers, strict=True)))
            if done + len(root) + offsets[-1] > len(edges) + MAX_ADDED:
                return None
            owner, edge = sparse.expand_ranges(graph.offsets[node], degree[node])
            share = frequencies(offsets, graph.frequency[edge], frequency[grown])
            before, parent = np.cumsum(share) - share, grown[owner]
            start = cumulative[parent] + before - before[offsets[owner]]
            layer = [root[parent], edge, done + parent, length[parent] + 1, start, share]
            done += len(root)

    def mean_length(self) -> float:
        """The steps in a symbol, if all nodes but START were visited equally."""
        leaves = (self.first_child == 0) & (self.length > 0)
        slots = self.frequency[leaves]
        return int((slots * self.length[leaves]).sum()) / max(int(slots.sum()), 1)

    def spelled(self, labels: Array) -> Array:
        """[phrases, LONGEST]: the labels of each phrase's edges."""
        rows = np.zeros((len(self.root), LONGEST), labels.dtype)
        for length in range(1, LONGEST + 1):
            these = np.flatnonzero(self.length == length)
            if length > 1:
                rows[these] = rows.take(self.parent[these], axis=0)
            rows[these, length - 1] = labels[self.last_edge[these]]
        return rows
