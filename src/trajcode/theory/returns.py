"""What a policy earns, and what it loses against the best."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from trajcode import sparse
from trajcode.columns import Array
from trajcode.errors import InputError, number_between
from trajcode.mdp.model import MDP, require_mdp
from trajcode.mdp.planning import DEFAULT_DISCOUNT, optimal_q
from trajcode.mdp.source import Source, require_source
from trajcode.theory.absorbing import AbsorbingWalk


def value_loss(mdp: MDP, policy: ArrayLike, discount: float = DEFAULT_DISCOUNT) -> float:
    """max over states of V*(s) − V^π(s). States for which the policy is not given are left out.

    `policy[I, J]` holds the probability of each action in each state. `discount` weighs each later
    step's reward, and is from 0 to 1.
    """
    values = policy_values(Source(require_mdp(mdp, "value_loss"), policy), discount)
    return float(np.nanmax(best_values(optimal_q(mdp, discount)) - values, initial=0))


def policy_values(source: Source, discount: float = DEFAULT_DISCOUNT) -> Array:
    """[I]: V^π, the expected discounted return until termination. Time limits are ignored.

    `discount` weighs each later step's reward, and is from 0 to 1.

    It is NaN in a state from which the walk can come to a row that the policy leaves empty.
    """
    source = require_source(source, "policy_values")
    mdp = source.mdp
    reward, idle = (source.policy * mdp.mean_reward).sum(axis=1), ~source.policy.any(axis=1)
    values = discounted_totals(source.continuation, source.termination + idle, reward, discount)
    unfilled = np.where(idle, mdp.available.any(axis=1), False)
    return np.where(_leads_to(unfilled, source.continuation), np.nan, values)


def discounted_totals(moves: csr_array, ending: Array, reward: Array, discount: float) -> Array:
    """The values of a chain that moves, or ends with the given probabilities."""
    discount = number_between("discount", discount, 0, 1)
    leak = 1 - discount + discount * ending
    if discount == 1:
        leak = np.where(_leads_to(reward != 0, moves), leak, 1)  # Nothing more is earned there.
        if not _leads_to(leak > 0, moves).all():
            raise InputError("the policy can collect rewards for ever: use a discount below 1")
    return AbsorbingWalk(csr_array(moves * discount), leak).totals(reward)


def best_values(q: Array) -> Array:
    """[I]: the largest Q, and zero in a state with no actions."""
    return np.nan_to_num(q.max(axis=1), neginf=0)


def _leads_to(marked: Array, moves: csr_array) -> Array:
    tail, head = moves.nonzero()
    return sparse.reachable(marked, head, tail) if marked.any() else marked
