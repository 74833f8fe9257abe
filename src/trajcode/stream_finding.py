"""Whether a table mixes the steps of several environments or agents, and in which way."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from trajcode.columns import Array, Column, Frames, comparable, expand, row_count, take_rows
from trajcode.episodes import (
    FLAG_ROLES,
    as_flags,
    boundary_columns,
    boundary_roles,
    chain_breaks,
    changes,
    episode_starts,
)
from trajcode.roles import (
    LOG_ROLES,
    STREAM_ROLES,
    NamedRoles,
    Roles,
    bare_name,
    checked_roles,
    only_roles,
    paired_parts,
    role_parts,
    with_parts,
)
from trajcode.streams import (
    Shape,
    Table,
    has_each_step,
    has_last_observation,
    has_streams,
    id_numbers,
    merged,
    row_shape,
    stream_order,
)

_ID_NAMES = {
    thing + ending
    for thing in ("env", "environment", "agent", "worker", "actor", "stream")
    for ending in ("", "id", "ids", "index", "idx", "name", "num", "number")
}
_MOST_RUNS = 1 << 13  # Of rows of one stream, that are looked at.
_FIRST_ROWS = 1 << 12  # Episode ids alone show streams only if these rows do.
_SAMPLE_VALUES = 1 << 20
_SHORTEST_TIME = 8  # Only a chain of states can show that an axis shorter than this is time.
_MOST_USUAL_STREAMS = 64
_WIDEST_LABEL = 8  # More whole numbers than this are measurements, such as pixels.


class StreamFinder:
    """Adds the roles of `streams.py` to those of each piece of one log, in order.

    Once a piece mixes streams, so do all later ones. `warn` is told of what had to be assumed.
    """

    def __init__(self, named: NamedRoles | None, warn: Callable[[str], None] | None = None) -> None:
        self._is_named = any(role in checked_roles(named) for role in STREAM_ROLES)
        self._warn = warn
        self._found: Roles = {}

    def roles(self, columns: Table, roles: Roles) -> Roles:
        if self._is_named or has_streams(roles) or not row_count(columns):
            return roles
        if self._found and all(name in columns for name in self._found.values()):
            return roles | self._found
        roles = self._by_axes(columns, roles) or _by_ids(columns, roles)
        self._found = only_roles(roles, STREAM_ROLES)
        return roles

    def _by_axes(self, columns: Table, roles: Roles) -> Roles | None:
        """Flags and rewards are one value a step, so more axes of theirs count more steps."""
        single = [roles[r] for r in (*FLAG_ROLES, "step_type", "reward") if r in roles]
        axes = row_shape(columns[single[0]]) if single else ()
        if not axes or 0 in axes:
            return None
        name, rows = single[0], row_count(columns)
        others = [columns[n] for n in only_roles(roles, LOG_ROLES).values() if n != name]
        alike = [has_each_step(c, axes) or has_last_observation(c, axes) for c in others]
        # A reward of several objectives has an axis too, so all other columns must bear it out.
        if not any(alike) or (name == roles.get("reward") and not all(alike)):
            return None
        ends = _end_flags(columns, roles, axes)
        if _is_padded(columns, roles, ends):
            return roles
        role, is_sure = _time_axis(columns, roles, ends)
        if self._warn and not is_sure:
            meant, other = "(time, streams)", "stream_row"
            if role == "stream_row":
                meant, other = "(streams, time)", "stream"
            self._warn(
                f"Column {name!r} has the shape {(rows, *axes)}, which is taken for {meant}. If it "
                f"is the other way round, give it the role {other}."
            )
        return roles | {role: name}


def id_columns(names: Iterable[str]) -> list[str]:
    """The columns whose names suggest that they tell streams apart."""
    return [name for name in names if bare_name(name.rpartition("/")[2]) in _ID_NAMES]


def _by_ids(columns: Table, roles: Roles) -> Roles:
    ids = [
        name
        for name in id_columns(columns)
        if name not in roles.values() and _is_id(columns[name]) and changes(columns[name]).any()
    ]
    if not ids:
        return _by_episode_ids(columns, roles)
    ends, firsts, earlier, later = _runs(columns, ids)
    joined = ~_begin_episodes(columns, roles, ends, firsts)
    resumed = ~_begin_episodes(columns, roles, earlier, later)
    # Players who take turns share one chain of states.
    if paired_parts(roles) and chain_breaks(columns, roles, ends, firsts).mean() < 0.25:
        return roles
    # A piece of one step of each stream resumes none of them.
    if resumed.any() or (joined.any() and len(firsts) == row_count(columns) - 1):
        return roles | with_parts({"stream": ids})
    if joined.any() and not {"episode_start", "step_type", "state"} & set(boundary_roles(roles)):
        # One stream follows another, and nothing else parts their episodes.
        parts = {*role_parts(roles, "episode"), *ids}
        return roles | with_parts({"episode": [name for name in columns if name in parts]})
    return roles


def _by_episode_ids(columns: Table, roles: Roles) -> Roles:
    """Episodes that are under way together are streams, even if no column names their owners."""
    ids = role_parts(roles, "episode")
    if not ids or not all(_is_id(columns[name]) for name in ids):
        return roles
    first = {name: columns[name][:_FIRST_ROWS] for name in ids}
    if 2 * np.count_nonzero(changes(first[ids[0]])) < row_count(first) or row_count(first) < 4:
        return roles
    resumed = len(_runs(first, ids)[2])
    return roles | with_parts({"stream": ids}) if 2 * resumed >= row_count(first) else roles


def _is_id(column: Column) -> bool:
    if row_shape(column):
        return False
    values = comparable(column)
    if values.dtype.kind == "f":
        return bool((values[:_FIRST_ROWS] == np.trunc(values[:_FIRST_ROWS])).all())
    return values.dtype.kind in "iuUSTO"


def _runs(columns: Table, ids: list[str]) -> tuple[Array, Array, Array, Array]:
    """Pairs of rows: the last of a run of one stream, and the first of the next run.

    The first two arrays pair runs that are next in the table; the others, next in their stream.
    """
    changed = np.logical_or.reduce([changes(columns[name]) for name in ids])
    ends = np.flatnonzero(changed)[:_MOST_RUNS]
    firsts = np.append(0, ends + 1)
    numbers = id_numbers([comparable(columns[name])[firsts].reshape(-1) for name in ids])
    order = stream_order(numbers)
    same = np.diff(numbers[order]) == 0
    return ends, firsts[1:], ends[order[:-1][same]], firsts[order[1:][same]]


def _begin_episodes(columns: Table, roles: Roles, earlier: Array, later: Array) -> Array:
    """For pairs of rows, whether the later would begin an episode if it followed the earlier."""
    marks = {name: columns[name] for name in boundary_columns(roles)}
    if not marks:
        return np.zeros(len(later), bool)
    return episode_starts(take_rows(marks, np.stack([earlier, later], 1).ravel()), roles)[1::2]


def _end_flags(columns: Table, roles: Roles, axes: Shape) -> Array:
    """Whether each step ends an episode, in the shape that the steps have."""
    ends = np.zeros((row_count(columns), *axes), bool)
    for name in only_roles(roles, ("terminated", "truncated", "episode_end")).values():
        ends |= as_flags(merged(columns[name], axes)).reshape(ends.shape)
    return ends


def _time_axis(columns: Table, roles: Roles, ends: Array) -> tuple[str, bool]:
    """The role that says which axis is time, and whether the values bear that out."""
    axes, (rows, length) = ends.shape[1:], ends.shape[:2]
    if min(rows, length) > 1 and ends[-1].all() != ends[:, -1].all():
        return "stream" if ends[-1].all() else "stream_row", True  # All end with the table.
    by_length = "stream_row" if length > max(rows, _MOST_USUAL_STREAMS * (rows < 3)) else "stream"
    names = only_roles(roles, ("state", "next_state")).values()
    if any(has_last_observation(columns[name], axes) for name in names):
        return "stream_row", True
    if min(rows, length) < 2 or "state" not in roles:
        return by_length, False
    if not all(has_each_step(columns[name], axes) for name in names):
        return "stream", True  # Agents share the state of each time.
    values = sum(comparable(columns[n])[0, 0].size for n in role_parts(roles, "state"))
    side = max(math.isqrt(min(_SAMPLE_VALUES // max(values, 1), 1 << 14)), 2)
    high, wide = (
        min(rows, side * side // min(length, side)),
        min(length, side * side // min(rows, side)),
    )
    corner = {n: merged(expand(columns[n])[:high, :wide], (wide, *axes[1:])) for n in names}
    steps = np.arange(row_count(corner)).reshape(high, wide, -1)
    here = steps[:-1, :-1].ravel()
    down, along = (
        roughness(corner, roles, here, s.ravel()) for s in (steps[1:, :-1], steps[:-1, 1:])
    )
    by_values = "stream" if down < along else "stream_row"
    is_clear = min(down, along) < 0.75 * max(down, along)
    # Streams that were given one seed are more alike than steps that follow one another.
    may_overrule = min(rows, length) >= _SHORTEST_TIME and 0 < 2 * min(down, along) < max(
        down, along
    )
    if is_clear and (by_values == by_length or paired_parts(roles)):
        return by_values, True
    return by_values if may_overrule else by_length, False


def roughness(columns: Table, roles: Roles, earlier: Array, later: Array) -> float:
    """How ill the states of some rows follow from those of others. It serves only to compare."""
    if paired_parts(roles):
        return float(chain_breaks(columns, roles, earlier, later).sum())
    column = columns[roles["state"]]
    values = expand if isinstance(column, Frames) else comparable
    these, those = (values(column[rows]).reshape(len(rows), -1) for rows in (earlier, later))
    if these.dtype.kind == "f" or (these.dtype.kind in "biu" and these.shape[1] > _WIDEST_LABEL):
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(abs(these.astype("f4") - those), posinf=0).mean(dtype="f8"))
    return float(id_numbers([*these.T, *those.T]).max() + 1)


def _is_padded(columns: Table, roles: Roles, ends: Array) -> bool:
    """Whether each row is one episode, filled up with a constant state after its end."""
    if "state" not in roles or ends.ndim > 2 or ends.any(axis=1).mean() < 0.5:
        return False
    if row_shape(columns[roles["state"]])[:1] < ends.shape[1:]:
        return False
    padding = np.logical_or.accumulate(ends, axis=1)[:, :-3]
    # The step after the end may still show the last observation.
    row, time = (places[:_FIRST_ROWS] for places in np.nonzero(padding))
    state = expand(columns[roles["state"]])
    return len(row) > 0 and state[row, time + 2].tobytes() == state[row, time + 3].tobytes()
