"""Radii of Γ-typicality, in bits a step: a log is typical if its divergence is within one."""

import math

import numpy as np
from scipy.special import chdtri

from trajcode.columns import Array
from trajcode.errors import number_between, whole_number
from trajcode.jit import kernel
from trajcode.mdp.graph import Graph
from trajcode.mdp.policies import uniform
from trajcode.mdp.source import Source, require_source
from trajcode.roles import TRAJECTORY_ROLES
from trajcode.theory.log_types import PAIR, LogType, checked_type, factorises
from trajcode.theory.trellis import edge_counts

_TINY = 1e-300
# Past this expected count, a cell's share of the divergence is that of the χ² limit.
_WELL_SAMPLED = 30.0


def paper_radius(source: Source, n: int) -> float:
    """[(IJ + I²J + IJK)·log₂(n + 1) + log₂(I/ν)]/n, with ν the least transition probability.

    It reconstructs the radius of Iwata's equation 19. Any zero transition makes it infinite.
    """
    mdp, n = require_source(source, "paper_radius").mdp, whole_number("n", n, 1)
    states, pairs = mdp.n_states, mdp.available.size
    graph = Source(mdp, uniform(mdp)).graph(PAIR)
    if edge_counts(graph).sum() < pairs * states:
        return math.inf
    rarest = (graph.folded.probability / graph.probability[graph.folded.row]).min()
    types = pairs * (1 + states + len(mdp.reward_values)) * math.log2(n + 1)
    return (types + math.log2(states / rarest)) / n


def sure_radius(source: Source, n: int, significance: float) -> float:
    """Theorem 2.1 on real transitions: K^n lies beyond this with at most the given probability.

    It solves (n + 1)^d·2^(−nλ) = significance, d being the number of counts that fix a type.
    """
    source, n = require_source(source, "sure_radius"), whole_number("n", n, 1)
    rarity = -math.log2(number_between("significance", significance, _TINY, 1))
    rewards = source.graph()
    context = source.graph(PAIR if factorises(source) else TRAJECTORY_ROLES)
    cells = source.reachable[rewards.rows["state"]].sum()
    cells += edge_counts(context)[source.reachable[context.rows["state"]]].sum()
    return (int(cells) * math.log2(n + 1) + rarity) / n


def chi_square_radius(counts: LogType, significance: float = 1e-3) -> float:
    """The divergence that a log of the source exceeds with about the given probability.

    2n times the divergence in nats tends to χ² with a degree for each free parameter. Few logs
    fill every cell, so this is the χ² with the mean and variance that the log's own visits give.
    """
    significance = number_between("significance", significance, _TINY, 1)
    source, rows = checked_type(counts).source, counts.rows

    def visits(graph: Graph, count: Array) -> Array:
        return np.bincount(graph.find_rows(rows) + 1, count, len(graph.probability) + 1)[1:]

    pairs, rewards = source.graph(PAIR), source.graph(rows)
    pair = pairs.find_rows(rewards.rows)
    context = source.graph(counts.transition_context)
    moved, row = visits(context, counts.moved), context.move_row
    moments = _moments((counts.states * counts.n).round()[pairs.rows["state"]], pairs.probability)
    moments += _moments(
        visits(pairs, counts.count)[pair], rewards.probability / pairs.probability[pair]
    )
    restart, initial = context.restart / context.probability, source.mdp.initial
    overlap = restart[row] * initial[context.move_target]
    moments += _moments(moved[row], context.move_probability / context.probability[row] + overlap)
    # Restarts, less those that the moves above include. Like start probabilities count as one.
    ending, starts = np.flatnonzero(restart * moved), initial[initial > 0]
    _, alike, sizes = np.unique(
        np.round(8 * np.log(starts)), return_inverse=True, return_counts=True
    )
    for size, total in zip(sizes, np.bincount(alike, starts), strict=True):
        moments += size * _moments(moved[ending], restart[ending] * total / size)
    moments -= _moments(moved[row], overlap)
    mean, variance = moments
    if mean <= 0:
        return 0.0
    scale = max(variance / (2 * mean), 1)
    statistic = scale * chdtri(max(mean / scale, 1), significance)
    return float(statistic / (2 * counts.n * math.log(2)))


@kernel
def _moments(trials: Array, chances: Array) -> Array:
    """The summed means and variances of 2·(X·ln(X/m) − X + m), for binomial X of mean m."""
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
