"""Array idioms for sparse graphs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from trajcode.columns import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def offsets(owner: Array, count: int) -> Array:
    """Where each owner's entries begin in a list sorted by owner, and where the last one's end."""
    return np.concatenate([[0], np.cumsum(np.bincount(owner, minlength=count))])


def expand_ranges(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """For all ranges laid end to end: the range that each entry is in, and the entry itself."""
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(lengths) + lengths)[owner]


def group_rows(columns: Sequence[Array]) -> tuple[Array, Array]:
    """Number the distinct rows in sorted order: each group's first row, and each row's group."""
    key = np.zeros(len(columns[0]), np.int64)
    if len(key) == 0:
        return key, key
    # One sort of a mixed-radix key is several times faster than a lexicographic sort.
    span = 1
    for column in columns:
        if column.dtype.kind not in "bi" or column.min() < 0 or column.max() >= 1 << 31:
            column = np.searchsorted(np.unique(column), column)
        radix = int(column.max()) + 1
        if span * radix >= 1 << 63:
            key = np.unique(key, return_inverse=True)[1]
            span = len(key)
        key = key * radix + column
        span *= radix
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    return first, group


def find(keys: Array, wanted: Array) -> Array:
    """The position of each wanted value among sorted keys, or −1."""
    if len(keys) == 0:
        return np.full(len(wanted), -1)
    position = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[position] == wanted, position, -1)


def matrix(row: Array, column: Array, value: Array, shape: tuple[int, int]) -> "csr_array":
    """A sparse matrix in which repeated entries add up."""
    from scipy.sparse import csr_array

    return csr_array((value, (row, column)), shape=shape)


def reachable(start: Array, tail: Array, head: Array) -> Array:
    """The marked nodes, and all that the arcs from `tail` to `head` lead to from them."""
    from scipy.sparse.csgraph import breadth_first_order

    root, first = len(start), np.flatnonzero(start)
    tails, heads = np.append(tail, np.full(len(first), root)), np.append(head, first)
    arcs = matrix(tails, heads, np.ones(len(tails)), (root + 1, root + 1))
    reached = np.zeros(root + 1, bool)
    reached[breadth_first_order(arcs, root, return_predecessors=False)] = True
    return reached[:root]
