"""Walk tables: the integer form of a model, which is all that a coder of archives sees of it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trajcode import sparse
from trajcode.coders.walks import START, TOTAL, WalkGraph, check_size, frequencies
from trajcode.columns import Array, Steps
from trajcode.mdp.graph import Graph
from trajcode.mdp.labels import labels_for

MAX_WEIGHT = 1 << 32


@dataclass(frozen=True, eq=False)
class WalkTable:
    """A weighted graph whose edges are labelled with the rows of a log.

    The edges of START come first and have no row. `values` holds the rows of all the others, as
    int64 or float64 by role.
    """

    offsets: Array
    weight: Array
    target: Array
    values: Steps

    @classmethod
    def of(cls, graph: Graph) -> "WalkTable":
        """The table of a source. Text labels are replaced by their indices."""
        offsets, weight, target, row = _edges(graph)
        values = {}
        for role, column in graph.rows.items():
            labels = labels_for(graph.mdp, role)
            plain = column if labels is None or labels.dtype.kind == "U" else labels[column]
            values[role] = widen(plain[row])
        return cls(offsets, weight, target, values)

    @property
    def first_row(self) -> int:
        return int(self.offsets[1])

    @cached_property
    def graph(self) -> WalkGraph:
        action = np.zeros(len(self.target), np.int64)
        if "action" in self.values:
            action[self.first_row :] = self.values["action"].view(np.int64)
        return WalkGraph(self.offsets, frequencies(self.offsets, self.weight), self.target, action)

    def digest(self) -> bytes:
        digest = hashlib.sha256()
        for array in (self.offsets, self.weight, self.target):
            digest.update(np.ascontiguousarray(array, "<i8").data)
        for role, column in self.values.items():
            digest.update(f"{role}:{column.dtype.kind}".encode())
            digest.update(np.ascontiguousarray(column, column.dtype.newbyteorder("<")).data)
        return digest.digest()


def widen(column: Array) -> Array:
    """A column in one of the two types that a table holds."""
    with np.errstate(invalid="ignore"):
        return column.astype(np.float64 if column.dtype.kind == "f" else np.int64)


def _edges(graph: Graph) -> tuple[Array, Array, Array, Array]:
    """Offsets, weights, targets and rows. Each row has its restart, if any, and then its moves.

    A restart that lands where a move does cannot be told from it, and is coded as that move.
    """
    initial = graph.mdp.initial
    moves, outside = graph.merged_moves
    restarts = graph.restart * outside
    ending, starts = np.flatnonzero(restarts), np.flatnonzero(initial)
    row = np.append(ending, graph.move_row)
    order = np.argsort(row, kind="stable")
    row = row[order]
    target = np.append(np.full(len(ending), START), graph.move_target + 1)[order]
    probability = np.append(initial[starts], np.append(restarts[ending], moves)[order])
    node = np.append(np.full(len(starts), START), graph.rows["state"][row] + 1)
    offsets = sparse.offsets(node, len(initial) + 1)
    check_size(offsets)
    weight = np.maximum(np.rint(probability * TOTAL).astype(np.int64), 1)
    return offsets, weight, np.append(starts + 1, target), row
