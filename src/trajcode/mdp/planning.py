"""Optimal action values."""

import numpy as np

from trajcode.columns import Array
from trajcode.errors import LimitError, number_between
from trajcode.mdp.model import MDP, require_mdp

DEFAULT_DISCOUNT = 0.99

# Far below the tolerance of ties in a greedy policy, and just above rounding.
_PRECISION = 4e-15
_MAX_SWEEPS = 500_000
_MAX_WORK = 3 * 10**10


def action_values(mdp: MDP, values: Array, discount: float) -> Array:
    """[I, J]: one Bellman backup of state values. Unavailable actions get −inf."""
    future = (mdp.continuation @ values).reshape(mdp.available.shape)
    return np.where(mdp.available, mdp.mean_reward + discount * future, -np.inf)


def optimal_q(mdp: MDP, discount: float = DEFAULT_DISCOUNT) -> Array:
    """[I, J]: Q*, by value iteration. Nothing follows termination, and time limits are ignored.

    `discount` weighs each later step's reward, and is from 0 to 1.
    """
    require_mdp(mdp, "optimal_q")
    discount = number_between("discount", discount, 0, 1)
    acting = mdp.available.any(axis=1)
    # With no endings, a change that is the same in all states can be summed in closed form
    # (MacQueen's bounds), so only the spread of the change has to vanish.
    extrapolate = discount < 1 and acting.all() and not mdp.terminated.any()
    values = np.zeros(mdp.n_states)
    for _ in range(min(_MAX_SWEEPS, _MAX_WORK // len(mdp.state))):
        improved = np.where(acting, action_values(mdp, values, discount).max(axis=1), 0)
        change, values = improved - values, improved
        drift = (change.max() + change.min()) / 2 if extrapolate else 0
        if np.abs(change - drift).max() <= _PRECISION * np.abs(values).max():
            remainder = drift * discount / (1 - discount) if extrapolate else 0
            return action_values(mdp, values + remainder, discount)
    raise LimitError(f"the values do not settle at discount {discount:g}: use a smaller discount")
