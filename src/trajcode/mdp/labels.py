"""Between a log, in the user's own names and labels, and a model's indices."""

import math
from typing import Any

import numpy as np
import xxhash

from trajcode import sparse
from trajcode.columns import Array, Steps, as_steps, row_count, suits_fixed_width, take_rows
from trajcode.episodes import as_flags, boundary_roles, episode_starts
from trajcode.errors import InputError, LimitError, some_of
from trajcode.mdp.model import MDP
from trajcode.roles import (
    LOG_ROLES,
    MISSING,
    STEP_ROLES,
    NamedRoles,
    Roles,
    find_roles,
    only_roles,
    paired_parts,
    role_parts,
)
from trajcode.stream_finding import StreamFinder
from trajcode.streams import has_streams, step_rows, stream_episodes

_LABELLED = ("state", "action", "next_state")
_LONGEST_TUPLE = 64
_WIDEST_PART = 1024  # Wider rows are images, of which hardly two are alike.


def role_columns(table: Any, named: NamedRoles | None = None, one_state: bool = False) -> Steps:
    """The columns that have a step role, under the role's name and one value a step.

    The steps of several streams come one stream after another. If the log marks episodes by more
    than end flags, `truncated` marks those that end unterminated. The action may be absent; or,
    with `one_state`, as for a bandit, the state. Steps whose values are marked as missing are left
    out.
    """
    steps = as_steps(table)
    roles = StreamFinder(named).roles(steps, find_roles(steps, named))
    if "state" not in roles and not (one_state and "action" in roles):
        role = "action" if one_state else "state"
        raise InputError(
            f"no column holds the {role}: name one of {some_of(map(repr, steps))} as that "
            f"role (--role {role}=COLUMN, or roles=)"
        )
    marks = (MISSING + name for name in only_roles(roles, LOG_ROLES).values())
    if missing := [as_flags(steps[name]) for name in marks if name in steps]:
        steps = take_rows(steps, ~np.logical_or.reduce(missing))
    starts = None
    if has_streams(roles):
        order, starts = stream_episodes(steps, roles)
        steps = take_rows(step_rows(steps, roles, roles.values()), order)
    elif not set(boundary_roles(roles)) <= set(STEP_ROLES):
        starts = episode_starts(steps, roles)
    found = {"state": np.zeros(row_count(steps), np.int64)}
    for role in STEP_ROLES:
        if parts := _parts_in_order(roles, role):
            column = _one_value_a_step(role, {name: steps[name] for name in parts})
            found[role] = as_flags(column) if role in ("terminated", "truncated") else column
    if starts is not None:
        ends = np.zeros(len(starts), bool)
        ends[:-1] = starts[1:]
        if "terminated" in found:
            ends &= ~found["terminated"]
        found["truncated"] = ends | found.get("truncated", False)
    return found


def _parts_in_order(roles: Roles, role: str) -> list[str]:
    """A role's columns. Those of the next state follow the state's, to give the same labels."""
    parts, pairs = role_parts(roles, role), paired_parts(roles)
    return [later for _, later in pairs] if role == "next_state" and pairs else parts


def _one_value_a_step(role: str, parts: Steps) -> Array:
    column = next(iter(parts.values()))
    if len(parts) == 1 and math.prod(column.shape[1:]) == 1:
        return column.reshape(len(column))
    for name, column in parts.items():
        if role not in _LABELLED or not _is_discrete(column):
            values = "values" if column.ndim == 1 else "vectors"
            raise InputError(f"column {name!r} holds {values} that are not discrete {role}s")
    return _tuple_labels([c.reshape(len(c), math.prod(c.shape[1:])) for c in parts.values()])


def _is_discrete(column: Array) -> bool:
    if not 0 < math.prod(column.shape[1:]) <= _WIDEST_PART:
        return False
    if column.dtype.kind == "f":
        return bool(
            (np.isnan(column) | ((column == np.trunc(column)) & (abs(column) < 2**53))).all()
        )
    return column.dtype.kind in "biuUSTO"


def _tuple_labels(parts: list[Array]) -> Array:
    """Rows of discrete values, such as Blackjack's states, as labels like "(14, 3, 0)".

    A wide part, such as a small grid, shows as a hash. A row with a NaN has an empty label.
    """
    missing = np.zeros(len(parts[0]), bool)
    tables, keys = [], []
    for part in parts:
        if part.dtype.kind == "f":
            missing |= np.isnan(part).any(axis=1)
            part = np.nan_to_num(part).astype(np.int64)
        if part.dtype.kind in "USTO":
            part = as_text(part.reshape(-1)).reshape(part.shape)
        if part.shape[1] > _LONGEST_TUPLE:
            part = np.array([_hash(row) for row in part], str)[:, None]
        tables.append(part)
        keys += [np.unique(c, return_inverse=True)[1] if c.dtype.kind == "U" else c for c in part.T]
    first, kind = sparse.group_rows(keys)
    cells = zip(*[column[first].tolist() for table in tables for column in table.T], strict=True)
    labels = as_text(np.array([*map(str, cells), ""], object))
    return labels[np.where(missing, -1, kind)]


def _hash(row: Array) -> str:
    data = str(row.tolist()).encode() if row.dtype.kind == "U" else row.astype("<i8").tobytes()
    return xxhash.xxh3_64_hexdigest(data)


def to_indices(mdp: MDP, table: Any, named: NamedRoles | None = None) -> Steps:
    """The role columns with states, actions and rewards as indices, and −1 for unknown ones.

    A reward's index is its place in `mdp.reward_values`.
    """
    return indices_of(mdp, role_columns(table, named, mdp.n_states == 1))


def indices_of(mdp: MDP, steps: Steps) -> Steps:
    """As `to_indices`, for what `role_columns` gave."""
    indices = dict(steps)
    for role, column in steps.items():
        if role == "reward":
            indices[role] = index_of(column, mdp.reward_values)
        elif role == "action":
            indices[role] = _index(column, mdp.action_labels, mdp.n_actions)
        elif role in ("state", "next_state"):
            indices[role] = _index(column, mdp.state_labels, mdp.n_states)
    return indices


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
