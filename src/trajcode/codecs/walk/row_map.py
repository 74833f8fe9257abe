"""Between the role columns of a log and a walk on a table's graph."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trajcode.codecs.walk import row_kernels as kernels
from trajcode.codecs.walk.walk_table import WalkTable
from trajcode.coders.walks import EDGE_MASK, START, Breaks
from trajcode.columns import Array, Steps
from trajcode.errors import LimitError

# No usual value cancels this, as a 1 would cancel a 1 and leave its column out of the hash.
_FIRST_HASH = 0x2545F4914F6CDD1D
_HEAD_ROWS = 1 << 14
_NO_FLAGS = np.zeros(0, bool)
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


class Trace(NamedTuple):
    """Rows as a walk, with all that the walk leaves out."""

    walk: Array
    breaks: Breaks
    wrong_flags: Array  # The steps at which `truncated` differs from whether a cut follows.
    impossible: Array  # The rows that have no edge. The walk skips them.
    broken_links: int  # How often a row's state is not the one that the row before led to.


class HashTable(NamedTuple):
    pairs: Array
    shift: int

    @classmethod
    def sized_for(cls, count: int) -> "HashTable":
        bits = max(count * (8 if count < 1 << 13 else 2), 2).bit_length()
        return cls(np.full(2 << bits, kernels.EMPTY, np.uint64), 64 - bits)

    @classmethod
    def of(cls, keys: Array, values: Array) -> "HashTable":
        table = cls.sized_for(len(keys))
        kernels.insert(*table, keys.astype(np.uint64), values.astype(np.uint64))
        return table


def unsigned(column: Array) -> Array:
    """The bits of a column, in the one form that the kernels read."""
    bits = column.view(_UNSIGNED[column.itemsize])
    bits.flags.writeable = False
    return bits


def row_hashes(bits: Sequence[Array], rows: Array | slice = slice(None)) -> Array:
    """A hash of each of these rows of some `unsigned` columns."""
    hashes = np.full(len(bits[0][rows]), _FIRST_HASH, np.uint64)
    for column in bits:
        kernels.mix(unsigned(column[rows]), hashes)
    return hashes


class _BitField:
    """One column's place in a word: its offset from the lowest value, or its place in a palette."""

    def __init__(self, values: Array, dtype: np.dtype[Any], shift: int) -> None:
        stored = np.dtype(np.uint8) if dtype.kind == "b" else dtype
        with np.errstate(all="ignore"):
            cast = values.astype(stored)
        #: Which edges a column of this type can show. A float may be a rounded copy.
        self.shown = ~np.isnan(cast) if dtype.kind == "f" else cast.astype(values.dtype) == values
        cast[~self.shown] = cast[self.shown][:1] if self.shown.any() else 0
        self.shift = shift
        self.palette: Array | None = None
        span = int(cast.max()) - int(cast.min()) if dtype.kind != "f" else None
        if span is not None and span < 1024:
            self._use_range(cast, span)
            return
        palette = np.unique(unsigned(cast))
        if span is not None and span < 2 * len(palette):
            self._use_range(cast, span)
        else:
            self.palette, self.width = palette, (len(palette) - 1).bit_length()
            self.codes = np.searchsorted(palette, unsigned(cast)).astype(np.uint64)

    def _use_range(self, cast: Array, span: int) -> None:
        lowest = cast.min(keepdims=True)
        self.low, self.width = int(lowest.astype(np.int64)[0]), span.bit_length()
        self.codes = (unsigned(cast) - unsigned(lowest)).astype(np.uint64)

    @cached_property
    def pack(self) -> Callable[[Array, Array], None]:
        if self.palette is None:
            return lambda bits, words: kernels.pack_range(
                bits, self.low, self.width, self.shift, words
            )
        table = HashTable.of(self.palette, np.arange(len(self.palette)))
        return lambda bits, words: kernels.pack_palette(bits, *table, self.shift, words)

    def unpack(self, words: Array, bits: Array) -> None:
        if self.palette is None:
            kernels.unpack_range(words, self.low, self.width, self.shift, bits)
        else:
            kernels.unpack_palette(words, self.palette, self.width, self.shift, bits)


