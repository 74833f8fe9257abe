"""How ψ moves with β or ε while Q stays fixed, and which of them gives a wanted ψ."""

import math
import sys
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from trajcode.columns import Array
from trajcode.errors import InputError, ModelError, number_between
from trajcode.mdp.families import SOFTMAX, Family, chosen_family, named_family
from trajcode.mdp.model import MDP, require_mdp
from trajcode.mdp.policies import checked_q, epsilon_greedy, greedy
from trajcode.mdp.source import Source
from trajcode.theory.chain import chain_of, stationary
from trajcode.theory.complexity import pair_entropies, stochastic_complexity
from trajcode.theory.costs import cost_of

_NUDGE = 1e-6
_BITS_TOLERANCE = 1e-9
# An ε that stands for the limit from above, and a fall in ψ that so small an ε cannot explain.
_NEARLY_GREEDY, _JUMP = 1e-12, 1e-6


@dataclass(frozen=True)
class Sensitivity:
    """Slopes, in bits a step for each unit of β or ε."""

    total: float  # Of ψ.
    policy_term: float  # Of its policy term with V frozen: Iwata's equation 37, or minus 39.


def sensitivity(
    mdp: MDP, q: ArrayLike, beta: float | None = None, epsilon: float | None = None
) -> Sensitivity:
    """dψ/dβ for the softmax policy on q, or dψ/dε for the ε-greedy one.

    `q[I, J]` holds the action values, with −inf for an unavailable action. Give either `beta` or
    `epsilon`, the value at which the slope is taken.

    At ε = 0 it is the slope from above, which is usually infinite.
    """
    family, value = chosen_family(beta, epsilon)
    table = _available_q(require_mdp(mdp, "sensitivity"), q)
    return slopes(Source(mdp, family.policy(table, value)), table, family, value)


def _available_q(mdp: MDP, q: ArrayLike) -> Array:
    """A learned table may hold anything for the actions that cannot be taken."""
    table = checked_q(q)
    if table.shape != mdp.available.shape:
        raise ModelError(f"q must have shape {mdp.available.shape}, not {table.shape}")
    return np.where(mdp.available, table, -np.inf)


def slopes(source: Source, q: Array, family: Family, value: float) -> Sensitivity:
    """`sensitivity` of a source whose policy is `family.policy(q, value)`."""
    policy = source.policy
    if family is SOFTMAX:
        shortfall = np.where(policy > 0, -_gaps(q), 0)
        change = policy * (shortfall - (policy * shortfall).sum(axis=1, keepdims=True))
    elif value == 0:
        return _slopes_at_greedy(source, q, family)
    else:
        change = np.where(policy > 0, epsilon_greedy(q, 1) - greedy(q), 0)
    surprise, outcome = cost_of(policy), sum(pair_entropies(source))
    law, entropy = stationary(source), (policy * (surprise + outcome)).sum(axis=1)
    policy_term = float(law @ (change * surprise).sum(axis=1))
    direct = policy_term + law @ (change * outcome).sum(axis=1)
    return Sensitivity(float(direct + _through_the_law(source, change, entropy)), policy_term)


def _slopes_at_greedy(source: Source, q: Array, family: Family) -> Sensitivity:
    """A new action of probability ε adds −ε·log ε bits, which outruns any finite slope."""
    nearly = Source(source.mdp, family.policy(q, _NEARLY_GREEDY))
    if not ((nearly.policy > 0) & (source.policy == 0))[stationary(source) > 0].any():
        return slopes(nearly, q, family, _NEARLY_GREEDY)
    # Exploring can open a class that was closed, and then ψ jumps.
    jump = stochastic_complexity(nearly).total - stochastic_complexity(source).total
    return Sensitivity(-math.inf if jump < -_JUMP else math.inf, math.inf)


