"""The tables that the rANS kernels read, for one graph and one level of phrases."""

from functools import cached_property

import numpy as np

from trajcode.coders import rans_kernels as kernels
from trajcode.coders.phrases import LONGEST, Phrases
from trajcode.coders.walks import PRECISION, TOTAL, WalkGraph
from trajcode.columns import Array

# More buckets make searches rarer, and fewer stay in the cache.
_BUCKETS = 1 << 18
_MOST_BUCKETS_A_PHRASE = 32


class EncoderTables:
    def __init__(self, graph: WalkGraph, phrases: Phrases) -> None:
        self.starts = graph.entry_edge.astype(np.uint32)
        bases = phrases.first_child - graph.offsets[graph.target[phrases.last_edge]]
        branches = np.where(phrases.first_child > 0, bases, 0).astype(np.uint32)
        self.branches = branches if branches.any() else branches[:0]
        ranges = phrases.frequency << 32 | phrases.length << PRECISION | phrases.cumulative
        self.ranges = ranges.astype(np.uint64)
        self.roots = phrases.root


class DecoderTables:
    """Complete phrases come first, by node and slot; then a dead end; then the other phrases.

    Each node's slots fall in equal buckets, and a bucket names the phrase that its first is in.
    """

    def __init__(self, graph: WalkGraph, phrases: Phrases) -> None:
        self._graph, self._phrases = graph, phrases
        self._spellings: dict[int, tuple[Array, Array]] = {}
        leaves = np.flatnonzero(phrases.first_child == 0)
        place = phrases.root[leaves] << PRECISION | phrases.cumulative[leaves]
        leaves = leaves[np.argsort(place, kind="stable")]
        self._order = order = np.concatenate([leaves, [0], np.flatnonzero(phrases.first_child)])
        root, first = phrases.root[leaves], phrases.cumulative[leaves]
        end = (phrases.cumulative + phrases.frequency)[order]

        degree = np.bincount(root, minlength=len(graph.offsets) - 1)
        density = min(max(_BUCKETS // len(leaves), 1), _MOST_BUCKETS_A_PHRASE)
        bits = np.frexp(np.maximum(degree * density - 1, 0))[1].astype(np.int64)
        shift = np.maximum(PRECISION - bits, 0)
        sizes = TOTAL >> shift
        self.nodes = ((np.cumsum(sizes) - sizes) << kernels.SHIFT_BITS | shift).astype(np.uint32)
        owned = ((end[: len(leaves)] - 1) >> shift[root]) - ((first - 1) >> shift[root])
        numbers = np.arange(len(leaves), dtype=np.uint16 if len(leaves) < 1 << 16 else np.uint32)
        self.buckets = np.full(int(sizes.sum()), len(leaves), numbers.dtype)
        self.buckets[np.repeat(degree > 0, sizes)] = np.repeat(numbers, owned)

        following = self.nodes[graph.target[phrases.last_edge[order]]]
        fields = [end, phrases.frequency[order], following, phrases.length[order]]
        entries = np.stack(fields, axis=1, dtype=np.uint32, casting="unsafe")
        entries[len(leaves)] = TOTAL, 0, 0, kernels.DEAD_END
        self.entries = entries.ravel()
        number = np.empty(len(order), np.uint32)
        number[order] = np.arange(len(order))
        number[0] = 0
        self.parents = number[phrases.parent[order]]

    @cached_property
    def lengths(self) -> Array:
        return self._phrases.length[self._order].astype(np.uint8)

    def spell(self, symbols: Array, count: int, labels: Array) -> Array:
        """The label of each of the `count` steps in these symbols."""
        out = np.empty(count + LONGEST, labels.dtype)
        if len(self._phrases.root) == len(labels):
            kernels.spell_edges(symbols, int(self._graph.offsets[1]), labels, out)
            return out[:count]
        if id(labels) not in self._spellings:  # The labels are kept, so their id stays theirs.
            spelled = self._phrases.spelled(labels).take(self._order, axis=0)
            self._spellings[id(labels)] = labels, spelled
        kernels.spell_phrases(symbols, self.lengths, self._spellings[id(labels)][1], out)
        return out[:count]
