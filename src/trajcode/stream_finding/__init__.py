"""Whether a table mixes the steps of several environments or agents, and in which way."""

from collections.abc import Callable

from trajcode.columns import row_count
from trajcode.errors import InputError
from trajcode.roles import STREAM_ROLES, NamedRoles, Roles, checked_roles, only_roles
from trajcode.stream_finding.by_axes import roles_by_axes
from trajcode.stream_finding.by_ids import roles_by_ids
from trajcode.streams import Table, has_streams, row_shape, stream_columns


class StreamFinder:
    """Adds the roles of `streams.py` to those of each piece of one log, in order.

    Once a piece mixes streams, so do all later ones. `warn` is told of what had to be assumed.
    """

    def __init__(self, named: NamedRoles | None, warn: Callable[[str], None] | None = None) -> None:
        self._is_named = any(role in checked_roles(named) for role in STREAM_ROLES)
        self._warn = warn
        self._found: Roles = {}

    def roles(self, columns: Table, roles: Roles) -> Roles:
        if has_streams(roles):
            _check_given(columns, roles)
        if self._is_named or has_streams(roles) or not row_count(columns):
            return roles
        if self._found and all(name in columns for name in self._found.values()):
            return roles | self._found
        found = roles_by_axes(columns, roles, self._tell) or roles_by_ids(
            columns, roles, self._tell
        )
        self._found = only_roles(found, STREAM_ROLES)
        return found

    def _tell(self, message: str) -> None:
        if self._warn:
            self._warn(message)
        self._warn = None  # Later pieces would only repeat it.


def _check_given(columns: Table, roles: Roles) -> None:
    if all(role in roles for role in STREAM_ROLES):
        raise InputError("only one of the roles stream and stream_row can be given")
    names = stream_columns(roles)
    for name in names:
        shape = row_shape(columns[name])
        if 0 in shape or (shape and len(names) > 1) or (not shape and "stream_row" in roles):
            role = "stream_row" if "stream_row" in roles else "stream"
            raise InputError(f"rows of the shape {shape} do not suit {name!r} for the role {role}")