def _through_the_law(source: Source, change: Array, entropy: Array) -> float:
    """dV·c, when the policy changes at the given rate."""
    mdp, chain = source.mdp, chain_of(source)
    flow = change.ravel()[mdp.pair] * mdp.probability

    def shift(values: Array) -> Array:
        """P′·values."""
        following = np.where(mdp.terminated, mdp.initial @ values, values[mdp.next_state])
        return np.bincount(mdp.state, flow * (following - values[mdp.state]), mdp.n_states)

    if chain.is_well_conditioned:
        with np.errstate(over="ignore", invalid="ignore"):
            slope = chain.stationary @ shift(chain.deviation(entropy))
            if chain.n_classes > 1:  # The chances of entering each class move too.
                slope += mdp.initial @ chain.deviation(shift(chain.limit_values(entropy)))
        if np.isfinite(slope):
            return float(slope)
    # The deviations are too large to subtract, but V keeps all its digits: difference that.
    rate = change / np.where(source.policy > 0, source.policy, 1)
    step = _NUDGE / max(np.abs(rate).max(), _NUDGE)
    above, below = (stationary(Source(mdp, source.policy + h * change)) for h in (step, -step))
    return float((above - below) @ entropy / (2 * step))


def parameter_for_bits(mdp: MDP, q: ArrayLike, bits: float, parameter: str = "beta") -> float:
    """The "beta" or the "epsilon" at which ψ is `bits`.

    `q[I, J]` holds the action values, with −inf for an unavailable action. `parameter` is "beta"
    for the softmax policy on it, or "epsilon" for the ε-greedy one.

    ψ need not be monotone. The search starts at the uniform policy and takes the first crossing.
    """
    from scipy.optimize import brentq, minimize_scalar

    family, table = named_family(parameter), _available_q(require_mdp(mdp, "parameter_for_bits"), q)
    bits = number_between("bits", bits, 0, sys.float_info.max)

    @cache
    def excess(value: float) -> float:
        return stochastic_complexity(Source(mdp, family.policy(table, value))).total - bits

    def crossing(start: float, end: float) -> float | None:
        if excess(start) * excess(end) < 0:
            end = brentq(excess, start, end, xtol=1e-300, rtol=1e-13, disp=False)
        return float(end) if abs(excess(end)) <= _BITS_TOLERANCE else None  # ψ can also jump.

    grid = _search_grid(table, family)
    for start, end in zip([grid[0], *grid], grid, strict=False):
        if (found := crossing(start, end)) is not None:
            return found
    # The wanted ψ may still lie in a peak or a dip between two points of the grid.
    nearest = int(np.argmin([abs(excess(value)) for value in grid]))
    start, end = grid[max(nearest - 1, 0)], grid[min(nearest + 1, len(grid) - 1)]
    sign, bounds = np.sign(excess(start)), (min(start, end), max(start, end))
    best = minimize_scalar(
        lambda value: sign * excess(value), bounds=bounds, options={"xatol": 1e-7 * bounds[1]}
    ).x
    if (found := crossing(start, best)) is not None:
        return found
    reached = [excess(value) + bits for value in (*grid, best)]
    raise InputError(
        f"no {parameter} gives {bits:g} bits a step: ψ runs from {min(reached):.6g} to "
        f"{max(reached):.6g}"
    )


def beta_range(q: Array, quantile: float = 0) -> tuple[float, float]:
    """From a β at which softmax is nearly uniform, to one at which it is nearly greedy.

    `quantile` sets aside that share of the smallest gaps in Q, and of the largest.
    """
    gaps = _gaps(q)[np.isfinite(q) & (greedy(q) == 0)]
    smallest, largest = np.quantile(gaps, [quantile, 1 - quantile]) if len(gaps) else (1, 1)
    return float(0.1 / largest), float(30 / smallest)


def _search_grid(q: Array, family: Family) -> list[float]:
    """From the uniform policy to the greedy one."""
    if family is SOFTMAX:
        low, high = np.log2(beta_range(q))
        return [0.0, *np.exp2(np.arange(low, high + 1)).tolist()]
    return [*np.linspace(1, 0.1, 10).tolist(), *np.geomspace(0.03, 1e-12, 12).tolist(), 0.0]


def _gaps(q: Array) -> Array:
    """How far each available action falls short of the best."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isfinite(q), q.max(axis=1, keepdims=True) - q, 0)
