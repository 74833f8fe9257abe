"""Where episodes begin."""

from collections.abc import Mapping

import numpy as np

from trajcode.columns import (
    Array,
    Categorical,
    Column,
    Steps,
    comparable,
    comparable_pair,
    concatenate,
    expand,
    row_count,
)
from trajcode.errors import InputError
from trajcode.roles import Roles, only_roles, paired_parts, role_parts

_END_FLAGS = ("terminated", "truncated", "episode_end")
FLAG_ROLES = (*_END_FLAGS, "episode_start")
_TRUE_WORDS = ("true", "t", "yes", "y", "1", "1.0")
_FALSE_WORDS = ("false", "f", "no", "n", "0", "0.0", "", "na", "n/a", "nan", "none", "null")
_FIRST_WORDS = ("0", "0.0", "first", "steptype.first")  # dm_env's type of an episode's first step.


def boundary_roles(roles: Roles) -> tuple[str, ...]:
    """The roles that decide where episodes begin."""
    if "episode_start" in roles:
        return ("episode_start",)
    if "episode_end" in roles:
        return ("episode", "episode_end") if "episode" in roles else ("episode_end",)
    if "step_type" in roles and "episode" not in roles:
        return ("step_type",)
    marks = tuple(role for role in ("episode", "terminated", "truncated") if role in roles)
    # One end flag alone may leave the other kind of ending unmarked, but the chain shows it.
    if "episode" not in roles and len(marks) < 2 and "state" in roles and "next_state" in roles:
        return (*marks, "state", "next_state")
    return marks


def boundary_columns(roles: Roles) -> list[str]:
    """The columns that `episode_starts` reads."""
    return list(only_roles(roles, boundary_roles(roles)).values())


def describe_boundaries(roles: Roles) -> str:
    """The rule of `episode_starts`, in words."""
    wording = {
        "episode_start": "where {episode_start} is set",
        "step_type": "where {step_type} is FIRST",
        "episode": "where {episode} changes",
        "episode_end": "after {episode_end}",
        "terminated": "after {terminated}",
        "truncated": "after {truncated}",
        "state": "where {state} differs from the {next_state} before it",
    }
    names = {role: _called(role_parts(roles, role)) for role in roles}
    rules = [wording[role].format(**names) for role in boundary_roles(roles) if role in wording]
    rule = ", or ".join(rules) or "only at the first step"
    if "stream_row" in roles:
        return f"{rule}, in the stream that each row holds"
    if "stream" not in roles:
        return rule
    if any(roles["stream"] == roles.get(role) for role in (*FLAG_ROLES, "step_type", "reward")):
        return f"{rule}, in each of the streams that lie side by side"
    return f"{rule}, in each stream that {names['stream']} names"


def _called(parts: list[str]) -> str:
    names = [name.lstrip("\0") for name in parts]
    return " or ".join(names) if len(names) < 3 else f"{names[0]} … {names[-1]}"


def episode_starts(columns: Mapping[str, Column], roles: Roles) -> Array:
    """For each row, whether it begins an episode, given the row before it. The first always does.

    Where the rows mix several streams, use `streams.stream_episodes`.
    """
    starts = np.zeros(row_count(columns), bool)
    for role in boundary_roles(roles):
        column = columns[roles[role]]
        if role == "episode_start":
            starts |= as_flags(column)
        elif role == "step_type":
            starts |= _is_first(column)
        elif role == "episode":
            for name in role_parts(roles, role):
                starts[1:] |= changes(columns[name])
        elif role in _END_FLAGS:
            starts[1:] |= as_flags(column)[:-1]
        elif role == "state":
            starts[1:] |= chain_breaks(columns, roles, slice(None, -1), slice(1, None))
    starts[:1] = True
    return starts


def changes(column: Column) -> Array:
    """For each row but the first, whether it differs from the row before."""
    return _differs(comparable(column)[1:], comparable(column)[:-1])


def chain_breaks(
    columns: Mapping[str, Column], roles: Roles, earlier: slice | Array, later: slice | Array
) -> Array:
    """For pairs of rows, whether the later's state differs from the earlier's next state."""
    breaks = np.zeros(len(columns[roles["state"]][later]), bool)
    for state, next_state in paired_parts(roles):
        breaks |= _differs(*comparable_pair(columns[state][later], columns[next_state][earlier]))
    return breaks


def _is_first(column: Column) -> Array:
    if isinstance(column, Categorical):
        return _is_first(column.values)[column.codes]
    if column.dtype.kind in "USTO":
        return _any_in_row(_is_among(column, _FIRST_WORDS))
    return _any_in_row(column == 0) if column.dtype.kind in "iuf" else np.zeros(len(column), bool)


def as_flags(column: Column) -> Array:
    """A column of flags, however they are written, as one bool a step. Missing means false."""
    if isinstance(column, Categorical):
        return as_flags(column.values)[column.codes]
    if column.dtype.kind in "USTO":
        column = _is_among(column, _TRUE_WORDS)
    elif column.dtype.kind in "iuf":
        column = column > 0
    elif column.dtype.kind != "b":
        return np.zeros(len(column), bool)
    return _any_in_row(column)


def unclear_flags(column: Column) -> Array:
    """The rows whose text says neither true nor false. `as_flags` takes them for false."""
    values = column.values if isinstance(column, Categorical) else column
    if values.dtype.kind not in "USTO":
        return np.zeros(0, np.int64)
    unclear = _any_in_row(~_is_among(values, _TRUE_WORDS + _FALSE_WORDS))
    return np.flatnonzero(unclear[column.codes] if isinstance(column, Categorical) else unclear)


def _is_among(column: Array, words: tuple[str, ...]) -> Array:
    cells = (w.decode("latin-1") if isinstance(w, bytes) else str(w) for w in column.flat)
    return np.reshape([cell.strip().lower() in words for cell in cells], column.shape) > 0


def _differs(these: Array, those: Array) -> Array:
    if these.shape != those.shape or (these.dtype != those.dtype and these.dtype.kind == "V"):
        return np.zeros(len(these), bool)
    try:
        different = these != those
    except TypeError:
        return np.zeros(len(these), bool)
    if these.dtype.kind == "f" and those.dtype.kind == "f":
        different &= ~(np.isnan(these) & np.isnan(those))
    return _any_in_row(different)


def _any_in_row(flags: Array) -> Array:
    return flags if flags.ndim == 1 else np.asarray(flags.any(axis=tuple(range(1, flags.ndim))))


def last_step(columns: Mapping[str, Column], stop: int, roles: Roles) -> Steps:
    """A copy of what `begins_episode` needs of the row before `stop`."""
    return {n: expand(columns[n][stop - 1 : stop]).copy() for n in boundary_columns(roles)}


def begins_episode(
    before: Steps | None, columns: Mapping[str, Column], row: int, roles: Roles
) -> bool:
    """Whether a row begins an episode, given the step before it, which is in another block.

    A flag that first appears in this block was not set before.
    """
    if before is None:
        return True
    step, flags = last_step(columns, row + 1, roles), only_roles(roles, FLAG_ROLES).values()
    before = {name: np.zeros_like(step[name]) for name in flags if name in step} | before
    try:
        pair = concatenate([{name: before[name] for name in step if name in before}, step])
    except InputError:
        return True
    return bool(pair) and bool(episode_starts(pair, roles)[1])
