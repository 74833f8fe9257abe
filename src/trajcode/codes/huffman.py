"""Huffman codes for blocks of steps, given the state in which each block begins."""

from bisect import bisect_right
from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate, islice

import numpy as np
from bitarray import bitarray
from bitarray.util import ba2int, int2ba

from trajcode.coders.canonical import canonical_code
from trajcode.coders.walks import START
from trajcode.codes.contract import Code, LengthBound, not_a_codeword
from trajcode.codes.kraft import kraft_sum
from trajcode.codes.paths import MAX_PATH_STEPS, WalkTree, continuation_counts
from trajcode.columns import Array
from trajcode.errors import LimitError, whole_number
from trajcode.mdp.source import Source
from trajcode.theory.entropy import entropy
from trajcode.theory.trellis import Layers

#: Limits on the codewords of one table, and on the nodes of the trees of all a code's tables.
MAX_CODEWORDS = 1 << 22
MAX_TREE_NODES = 1 << 25
#: A level of a tree costs as much as this many nodes, however few it has.
_LEVEL_NODES = 64
#: The most moves that `expected_length` follows, over all steps.
_MAX_WORK = 10**10


class HuffmanCode(Code):
    """The first state has a codeword, and then each `block` steps with the state after them.

    `source` is the model with its policy, and `n` is the number of steps in a trajectory.

    With `block` = n the whole trajectory has one codeword, which makes this the optimal prefix
    code. A block that is certain costs no bits. Tables are built when they are first needed.
    """

    def __init__(self, source: Source, n: int, block: int = 1) -> None:
        super().__init__(source, n)
        self.block = min(whole_number("block", block, 1), self.n)
        fits = largest_block(self.source, self.n, self.block)
        if fits < self.block:
            raise LimitError(
                f"Huffman tables for blocks of {self.block:,} steps are too large to build; "
                + (f"block = {fits:,} would work" if fits else "no block would work")
            )
        self._layers = Layers.of(self.source.graph())
        self._tables: dict[tuple[int, int], _Table] = {}
        #: Which of a trajectory's 2n edges begin a codeword.
        self._cuts = [0] if self.block == self.n else [0, *range(1, 2 * self.n, 2 * self.block)]

    def encode_path(self, path: Array) -> bitarray:
        nodes, edges = self._layers.nodes(path).tolist(), self._layers.edges(path).tolist()
        bits = bitarray(endian="big")
        for first, depth in self._pieces():
            self._table(nodes[first], depth).write(edges[first : first + depth], bits)
        return bits

    def decode_path(self, bits: bitarray) -> Array:
        edges, node, position = np.empty(2 * self.n, np.int64), START, 0
        for first, depth in self._pieces():
            edges[first : first + depth], position = self._table(node, depth).read(bits, position)
            node = int(self._layers.head[edges[first + depth - 1]])
        return self._layers.path(edges)

    def length_bound(self) -> LengthBound:
        """Each codeword wastes less than a bit on average."""
        return LengthBound(entropy(self.source, self.n) + len(self._cuts), f"H + {len(self._cuts)}")

    def expected_length(self) -> float:
        source, law = self.source, self.source.mdp.initial
        (_, depth), *blocks = self._pieces()
        total = self._table(START, depth).mean_length
        if not blocks:
            return total
        onward = source.continuation.T.tocsr()
        most = _MAX_WORK // (onward.nnz + len(law) + 10_000)
        if self.n > most:
            raise LimitError(f"the exact expected length is had only up to n = {most:,}")
        means = {depth: np.zeros(len(law)) for _, depth in blocks[:1] + blocks[-1:]}
        for depth, mean in means.items():
            mean[source.reachable] = [table.mean_length for table in self._state_tables(depth)]
        for _, depth in blocks:
            total += float(law @ means[depth])
            for _ in range(self.block):
                law = onward @ law + (law @ source.termination) * source.mdp.initial
        return total

    def kraft_sum(self) -> Fraction:
        """Where all states' tables have one sum, the sums of a trajectory's blocks multiply."""
        opening, *depths = (depth for _, depth in self._pieces())
        total = self._table(START, opening).kraft_sum()
        for depth in set(depths):
            sums = {table.kraft_sum() for table in self._state_tables(depth)}
            if len(sums) > 1:
                return super().kraft_sum()
            total *= sums.pop() ** depths.count(depth)
        return total

    def _pieces(self) -> Iterator[tuple[int, int]]:
        """The first edge of each codeword, and how many it covers."""
        for first, end in zip(self._cuts, [*self._cuts[1:], 2 * self.n], strict=True):
            yield first, end - first

    def _table(self, node: int, depth: int) -> "_Table":
        if (node, depth) not in self._tables:
            self._tables[node, depth] = _Table(WalkTree(self._layers, node, depth))
        return self._tables[node, depth]

    def _state_tables(self, depth: int) -> list["_Table"]:
        states = np.flatnonzero(self.source.reachable).tolist()
        return [self._table(state + 1, depth) for state in states]


