"""How −log₂ p(K^n) behaves as n grows: the asymptotic equipartition property, and its speed."""

import math
from dataclasses import dataclass

import numpy as np

from trajcode.mdp.source import Source, require_source
from trajcode.theory.chain import chain_of
from trajcode.theory.costs import Moments, Stretch, first_step, last_step, one_step
from trajcode.theory.typical import checked_delta

# Entropy rates this close, as a share of the greatest and in bits, are taken to be equal.
_SAME_SHARE, _SAME_BITS = 1e-10, 1e-15


@dataclass(frozen=True)
class Equipartition:
    """The AEP holds exactly when all reachable closed classes have one entropy rate."""

    holds: bool
    class_rates: tuple[float, ...]
    varentropy_rate: float  # lim Var/n, which is infinite where the AEP fails.
    rate_variance: float  # lim Var/n²: the variance of the rate of the class that is entered.


def equipartition(source: Source) -> Equipartition:
    """Whether the cost a step of long trajectories settles at one value, and how fast."""
    source = require_source(source, "equipartition")
    chain = chain_of(source)
    cost, _, excess = one_step(source.graph())
    rates, law = chain.class_means(cost.mean), chain.stationary
    mean = law @ cost.mean
    if np.ptp(rates) > _SAME_SHARE * rates.max() + _SAME_BITS:
        variance = law @ (rates[chain.closed_class] - mean) ** 2
        return Equipartition(False, tuple(rates.tolist()), math.inf, float(variance))
    # A step's own variance, and twice its covariance with all later steps. This form is linear in
    # the deviation, so it keeps its digits on a nearly singular chain, where that is huge.
    ahead, above = np.where(law > 0, chain.deviation(cost.mean), 0), cost.mean - mean
    rate = law @ (cost.variance + above**2 + 2 * (excess @ ahead + above * chain.step(ahead)))
    return Equipartition(True, tuple(rates.tolist()), max(float(rate), 0.0), 0.0)


def guaranteed_n(source: Source, delta: float) -> int | None:
    """An n from which Pr A(δ) > 1 − δ always holds, or None if the AEP gives none.

    `delta` is δ, the typical set's width in bits a step.

    Chebyshev's inequality gives that once Var < n²δ³. The cost is a martingale plus a term at each
    end, so √Var ≤ √(nσ² + a) + b for all n, with constants a and b of the source.
    """
    source = require_source(source, "guaranteed_n")
    delta, limits = checked_delta(delta), equipartition(source)
    if not limits.holds:
        return None
    chain, graph = chain_of(source), source.graph()
    initial, reachable = source.mdp.initial, source.reachable
    step, last = Stretch(*one_step(graph)), last_step(graph)
    with np.errstate(over="ignore", invalid="ignore"):
        ahead = Moments(chain.deviation(step.cost.mean), np.zeros(len(initial)))
        ends = math.sqrt(first_step(initial, ahead)[1]) + math.sqrt(last.variance[reachable].max())
        ends += np.ptp((last.mean - ahead.mean)[reachable]) / 2
        surplus = chain.deviation(step.before(ahead).variance)
        early = initial @ surplus - surplus[reachable].min()
        # The larger root of (n·δ^1.5 − b)² = nσ² + a.
        half = limits.varentropy_rate / 2 + ends * delta**1.5
        root = (half + np.sqrt(max(half**2 + delta**3 * (early - ends**2), 0))) / delta**3
    return math.floor(root) + 1 if math.isfinite(root) else None
