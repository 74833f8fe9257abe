"""What `verify` builds, and how much it may spend on that."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from trajcode.codes.ans import ANSCode
from trajcode.codes.arithmetic import ArithmeticCode
from trajcode.codes.contract import Code
from trajcode.codes.huffman import HuffmanCode
from trajcode.codes.one_to_one import OneToOneCode
from trajcode.codes.paths import MAX_TRAJECTORIES
from trajcode.codes.typical_set import MAX_CODE_WORK, TypicalSetCode
from trajcode.errors import LimitError
from trajcode.mdp.source import Source
from trajcode.theory.bounds import LengthBounds, length_bounds
from trajcode.theory.entropy import moments
from trajcode.theory.trellis import edge_counts
from trajcode.theory.typical import MAX_WORK

Builder = Callable[[Source, int], Code]

_MAX_HUFFMAN_STEPS = 100_000


@dataclass(frozen=True)
class Effort:
    """How much is spent on each n, and past what a claim is skipped."""

    steps_drawn: int = 100_000
    most_draws: int = 400
    listed: int = MAX_TRAJECTORIES
    listed_steps: float = math.inf
    code_edges: float = math.inf
    huffman_states: float = math.inf
    table_work: float = math.inf  # Of rounded costs, in multiplications.
    entropy_work: float = math.inf  # In visits to an edge.


FULL = Effort()
#: For a run in which no n is given, which should take seconds on any model.
QUICK = Effort(30_000, 100, 2000, 30_000, 1_000_000, 2500, 4e9, 3e8)


def standard_codes(delta: float, effort: Effort) -> dict[str, Builder]:
    def typical(source: Source, n: int) -> Code:
        return TypicalSetCode(source, n, delta, max_work=min(effort.table_work, MAX_CODE_WORK))

    def by_step(source: Source, n: int) -> Code:
        if n > _MAX_HUFFMAN_STEPS:
            raise LimitError(f"too slow to measure; n = {_MAX_HUFFMAN_STEPS:,} would work")
        if source.reachable.sum() > effort.huffman_states:
            raise LimitError("a table for each state is slow to build; name an n to have them")
        return HuffmanCode(source, n)

    def if_small(build: Builder, source: Source, n: int) -> Code:
        if (edges := edge_counts(source.graph()).sum()) > effort.code_edges:
            raise LimitError(f"a code on {edges:,} edges is slow to build; name an n to try it")
        return build(source, n)

    codes: dict[str, Builder] = {
        "typical set": typical,
        "Huffman, whole": lambda source, n: HuffmanCode(source, n, block=n),
        "Huffman, by step": by_step,
        "arithmetic": ArithmeticCode,
        "ANS": ANSCode,
        "one-to-one": OneToOneCode,
    }
    return {name: partial(if_small, build) for name, build in codes.items()}


def bounds_within(source: Source, n: int, delta: float, effort: Effort) -> LengthBounds:
    moments(source, n, effort.entropy_work)  # Refused here, or kept for all that need it.
    return length_bounds(source, n, delta, max_work=min(effort.table_work, MAX_WORK))
