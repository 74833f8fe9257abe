"""Between a log, in the user's own names and labels, and a model's indices."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from trajcode import sparse
from trajcode.columns import Array, Steps, as_steps, row_count, suits_fixed_width
from trajcode.episodes import as_flags, episode_starts
from trajcode.errors import InputError, LimitError
from trajcode.mdp.model import MDP
from trajcode.roles import STEP_ROLES, find_roles

_LABELLED = ("state", "action", "next_state")
_LONGEST_TUPLE = 64


def role_columns(
    table: Any, named: Mapping[str, str] | None = None, one_state: bool = False
) -> Steps:
    """The columns that have a step role, under the role's name and one value a step.

    If the log marks episodes by ids or start flags, `truncated` marks those that end unterminated.
    With `one_state`, as for a bandit, the state may be absent.
    """
    steps = as_steps(table)
    roles = find_roles(steps, named)
    for role in ("action",) if one_state else ("state", "action"):
        if role not in roles:
            raise InputError(
                f"no column holds the {role}: name one of {', '.join(map(repr, steps))} as that "
                f"role (--role {role}=COLUMN, or roles=)"
            )
    found = {"state": np.zeros(row_count(steps), np.int64)}
    for role in STEP_ROLES:
        if role in roles:
            column = steps[roles[role]]
            whole = column.dtype.kind in "biu" and role in _LABELLED
            if whole and len(column) < column.size <= _LONGEST_TUPLE * len(column):
                column = _tuple_labels(column)
            if column.size != len(column):
                raise InputError(
                    f"column {roles[role]!r} holds vectors that are not discrete {role}s"
                )
            flat = column.reshape(len(column))
            found[role] = as_flags(flat) if role in ("terminated", "truncated") else flat
    if "episode" in roles or "episode_start" in roles:
        ends = np.zeros(len(found["state"]), bool)
        ends[:-1] = episode_starts(steps, roles)[1:]
        if "terminated" in found:
            ends &= ~found["terminated"]
        found["truncated"] = ends | found.get("truncated", False)
    return found


def _tuple_labels(column: Array) -> Array:
    """Rows of whole numbers, such as Blackjack's states, as labels like "(14, 3, 0)"."""
    table = column.reshape(len(column), -1)
    first, kind = sparse.group_rows(list(table.T))
    return np.array([str(tuple(row)) for row in table[first].tolist()])[kind]


def to_indices(mdp: MDP, table: Any, named: Mapping[str, str] | None = None) -> Steps:
    """The role columns with states, actions and rewards as indices, and −1 for unknown ones.

    A reward's index is its place in `mdp.reward_values`.
    """
    steps = role_columns(table, named, mdp.n_states == 1)
    for role, column in steps.items():
        if role == "reward":
            steps[role] = index_of(column, mdp.reward_values)
        elif role == "action":
            steps[role] = _index(column, mdp.action_labels, mdp.n_actions)
        elif role in ("state", "next_state"):
            steps[role] = _index(column, mdp.state_labels, mdp.n_states)
    return steps


def labels_for(mdp: MDP, role: str) -> Array | None:
    """The labels that a log shows in this role's column, if they are not the plain values."""
    if role == "action":
        return mdp.action_labels
    return mdp.state_labels if role in ("state", "next_state") else None


def to_labels(mdp: MDP, steps: Steps) -> Steps:
    """Role columns with the model's labels in place of state and action indices."""
    labels = {role: labels_for(mdp, role) for role in steps}
    return {
        role: steps[role] if names is None else names[steps[role]] for role, names in labels.items()
    }


def as_text(column: Array) -> Array:
    """Labels as text, with 3.0 written as 3, and what is missing as nothing."""
    if column.dtype.kind == "U":
        return column

    def word(value: object) -> str:
        if isinstance(value, float):
            return (
                str(int(value)) if value.is_integer() else "" if math.isnan(value) else str(value)
            )
        return (
            value.decode("latin-1")
            if isinstance(value, bytes)
            else ""
            if value is None
            else str(value)
        )

    words = list(map(word, column.tolist()))
    longest = max(map(len, words), default=0)
    if not suits_fixed_width(longest, len(words)):
        raise LimitError(f"a text of {longest:,} characters is too long to name a state or action")
    return np.array(words, str)


def index_of(column: Array, values: Array) -> Array:
    """The place of each entry among distinct values, or −1."""
    if column.dtype.kind in "USTO" or values.dtype.kind == "U":
        column, values = as_text(column), as_text(values)
    elif column.dtype.kind == "f" and values.dtype.kind == "f":
        # A float32 log holds a rounded copy of the model's value.
        with np.errstate(over="ignore"):
            values = values.astype(column.dtype)
    elif column.dtype.kind not in "biuf":
        return np.full(len(column), -1)
    order = np.argsort(values, kind="stable")
    return np.append(order, -1)[sparse.find(values[order], column)]


def _index(column: Array, labels: Array | None, count: int) -> Array:
    if labels is None and column.dtype.kind in "iu":
        return np.where((column >= 0) & (column < count), column.astype(np.int64), -1)
    return index_of(column, np.arange(count) if labels is None else labels)
