"""Checking the theorems on one source, with real codes and real bits."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from trajcode.codes.paths import Draws, longest_listable
from trajcode.codes.typical_set import TypicalSetCode
from trajcode.errors import InputError, LimitError, MissingExtraError, whole_number
from trajcode.mdp.sampling import generator
from trajcode.mdp.source import Seed, Source, require_source
from trajcode.roles import NamedRoles
from trajcode.studies.claims import Claim, Topic, Verdict, judged
from trajcode.studies.code_claims import CodeTrial, Measurement
from trajcode.studies.effort import FULL, QUICK, Builder, Effort, bounds_within, standard_codes
from trajcode.studies.iwata_claims import log_claim, source_claims
from trajcode.studies.log_cost import LogCost, log_cost
from trajcode.studies.log_input import read_log
from trajcode.studies.log_questions import priced_steps
from trajcode.theory.aep import Equipartition, equipartition, guaranteed_n
from trajcode.theory.bounds import LengthBounds, bounds_from
from trajcode.theory.complexity import Complexity, stochastic_complexity
from trajcode.theory.entropy import MAX_N, moments
from trajcode.theory.goodness import GoodnessOfFit, judge
from trajcode.theory.typical import TypicalSet, checked_delta

#: Past this n only the theory is checked.
MAX_DRAWN_STEPS = 1_000_000
_FEWEST_DRAWS = 2
# The first default n is the longest, up to this, whose trajectories can all be listed.
_SHORT = 12


@dataclass(frozen=True)
class Verification:
    """`ok` is false exactly when some claim fails."""

    ok: bool
    delta: float
    complexity: Complexity | None  # None, like the next, if the chain is too large to solve.
    equipartition: Equipartition | None
    guaranteed_n: int | None
    bounds: list[LengthBounds]
    measurements: list[Measurement]
    claims: list[Claim]
    log: LogCost | None  # None, like the next, if no log was given.
    fit: GoodnessOfFit | None


def verify(
    source: Source,
    n: int | Iterable[int] | None = None,
    delta: float = 0.1,
    *,
    steps: Any = None,
    roles: NamedRoles | None = None,
    codes: Mapping[str, Builder] | None = None,
    seed: Seed = 0,
    effort: Effort | None = None,
) -> Verification:
    """Check the theorems on a source, with real codes. What is too large is skipped by name.

    `n` is the steps in a trajectory, or several such lengths. `delta` is the typical set's width in
    bits a step. `steps` is a log to judge and price as well, as a table or a path, and `roles`
    maps a role to its column where the name does not tell. `codes` replaces the standard codes
    with others, each a name and a function of the source and n. `seed` fixes the draws. `effort`
    sets the limits on work; by default they keep a run with no `n` to seconds.
    """
    source, delta, random = require_source(source, "verify"), checked_delta(delta), generator(seed)
    lengths = _lengths(default_lengths(source) if n is None else n)
    effort = effort or (QUICK if n is None else FULL)
    builders = standard_codes(delta, effort) if codes is None else codes
    if not isinstance(builders, Mapping):
        raise InputError("codes must map names to codes, such as {'Huffman': HuffmanCode}")
    log, fit, log_claims = (
        (None, None, []) if steps is None else _on_log(source, steps, roles, delta)
    )
    complexity = limits = first = None
    try:
        complexity, limits = stochastic_complexity(source), equipartition(source)
        first = guaranteed_n(source, delta)
        claims = [_equipartition_claim(source, delta, limits, first, effort)]
    except LimitError as error:
        claims = [Claim("Theorem 3.1", Verdict.SKIPPED, note=str(error), topic=Topic.EQUIPARTITION)]

    found = [
        each for n in lengths for each in _findings(source, n, delta, builders, effort, random)
    ]
    bounds = [each for each in found if isinstance(each, LengthBounds)]
    measurements = [each for each in found if isinstance(each, Measurement)]
    claims += [each for each in found if isinstance(each, Claim)]
    claims += source_claims(source, lengths[-1], random) + log_claims
    ok = all(claim.verdict != Verdict.FAILS for claim in claims)
    return Verification(
        ok, delta, complexity, limits, first, bounds, measurements, claims, log, fit
    )


def default_lengths(source: Source) -> list[int]:
    """One n at which all codewords can soon be listed, and two at which the bounds tell more."""
    return [max(longest_listable(source, _SHORT, QUICK.listed), 1), 100, 1000]


def _on_log(
    source: Source, steps: Any, roles: NamedRoles | None, delta: float
) -> tuple[LogCost, GoodnessOfFit, list[Claim]]:
    priced = priced_steps(source, read_log(steps, roles, source))
    return log_cost(priced, delta), judge(priced), [log_claim(priced)]


def _lengths(n: int | Iterable[int]) -> list[int]:
    given = n if isinstance(n, Iterable) and np.iterable(n) else [n]
    lengths = sorted({whole_number("n", length, 1, MAX_N) for length in given})
    if not lengths:
        raise InputError("n must be a length or several, not an empty list")
    return lengths


def _equipartition_claim(
    source: Source, delta: float, limits: Equipartition, first: int | None, effort: Effort
) -> Claim:
    statement = "Theorem 3.1: Var/(nδ)² ≤ δ at the guaranteed n, so Pr A > 1 − δ"
    topic = Topic.EQUIPARTITION
    if not limits.holds:
        low, high = min(limits.class_rates), max(limits.class_rates)
        note = f"the closed classes' entropy rates differ, from {low:.4g} to {high:.4g}"
        return Claim(statement, Verdict.PREMISE_NOT_MET, note=note, topic=topic)
    if first is not None:
        with suppress(LimitError):
            # Nobody asked for this n, so it never gets more than a few seconds.
            variance = moments(source, first, min(effort.entropy_work, 10 * QUICK.entropy_work))[1]
            return judged(
                statement, variance / (first * delta) ** 2, "<=", delta, n=first, topic=topic
            )
    note = "that n is too large for the exact variance"
    return Claim(statement, Verdict.SKIPPED, note=note, topic=topic)


def _findings(
    source: Source,
    n: int,
    delta: float,
    codes: Mapping[str, Builder],
    effort: Effort,
    random: np.random.Generator,
) -> Iterator[LengthBounds | Claim | Measurement]:
    try:
        bounds = bounds_within(source, n, delta, effort)
    except LimitError as error:
        yield Claim("All claims", Verdict.SKIPPED, n, note=str(error))
        return
    if n > MAX_DRAWN_STEPS:
        note = f"no trajectories are drawn past n = {MAX_DRAWN_STEPS:,}"
        yield bounds
        yield from (Claim("All claims", Verdict.SKIPPED, n, name, note=note) for name in codes)
        return
    count = min(max(effort.steps_drawn // n, _FEWEST_DRAWS), effort.most_draws)
    draws = Draws.of(source, n, count, random)
    listed = longest_listable(source, n, int(min(effort.listed, effort.listed_steps / n))) == n
    typical = bounds.typical
    for name, build in codes.items():
        try:
            code = build(source, n)
            trial = CodeTrial(name, code, draws, bounds, listed)
        except (LimitError, MissingExtraError) as error:
            yield Claim("All claims", Verdict.SKIPPED, n, name, note=str(error))
            continue
        yield trial.measurement
        yield from trial.claims()
        if isinstance(code, TypicalSetCode) and code.delta <= delta:
            typical = typical.containing(code.probability)
    yield bounds_from(source, typical)
    yield from _typical_share(typical, draws)


def _typical_share(typical: TypicalSet, draws: Draws) -> Iterator[Claim]:
    """The sampler against the theory. The standard error is that of the true probability."""
    share, count = float(typical.holds(draws.bits).mean()), len(draws.bits)
    low, high = typical.probability
    sides = [("≥ Pr A's lower bound", ">=", low), ("≤ Pr A's upper bound", "<=", high)]
    for words, relation, chance in [("= Pr A", "==", low)] if low == high else sides:
        # One draw more allows for the binomial law's long tail when Pr A is near 0 or 1.
        error = (math.sqrt(max(count * chance * (1 - chance), 0)) + 1) / count
        statement = f"The share of draws in A {words}"
        yield judged(
            statement, share, relation, chance, n=typical.n, standard_error=error, within=(0, 1)
        )
