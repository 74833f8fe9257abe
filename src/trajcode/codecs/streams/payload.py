"""The bytes of a group of streams, as docs/format-streams.md specifies them."""

import math
from typing import NamedTuple

import numpy as np

from trajcode.columns import HIDDEN, MAX_BLOCK_STEPS, Array, ColumnSpec
from trajcode.container.groups import Group, pack_groups, unpack_groups
from trajcode.container.schema import Schema, SchemaColumn
from trajcode.errors import expect
from trajcode.streams import Shape
from trajcode.wire import Buffer, Cursor, sized, varint, varints

CODEC_ID = 8
#: The most steps of one group, whose order a decoder holds in memory.
MAX_STEPS = 1 << 26
_MAX_AXES = 31
#: The column that gives each step's stream, where the streams do not take regular turns.
NUMBERS = ColumnSpec(f"{HIDDEN}{HIDDEN}streams", np.dtype("<i4"))


class Turns(NamedTuple):
    """In each `span` of steps, `period` new streams take turns."""

    period: int
    span: int

    def order(self, steps: int) -> Array:
        """The steps of one stream after another."""
        if table := self.table(steps):
            return np.arange(steps).reshape(table).swapaxes(1, 2).ravel()
        whole, rest = divmod(steps, self.span)
        spans = np.arange(whole)[:, None] * self.span + self._within(self.span if whole else 0)
        return np.concatenate([spans.ravel(), whole * self.span + self._within(rest)])

    def table(self, steps: int) -> Shape | None:
        """The numbers of spans, of rounds in each and of streams, if the steps fill them all."""
        if steps % self.span or self.span % self.period:
            return None
        return steps // self.span, self.span // self.period, self.period

    def _within(self, steps: int) -> Array:
        rounds = -(-steps // self.period)
        order = (np.arange(self.period)[:, None] + np.arange(rounds) * self.period).ravel()
        return order if len(order) == steps else order[order < steps]


class StepRun(NamedTuple):
    """Consecutive steps in the order of the streams."""

    steps: int
    groups: list[Group]


class StreamsPayload(NamedTuple):
    axes: Shape  # Along which a row holds several steps.
    turns: Turns | None  # None if `NUMBERS` is among the columns that stay.
    staying: list[Group]  # The columns that keep their rows.
    runs: list[StepRun]  # The others.

    def pack(self) -> bytes:
        head = varints(len(self.axes), *self.axes, *(self.turns or (0,)))
        runs = [varint(run.steps) + sized(pack_groups(run.groups)) for run in self.runs]
        return b"".join([head, sized(pack_groups(self.staying)), *runs])

    @classmethod
    def unpack(cls, data: Buffer, schema: Schema, rows: int | None) -> "StreamsPayload":
        """Without `rows`, only the sizes of the groups can be trusted."""
        cursor = Cursor(data)
        count = cursor.varint(_MAX_AXES, "a number of axes")
        axes = tuple([cursor.varint(MAX_STEPS, "an axis") for _ in range(count)])
        steps = MAX_STEPS if rows is None else rows * math.prod(axes)
        expect(0 < steps <= MAX_STEPS, "its streams have no steps, or too many")
        period = cursor.varint(steps, "a number of streams")
        turns = Turns(period, cursor.varint(steps, "a span of steps")) if period else None
        expect(turns.period <= turns.span if turns else not axes, "its streams are out of order")
        staying, moved = split_schema(schema, axes, turns)
        expect(moved, "its streams have no columns")
        payload = cls(axes, turns, _unpack_inner(cursor, staying), [])
        while cursor.remaining:
            length = cursor.varint(MAX_BLOCK_STEPS, "a run of steps")
            expect(length, "a run has no steps")
            payload.runs.append(StepRun(length, _unpack_inner(cursor, moved)))
        expect(
            rows is None or sum(run.steps for run in payload.runs) == steps,
            "its runs do not have the steps of its streams",
        )
        # Runs number the values of a categorical column each in its own way.
        expect(
            len(payload.runs) == 1 or not any(column.spec.categorical for column in moved),
            "a categorical column is cut into runs",
        )
        return payload


def split_schema(schema: Schema, axes: Shape, turns: Turns | None) -> tuple[Schema, Schema]:
    """The columns that keep their rows, with no roles; and the others, with one row a step."""
    staying, moved = [] if turns else [SchemaColumn(NUMBERS)], []
    for spec, role, _ in schema:
        if spec.shape[: len(axes)] == axes:
            moved.append(SchemaColumn(spec._replace(shape=spec.shape[len(axes) :]), role))
        else:
            staying.append(SchemaColumn(spec))
    return tuple(staying), tuple(moved)


def _unpack_inner(cursor: Cursor, schema: Schema) -> list[Group]:
    groups = unpack_groups(Cursor(cursor.sized()), len(schema))
    expect(all(group.codec != CODEC_ID for group in groups), "it has streams within streams")
    return groups
