"""A log held as its distinct steps and their order, which takes four bytes a step."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from trajcode import sparse
from trajcode.columns import (
    MAX_BLOCK_STEPS,
    Array,
    Steps,
    as_steps,
    concatenate,
    row_count,
    take_rows,
)
from trajcode.episodes import boundary_roles
from trajcode.mdp.labels import as_text, role_columns
from trajcode.roles import STEP_ROLES, NamedRoles, Roles, find_roles
from trajcode.stream_finding import StreamFinder
from trajcode.streams import has_streams

if TYPE_CHECKING:
    from trajcode.mdp.pair_numbers import Pairs

_VALUE_ROLES = ("state", "action", "reward", "next_state")


@dataclass(frozen=True, eq=False)
class Log:
    """The columns of `labels.role_columns`. Step t is row `kind[t]` of `kinds`."""

    kinds: Steps
    kind: Array
    roles: Roles  # The user's names for the columns.
    #: Whether `truncated` was worked out from episode ids or gaps, and so may mark terminations.
    derived_ends: bool = False
    #: Which kinds come before rows that were left out, so that any state may follow them.
    before_gap: Array | None = None

    @classmethod
    def of(
        cls, pieces: Iterable[Any], named: NamedRoles | None = None, one_state: bool = True
    ) -> "Log":
        """From the consecutive pieces of a log, of which only one is in memory at a time."""
        rows, roles = _DistinctRows(), {}
        for steps, is_last in _overlapping(map(as_steps, pieces), named):
            roles = find_roles(steps, named)
            columns = role_columns(steps, named, one_state)
            rows.add(columns if is_last else take_rows(columns, slice(-1)))
        kinds, kind = rows.finish()
        flagged = "truncated" in roles and {*boundary_roles(roles)} <= {*STEP_ROLES}
        return cls(kinds, kind, roles, derived_ends="truncated" in kinds and not flagged)

    def __len__(self) -> int:
        return len(self.kind)

    def pieces(self) -> Iterator[Steps]:
        for start in range(0, len(self), MAX_BLOCK_STEPS):
            yield take_rows(self.kinds, self.kind[start : start + MAX_BLOCK_STEPS])

    def successions(self, *traits: Array) -> "Pairs":
        """The steps, told apart by their own kind and by these traits of the next step's kind.

        `left` is a step's kind. `right` is a kind with the next step's traits, or after the last
        step the number of kinds.
        """
        first, group = sparse.group_rows(traits)
        alike = first[group].astype(np.int32)
        return _number_pairs(self.kind, np.append(alike[self.kind[1:]], np.int32(len(alike))))

    @property
    def complete(self) -> Array:
        """Which kinds lack no cell. A row that holds only a last observation is not a step."""
        return np.all([is_present(self.kinds[r]) for r in _VALUE_ROLES if r in self.kinds], axis=0)

    def only(self, kept: Array) -> "Log":
        """The steps of the marked kinds. An episode ends before each gap that this leaves."""
        if kept.all():
            return self
        stays = kept[self.kind]
        pairs = _number_pairs(self.kind[stays], np.append(~stays[1:], False)[stays])
        kinds, gap = take_rows(self.kinds, pairs.left), pairs.right > 0
        kinds["truncated"] = gap | kinds.get("truncated", False)
        return Log(kinds, pairs.number, self.roles, derived_ends=True, before_gap=gap)


def is_present(column: Array) -> Array:
    if column.dtype.kind in "biuf":
        return np.isfinite(column)
    return as_text(column) != ""


def cut_short(steps: Steps, following: Array) -> Array:
    """Which steps the log itself shows to be cut off from the state that follows them.

    Those are the truncated ones, and those that neither terminate nor lead to their next state.
    The states are indices.
    """
    cut = steps.get("truncated", np.zeros(len(following), bool))
    if "next_state" not in steps:
        return cut
    return cut | ((steps["next_state"] != following) & ~steps.get("terminated", np.False_))


def _number_pairs(left: Array, right: Array) -> "Pairs":
    from trajcode.mdp.pair_numbers import number_pairs  # It loads numba.

    return number_pairs(left, right)


def _overlapping(pieces: Iterator[Steps], named: NamedRoles | None) -> Iterator[tuple[Steps, bool]]:
    """The pieces, and whether each is the last. The others' last rows also begin the next.

    Whether a row ends an episode may show only in the row after it. Once a piece mixes several
    streams, the rest of the log is joined to it, so that they can be put in order.
    """
    held = next(pieces)
    for piece in pieces:
        if has_streams(StreamFinder(named).roles(held, find_roles(held, named))):
            held = concatenate([_narrowed(steps) for steps in chain([held, piece], pieces)])
            break
        yield held, False
        held = concatenate([take_rows(held, slice(-1, None)), piece])
    yield held, True


def _narrowed(steps: Steps) -> Steps:
    """With whole numbers in the smallest type that holds them."""
    small = [name for name, c in steps.items() if c.dtype.kind in "iu" and c.min(initial=0) >= 0]
    return steps | {n: steps[n].astype(np.min_scalar_type(steps[n].max(initial=0))) for n in small}


class _DistinctRows:
    """Gathers rows piece by piece, keeping each distinct one once."""

    def __init__(self) -> None:
        self._known: list[Steps] = []  # At most one table.
        self._waiting: list[Steps] = []
        self._numbers: list[Array] = []

    def add(self, rows: Steps) -> None:
        self._waiting.append(rows)
        # The known rows are numbered again with the new ones, so those must not be far fewer.
        if sum(map(row_count, self._waiting)) >= sum(map(row_count, self._known)):
            self._merge()

    def finish(self) -> tuple[Steps, Array]:
        """The distinct rows, and the number of each row that was added."""
        if self._waiting:
            self._merge()
        return self._known[0], np.concatenate(self._numbers, dtype=np.int32)

    def _merge(self) -> None:
        distinct, number = _distinct_rows(concatenate(self._known + self._waiting))
        new = number[sum(map(row_count, self._known)) :]
        self._numbers.append(new.astype(np.uint16 if row_count(distinct) < 1 << 16 else np.int32))
        self._known, self._waiting = [distinct], []


def _distinct_rows(rows: Steps) -> tuple[Steps, Array]:
    """They are numbered as they first appear, so further rows change no earlier number."""
    # Text with gaps, and objects, cannot be sorted.
    rows = {name: as_text(c) if c.dtype.kind in "OT" else c for name, c in rows.items()}
    count = row_count(rows)
    number: Array = np.zeros(count, np.int32)
    for column in rows.values():
        whole = column.dtype.kind in "biu"
        if not whole or column.min(initial=0) < 0 or int(column.max(initial=0)) >= 1 << 31:
            column = np.searchsorted(np.unique(column), column)
        number = _number_pairs(number, column).number
    sample = np.empty(number.max(initial=-1) + 1, np.int64)
    sample[number] = np.arange(count)
    return take_rows(rows, sample), number
