"""A quick count of a log's distinct rows, and the table that fits them."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from trajcode import sparse
from trajcode.codecs.walk import row_kernels as kernels
from trajcode.codecs.walk.row_map import HashTable, row_hashes, unsigned
from trajcode.codecs.walk.walk_table import WalkTable, widen
from trajcode.coders.walks import START, check_size
from trajcode.columns import Array, Steps
from trajcode.parallel import map_all

_CACHED_ROWS = 1 << 15
_SEGMENTS, _LEAST_SEGMENT = 8, 1 << 16
# What an adaptive coder pays, at the least, to learn one more probability.
_BITS_PER_PARAMETER = 3
# Drift that would save less than this share is left alone, for speed.
_NEGLIGIBLE = 0.02


@dataclass(frozen=True)
class Survey:
    """The kinds of row in a log, told apart by a hash. A collision can cost bytes, never data."""

    rows: Steps  # One of each kind; `following` is the next row's state if none is recorded.
    counts: Array  # [segments, kinds]
    first_kind: int  # That of the first row.

    @classmethod
    def of(cls, columns: Steps, most_kinds: int, threads: int) -> "Survey | None":
        """None if some stretch of the log has more kinds of row than allowed."""
        count = len(columns["state"])
        if "next_state" not in columns:
            columns = {**columns, "following": np.roll(columns["state"], -1)}
        bits = [unsigned(column) for column in columns.values()]
        size = max(-(-count // _SEGMENTS), _LEAST_SEGMENT)
        stretches = [range(start, min(start + size, count)) for start in range(0, count, size)]
        segments = list(
            filter(None, map_all(partial(_tally, bits, most_kinds), stretches, threads))
        )
        if len(segments) < len(stretches):
            return None
        examples, totals = zip(*segments, strict=True)
        example = np.concatenate(examples)
        _, first, kind = np.unique(
            row_hashes(bits, example), return_index=True, return_inverse=True
        )
        counts = np.zeros((len(segments), len(first)), np.int64)
        counts[np.repeat(range(len(segments)), list(map(len, totals))), kind] = np.concatenate(
            totals
        )
        rows = {role: widen(column[example[first]]) for role, column in columns.items()}
        return cls(rows, counts, int(kind[0]))

    @property
    def kinds(self) -> int:
        return self.counts.shape[1]

    @cached_property
    def _node(self) -> Array:
        return np.unique(self.rows["state"].view(np.int64), return_inverse=True)[1] + 1

    @cached_property
    def bits(self) -> float:
        """The log's length under its own frequencies."""
        starts = self.table.weight[: self.table.first_row]
        start_bits = conditional_bits(np.zeros(len(starts), np.int64), starts)
        return start_bits + conditional_bits(self._node, self.counts.sum(axis=0))

    @property
    def drifts(self) -> bool:
        """Whether a table for each segment would pay for its own learning."""
        segment, kind = np.nonzero(self.counts)
        steady = conditional_bits(self._node, self.counts.sum(axis=0))
        apart = conditional_bits(
            segment * (self.kinds + 1) + self._node[kind], self.counts[segment, kind]
        )
        return (
            steady - apart - _BITS_PER_PARAMETER * (len(kind) - self.kinds) > _NEGLIGIBLE * steady
        )

    @cached_property
    def table(self) -> WalkTable:
        """The table whose weights are the counts."""
        rows, counts, node = dict(self.rows), self.counts.sum(axis=0), self._node
        states = np.unique(rows["state"].view(np.int64))  # By their bits, to keep −0.0 from 0.0.
        truncated = rows.pop("truncated", 0) != 0
        following = rows.pop("following") if "following" in rows else rows["next_state"]
        with np.errstate(invalid="ignore"):
            target = sparse.find(states, following.astype(rows["state"].dtype).view(np.int64)) + 1
        target[rows.get("terminated", 0) != 0] = START
        # Whatever leaves a node more often than it arrives there has started there.
        arrivals = np.bincount(target, counts * np.logical_not(truncated), len(states) + 1)
        started = (np.bincount(node, counts) - arrivals).astype(np.int64)
        started[node[self.first_kind]] = max(started[node[self.first_kind]], 1)
        starts = np.flatnonzero(started[1:] > 0) + 1
        labels = [column.view(np.int64) for column in rows.values()]
        first, edge = sparse.group_rows([node, *labels, target])
        offsets = sparse.offsets(
            np.append(np.full(len(starts), START), node[first]), len(states) + 1
        )
        check_size(offsets)
        return WalkTable(
            offsets,
            np.append(started[starts], np.bincount(edge, counts).astype(np.int64)),
            np.append(starts, target[first]),
            {role: column[first] for role, column in rows.items()},
        )


def _tally(bits: list[Array], most_kinds: int, rows: range) -> tuple[Array, Array] | None:
    """The first row of each kind, and its count."""
    most_kinds = min(most_kinds, len(rows))
    table, examples = HashTable.sized_for(most_kinds), np.empty(most_kinds, np.int64)
    counts, seen = np.zeros(most_kinds, np.int64), 0
    for start in rows[::_CACHED_ROWS]:
        hashes = row_hashes(bits, slice(start, min(start + _CACHED_ROWS, rows.stop)))
        seen = kernels.tally(hashes, start, *table, seen, examples, counts)
        if seen < 0:
            return None
    return examples[:seen], counts[:seen]


def conditional_bits(context: Array, counts: Array) -> float:
    """The bits of symbols with these counts, under their own frequencies in their contexts."""
    context, counts = context[counts > 0], counts[counts > 0]
    return float((counts * np.log2(np.bincount(context, counts)[context] / counts)).sum())
