"""Bounds on the mean length of codes. Each is in bits for a whole trajectory."""

import math
from dataclasses import dataclass

from trajcode.mdp.source import Source, require_source
from trajcode.theory.typical import MAX_WORK, Bracket, TypicalSet, typical_set


@dataclass(frozen=True)
class LengthBounds:
    """What Theorem 3.3 and Conjecture 1.1 say of one n and δ."""

    typical: TypicalSet
    theorem: float  # H + nδ(1 + log₂|𝒦|) + 2.
    premise_met: bool | None  # Whether 1 − Pr A ≤ δ; None if the bracket on Pr A cannot tell.
    unconditional: float  # H + nδ + n(1 − Pr A)·log₂|𝒦| + 2, at the low end of that bracket.
    one_to_one: Bracket  # Of the best one-to-one code (Alon and Orlitsky; Wyner).


def length_bounds(
    source: Source, n: int, delta: float, *, max_work: float = MAX_WORK
) -> LengthBounds:
    """The bounds on codes for trajectories of `n` steps, with a typical set of width `delta`.

    `max_work` limits the multiplications that are spent on Pr A, as in `typical_set`.
    """
    source = require_source(source, "length_bounds")
    return bounds_from(source, typical_set(source, n, delta, max_work=max_work))


def bounds_from(source: Source, typical: TypicalSet) -> LengthBounds:
    n, delta, entropy, (low, high) = typical.n, typical.delta, typical.entropy, typical.probability
    met = True if 1 - low <= delta else False if 1 - high > delta else None
    return LengthBounds(
        typical,
        flagged_bound(source, entropy, n, delta, atypical=delta),
        met,
        flagged_bound(source, entropy, n, delta, atypical=1 - low),
        Bracket(entropy - math.log2(entropy + 1) - math.log2(math.e), entropy),
    )


def flagged_bound(source: Source, entropy: float, n: int, delta: float, atypical: float) -> float:
    """For a flag and then an index into part of A(δ), or with this probability the raw steps."""
    return entropy + n * (delta + atypical * math.log2(source.alphabet_size)) + 2
