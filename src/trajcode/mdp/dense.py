"""Dense matrices as a list of outcomes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trajcode import sparse
from trajcode.columns import Array
from trajcode.errors import ModelError
from trajcode.mdp import checks


def dense_outcomes(
    initial: ArrayLike,
    transitions: ArrayLike,
    reward_values: ArrayLike | None,
    reward_probs: ArrayLike | None,
    rewards: ArrayLike | None,
    terminal_states: Sequence[int] | Array,
) -> dict[str, Any]:
    """The arguments of `MDP.from_outcomes` for those of `MDP.from_arrays`."""
    start = checks.start_law(initial)
    law, n_states = checks.real_array("transitions", transitions, 2, 3), len(start)
    if law.ndim == 2:
        _expect_shape("transitions", law, (n_states, n_states))
        law = law[:, None]
        if reward_probs is not None:
            reward_probs = checks.real_array("reward_probs", reward_probs, 2)[:, None]
        elif reward_values is None:
            given = np.zeros(n_states) if rewards is None else rewards
            rewards = checks.real_array("rewards", given, 1, 2)[:, None]
    n_actions = law.shape[1]
    if law.shape[0] != n_states and law.shape[1:] == (n_states, n_states):
        raise ModelError(
            f"transitions must have shape {(n_states, law.shape[0], n_states)}, which is (state, "
            f"action, next state), not {law.shape}; if the action comes first, as in pymdptoolbox, "
            "use MDP.from_mdptoolbox, or the keys P and R in a model file"
        )
    _expect_shape("transitions", law, (n_states, n_actions, n_states))
    pair, next_state, probability = _entries("transitions", law)

    if (rewards is None) == (reward_values is None and reward_probs is None):
        raise ModelError("give either rewards, or reward_values with reward_probs")
    if rewards is not None:
        table = checks.real_array("rewards", rewards, 2, 3)
        _expect_shape("rewards", table, law.shape[: table.ndim])
        reward = table[(*np.divmod(pair, n_actions), next_state)[: table.ndim]]
    else:
        values = checks.real_array("reward_values", reward_values, 1)
        table = checks.real_array("reward_probs", reward_probs, 3)
        _expect_shape("reward_probs", table, (n_states, n_actions, len(values)))
        reward_pair, reward_index, reward_probability = _entries("reward_probs", table)
        bounds = sparse.offsets(reward_pair, n_states * n_actions)
        choices = np.diff(bounds)[pair]
        if not choices.all():
            i, j = divmod(int(pair[choices == 0][0]), n_actions)
            raise ModelError(f"reward_probs, state {i}, action {j}: the probabilities sum to 0")
        move, choice = sparse.expand_ranges(bounds[pair], choices)
        pair, next_state, reward = pair[move], next_state[move], values[reward_index[choice]]
        probability = probability[move] * reward_probability[choice]

    terminal = checks.indices("terminal_states", np.asarray(terminal_states), n_states)
    return {
        "initial": start,
        "state": pair // n_actions,
        "action": pair % n_actions,
        "reward": reward,
        "next_state": next_state,
        "terminated": np.isin(next_state, terminal),
        "probability": probability,
        "n_actions": n_actions,
    }


def _expect_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ModelError(f"{name} must have shape {shape}, not {array.shape}")


def _entries(name: str, laws: Array) -> tuple[Array, Array, Array]:
    """The pair, the last index and the probability of each non-zero entry of [I, J, ·]."""
    n_actions = laws.shape[1]
    flat = np.flatnonzero(laws != 0)
    pair, last = np.divmod(flat, max(laws.shape[2], 1))
    probability = checks.normalise(
        laws.ravel()[flat],
        pair,
        lambda p: f"{name}, state {p // n_actions}, action {p % n_actions}",
    )
    return pair, last, probability
