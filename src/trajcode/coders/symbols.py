"""What the walk coders that write one symbol after another share."""

import numpy as np

from trajcode.coders.walks import CUT, EDGE_MASK, FRESH, START, Breaks, WalkGraph
from trajcode.columns import Array
from trajcode.errors import CorruptError
from trajcode.jit import inline, kernel


def walk_symbols(graph: WalkGraph, walk: Array) -> Array:
    """The edges to code, in order: those of the steps, and START's before each FRESH step."""
    symbols = np.empty(2 * len(walk), np.uint32)
    return symbols[: _insert_starts(walk, graph.entry_edge, symbols)]


def not_a_walk() -> CorruptError:
    return CorruptError("the data is damaged: its bits are not a walk of this model")


@inline
def break_at(breaks: Breaks, step: int, deadline: int, jump: int) -> tuple[int, int, int]:
    """The node to which a break sends this step, or −1; the step's flags; and the next jump."""
    if jump < len(breaks.steps) and step == breaks.steps[jump]:
        return breaks.nodes[jump], CUT if breaks.nodes[jump] == START else 0, jump + 1
    return (START, CUT, jump) if step == deadline else (-1, 0, jump)


@kernel
def _insert_starts(walk: Array, entry_edge: Array, symbols: Array) -> int:
    count = 0
    for step in walk:
        edge = step & EDGE_MASK
        if step & FRESH:
            symbols[count] = entry_edge[edge]
            count += 1
        symbols[count] = edge
        count += 1
    return count
