"""Estimating Γ from a log, by counting."""

import numpy as np

from trajcode import sparse
from trajcode.columns import Array, Steps
from trajcode.errors import InputError
from trajcode.mdp.labels import as_text
from trajcode.mdp.model import MDP
from trajcode.mdp.source import Source


def estimate(steps: Steps) -> Source:
    """The maximum-likelihood source for the columns of `labels.role_columns`.

    No transition is counted across the end of an episode. Where the log stops before it shows what
    follows, the estimate starts afresh, so that it never has a trap which the data does not.
    """
    count = len(steps["state"])
    reward = steps.get("reward", np.zeros(count))
    if reward.dtype.kind not in "biuf":
        raise InputError("the rewards must be numbers")
    state_labels, states = _number(
        [steps[r] for r in ("state", "next_state") if r in steps], "state"
    )
    action_labels, (action,) = _number([steps["action"]], "action")
    state = states[0]
    # A row with cells missing, such as one that holds only a last observation, is not a step.
    is_step = (state >= 0) & (action >= 0) & np.isfinite(reward)
    if not is_step.any():
        raise InputError("the log has no steps to fit")

    terminated = steps.get("terminated", np.zeros(count, bool))
    ends = terminated | steps.get("truncated", False) | ~is_step
    after = np.append(state[1:], -1)
    next_state = states[1] if "next_state" in steps else np.where(ends, -1, after)
    first = np.append(True, (ends | (next_state != after))[:-1]) & is_step
    initial = np.bincount(state[first], minlength=len(state_labels)) / first.sum()
    acts = np.bincount(state[is_step], minlength=len(state_labels)) > 0
    if "terminated" not in steps:
        terminated = (next_state >= 0) & ~acts[next_state]
    next_state = np.where(terminated & (next_state < 0), state, next_state)

    log = {"state": state, "action": action, "reward": reward.astype(np.float64) + 0.0}
    log = {
        role: c[is_step]
        for role, c in {**log, "terminated": terminated, "next_state": next_state}.items()
    }
    shape = (len(state_labels), len(action_labels))
    outcomes, counts = _count_outcomes(log, int(initial.argmax()), acts)
    pair = outcomes["state"] * shape[1] + outcomes["action"]
    _, owner = np.unique(pair, return_inverse=True)
    mdp = MDP.from_outcomes(
        initial=initial,
        state=outcomes["state"],
        action=outcomes["action"],
        reward=outcomes["reward"],
        next_state=outcomes["next_state"],
        terminated=outcomes["terminated"],
        probability=counts / np.bincount(owner, counts)[owner],
        n_actions=shape[1],
        state_labels=state_labels,
        action_labels=action_labels,
    )
    pairs, taken = np.unique(log["state"] * shape[1] + log["action"], return_counts=True)
    # A state that the log never leaves has one action, which the log does not hold.
    chances = np.append(taken / np.bincount(log["state"])[pairs // shape[1]], 1)
    return Source.of_outcomes(mdp, chances[sparse.find(pairs, mdp.pair)])


def _count_outcomes(log: Steps, usual_start: int, acts: Array) -> tuple[Steps, Array]:
    """The distinct outcomes and their counts. A next state of −1 was not seen."""
    first, kind = sparse.group_rows(list(log.values()))
    outcomes, counts = {role: column[first] for role, column in log.items()}, np.bincount(kind)
    # Such a step counts only if nothing else shows that its reward is possible.
    _, triple = sparse.group_rows([c for role, c in outcomes.items() if role != "next_state"])
    unseen = outcomes["next_state"] < 0
    keep = ~unseen | (np.bincount(triple)[triple] == 1)
    outcomes["next_state"][unseen] = usual_start
    # A state that is entered but never left gets one step, which ends the episode.
    entered = outcomes["next_state"][~outcomes["terminated"]]
    stuck, usual = np.unique(entered[~acts[entered]]), counts.argmax()
    added = {role: np.full(len(stuck), column[usual]) for role, column in outcomes.items()}
    added |= {"state": stuck, "next_state": stuck, "terminated": np.ones(len(stuck), bool)}
    return (
        {role: np.append(column[keep], added[role]) for role, column in outcomes.items()},
        np.append(counts[keep], np.ones(len(stuck))),
    )


def _number(columns: list[Array], role: str) -> tuple[Array, list[Array]]:
    """The labels that these columns share, and each entry's index; −1 where it is missing."""
    if any(column.dtype.kind not in "biuf" for column in columns):
        columns = [as_text(column) for column in columns]
    labels = np.unique(np.concatenate([np.unique(column) for column in columns]))
    if labels.dtype.kind == "f":
        labels = labels[np.isfinite(labels)]
        if (labels == np.trunc(labels)).all() and (np.abs(labels) < 2**53).all():
            labels = labels.astype(np.int64)
        elif len(labels) > max(len(columns[0]) // 2, 100):
            raise InputError(f"the {role}s look continuous, and a finite MDP needs discrete ones")
    elif labels.dtype.kind == "U":
        labels = labels[labels != ""]
    # Ids that already count from 0 stay as they are, so the estimate lines up with the true model.
    if (
        labels.dtype.kind in "iu"
        and len(labels)
        and labels[0] == 0
        and labels[-1] < 4 * len(labels)
    ):
        labels = np.arange(int(labels[-1]) + 1)
    return labels, [sparse.find(labels, column) for column in columns]
