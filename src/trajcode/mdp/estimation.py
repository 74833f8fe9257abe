"""Estimating Γ from a log, by counting."""

import numpy as np

from trajcode import sparse
from trajcode.columns import Array, Steps, take_rows
from trajcode.errors import InputError
from trajcode.mdp.labels import as_text
from trajcode.mdp.logs import Log, cut_short
from trajcode.mdp.model import MDP
from trajcode.mdp.source import Source


def estimate(steps: Steps) -> Source:
    """The maximum-likelihood source for the columns of `labels.role_columns`."""
    return likeliest_source(Log.of([steps]))


def likeliest_source(log: Log) -> Source:
    """The maximum-likelihood source. A log with no actions gives a source with one.

    No transition is counted across the end of an episode. Where the log stops before it shows what
    follows, the estimate starts afresh, so that it never has a trap which the data does not.
    """
    count = len(log.kinds["state"])
    kinds = {"action": np.zeros(count, np.int64), "reward": np.zeros(count), **log.kinds}
    if kinds["reward"].dtype.kind not in "biuf":
        raise InputError("the rewards must be numbers")
    state_roles = [role for role in ("state", "next_state") if role in kinds]
    state_labels, states = number_labels([kinds[r] for r in state_roles], "state", len(log))
    action_labels, (kinds["action"],) = number_labels([kinds["action"]], "action", len(log))
    kinds |= dict(zip(state_roles, states, strict=True))
    # A row with cells missing, such as one that holds only a last observation, is not a step.
    whole = (kinds["state"] >= 0) & (kinds["action"] >= 0) & np.isfinite(kinds["reward"])
    if not whole.any():
        raise InputError("the log has no steps to fit")

    pairs = log.successions(kinds["state"], whole)
    steps, is_step, times = take_rows(kinds, pairs.left), whole[pairs.left], pairs.times
    after = np.append(kinds["state"], -1)[pairs.right]
    terminated = steps.get("terminated", np.zeros(len(after), bool))
    ends = terminated | cut_short(steps, after) | ~is_step
    next_state = steps.get("next_state", np.where(ends, -1, after))
    begins = ends & np.append(whole, False)[pairs.right]
    starts = np.bincount(after[begins], times[begins], len(state_labels))
    starts[kinds["state"][log.kind[0]]] += whole[log.kind[0]]
    initial = starts / starts.sum()
    acts = np.bincount(steps["state"][is_step], minlength=len(state_labels)) > 0
    if "terminated" not in steps:
        terminated = (next_state >= 0) & ~acts[next_state]
    seen = {
        "state": steps["state"],
        "action": steps["action"],
        "reward": steps["reward"].astype(np.float64) + 0.0,
        "terminated": terminated,
        "next_state": np.where(terminated & (next_state < 0), steps["state"], next_state),
    }
    seen, times = take_rows(seen, is_step), times[is_step]
    shape = (len(state_labels), len(action_labels))
    outcomes, counts = _count_outcomes(seen, times, int(initial.argmax()), acts)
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
    taken, which = np.unique(seen["state"] * shape[1] + seen["action"], return_inverse=True)
    shares = np.bincount(which, times) / np.bincount(seen["state"], times)[taken // shape[1]]
    # A state that the log never leaves has one action, which the log does not hold.
    return Source.of_outcomes(mdp, np.append(shares, 1)[sparse.find(taken, mdp.pair)])


def _count_outcomes(
    seen: Steps, times: Array, usual_start: int, acts: Array
) -> tuple[Steps, Array]:
    """The distinct outcomes and their counts. A next state of −1 was not seen."""
    first, kind = sparse.group_rows(list(seen.values()))
    outcomes, counts = take_rows(seen, first), np.bincount(kind, times)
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


def number_labels(columns: list[Array], role: str, steps: int) -> tuple[Array, list[Array]]:
    """The labels that these columns share, and each entry's index; −1 where it is missing."""
    if any(column.dtype.kind not in "biuf" for column in columns):
        columns = [as_text(column) for column in columns]
    labels = np.unique(np.concatenate([np.unique(column) for column in columns]))
    if labels.dtype.kind == "f":
        labels = labels[np.isfinite(labels)]
        if (labels == np.trunc(labels)).all() and (np.abs(labels) < 2**53).all():
            labels = labels.astype(np.int64)
        elif len(labels) > max(steps // 2, 100):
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
