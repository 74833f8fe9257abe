"""Arithmetic coding of walks, on constriction's range coder."""

import importlib
from collections import deque
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from trajcode.coders.symbols import not_a_walk, walk_symbols
from trajcode.coders.walks import CUT, FRESH, START, Breaks, WalkGraph
from trajcode.columns import Array
from trajcode.errors import MissingExtraError
from trajcode.wire import Buffer

# In place of a node's first edge, these send the decoder off its quick path.
_AT_START, _DEAD_END = -1, -2


class ArithmeticWalkCoder:
    """A `WalkCoder` that calls constriction once a symbol, with the exact integer frequencies."""

    def __init__(self, graph: WalkGraph) -> None:
        try:
            stream = importlib.import_module("constriction").stream
        except ImportError as error:
            raise MissingExtraError(
                "arithmetic coding needs constriction, which is not installed (it has no build "
                "for Linux on ARM); the ans and huffman coders work without it"
            ) from error
        self.graph, self._queue = graph, stream.queue
        # constriction gives each symbol 1 and shares out the rest, so these come back exactly.
        spare = graph.frequency - 1.0
        self._models = np.full(len(graph.offsets) - 1, None)
        for node, (first, end) in enumerate(pairwise(graph.offsets.tolist())):
            # It refuses a law of one symbol, which needs no coding anyway.
            if end - first > 1:
                self._models[node] = stream.model.Categorical(
                    spare[first:end], lazy=False, perfect=False
                )

    def encode(self, walk: Array, breaks: Breaks) -> bytes:
        return self._encoder(walk).get_compressed().astype("<u4").tobytes()

    def decode(self, data: Buffer, count: int, breaks: Breaks) -> Array:
        if len(data) % 4:
            raise not_a_walk()
        decoder = self._queue.RangeDecoder(np.frombuffer(data, "<u4").astype(np.uint32))
        walk = self._follow(decoder, count, breaks)
        if not decoder.maybe_exhausted():
            raise not_a_walk()
        return walk

    def interval(self, walk: Array) -> tuple[int, int, int]:
        """(low, high, b): the b-bit numbers from low to high, both included, decode to the walk."""
        encoder = self._encoder(walk)
        if encoder.is_empty():
            return 0, 0, 0
        shifted, (lower, size) = encoder.pos()
        words = encoder.get_compressed().astype(">u4").tobytes()
        inside = int.from_bytes(words.ljust(4 * shifted + 8, b"\0"))
        low = inside - (inside - lower) % (1 << 64)
        return low, low + size - 1, 32 * shifted + 64

    def decode_fraction(self, digits: bytes, count: int, breaks: Breaks) -> Array:
        """The walk whose interval holds this binary fraction, highest byte first."""
        words = np.frombuffer(digits + bytes(-len(digits) % 4), ">u4").astype(np.uint32)
        return self._follow(self._queue.RangeDecoder(words), count, breaks)

    def _encoder(self, walk: Array) -> Any:
        graph, encoder = self.graph, self._queue.RangeEncoder()
        edges = walk_symbols(graph, walk)
        nodes = graph.source[edges]
        first = graph.offsets[nodes]
        uncertain = graph.offsets[nodes + 1] - first > 1
        symbols, models = (edges - first)[uncertain], self._models[nodes[uncertain]]
        deque(map(encoder.encode, symbols.tolist(), models.tolist()), maxlen=0)
        return encoder

    @cached_property
    def _tables(self) -> tuple[list[tuple[Any, int]], list[tuple[Any, int]]]:
        """The model and first edge of each node, and of each edge's target."""
        offsets = self.graph.offsets
        first = np.where(np.diff(offsets) > 0, offsets[:-1], _DEAD_END)
        nodes = np.fromiter(zip(self._models, first.tolist(), strict=True), object)
        nodes[START] = None, _AT_START
        return nodes.tolist(), nodes[self.graph.target].tolist()

    def _follow(self, decoder: Any, count: int, breaks: Breaks) -> Array:
        try:
            return self._walk(decoder.decode, count, breaks)
        except AssertionError:  # How constriction reports a number in no symbol's interval.
            raise not_a_walk() from None

    def _walk(self, decode: Any, count: int, breaks: Breaks) -> Array:
        """The inner loop sets the speed, so it does nothing that the outer one can do."""
        nodes, following = self._tables
        start_model, time_limit = self._models[START], breaks.time_limit
        jumps = zip([*breaks.steps.tolist(), count], [*breaks.nodes.tolist(), START], strict=True)
        walk = np.empty(count, np.uint32)
        edges, fresh, cut = walk.data, [], []
        (model, first), (jump, jump_node) = nodes[START], next(jumps)
        begin, deadline = 0, -1
        while begin < count:
            if begin in (jump, deadline):
                model, first = nodes[jump_node if begin == jump else START]
                if first == _AT_START:
                    cut.append(begin)
                if begin == jump:
                    jump, jump_node = next(jumps)
            # An episode that begins in this run cannot reach its time limit in it.
            due = deadline if deadline > begin else begin + (time_limit or count)
            end = min(jump, due, count)
            for step in range(begin, end):
                if model is not None:
                    first += decode(model)
                elif first < 0:
                    if first == _AT_START:
                        model, first = following[0 if start_model is None else decode(start_model)]
                        fresh.append(step)
                        deadline = step + time_limit
                    if first < 0:
                        raise not_a_walk()
                    first += 0 if model is None else decode(model)
                edges[step] = first
                model, first = following[first]
            begin = end
        walk[fresh] |= FRESH
        walk[cut] |= CUT
        return walk
