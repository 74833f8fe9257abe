"""Conditional entropy from counts, with a correction for the values that have not been seen.

In nats, an entropy is Σ ζ(v)/v over v ≥ 1, where ζ(v) is the chance that a draw differs from v
others. From n draws the terms up to n − 1 can be estimated without bias (Zhang). The later terms of
a context are extrapolated from how ζ falls in the contexts that have more draws.
"""

from itertools import pairwise

import numpy as np
from scipy.special import digamma, gammaln

from trajcode import sparse
from trajcode.columns import Array

# ζ is followed at values of v that grow by this ratio, until they are this many times the draws.
_RATIO, _BEYOND = 1.25, 1000
# Fewer cells than this say too little of how ζ falls, and its last known rate is kept.
_FEWEST_CELLS = 10


def cell_costs(times: Array, visits: Array) -> tuple[Array, Array]:
    """For one step in each cell, in nats: its unbiased terms, and its extrapolated ones.

    A cell is a value in a context. It was seen so many times, in so many visits to the context.
    """
    costs, lone = digamma(visits) - digamma(times), times == 1
    if not lone.any():
        return costs, np.zeros(len(costs))
    farthest = _BEYOND * visits.max()
    draws = np.append(
        0, np.unique(np.round(_RATIO ** np.arange(np.log(farthest) / np.log(_RATIO))))
    )
    gaps = np.diff(draws)
    falls = np.exp(-_hazards(times, visits, draws) * gaps)
    harmonic = np.diff(digamma(draws + 1)) * falls ** ((gaps + 1) / (2 * gaps))
    # The sum of the terms after each v, as a multiple of ζ(v).
    later = np.zeros(len(draws))
    for place in reversed(range(len(gaps))):
        later[place] = harmonic[place] + falls[place] * later[place + 1]
    return costs, lone * np.interp(visits - 1, draws, later)


def _hazards(times: Array, visits: Array, draws: Array) -> Array:
    """How fast ln ζ falls from each number of draws to the next, in all contexts that can tell."""
    first, alike = sparse.group_rows([times, visits])
    times, visits = times[first], visits[first]
    cells = np.bincount(alike)

    def missed(count: float, able: Array) -> Array:
        """How many cells of each sort would be missing from `count` of the other draws."""
        able = able & (visits - times >= count)
        n, others = visits[able], (visits - times)[able]
        ways = gammaln(others + 1) - gammaln(others - count + 1) - gammaln(n) + gammaln(n - count)
        found = np.zeros(len(cells))
        found[able] = cells[able] * np.exp(ways)
        return found

    # With no repeat in sight, one more draw might still have brought one.
    slowest = 1 / float(visits.max()) ** 2
    hazards = np.full(len(draws) - 1, 1.0)
    for place, (fewer, more) in enumerate(pairwise(draws)):
        before, after = missed(fewer, visits > more), missed(more, visits > more)
        if not after.any():
            if before.any() and fewer == 0:
                hazards[:] = np.inf  # No context has ever shown two values.
            break
        if fewer and after.sum() < _FEWEST_CELLS:
            break
        fall = (before @ (times / visits)) / (after @ (times / visits))
        hazards[place:] = max(np.log(fall) / (more - fewer), slowest)
    return hazards
