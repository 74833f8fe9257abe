"""Stochastic complexity ψ(Γ) (Iwata, Ikeda and Sakai): the entropy rate of K^n."""

from dataclasses import dataclass

import numpy as np

from trajcode.columns import Array
from trajcode.mdp.source import Source, require_source
from trajcode.roles import TRAJECTORY_ROLES
from trajcode.theory.chain import chain_of
from trajcode.theory.costs import cost_of, entropy_of, signed_moves


@dataclass(frozen=True)
class Complexity:
    """ψ and its three terms, in bits a step."""

    total: float
    policy: float
    reward: float
    transition: float


def stochastic_complexity(source: Source) -> Complexity:
    """ψ = lim H(K^n)/n. Where the next state tells of the reward, that is counted only once."""
    source = require_source(source, "stochastic_complexity")
    pairs, taken, *entropies = _sparse_entropies(source, TRAJECTORY_ROLES)
    law = chain_of(source).stationary[pairs // source.mdp.n_actions] * taken
    terms = [float(law @ bits) for bits in (cost_of(taken), *entropies)]
    return Complexity(sum(terms), *terms)


def pair_entropies(
    source: Source, roles: tuple[str, ...] = TRAJECTORY_ROLES
) -> tuple[Array, Array]:
    """[I, J] each: the reward and transition entropies of the actions that the policy takes."""
    pairs, _, *entropies = _sparse_entropies(source, roles)
    reward, transition = tables = np.zeros((2, *source.policy.shape))
    tables.reshape(2, -1)[:, pairs] = entropies
    return reward, transition


def _sparse_entropies(source: Source, roles: tuple[str, ...]) -> tuple[Array, Array, Array, Array]:
    """The pairs that the policy takes; and the probability and the two entropies of each."""
    graph, mdp = source.graph(roles), source.mdp
    row, _, mass = signed_moves(graph)
    move, restart = mass / graph.probability[row], graph.restart / graph.probability
    following = restart * (cost_of(restart) + entropy_of(mdp.initial))
    following += np.bincount(row, move * cost_of(np.abs(move)), len(restart))
    pairs, pair = np.unique(
        graph.rows["state"] * mdp.n_actions + graph.rows["action"], return_inverse=True
    )
    chance = graph.probability / np.bincount(pair, graph.probability)[pair]
    reward, transition = (
        np.bincount(pair, chance * bits) for bits in (cost_of(chance), following.clip(0))
    )
    return pairs, source.action_probability[np.searchsorted(mdp.pair, pairs)], reward, transition
