"""The default coder: rANS over the phrases of a graph, in interleaved lanes.

A symbol's law depends on the symbol before it, so one decoder would spend its time waiting for
memory. The symbols are therefore cut into lanes, each with its own state, which advance in turn and
share one stream of 32-bit words.
"""

from functools import cached_property

import numpy as np

from trajcode.coders import rans_kernels as kernels
from trajcode.coders.phrases import MAX_ADDED, MAX_LEVEL, Phrases
from trajcode.coders.rans_tables import DecoderTables, EncoderTables
from trajcode.coders.symbols import not_a_walk
from trajcode.coders.walks import CUT, FRESH, NEVER, PRECISION, START, Breaks, WalkGraph
from trajcode.columns import Array
from trajcode.wire import Buffer, Cursor, varints

MAX_LANES = 64

# A shorter walk is coded before its phrases could be built.
_PHRASED_STEPS = 1 << 16
_WORTHWHILE_LENGTH = 1.5
_LANES = 32
# A lane costs about twelve bytes, so one for each 6 kB of output adds 0.2%.
_BITS_PER_LANE = 8 * 6000


class RansCoder:
    """A `WalkCoder` that comes within a few bytes a lane of the walk's information."""

    def __init__(self, graph: WalkGraph) -> None:
        self.graph = graph
        self._phrases: dict[int, Phrases] = {}
        self._encoders: dict[int, EncoderTables] = {}
        self._decoders: dict[int, DecoderTables] = {}

    def encode(self, walk: Array, breaks: Breaks) -> bytes:
        if len(walk) == 0:
            return b""
        level = self._best_level if len(walk) >= _PHRASED_STEPS else 0
        if level not in self._encoders:
            self._encoders[level] = EncoderTables(self.graph, self._phrases_at(level))
        tables = self._encoders[level]
        symbols = _parse(walk, breaks, tables)
        span = self._lane_span(symbols, tables)
        lanes = np.zeros((-(-len(symbols) // span), int(kernels.LANE)), np.uint64)
        lanes[:, 0], words = kernels.LOWEST_STATE, np.empty(len(symbols) + 1, "<u4")
        first = kernels.encode(symbols, span, tables.ranges, lanes.ravel(), words)
        header = [len(symbols) << 3 | level, len(symbols) - span, int(lanes[0, 0])]
        if len(lanes) > 1:
            kernels.describe_lanes(
                walk, symbols, span, breaks.time_limit, tables.roots, lanes.ravel()
            )
            lanes[1:, kernels.STEP] = lanes[:-1, kernels.STEP].copy()
            header += lanes[1:, :4].ravel().tolist()
        return varints(*header) + words[first:].tobytes()

    def decode(self, data: Buffer, count: int, breaks: Breaks) -> Array:
        walk, used = self.decode_prefix(data, count, breaks)
        if used != len(data):
            raise not_a_walk()
        return walk

    def decode_prefix(self, data: Buffer, count: int, breaks: Breaks) -> tuple[Array, int]:
        """Decode a walk whatever follows it, and tell how many bytes it took."""
        if count == 0:
            return np.zeros(0, np.uint32), 0
        cursor = Cursor(data)
        tables, symbols, cuts = self._decode_symbols(cursor, count, breaks)
        walk, lengths = tables.spell(symbols, count, self._edges), tables.lengths[symbols]
        walk[lengths.cumsum()[lengths == 0]] |= FRESH
        walk[cuts] |= CUT
        return walk, cursor.position

    def decode_labels(
        self, data: Buffer, count: int, breaks: Breaks, labels: Array
    ) -> tuple[Array, Array]:
        """`labels[edge]` for each step, and the steps that follow a cut, but not the walk."""
        cursor = Cursor(data)
        tables, symbols, cuts = self._decode_symbols(cursor, count, breaks)
        cursor.finish()
        return tables.spell(symbols, count, labels), cuts

    def _decode_symbols(
        self, cursor: Cursor, count: int, breaks: Breaks
    ) -> tuple[DecoderTables, Array, Array]:
        n_symbols, level = divmod(cursor.varint(16 * count + 7, "the number of symbols"), 8)
        span = n_symbols - cursor.varint()
        if level > MAX_LEVEL or span <= 0 or span * MAX_LANES < n_symbols:
            raise not_a_walk()
        if level not in self._decoders:
            self._decoders[level] = DecoderTables(self.graph, self._phrases_at(level))
        tables = self._decoders[level]
        jumps_first = len(breaks.steps) > 0 and breaks.steps[0] == 0
        node, step = int(breaks.nodes[0]) if jumps_first else START, 0
        registers, ends = [cursor.varint(), node, 0, NEVER, 0, 0, 0], []
        for _ in range((n_symbols - 1) // span):
            state, here = cursor.varint(), cursor.varint(len(tables.nodes) - 1, "a node")
            step += cursor.varint(count - 1 - step, "the length of a lane")
            registers += (
                state,
                here,
                step,
                step + (cursor.varint(1 << 32) or NEVER),
                0,
                0,
                0,
            )
            ends.append(step)
        available = min(cursor.remaining // 4, n_symbols)
        # The kernel checks its place in the stream once a round, so it may read this far past it.
        words = np.zeros(available + MAX_LANES + 1, np.uint32)
        words[:available] = np.frombuffer(cursor.data, "<u4", available, cursor.position)
        lanes, symbols = np.array(registers, np.uint64), np.empty(n_symbols, np.uint32)
        cuts = np.empty(count + 1, np.int32)
        used, n_cuts = kernels.decode(
            words, available, lanes, span, count, *breaks,
            tables.nodes, tables.buckets, tables.entries, tables.parents, symbols, cuts[:-1],
        )  # fmt: skip
        final, width = lanes.tolist(), int(kernels.LANE)
        if (
            used < 0
            or final[2::width] != [*ends, count]
            or set(final[::width]) != {kernels.LOWEST_STATE}
        ):
            raise not_a_walk()
        cursor.position += 4 * used
        cuts[n_cuts] = 0  # The kernel does not see a jump at the first step.
        return tables, symbols, cuts[: n_cuts + int(jumps_first and node == START)]

    def _lane_span(self, symbols: Array, tables: EncoderTables) -> int:
        """The number of symbols in a lane."""
        if len(symbols) * PRECISION < 2 * _BITS_PER_LANE:
            return len(symbols)
        frequency = tables.ranges[symbols[:: len(symbols) // 512 | 1]] >> np.uint64(32)
        # Half bits are close enough, and are the same on every machine.
        halves = 2 * PRECISION + 1 - np.frexp(frequency**2)[1]
        bits = len(symbols) * int(halves.sum()) // (2 * len(halves))
        # Lanes a power of two apart would fight over the same lines of the cache.
        return min(
            -(-len(symbols) // min(max(bits // _BITS_PER_LANE, 1), _LANES)) | 16, len(symbols)
        )

    def _phrases_at(self, level: int) -> Phrases:
        phrases = self._phrases.get(level) or Phrases.of(self.graph, level)
        if phrases is None:
            raise not_a_walk()
        self._phrases[level] = phrases
        return phrases

    @cached_property
    def _best_level(self) -> int:
        """The highest level that fits, unless even that makes phrases little longer than a step."""
        for level in range(MAX_LEVEL, 0, -1) if len(self.graph.target) <= MAX_ADDED else ():
            if phrases := Phrases.of(self.graph, level):
                self._phrases[level] = phrases
                return level if phrases.mean_length() >= _WORTHWHILE_LENGTH else 0
        return 0

    @cached_property
    def _edges(self) -> Array:
        return np.arange(len(self.graph.target), dtype=np.uint32)


def _parse(walk: Array, breaks: Breaks, tables: EncoderTables) -> Array:
    middle = 0
    if len(tables.branches):
        if breaks.steps.any():
            walk = walk.copy()
            walk[breaks.steps] |= CUT
        fresh = np.flatnonzero(walk[len(walk) // 2 :][:4096] >= FRESH)
        middle = len(walk) // 2 + int(fresh[0]) if len(fresh) else 0
    symbols = np.empty(2 * len(walk) + 2, np.uint32)  # A step has at most two.
    return symbols[: kernels.parse(walk, middle, tables.starts, tables.branches, symbols)]
