"""The size of a Φ-shell: how many trajectories share a log's counts (Whittle's formula).

With real counts they also share its first state; with cyclic ones they start anywhere.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from trajcode import sparse
from trajcode.columns import Array
from trajcode.errors import InputError, whole_number
from trajcode.roles import TRAJECTORY_ROLES
from trajcode.theory.log_types import PAIR, LogType, checked_type

MAX_EXACT_STATES, MAX_EXACT_STEPS = 128, 200_000
MAX_STATES = 2500


class _Formula(NamedTuple):
    """The size is det(laplacian) · multiplier · Π above! / Π below!."""

    laplacian: Array
    multiplier: int
    above: Array
    below: Array


def shell_size(counts: LogType) -> int:
    """The exact number of trajectories that have a log's counts and first state.

    `counts` is a result of `log_type`. `log2_shell_size` serves larger logs.
    """
    n = checked_type(counts).n
    whole_number("the length of a log whose shell is counted exactly", n, 1, MAX_EXACT_STEPS)
    formula = _formula(counts, MAX_EXACT_STATES)
    above, below = (math.prod(map(math.factorial, part.tolist())) for part in formula[2:])
    return _determinant(formula.laplacian) * formula.multiplier * above // below


def log2_shell_size(counts: LogType) -> float:
    """log₂ of the number of trajectories that have a log's counts and first state.

    `counts` is a result of `log_type`.
    """
    formula = _formula(checked_type(counts), MAX_STATES)
    nats = np.linalg.slogdet(formula.laplacian)[1] + math.log(formula.multiplier)
    nats += gammaln(formula.above + 1).sum() - gammaln(formula.below + 1).sum()
    return max(0.0, float(nats) / math.log(2))


def _formula(counts: LogType, most_states: int) -> _Formula:
    if counts.n - counts.moved.sum() != (not counts.cyclic):
        raise InputError("a shell is of one unbroken trajectory, but this log has truncations")
    visited, tail = np.unique(counts.rows["state"], return_inverse=True)
    size = whole_number("the number of states that the log visits", len(visited), 1, most_states)
    real = counts.moved > 0
    head = np.searchsorted(visited, counts.rows["following"][real])
    moves = sparse.matrix(tail[real], head, counts.moved[real], (size, size)).toarray()
    degree = moves.sum(axis=1)
    # The walk's last exits from the other states form a tree that leads to its last state.
    others = np.arange(size) != tail[real.argmin()]
    laplacian = (np.diag(degree) - moves)[others][:, others]

    def totals(roles: tuple[str, ...], count: Array) -> Array:
        return np.bincount(counts.groups(roles)[1], count).astype(np.int64)

    above = [degree - (others | counts.cyclic)]
    below = [totals((*counts.transition_context, "following"), counts.moved)]
    if counts.transition_context == PAIR:  # Each pair's rewards can then come in any order.
        above.append(totals(PAIR, counts.count))
        below.append(totals(TRAJECTORY_ROLES, counts.count))
    multiplier = counts.n if counts.cyclic else 1
    return _Formula(laplacian, multiplier, np.concatenate(above), np.concatenate(below))


def _determinant(laplacian: Array) -> int:
    """Bareiss's elimination in integers. The leading minors count forests, so none is zero."""
    rest, pivot = laplacian.astype(object), 1
    while len(rest):
        crossed = rest[1:, 1:] * rest[0, 0] - np.outer(rest[1:, 0], rest[0, 1:])
        rest, pivot = crossed // pivot, rest[0, 0]
    return pivot
