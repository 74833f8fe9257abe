"""What `verify` says of the theorems of Iwata, Ikeda and Sakai."""

import math

from trajcode.columns import Steps
from trajcode.errors import ImpossibleStepError, InputError, LimitError, whole_number
from trajcode.mdp.labels import to_indices
from trajcode.mdp.sampling import generator
from trajcode.mdp.source import Seed, Source
from trajcode.studies.claims import Claim, Topic, Verdict, judged
from trajcode.theory.complexity import stochastic_complexity
from trajcode.theory.information import information
from trajcode.theory.log_types import LogType, log_type, type_of
from trajcode.theory.pricing import PricedLog
from trajcode.theory.radii import chi_square_radius, sure_radius
from trajcode.theory.shells import log2_shell_size

# As unlikely as a miss by five standard errors.
_FALSE_ALARM = 3e-7
_LOG_SIGNIFICANCE = 1e-3
# Theorem 2.1's radius shrinks slowly, and until it is this small almost nothing could pass it.
_TELLING_RADIUS = 0.5
_MAX_LENGTH = 1 << 20
_MAX_DRAWS, _STEP_BUDGET = 20, 1 << 18


def source_claims(source: Source, n: int, seed: Seed) -> list[Claim]:
    """Theorems 2.1 to 2.3, on trajectories drawn from the source."""
    n, random = min(whole_number("n", n, 1), _MAX_LENGTH), generator(seed)
    trajectory = source.trajectory(n, random)
    counts = log_type(source, trajectory)
    claims = [_typical_set(source, n, random), _identity(counts, trajectory), _growth(counts)]
    if n < _STEP_BUDGET:  # A short draw's shell is far from its limit.
        claims.append(_growth(log_type(source, source.trajectory(_STEP_BUDGET, random))))
    return claims


def log_claim(priced: PricedLog) -> Claim:
    """Whether a log is Γ-typical. That is a fact about the log, so nothing here can fail."""
    statement, n = "The log's divergence from the source, beside the χ² radius", len(priced.kind)
    try:
        counts = type_of(priced)
    except ImpossibleStepError as error:
        return Claim(statement, Verdict.SHOWN, n, measured=math.inf, note=f"atypical: {error}")
    except InputError as error:
        return Claim(statement, Verdict.SKIPPED, n, note=str(error))
    gap, radius = counts.divergence, chi_square_radius(counts, _LOG_SIGNIFICANCE)
    typical = judged(statement, gap.total, "<=", radius).verdict != Verdict.FAILS
    note = (
        f"{'typical' if typical else 'atypical'} at level {_LOG_SIGNIFICANCE:g}: "
        f"policy {gap.policy:.3g}, reward {gap.reward:.3g}, transition {gap.transition:.3g}"
    )
    return Claim(statement, Verdict.SHOWN, n, measured=gap.total, bound=radius, note=note)


def _typical_set(source: Source, n: int, seed: Seed) -> Claim:
    statement = "Iwata 2.1: every draw's divergence is within the radius"
    while (radius := sure_radius(source, n, _FALSE_ALARM / _MAX_DRAWS)) > _TELLING_RADIUS:
        if n == _MAX_LENGTH:
            note = f"too many parameters: the radius is still {radius:.3g} bits at this n"
            return Claim(statement, Verdict.SKIPPED, n, note=note, topic=Topic.TYPES)
        n = min(2 * n, _MAX_LENGTH)
    draws = min(max(_STEP_BUDGET // n, 1), _MAX_DRAWS)
    worst = max(log_type(source, source.trajectory(n, seed)).divergence.total for _ in range(draws))
    note = f"the largest of {draws}" if draws > 1 else "one draw"
    return judged(statement, worst, "<=", radius, n=n, note=note, topic=Topic.TYPES)


def _identity(counts: LogType, trajectory: Steps) -> Claim:
    mdp, n = counts.source.mdp, counts.n
    start = -math.log2(mdp.initial[to_indices(mdp, trajectory)["state"][0]])
    by_types = counts.entropy.total + counts.divergence.total + start / n
    statement = "Iwata 2.2: −(1/n) log p = empirical entropy + divergence + start"
    cost = information(counts.source, trajectory) / n
    return judged(statement, cost, "==", by_types, n=n, topic=Topic.TYPE_COST)


def _growth(counts: LogType) -> Claim:
    statement = "Iwata 2.3: (1/n) log of a draw's shell size, beside ψ"
    try:
        rate, psi = log2_shell_size(counts) / counts.n, stochastic_complexity(counts.source).total
    except LimitError as error:
        return Claim(statement, Verdict.SKIPPED, counts.n, note=str(error), topic=Topic.SHELLS)
    note = "they meet only in the limit, on an irreducible chain"
    return Claim(statement, Verdict.SHOWN, counts.n, None, rate, psi, note=note, topic=Topic.SHELLS)
