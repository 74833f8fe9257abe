"""Finding streams that lie along an axis of the columns, and which axis is time."""

import math
from collections.abc import Callable

import numpy as np

from trajcode.columns import Array, expand, row_count
from trajcode.episodes import FLAG_ROLES, as_flags
from trajcode.roles import LOG_ROLES, Roles, only_roles, paired_parts, role_parts
from trajcode.stream_finding.continuity import roughness
from trajcode.streams import Shape, Table, has_each_step, has_last_observation, merged, row_shape

_SAMPLE_VALUES = 1 << 20
_SAMPLE_STEPS = 1 << 14
_SHORTEST_TIME = 8  # Only a chain of states can show that an axis shorter than this is time.
_MOST_USUAL_STREAMS = 64
_PADDING_STEPS = 1 << 12  # Those that are looked at.


def roles_by_axes(columns: Table, roles: Roles, tell: Callable[[str], None]) -> Roles | None:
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
    if not is_sure:
        meant, other = "(time, streams)", "stream_row"
        if role == "stream_row":
            meant, other = "(streams, time)", "stream"
        tell(
            f"Column {name!r} has the shape {(rows, *axes)}, which is taken for {meant}. If it "
            f"is the other way round, give it the role {other}."
        )
    return roles | {role: name}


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
    values = sum(math.prod(row_shape(columns[n])[1:]) for n in role_parts(roles, "state"))
    side = max(math.isqrt(min(_SAMPLE_VALUES // max(values, 1), _SAMPLE_STEPS)), 2)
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


def _is_padded(columns: Table, roles: Roles, ends: Array) -> bool:
    """Whether each row is one episode, filled up with a constant state after its end."""
    if "state" not in roles or ends.ndim > 2 or ends.any(axis=1).mean() < 0.5:
        return False
    if row_shape(columns[roles["state"]])[:1] < ends.shape[1:]:
        return False
    padding = np.logical_or.accumulate(ends, axis=1)[:, :-3]
    # The step after the end may still show the last observation.
    row, time = (places[:_PADDING_STEPS] for places in np.nonzero(padding))
    state = expand(columns[roles["state"]])
    return len(row) > 0 and state[row, time + 2].tobytes() == state[row, time + 3].tobytes()
