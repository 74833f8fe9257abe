"""The claims that `verify` judges."""

import math
from dataclasses import dataclass
from enum import StrEnum

#: A sampled claim fails only when it misses by more than this many standard errors.
STANDARD_ERRORS = 5
_ROUNDING = 1e-9


class Verdict(StrEnum):
    HOLDS = "holds"
    FAILS = "fails"
    PREMISE_NOT_MET = "premise not met"
    SKIPPED = "skipped"  # Too large to check; the note says what.
    SHOWN = "shown"  # A figure beside its reference, which nothing could fail.


class Topic(StrEnum):
    """What a claim is evidence for."""

    EQUIPARTITION = "Abel, Theorem 3.1"
    SET_SIZE = "Abel, Theorem 3.2"
    CODE_LENGTH = "Abel, Theorem 3.3"
    KRAFT = "Abel, Theorem 3.4"
    ONE_TO_ONE = "Abel, Conjecture 1.1"
    SHANNON = "Shannon"
    TYPES = "Iwata, Theorem 2.1"
    TYPE_COST = "Iwata, Theorem 2.2"
    SHELLS = "Iwata, Theorem 2.3"
    OWN = "trajcode"


@dataclass(frozen=True)
class Claim:
    """A statement and its verdict. `judged` sets the verdict from the figures."""

    statement: str
    verdict: Verdict
    n: int | None = None
    code: str | None = None
    measured: float | None = None
    bound: float | None = None
    standard_error: float | None = None  # None for an exact figure.
    note: str = ""
    topic: Topic = Topic.OWN


def verdict_of(holds: bool) -> Verdict:
    return Verdict.HOLDS if holds else Verdict.FAILS


def judged(
    statement: str,
    measured: float,
    relation: str,
    bound: float,
    *,
    n: int | None = None,
    code: str | None = None,
    standard_error: float | None = None,
    premise: bool = True,
    note: str = "",
    topic: Topic = Topic.OWN,
    within: tuple[float, float] = (-math.inf, math.inf),
) -> Claim:
    """The claim that `measured` is "<=", ">=" or "==" the bound, up to rounding. NaN fails.

    `within` is the range of all that could have been measured. A claim is only shown if nothing in
    that range would have failed, or if it passes on an infinite figure.
    """
    measured, bound = float(measured), float(bound)
    slack = STANDARD_ERRORS * (standard_error or 0)
    if math.isfinite(bound):
        slack += _ROUNDING * max(1, abs(bound))

    def passes(value: float) -> bool:
        excess = 0.0 if value == bound else value - bound
        return {"<=": excess, ">=": -excess, "==": abs(excess)}[relation] <= slack

    verdict = verdict_of(passes(measured)) if premise else Verdict.PREMISE_NOT_MET
    if verdict == Verdict.HOLDS and (math.isinf(measured) or all(map(passes, within))):
        verdict, note = Verdict.SHOWN, "this could not have failed"
    return Claim(statement, verdict, n, code, measured, bound, standard_error, note, topic)
