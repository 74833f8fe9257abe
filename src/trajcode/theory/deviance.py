"""The likelihood-ratio statistic G of counts against their laws, and what chance makes of it.

G is the sum over cells of 2·(x·ln(x/m) − x + m), for a count x of mean m. It tends to χ², but few
logs fill every cell, so it is compared with a χ² that has G's own mean and variance.
"""

import math

import numpy as np
from scipy.special import chdtrc, chdtri, kl_div

from trajcode.columns import Array
from trajcode.jit import kernel
from trajcode.mdp.graph import Graph

_TINY = 1e-300
# Past this expected count, a cell's share of G is that of the χ² limit.
_WELL_SAMPLED = 30.0


def cell_deviance(seen: Array, expected: Array) -> Array:
    return 2 * kl_div(seen, expected)


def tail_chance(deviance: float, moments: Array) -> float:
    """About the probability of a G at least this large, given its mean and variance."""
    scale, freedom = _matched(moments)
    return float(chdtrc(freedom, max(deviance, 0) / scale))


def critical_deviance(significance: float, moments: Array) -> float:
    """The G that is exceeded with about this probability."""
    scale, freedom = _matched(moments)
    return scale * float(chdtri(freedom, significance)) if moments[0] > 0 else 0.0


def _matched(moments: Array) -> tuple[float, float]:
    """The scale and the degrees of freedom of the χ². Both err on the side of a longer tail."""
    mean, variance = moments.tolist()
    scale = max(variance / (2 * mean), 1) if mean > 0 else 1
    return scale, max(mean / scale, 1)


def following_moments(graph: Graph, visits: Array) -> Array:
    """G's mean and variance for the states that follow rows which were visited so often."""
    row, initial = graph.move_row, graph.mdp.initial
    restart = graph.restart / graph.probability
    overlap = restart[row] * initial[graph.move_target]
    moments = cell_moments(visits[row], graph.move_probability / graph.probability[row] + overlap)
    # Restarts, less those that the moves above include. Like start probabilities count as one.
    ending, starts = np.flatnonzero(restart * visits), initial[initial > 0]
    _, alike, sizes = np.unique(
        np.round(8 * np.log(starts)), return_inverse=True, return_counts=True
    )
    for size, total in zip(sizes, np.bincount(alike, starts), strict=True):
        moments += size * cell_moments(visits[ending], restart[ending] * total / size)
    return moments - cell_moments(visits[row], overlap)


@kernel
def cell_moments(trials: Array, chances: Array) -> Array:
    """The summed means and variances of the deviances of binomial counts."""
    moments = np.zeros(2)
    for cell in range(len(trials)):
        n, p = trials[cell], chances[cell]
        expected = n * p
        if expected > _WELL_SAMPLED:
            moments[0] += 1 - p + (1 - p * p) / (6 * expected)
            moments[1] += 2 * (1 - p) ** 2
        elif expected > _TINY and p < 1 - 1e-9:
            mass = math.exp(n * math.log1p(-p))
            first, second, x = mass * 2 * expected, mass * 4 * expected**2, 0
            while x < expected or mass > 1e-9 * expected:
                mass *= (n - x) / (x + 1) * p / (1 - p)
                x += 1
                term = 2 * (x * math.log(x / expected) - x + expected)
                first, second = first + mass * term, second + mass * term**2
            moments[0] += first
            moments[1] += second - first**2
    return moments