class RowMap:
    """A table's rows, as columns of given types hold them.

    Columns are contiguous, in native byte order and keyed by role. `truncated`, a bool column, is
    no part of the table but may come along.
    """

    def __init__(self, table: WalkTable, dtypes: Mapping[str, np.dtype[Any]]) -> None:
        self._table = table
        self._fields: dict[str, _BitField] = {}
        self._width = 0
        words = np.zeros(len(table.target), np.uint64)
        self._shown = np.arange(len(words)) >= table.first_row
        for role, values in table.values.items():
            field = self._fields[role] = _BitField(values, dtypes[role], self._width)
            words[table.first_row :] |= field.codes << np.uint64(self._width)
            self._shown[table.first_row :] &= field.shown
            self._width += field.width
            del field.codes, field.shown
        # The state comes first, so its field is the lowest.
        self._ahead_width = 0 if "next_state" in self._fields else self._fields["state"].width + 1
        if self._width + self._ahead_width > 62:
            raise LimitError("the model's states, actions and rewards need more than 62 bits a row")
        #: The word of each edge.
        self.words = words.astype(np.uint32 if self._width + self._ahead_width < 32 else np.uint64)

    def trace(self, columns: Steps, time_limit: int) -> Trace:
        """The walk of these rows. `time_limit` is a first guess, and 0 means none."""
        count = len(columns["state"])
        words = np.zeros(count, self.words.dtype)
        for role, field in self._fields.items():
            field.pack(unsigned(columns[role]), words)
        truncated = unsigned(columns.get("truncated", _NO_FLAGS))
        if not time_limit and count > 8 * _HEAD_ROWS:
            # A limit that shows at the head saves following all the rows twice.
            time_limit = self._trace(words[:_HEAD_ROWS], truncated, 0).breaks.time_limit
        return self._trace(words, truncated, time_limit)

    def _trace(self, words: Array, truncated: Array, time_limit: int) -> Trace:
        count = len(words)
        trace, lengths = self._follow(words, truncated, time_limit)
        if len(lengths) > 4:
            # Cuts that come regularly cost nothing once they are called a time limit.
            cut_at = lengths[(trace.breaks.nodes == START) & (lengths > 0) & (lengths < count)]
            usual = int(np.bincount(cut_at, minlength=1).argmax())
            if usual != time_limit:
                other, other_lengths = self._follow(words, truncated, usual)
                return other if len(other_lengths) < len(lengths) else trace
        return trace

    def _follow(self, words: Array, truncated: Array, time_limit: int) -> tuple[Trace, Array]:
        walk, notes = np.empty(len(words), np.uint32), np.empty((5, len(words) + 1), np.int32)
        steps, jumps, wrong_flags, impossible, broken = kernels.trace(
            words, truncated, time_limit, *self._lookup, walk, notes
        )
        jump_steps, cuts, lengths = notes[:3, :jumps].astype(np.int64)
        nodes = (
            self._table.graph.source[walk[jump_steps] & EDGE_MASK] * (1 - cuts) if jumps else cuts
        )
        breaks, flags = Breaks(jump_steps, nodes, time_limit), notes[3, :wrong_flags]
        return Trace(walk[:steps], breaks, flags, notes[4, :impossible], broken), lengths

    def fill(self, words: Array, cuts: Array, columns: Steps) -> None:
        """Write into the columns the rows with these words. The step before a cut is truncated."""
        for role, field in self._fields.items():
            field.unpack(words, columns[role].view(_UNSIGNED[columns[role].itemsize]))
        if "truncated" in columns:
            columns["truncated"].fill(False)
            if len(cuts):
                columns["truncated"][cuts[cuts > 0] - 1] = True

    @cached_property
    def _lookup(self) -> tuple[Array, int, int, int]:
        """The hash table from words to links, the state's field, and where the next state goes."""
        graph, words = self._table.graph, self.words.astype(np.int64)
        mask = (1 << self._fields["state"].width) - 1
        state = np.full(len(graph.offsets) - 1, kernels.RESTARTS + 1)
        state[graph.source[self._shown]] = words[self._shown] & mask
        # States that a narrow float rounds to one value look alike, so one stands for all.
        distinct = np.zeros(len(state), bool)
        distinct[np.unique(state, return_index=True)[1]] = True
        state[~distinct], state[START] = kernels.RESTARTS + 1, kernels.RESTARTS
        startable = graph.entry_edge >= 0
        links = np.arange(len(words)) | startable * kernels.STARTABLE | state[graph.target] << 32
        # Likely edges go first: they get the best slots, and win when two edges look alike.
        edges = np.flatnonzero(self._shown & distinct[graph.source])
        edges = edges[
            np.argsort(np.frexp(graph.frequency[edges])[1].astype(np.int8), kind="stable")[::-1]
        ]
        if not self._ahead_width:
            return *HashTable.of(words[edges], links[edges]), mask, -1
        # A bare word is tried when the following row fits no move, so it prefers a restart.
        edges = edges[np.argsort(graph.target[edges] != START, kind="stable")]
        moves = edges[state[graph.target[edges]] <= mask]
        keys = np.append(words[moves] | state[graph.target[moves]] + 1 << self._width, words[edges])
        return *HashTable.of(keys, links[np.append(moves, edges)]), mask, self._width
