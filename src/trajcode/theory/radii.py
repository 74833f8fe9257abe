"""Radii of Γ-typicality, in bits a step: a log is typical if its divergence is within one."""

import math

import numpy as np

from trajcode.columns import Array
from trajcode.errors import number_between, whole_number
from trajcode.mdp.graph import Graph
from trajcode.mdp.model import MDP
from trajcode.mdp.policies import uniform
from trajcode.mdp.source import Source, require_source
from trajcode.memo import remembered
from trajcode.roles import TRAJECTORY_ROLES
from trajcode.theory.deviance import cell_moments, critical_deviance, following_moments
from trajcode.theory.log_types import PAIR, LogType, checked_type, factorises
from trajcode.theory.trellis import edge_counts

_TINY = 1e-300


def paper_radius(source: Source, n: int) -> float:
    """[(IJ + I²J + IJK)·log₂(n + 1) + log₂(I/ν)]/n, with ν the least transition probability.

    This is the radius of Iwata's equation 19. Any zero transition makes it infinite.
    """
    mdp, n = require_source(source, "paper_radius").mdp, whole_number("n", n, 1)
    if edge_counts(Source(mdp, uniform(mdp)).graph(PAIR)).sum() < mdp.available.size * mdp.n_states:
        return math.inf
    return radius_on_support(mdp, n)


def radius_on_support(mdp: MDP, n: int) -> float:
    """The radius of equation 19, with ν the least transition probability that is not zero."""
    types = mdp.available.size * (1 + mdp.n_states + len(mdp.reward_values)) * math.log2(n + 1)
    return (types + math.log2(mdp.n_states / _rarest_transition(mdp))) / n


@remembered
def _rarest_transition(mdp: MDP) -> float:
    graph = Source(mdp, uniform(mdp)).graph(PAIR)
    return float((graph.folded.probability / graph.probability[graph.folded.row]).min())


def sure_radius(source: Source, n: int, significance: float) -> float:
    """Theorem 2.1 on real transitions: K^n lies beyond this with at most the given probability.

    `n` is the number of steps in a trajectory, and `significance` is that probability.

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

    `counts` is a result of `log_type`. `significance` is that probability.

    2n times the divergence in nats tends to χ² with a degree for each free parameter. Few logs
    fill every cell, so this is the χ² with the mean and variance that the log's own visits give.
    """
    significance = number_between("significance", significance, _TINY, 1)
    source, rows = checked_type(counts).source, counts.rows

    def visits(graph: Graph, count: Array) -> Array:
        return np.bincount(graph.find_rows(rows) + 1, count, len(graph.probability) + 1)[1:]

    pairs, rewards = source.graph(PAIR), source.graph(rows)
    pair = pairs.find_rows(rewards.row_indices)
    context = source.graph(counts.transition_context)
    state_visits = (counts.states * counts.n).round()[pairs.rows["state"]]
    moments = cell_moments(state_visits, pairs.probability)
    moments += cell_moments(
        visits(pairs, counts.count)[pair], rewards.probability / pairs.probability[pair]
    )
    moments += following_moments(context, visits(context, counts.moved))
    return critical_deviance(significance, moments) / (2 * counts.n * math.log(2))