def largest_block(source: Source, n: int, most: int) -> int:
    """The largest block, up to `most`, that `HuffmanCode(source, n, block)` accepts; or 0."""
    graph, reachable = source.graph(), source.reachable
    if most >= n:
        whole = continuation_counts(graph, np.diff(graph.row_offsets))
        if _fitting((count[source.mdp.initial > 0].sum(keepdims=True) for count in whole), n) == n:
            return n
    blocks = islice(continuation_counts(graph, np.ones(len(reachable))), 1, None)
    return _fitting((count[reachable] for count in blocks), min(most, n - 1))


def _fitting(codewords: Iterator[Array], most: int) -> int:
    """How many steps fit, given the sizes that the tables have after each step."""
    nodes, most = 0.0, min(most, MAX_PATH_STEPS)
    for steps, sizes in enumerate(islice(codewords, most)):
        nodes += (sizes + _LEVEL_NODES).sum()
        if sizes.max() > MAX_CODEWORDS or nodes > MAX_TREE_NODES:
            return steps
    return most


class _Table:
    """The canonical Huffman code of a tree's walks. Codewords may have any length."""

    def __init__(self, tree: WalkTree) -> None:
        self._tree = tree
        self._walks, self._lengths = canonical_code(
            np.array([0, len(tree.probability)]), tree.probability
        )
        self.mean_length = float(tree.probability[self._walks] @ self._lengths)
        self._ranks = np.empty_like(self._walks)
        self._ranks[self._walks] = np.arange(len(self._walks))
        # For each length, the rank of its first codeword, and that word padded to the longest.
        counts = np.bincount(self._lengths).tolist()
        self._longest = len(counts) - 1
        shares = (count << self._longest - length for length, count in enumerate(counts))
        self._first_rank = list(accumulate(counts, initial=0))
        self._first_word = list(accumulate(shares, initial=0))

    def kraft_sum(self) -> Fraction:
        return kraft_sum(self._lengths)

    def write(self, edges: list[int], bits: bitarray) -> None:
        rank = int(self._ranks[self._tree.number(edges)])
        if length := int(self._lengths[rank]):
            first = self._first_word[length] >> self._longest - length
            bits += int2ba(first + rank - self._first_rank[length], length, "big")

    def read(self, bits: bitarray, position: int) -> tuple[Array, int]:
        """The edges whose codeword is at this position, and the position after it."""
        ahead = bits[position : position + self._longest]
        word = ba2int(ahead) << self._longest - len(ahead) if ahead else 0
        length = bisect_right(self._first_word, word) - 1
        if length > len(ahead):
            raise not_a_codeword()
        index = word - self._first_word[length] >> self._longest - length
        return self._tree.edges(self._walks[self._first_rank[length] + index]), position + length
