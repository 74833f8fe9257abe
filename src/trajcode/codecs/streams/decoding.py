"""Reading the groups within a group of streams, and putting their steps back in rows."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from trajcode.codecs.opened import OpenColumns
from trajcode.codecs.registry import codec_numbered
from trajcode.codecs.seam import Rows, Stored
from trajcode.codecs.streams.payload import NUMBERS, StreamsPayload, split_schema
from trajcode.columns import Array, Categorical, Column, Columns, Steps, expand, take_rows
from trajcode.container.schema import Schema
from trajcode.errors import expect
from trajcode.parallel import map_all
from trajcode.streams import Shape, stream_order
from trajcode.wire import Buffer


def open_group(stored: Stored) -> "OpenStreams":
    return OpenStreams(stored)


class OpenStreams:
    def __init__(self, stored: Stored) -> None:
        payload = StreamsPayload.unpack(stored.payload, stored.schema, stored.rows)
        staying, moved = split_schema(stored.schema, payload.axes, payload.turns)
        names = [column.spec.name for column in (*staying, *moved)]
        expect(len(set(names)) == len(names), "a column has the name of its streams' numbers")
        self._axes, self._turns, self._threads = payload.axes, payload.turns, stored.threads
        self._moved = {column.spec.name for column in moved}
        self._staying = OpenColumns(staying, payload.staying, stored.rows, None, stored.threads)
        threads = stored.threads if len(payload.runs) == 1 else 1
        self._runs = [OpenColumns(moved, g, n, stored.model, threads) for n, g in payload.runs]
        self._edges = np.cumsum([0, *(run.steps for run in payload.runs)])

    @property
    def nbytes(self) -> int:
        return 8 * int(self._edges[-1]) + sum(part.nbytes for part in (self._staying, *self._runs))

    @cached_property
    def _places(self) -> Array:
        """For each row, the places of its steps in the order of the streams."""
        steps = int(self._edges[-1])
        if self._turns:
            order = self._turns.order(steps)
        else:
            numbers = expand(self._staying.read(None, [NUMBERS.name])[NUMBERS.name])
            expect(numbers.min() >= 0, "a stream has a negative number")
            order = stream_order(numbers)
        places = np.empty(steps, np.int64)
        places[order] = np.arange(steps)
        return places.reshape(-1, math.prod(self._axes))

    def read(self, rows: Rows, names: Sequence[str], out: Steps) -> Columns:
        found = self._staying.read(rows, [name for name in names if name not in self._moved], out)
        if not (moved := [name for name in names if name in self._moved]):
            return found
        every_row = isinstance(rows, slice) and rows.stop - rows.start == self._staying.rows
        table = self._turns.table(int(self._edges[-1])) if self._turns else None
        if every_row and table:
            ordered = self._read_all(moved)
            return found | {n: self._turned(ordered[n], table, out.get(n)) for n in moved}
        places = self._places[rows]
        for name, column in self._read_steps(places.reshape(-1), moved).items():
            if not isinstance(column, Categorical):
                column = column.reshape(len(places), *self._axes, *column.shape[1:])
            found[name] = column
        return found

    def _turned(self, column: Column, table: Shape, out: Array | None) -> Column:
        """All rows of streams that take regular turns, which is quicker than picking each step."""
        if isinstance(column, Categorical):
            return column[self._places.reshape(-1)]
        (spans, rounds, streams), shape = table, column.shape[1:]
        if out is None or not out.flags.c_contiguous or out.dtype != column.dtype:
            out = np.empty((self._staying.rows, *self._axes, *shape), column.dtype)
        by_stream = column.reshape(spans, streams, rounds, *shape)
        out.reshape(*table, *shape)[...] = by_stream.swapaxes(1, 2)
        return out

    def _read_all(self, names: list[str]) -> Columns:
        return _joined(map_all(lambda run: run.read(None, names), self._runs, self._threads))

    def _read_steps(self, places: Array, names: list[str]) -> Columns:
        # Decoding everything in order, and then picking, is the quickest way to most of the steps.
        if 2 * len(places) > self._edges[-1]:
            return take_rows(self._read_all(names), places)
        if len(self._runs) == 1:
            return self._runs[0].read(places, names)
        owner = np.searchsorted(self._edges, places, "right") - 1
        runs = [
            self._runs[k].read(places[owner == k] - self._edges[k], names)
            for k in np.unique(owner).tolist() or [0]
        ]
        return take_rows(_joined(runs), np.argsort(np.argsort(owner, kind="stable")))


def _joined(runs: list[Columns]) -> Columns:
    if len(runs) == 1:
        return runs[0]
    parts = {name: [expand(run[name]) for run in runs] for name in runs[0]}
    return {name: np.concatenate(arrays, dtype=arrays[0].dtype) for name, arrays in parts.items()}


def column_bytes(payload: Buffer, schema: Schema) -> dict[str, int]:
    """What the codecs within say of their columns."""
    unpacked = StreamsPayload.unpack(payload, schema, None)
    staying, moved = split_schema(schema, unpacked.axes, unpacked.turns)
    sizes: Counter[str] = Counter()
    for columns, groups in [
        (staying, unpacked.staying),
        *((moved, r.groups) for r in unpacked.runs),
    ]:
        for group in groups:
            if measure := getattr(codec_numbered(group.codec).load(), "column_bytes", None):
                sizes.update(measure(group.payload, tuple([columns[k] for k in group.columns])))
    sizes.pop(NUMBERS.name, None)
    return dict(sizes)
