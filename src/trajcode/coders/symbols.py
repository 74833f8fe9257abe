"""What the walk coders that write one symbol after another share."""

import numpy as np

from trajcode.coders.walks import EDGE_MASK, FRESH, WalkGraph
from trajcode.columns import Array
from trajcode.errors import CorruptError
from trajcode.jit import kernel


def walk_symbols(graph: WalkGraph, walk: Array) -> Array:
    """The edges to code, in order: those of the steps, and START's before each FRESH step."""
    symbols = np.empty(2 * len(walk), np.uint32)
    return symbols[: _insert_starts(walk, graph.source, graph.start_edge, symbols)]


def not_a_walk() -> CorruptError:
    return CorruptError("the data is damaged: its bits are not a walk of this model")


@kernel
def _insert_starts(walk: Array, source: Array, start_edge: Array, symbols: Array) -> int:
    count = 0
    for step in walk:
        edge = step & EDGE_MASK
        if step & FRESH:
            symbols[count] = start_edge[source[edge]]
            count += 1
        symbols[count] = edge
        count += 1
    return count
