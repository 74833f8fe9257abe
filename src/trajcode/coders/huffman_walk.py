"""A canonical Huffman code for each node of a walk's graph."""

from functools import cached_property

import numpy as np
from numpy import uint64 as u64

from trajcode.coders.canonical import canonical_code
from trajcode.coders.symbols import break_at, not_a_walk, walk_symbols
from trajcode.coders.walks import FRESH, START, Breaks, WalkGraph
from trajcode.columns import Array
from trajcode.errors import LimitError
from trajcode.jit import inline, kernel
from trajcode.wire import Buffer

#: Frequencies that sum to 2**24 give no longer codeword: such a tree needs Fibonacci weights.
_LONGEST = 34

# The decoder looks up a few bits at a time in tables. From its lowest bit, an entry holds the bits
# to consume, whether the codeword goes on, the next table's width and place, and the edge.
_GOES_ON, _WIDTH, _PLACE, _EDGE = 4, 5, 9, 38
_WIDEST = 15
# The first table stands for every node that has no edges, and START's follows it.
_DEAD_END, _START_PLACE = 0, 2


class HuffmanWalkCoder:
    """A `WalkCoder` that spends whole bits on each edge, and none on a node's only edge."""

    def __init__(self, graph: WalkGraph) -> None:
        self.graph = graph
        self._edge, self._length = canonical_code(graph.offsets, graph.frequency)
        # A node's codewords tile the numbers of _LONGEST bits, so the sum wraps at each node.
        share = 1 << _LONGEST - self._length
        self._padded = (np.cumsum(share) - share) % (1 << _LONGEST)

    def encode(self, walk: Array, breaks: Breaks) -> bytes:
        symbols = walk_symbols(self.graph, walk)
        words = np.empty(len(symbols) * _LONGEST // 64 + 1, np.uint64)
        bits = int(_encode(symbols, self._codewords, words))
        return words[: bits // 64 + 1].astype(">u8").tobytes()[: -(-bits // 8)]

    def decode(self, data: Buffer, count: int, breaks: Breaks) -> Array:
        words = np.frombuffer(b"".join([data, bytes(16 - len(data) % 8)]), ">u8").astype(np.uint64)
        walk = np.empty(count, np.uint32)
        bits = _decode(words, breaks, *self._tables, walk)
        if bits < 0 or -(-bits // 8) != len(data):
            raise not_a_walk()
        return walk

    @cached_property
    def _codewords(self) -> Array:
        """For each edge, its codeword in the highest bits and its length in the lowest."""
        codewords = np.empty(len(self._edge), np.uint64)
        codewords[self._edge] = self._padded << 64 - _LONGEST | self._length
        return codewords

    @cached_property
    def _tables(self) -> tuple[Array, Array]:
        """For each node, an entry that leads to its table; and all tables, level after level."""
        graph = self.graph
        edge, length, padded = self._edge, self._length, self._padded
        live = np.diff(graph.offsets) > 0
        roots = np.full(len(live), _DEAD_END << _PLACE | 1 << _WIDTH)
        place = _START_PLACE
        width, roots[live] = _lay_out(length, padded, place)
        levels = [np.zeros(place, np.int64)]
        while len(edge):
            entry = edge << _EDGE | roots[graph.target[edge]] | np.minimum(length, width)
            longer, rest = length > width, (padded << width) % (1 << _LONGEST)
            # A short codeword fills many entries. Long ones share one, which the first fills.
            copies = np.where(rest == 0, 1 << np.maximum(width - length, 0), 0)
            place += int(copies.sum())
            if place >> _EDGE - _PLACE:
                raise LimitError("the model is too large for the Huffman coder")
            links = np.flatnonzero(longer & (rest == 0))
            consumed = width[links]
            edge, length, padded = edge[longer], (length - width)[longer], rest[longer]
            width, tables = _lay_out(length, padded, place)
            entry[links] = tables | 1 << _GOES_ON | consumed
            levels.append(np.repeat(entry, copies))
        return roots.view(np.uint64), np.concatenate(levels).view(np.uint64)


def _lay_out(length: Array, padded: Array, place: int) -> tuple[Array, Array]:
    """Give complete codes a table each: each codeword's table's width, and each table's entry.

    A table finishes three codewords in four, if four entries for each allow it. Wider ones would
    save a second lookup, but on a large model they lose more by falling out of the cache.
    """
    sizes = np.diff(np.append(np.flatnonzero(padded == 0), len(padded)))
    mark = 3 << _LONGEST - 2
    enough = length[(padded < mark) & (padded + (1 << _LONGEST - length) >= mark)]
    width = np.minimum(enough, np.frexp(sizes)[1] + 1).clip(1, _WIDEST)
    places = place + np.cumsum(1 << width) - (1 << width)
    return np.repeat(width, sizes), places << _PLACE | width << _WIDTH


@kernel
def _encode(symbols: Array, codewords: Array, words: Array) -> np.int64:
    """Fill `words` from their highest bits. Gives the number of bits."""
    word, filled, full = u64(0), u64(0), 0
    for symbol in symbols:
        length = codewords[symbol] & u64(63)
        codeword = codewords[symbol] - length
        word |= codeword >> filled
        filled += length
        if filled >= u64(64):
            words[full] = word
            full += 1
            filled -= u64(64)
            word = codeword << length - filled
    words[full] = word
    return 64 * full + np.int64(filled)


@inline
def _window(words: Array, position: u64) -> u64:
    """The 64 bits from a position; past the end of the data, any bits."""
    index, shift = min(position >> u64(6), u64(len(words) - 2)), position & u64(63)
    return words[index] << shift | words[index + u64(1)] >> u64(1) >> u64(63) - shift


@inline
def _place(entry: u64) -> u64:
    return entry >> u64(_PLACE) & u64((1 << _EDGE - _PLACE) - 1)


@inline
def _read(
    entry: u64, tables: Array, words: Array, window: u64, position: u64, stale: u64
) -> tuple[u64, u64, u64, u64]:
    """Read one codeword. From the position `stale` on, the window may be too short for a table."""
    while True:
        if position >= stale:
            window, stale = _window(words, position), position + u64(64 - _WIDEST)
        entry = tables[_place(entry) + (window >> u64(64) - (entry >> u64(_WIDTH) & u64(15)))]
        window <<= entry & u64(15)
        position += entry & u64(15)
        if not entry & u64(1 << _GOES_ON):
            return entry, window, position, stale


@kernel
def _decode(words: Array, breaks: Breaks, roots: Array, tables: Array, walk: Array) -> np.int64:
    """Fill `walk`. Gives the number of bits read, or −1 at a node with no edges."""
    window, position, stale = u64(0), u64(0), u64(0)
    entry, deadline, jump = roots[START], -1, 0
    for step in range(len(walk)):
        node, flags, jump = break_at(breaks, step, deadline, jump)
        if node >= 0:
            entry = roots[node]
        if _place(entry) == _START_PLACE:
            entry, window, position, stale = _read(entry, tables, words, window, position, stale)
            flags, deadline = flags | FRESH, step + breaks.time_limit
        if _place(entry) == _DEAD_END:
            return np.int64(-1)
        entry, window, position, stale = _read(entry, tables, words, window, position, stale)
        walk[step] = entry >> u64(_EDGE) | u64(flags)
    return np.int64(position)
