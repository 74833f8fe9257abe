"""A piece as a walk on one table: what it would cost, and its payloads."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from trajcode.codecs.seam import Offer, OfferedModel, Request
from trajcode.codecs.walk import row_kernels as kernels
from trajcode.codecs.walk.notes import trace_rows
from trajcode.codecs.walk.numbering import Numbered
from trajcode.codecs.walk.payload import join_group
from trajcode.codecs.walk.ready_tables import ReadyTable
from trajcode.codecs.walk.row_map import Trace
from trajcode.coders.walks import PRECISION
from trajcode.columns import MAX_BLOCK_STEPS, Array
from trajcode.container.block import Mismatches, ModelReference
from trajcode.parallel import map_all

# A piece with fewer whole blocks than this gets walks of half a block, so that threads have work.
_LEAST_WALKS = 4


class _Traced(NamedTuple):
    numbered: Numbered
    trace: Trace
    notes: bytes


def carried_roles(request: Request, numbered: Numbered) -> dict[str, str]:
    """The role of each column that a walk takes, in the piece's order."""
    roles = {request.roles[r]: r for r in numbered.columns if r != "state" or numbered.has_state}
    return {name: roles[name] for name in request.free if name in roles}


class TableWalk:
    """Rows are traced once, whether to price the walk or to code it."""

    def __init__(
        self,
        request: Request,
        numbered: Numbered,
        ready: ReadyTable,
        coder: str,
        origin: str,
        time_limit: int = 0,
    ) -> None:
        self.numbered, self.ready, self.coder = numbered, ready, coder
        self._origin, self._time_limit = origin, time_limit
        self._roles, self._threads = carried_roles(request, numbered), request.settings.threads
        least = min(-(-2 * request.rows // MAX_BLOCK_STEPS), _LEAST_WALKS)
        self._least = 1 if coder == "adaptive-policy" else least
        self._blocks = request.blocks(self._least)
        self._traced: dict[tuple[int, int], _Traced] = {}
        self._payloads: dict[tuple[int, int], bytes] = {}
        self._all_traced = map_all(self._trace, self._blocks, self._threads)

    def offer(self) -> Offer:
        reference = ModelReference(self._origin, self.ready.fingerprint)
        return Offer(
            self.coder,
            tuple(self._roles),
            lambda rows, _: self._encode(rows),
            model=OfferedModel(reference, lambda: self.ready.record),
            least_blocks=self._least,
        )

    def mismatches(self) -> Mismatches:
        traces = [traced.trace for traced in self._all_traced]
        return Mismatches(
            sum([len(trace.impossible) for trace in traces]),
            sum([trace.broken_links for trace in traces]),
        )

    @cached_property
    def edge_counts(self) -> Array:
        """How often each edge is taken, START's included."""
        entry_edge = self.ready.table.graph.entry_edge
        pairs = np.zeros(2 * len(entry_edge), np.int32)
        for traced in self._all_traced:
            kernels.count_edges(traced.trace.walk, pairs)
        counts, fresh = pairs[::2] + pairs[1::2], np.flatnonzero(pairs[1::2])
        np.add.at(counts, entry_edge[fresh], pairs[1::2][fresh])
        return counts

    @property
    def note_bits(self) -> int:
        return 8 * sum(len(traced.notes) for traced in self._all_traced)

    @cached_property
    def bits(self) -> float:
        """Without the table's record. What learning a policy costs is only known by doing it."""
        if self.coder == "adaptive-policy":
            return 8 * sum(map(len, map_all(self._encode, self._blocks, self._threads)))
        taken = np.flatnonzero(self.edge_counts)
        lengths = PRECISION - np.log2(self.ready.table.graph.frequency[taken])
        return float((self.edge_counts[taken] * lengths).sum()) + self.note_bits

    def _trace(self, rows: slice) -> _Traced:
        if (rows.start, rows.stop) not in self._traced:
            some = self.numbered.take(rows)
            traced = _Traced(some, *trace_rows(self.ready, some.columns, self._time_limit))
            self._traced[rows.start, rows.stop] = traced
        return self._traced[rows.start, rows.stop]

    def _encode(self, rows: slice) -> bytes:
        if (rows.start, rows.stop) not in self._payloads:
            some, trace, notes = self._trace(rows)
            bits = self.ready.coder(self.coder).encode(trace.walk, trace.breaks)
            payload = join_group(notes, some, list(self._roles.values()), bits)
            self._payloads[rows.start, rows.stop] = payload
        return self._payloads[rows.start, rows.stop]
