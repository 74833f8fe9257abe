"""pymdptoolbox's arrays as a list of outcomes. Sparse matrices stay sparse."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse, vstack

from trajcode.errors import ModelError
from trajcode.mdp import checks


def toolbox_outcomes(transitions: Any, rewards: Any, initial: ArrayLike | None) -> dict[str, Any]:
    """The arguments of `MDP.from_outcomes` for those of `MDP.from_mdptoolbox`."""
    laws = _stacked("transitions", transitions).tocoo()
    n_states = laws.shape[1]
    n_actions, (action, state) = laws.shape[0] // n_states, np.divmod(laws.row, n_states)
    if _is_by_action(rewards):
        table = _stacked("rewards", rewards)
        fits = table.shape == laws.shape
        reward = table[laws.row, laws.col] if fits else None
    else:
        dense = checks.real_array(
            "rewards", rewards.toarray() if hasattr(rewards, "toarray") else rewards, 1, 2
        )
        fits = dense.shape == (n_states, n_actions)[: dense.ndim]
        reward = dense[(state, action)[: dense.ndim]] if fits else None
    if not fits:
        raise ModelError(
            f"rewards must have shape ({n_states},), {(n_states, n_actions)} or "
            f"{(n_actions, n_states, n_states)}"
        )
    start = np.full(n_states, 1 / n_states) if initial is None else checks.start_law(initial)
    if len(start) != n_states:
        raise ModelError(f"initial must have shape ({n_states},), not {start.shape}")
    return {
        "initial": start,
        "state": state,
        "action": action,
        "next_state": laws.col,
        "probability": laws.data,
        "reward": reward,
        "n_actions": n_actions,
    }


def _is_by_action(value: Any) -> bool:
    """Whether it is a matrix for each action."""
    if issparse(value) or not np.iterable(value):
        return False
    first = next(iter(value), 0)
    return issparse(first) or (np.iterable(first) and np.iterable(next(iter(first), 0)))


def _stacked(name: str, matrices: Any) -> csr_array:
    """[J·I, I]: the actions' matrices, one below the other."""
    if not _is_by_action(matrices):
        raise ModelError(f"{name} must hold a matrix for each action")
    parts = [
        csr_array(m if hasattr(m, "toarray") else checks.real_array(name, m, 2)) for m in matrices
    ]
    size = parts[0].shape[1]
    if size == 0 or any(part.shape != (size, size) for part in parts):
        raise ModelError(
            f"{name} must hold square matrices of one size, but has shape "
            f"{(len(parts), *parts[0].shape)}; if the state comes first, use MDP.from_arrays"
        )
    return csr_array(vstack(parts))
