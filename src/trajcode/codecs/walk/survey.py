"""A quick count of a log's distinct rows: a table fitted to them, and whether one would do."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from trajcode import sparse
from trajcode.codecs.walk import row_kernels as kernels
from trajcode.codecs.walk.row_map import HashTable, unsigned
from trajcode.codecs.walk.walk_table import WalkTable, widen
from trajcode.coders.walks import START, check_size
from trajcode.columns import Array, Steps
from trajcode.parallel import map_all

_PIECE = 1 << 16
_SEGMENTS = 8
# What an adaptive coder pays, at the least, to learn one more probability.
_BITS_PER_PARAMETER = 3
# Structure that would save less than this share is left alone, for speed.
_NEGLIGIBLE = 0.02


@dataclass(frozen=True)
class Survey:
    """The kinds of row in a log, told apart by a hash. A collision can cost bytes, never data."""

    rows: Steps  # One of each kind; `following` is the next row's state if none is recorded.
    counts: Array  # [segments, kinds]
    sample: Array  # The kinds of some consecutive rows.
    anchors: Array

    @classmethod
    def of(cls, columns: Steps, most_kinds: int, threads: int) -> "Survey | None":
        """None if some stretch of the log has more kinds of row than allowed."""
        count = len(columns["state"])
        if "next_state" not in columns:
            columns = {**columns, "following": np.roll(columns["state"], -1)}
        bits = [unsigned(column) for column in columns.values()]
        size = max(-(-count // _SEGMENTS), _PIECE)
        stretches = [range(start, min(start + size, count)) for start in range(0, count, size)]
        segments = list(
            filter(None, map_all(partial(_tally, bits, most_kinds), stretches, threads))
        )
        if len(segments) < len(stretches):
            return None
        examples, totals, anchors, samples = zip(*segments, strict=True)
        example = np.concatenate(examples)
        _, first, kind = np.unique(_hashes(bits, example), return_index=True, return_inverse=True)
        counts = np.zeros((len(segments), len(first)), np.int64)
        counts[np.repeat(range(len(segments)), list(map(len, totals))), kind] = np.concatenate(
            totals
        )
        rows = {role: widen(column[example[first]]) for role, column in columns.items()}
        return cls(rows, counts, kind[samples[0]], np.concatenate(anchors))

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
        start_bits = _conditional_bits(np.zeros(len(starts), np.int64), starts)[0]
        return start_bits + _conditional_bits(self._node, self.counts.sum(axis=0))[0]

    @property
    def least_learned_bits(self) -> float:
        """What no coder that learns a steady source is likely to beat."""
        return self.bits + _BITS_PER_PARAMETER * self.kinds

    @cached_property
    def is_steady(self) -> bool:
        """Whether the state tells all there is: no drift, no longer memory and no long repeats."""
        if len(np.unique(self.anchors)) < 0.9 * len(self.anchors):
            return False
        segment, kind = np.nonzero(self.counts)
        pairs, repeats = np.unique(
            self.sample[:-1] * self.kinds + self.sample[1:], return_counts=True
        )
        return not (
            self._helps(segment, kind, self.counts[segment, kind])
            or self._helps(*np.divmod(pairs, self.kinds), repeats)
        )

    def _helps(self, context: Array, kind: Array, counts: Array) -> bool:
        """Whether knowing the context as well as the state would pay for its own learning."""
        plain, plain_cells = _conditional_bits(self._node, np.bincount(kind, counts, self.kinds))
        joint = np.unique(context * (self.kinds + 1) + self._node[kind], return_inverse=True)[1]
        informed, informed_cells = _conditional_bits(joint, counts)
        cost = _BITS_PER_PARAMETER * max(informed_cells - plain_cells, 0)
        return plain - informed - cost > _NEGLIGIBLE * plain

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
        started[node[self.sample[0]]] = max(started[node[self.sample[0]]], 1)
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


def _hashes(bits: list[Array], rows: Array | slice) -> Array:
    hashes = np.ones(len(bits[0][rows]), np.uint64)
    for column in bits:
        kernels.mix(unsigned(column[rows]), hashes)
    return hashes


def _tally(bits: list[Array], most_kinds: int, rows: range) -> tuple[Array, ...] | None:
    """A row of each kind and its count, the anchors, and the kinds of the first rows."""
    most_kinds = min(most_kinds, len(rows))
    table, examples = HashTable.sized_for(most_kinds), np.empty(most_kinds, np.int64)
    counts, kinds = np.zeros(most_kinds, np.int64), np.empty(_PIECE, np.int64)
    found, seen = [], 0
    # Backwards, so that the kinds left at the end are those of a whole piece.
    for start in reversed(rows[::_PIECE]):
        hashes = _hashes(bits, slice(start, min(start + _PIECE, rows.stop)))
        anchors = np.empty(256, np.uint64)
        seen, anchored = kernels.tally(
            hashes, start, *table, seen, examples, counts, kinds, anchors
        )
        if seen < 0:
            return None
        found.append(anchors[:anchored])
    return examples[:seen], counts[:seen], np.concatenate(found), kinds[: len(rows)]


def _conditional_bits(context: Array, counts: Array) -> tuple[float, int]:
    """The bits of symbols with these counts given their contexts, and the counts above 0."""
    context, counts = context[counts > 0], counts[counts > 0]
    totals = np.bincount(context, counts)
    bits = float((counts * np.log2(totals[context] / counts)).sum())
    return bits, len(counts)
