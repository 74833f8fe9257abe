"""Finding streams whose rows take turns, by a column of ids."""

import functools
from collections.abc import Callable

import numpy as np

from trajcode.columns import Array, Column, ColumnSpec, comparable, row_count, take_rows
from trajcode.episodes import (
    boundary_columns,
    boundary_roles,
    chain_breaks,
    changes,
    episode_starts,
)
from trajcode.roles import Roles, bare_name, paired_parts, role_parts, with_parts
from trajcode.stream_finding.continuity import roughness
from trajcode.streams import Table, id_numbers, row_shape, stream_order

_ID_NAMES = {
    thing + ending
    for thing in ("env", "environment", "agent", "worker", "actor", "stream")
    for ending in ("", "id", "ids", "index", "idx", "name", "num", "number")
}
# These may as well hold an agent's position, or who was in control.
_VAGUE_NAMES = ("agent", "actor")
_MOST_RUNS = 1 << 13  # Of rows of one stream, that are looked at.
_FIRST_ROWS = 1 << 12  # Episode ids alone show streams only if these rows do.
_SAMPLE_BYTES = 1 << 22


def roles_by_ids(columns: Table, roles: Roles, tell: Callable[[str], None]) -> Roles:
    ids = [
        name
        for name, column in columns.items()
        if _leaf(name) in _ID_NAMES and name not in roles.values()
        if _is_id(column) and changes(column).any()
    ]
    if not ids:
        return _by_episode_ids(columns, roles)
    ends, firsts, earlier, later = _runs(columns, ids)
    # Players who take turns share one chain of states.
    if paired_parts(roles) and chain_breaks(columns, roles, ends, firsts).mean() < 0.25:
        return roles
    joined = ~_begin_episodes(columns, roles, ends, firsts)
    resumed = ~_begin_episodes(columns, roles, earlier, later)
    if resumed.any():
        is_vague = all(_leaf(name) in _VAGUE_NAMES for name in ids)
        if not is_vague or _behave_as_streams(columns, roles, earlier[resumed], later[resumed]):
            return roles | with_parts({"stream": ids})
        tell(
            f"Column {ids[0]!r} changes within episodes, but the rows are taken for one stream of "
            "steps. If it tells several agents apart, give it the role stream."
        )
        return roles
    # A piece of one step of each stream resumes none of them.
    if joined.any() and len(firsts) == row_count(columns) - 1:
        return roles | with_parts({"stream": ids})
    if joined.any() and not {"episode_start", "step_type", "state"} & set(boundary_roles(roles)):
        # One stream follows another, and nothing else parts their episodes.
        parts = {*role_parts(roles, "episode"), *ids}
        return roles | with_parts({"episode": [name for name in columns if name in parts]})
    return roles


@functools.lru_cache(maxsize=4096)
def _leaf(name: str) -> str:
    return bare_name(name.rpartition("/")[2])


def _behave_as_streams(columns: Table, roles: Roles, earlier: Array, later: Array) -> bool:
    """Whether rows with equal ids come at regular turns, or have states that follow one another."""
    is_regular = 2 * np.unique(later - earlier, return_counts=True)[1].max() >= len(later)
    if "state" not in roles:
        return bool(is_regular)
    state = columns[roles["state"]]
    most = max(_SAMPLE_BYTES // max(ColumnSpec.of("", state).row_bytes, 1), 16)
    earlier, later = earlier[:most], later[:most]
    moves, row_moves = (changes(state[_in_pairs(earlier, r)])[::2] for r in (later, earlier + 1))
    if 4 * moves.sum() < row_moves.sum():
        return False  # The id only repeats the state.
    in_stream, in_rows = (roughness(columns, roles, earlier, r) for r in (later, earlier + 1))
    return bool(is_regular) or in_stream < 0.75 * in_rows


def _in_pairs(earlier: Array, later: Array) -> Array:
    return np.stack([earlier, later], axis=1).ravel()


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
    return episode_starts(take_rows(marks, _in_pairs(earlier, later)), roles)[1::2]
