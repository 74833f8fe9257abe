"""Tables that mix the steps of several streams, one for each environment or agent.

The roles say how they are mixed:

- `stream` on columns of one value a row: these ids name the stream of each row.
- `stream` on a column of shape (time, streams): a row has a step of every stream.
- `stream_row` on a column of shape (streams, time): a row has a whole stream.

Further axes of that column count streams too, such as the agents of each environment. Steps are
numbered as its values are.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from trajcode import sparse
from trajcode.columns import (
    Array,
    Categorical,
    Column,
    Columns,
    ColumnSpec,
    Frames,
    comparable,
    expand,
    row_count,
    take_rows,
)
from trajcode.episodes import boundary_columns, episode_starts
from trajcode.roles import STREAM_ROLES, Roles, role_of_key, role_parts

Shape = tuple[int, ...]
Table = Mapping[str, Column]


def has_streams(roles: Roles) -> bool:
    return any(role in roles for role in STREAM_ROLES)


def without_streams(roles: Roles) -> Roles:
    return {key: name for key, name in roles.items() if role_of_key(key) not in STREAM_ROLES}


def stream_columns(roles: Roles) -> list[str]:
    """The columns that tell how the streams are mixed."""
    return role_parts(roles, "stream_row") or role_parts(roles, "stream")


def row_shape(column: Column) -> Shape:
    """The shape of a row's values, without the axes of length 1 at its end."""
    shape = ColumnSpec.of("", column).shape
    while shape[-1:] == (1,):
        shape = shape[:-1]
    return shape


def steps_in_row(columns: Table, roles: Roles) -> Shape:
    """The axes along which a row holds several steps. Where a row is one step, there are none."""
    return row_shape(columns[stream_columns(roles)[0]])


def has_each_step(column: Column, axes: Shape) -> bool:
    """Whether a column has values for each of the steps in a row, and not one for them all."""
    return row_shape(column)[: len(axes)] == axes


def has_last_observation(column: Column, axes: Shape) -> bool:
    """Whether a column has one more value along the first of the axes, as observations may."""
    return bool(axes) and has_each_step(column, (axes[0] + 1, *axes[1:]))


def merged(column: Column, axes: Shape) -> Column:
    """A column with one row a step. A value for a whole row is repeated for each of its steps."""
    if not axes:
        return column
    if isinstance(column, Frames) and has_each_step(column, axes):
        return column.merged(len(axes))
    if isinstance(column, Categorical) or not has_each_step(column, axes):
        return column[np.repeat(np.arange(len(column)), math.prod(axes))]
    return column.reshape(len(column) * math.prod(axes), *column.shape[1 + len(axes) :])


def step_rows(columns: Table, roles: Roles, names: Iterable[str]) -> Columns:
    """Some columns with one row a step."""
    axes = steps_in_row(columns, roles)
    found = {name: columns[name] for name in names}
    for name, column in found.items():
        if "stream_row" in roles and has_last_observation(column, axes):
            found[name] = expand(column)[:, :-1]
    return {name: merged(column, axes) for name, column in found.items()}


def stream_numbers(columns: Table, roles: Roles) -> Array:
    """For each step, a number that only the steps of its stream share."""
    axes, rows = steps_in_row(columns, roles), row_count(columns)
    if not axes:
        ids = [comparable(columns[name]).reshape(rows, -1) for name in stream_columns(roles)]
        return id_numbers([column for table in ids for column in table.T])
    if "stream_row" not in roles:
        return np.tile(np.arange(math.prod(axes)), rows)
    numbers = np.arange(rows * math.prod(axes[1:])).reshape(rows, 1, *axes[1:])
    return np.broadcast_to(numbers, (rows, *axes)).reshape(-1)


def id_numbers(ids: list[Array]) -> Array:
    """Numbers from 0 that are equal where all these ids are."""
    sortable = [c if c.dtype.kind in "biufUS" else np.array(list(map(repr, c))) for c in ids]
    return sparse.group_rows(sortable)[1]


def stream_order(numbers: Array) -> Array:
    """The steps of one stream after another."""
    # NumPy sorts narrow integers in linear time.
    narrow = numbers.astype(np.min_scalar_type(int(numbers.max(initial=0))))
    return np.argsort(narrow, kind="stable")


def stream_episodes(columns: Table, roles: Roles) -> tuple[Array, Array]:
    """The steps of one stream after another, and for each of them whether it begins an episode."""
    if not row_count(columns):
        return np.zeros(0, np.int64), np.zeros(0, bool)
    numbers = stream_numbers(columns, roles)
    order = stream_order(numbers)
    starts = np.diff(numbers[order], prepend=-1) != 0
    if marks := step_rows(columns, roles, boundary_columns(roles)):
        starts |= episode_starts(take_rows(marks, order), roles)
    return order, starts
