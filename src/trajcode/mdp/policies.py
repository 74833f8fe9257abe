"""Policies: [I, J] arrays of the probability of each action in each state."""

import sys

import numpy as np
from numpy.typing import ArrayLike

from trajcode.columns import Array
from trajcode.errors import ModelError, number_between
from trajcode.mdp import checks
from trajcode.mdp.model import MDP, require_mdp

#: Actions this close to the best, relative to it, tie: solvers break exact ties differently.
TIE_TOLERANCE = 1e-9


def uniform(mdp: MDP) -> Array:
    """Every available action is equally likely."""
    require_mdp(mdp, "uniform")
    return _shares(mdp.available)


def greedy(q: ArrayLike) -> Array:
    """The best actions share all the mass.

    `q[I, J]` holds the action values, with −inf for an unavailable action.
    """
    values = checked_q(q)
    best = _best(values)
    return _shares(values >= best - TIE_TOLERANCE * np.abs(best))


def epsilon_greedy(q: ArrayLike, epsilon: float) -> Array:
    """Greedy, but uniform over the available actions with probability ε.

    `q[I, J]` holds the action values, with −inf for an unavailable action. `epsilon` is ε, from 0
    to 1.
    """
    epsilon = number_between("epsilon", epsilon, 0, 1)
    return (1 - epsilon) * greedy(q) + epsilon * _shares(np.isfinite(checked_q(q)))


def softmax(q: ArrayLike, beta: float) -> Array:
    """Each available action in proportion to exp(β·Q).

    `q[I, J]` holds the action values, with −inf for an unavailable action. `beta` is β: 0 gives the
    uniform policy, and larger values are greedier.
    """
    beta = number_between("beta", beta, 0, sys.float_info.max)
    values = checked_q(q)
    available = np.isfinite(values)
    with np.errstate(over="ignore"):
        return _shares(available * np.exp(beta * np.where(available, values - _best(values), 0)))


def checked_q(q: ArrayLike) -> Array:
    values = checks.real_array("q", q, 2)
    if values.size == 0 or not (values < np.inf).all():
        raise ModelError("q must hold finite values, and −inf for unavailable actions")
    return values


def checked_policy(mdp: MDP, policy: ArrayLike) -> Array:
    """The policy with exact rows. A row may be all zero only in a state that it never reaches."""
    table = checks.real_array("policy", policy, 2)
    if table.shape != mdp.available.shape:
        raise ModelError(f"the policy must have shape {mdp.available.shape}, not {table.shape}")

    def place(state: int) -> str:
        return f"policy, state {checks.name_of(state, mdp.state_labels)}"

    row = np.repeat(np.arange(mdp.n_states), mdp.n_actions)
    table = checks.normalise(table.ravel(), row, place).reshape(table.shape)
    table[~mdp.available.any(axis=1)] = 0  # No one acts in a terminal state, whatever its row says.
    misplaced = np.argwhere((table > 0) & ~mdp.available)
    if len(misplaced):
        state, action = misplaced[0]
        raise ModelError(
            f"{place(state)}, action {checks.name_of(action, mdp.action_labels)}: the action is "
            f"unavailable, but has probability {table[state, action]:g}"
        )
    idle = mdp.first_reached(table.sum(axis=1) == 0, table.ravel()[mdp.pair] > 0)
    if idle is not None:
        raise ModelError(f"policy, state {idle}: the probabilities sum to 0, not 1")
    return table


def _best(values: Array) -> Array:
    best = values.max(axis=1, keepdims=True)
    return np.where(np.isfinite(best), best, 0)


def _shares(weights: Array) -> Array:
    totals = weights.sum(axis=1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)
