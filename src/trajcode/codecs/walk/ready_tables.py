"""Walk tables ready for use, and their records in a file."""

import functools
import importlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from trajcode.codecs.walk.row_map import RowMap
from trajcode.codecs.walk.walk_table import MAX_WEIGHT, WalkTable
from trajcode.coders.walks import MAX_EDGES, START, WalkCoder, check_size
from trajcode.columns import Array
from trajcode.container.ids import FINGERPRINT_BYTES
from trajcode.errors import ModelError, expect
from trajcode.mdp.model import MDP
from trajcode.mdp.policies import uniform
from trajcode.mdp.source import Model, Source, mdp_of
from trajcode.memo import remembered
from trajcode.packing.compressors import pack_array, unpack_array
from trajcode.roles import LOG_ROLES
from trajcode.wire import Cursor, sized, varint, varints

_CODERS = {
    "ans": ("rans", "RansCoder"),
    "huffman": ("huffman_walk", "HuffmanWalkCoder"),
    "arithmetic": ("arithmetic_walk", "ArithmeticWalkCoder"),
    "adaptive-policy": ("policy_walk", "AdaptivePolicyCoder"),
}
_ABSENT, _INTEGERS, _FLOATS = 0, 1, 2


class ReadyTable:
    """A table with the coders and row maps that have been built for it."""

    def __init__(self, table: WalkTable) -> None:
        self.table = table
        self._coders: dict[str, WalkCoder] = {}
        self._row_maps: dict[tuple[np.dtype[Any], ...], RowMap] = {}

    def coder(self, codec: str) -> WalkCoder:
        if codec not in self._coders:
            module, name = _CODERS[codec]
            build = getattr(importlib.import_module(f"trajcode.coders.{module}"), name)
            self._coders[codec] = build(self.table.graph)
        return self._coders[codec]

    def row_map(self, columns: Mapping[str, Array]) -> RowMap:
        key = tuple([columns[role].dtype for role in self.table.values])
        if key not in self._row_maps:
            self._row_maps[key] = RowMap(self.table, dict(zip(self.table.values, key, strict=True)))
        return self._row_maps[key]

    @cached_property
    def fingerprint(self) -> bytes:
        return self.table.digest()[:FINGERPRINT_BYTES]

    @cached_property
    def shape_bits(self) -> float:
        """What the record spends on an edge, apart from its weight."""
        return 8 * (len(self.record) - len(pack_array(self.table.weight))) / len(self.table.weight)

    @cached_property
    def record(self) -> bytes:
        """The payload of the table's record."""
        table = self.table
        degree, source = np.diff(table.offsets), table.graph.source
        # Neighbouring states often have neighbouring numbers.
        relative, targets = min(
            ((flag, pack_array(table.target - flag * source)) for flag in (0, 1)),
            key=lambda choice: len(choice[1]),
        )
        parts = [self.fingerprint, varints(len(degree), relative)]
        parts += map(sized, (pack_array(degree), pack_array(table.weight), targets))
        states = np.zeros(len(degree), np.int64)
        states[source[table.first_row :]] = table.values["state"].view(np.int64)
        for role in LOG_ROLES:
            if role not in table.values:
                parts.append(varint(_ABSENT))
                continue
            column = states if role == "state" else table.values[role].view(np.int64)
            if role == "next_state":
                column = column - states[table.target[table.first_row :]]
            kind = _FLOATS if table.values[role].dtype.kind == "f" else _INTEGERS
            parts += varint(kind), sized(pack_array(column))
        return b"".join(parts)


@remembered
def table_of(model: Model, roles: tuple[str, ...]) -> ReadyTable:
    """The table of a model for these columns. That of an MDP has the uniform policy."""
    source = model if isinstance(model, Source) else Source(model, uniform(model))
    return ReadyTable(WalkTable.of(source.graph(roles)))


def detached_table(
    model: Model | None, codec: str, roles: tuple[str, ...], fingerprint: bytes
) -> ReadyTable:
    """The table of a detached block, if this is the model that it was written with."""
    if not isinstance(model, Source | MDP):
        raise ModelError(
            f"the file is detached from its model, {fingerprint.hex()}: give the model that it was "
            "encoded with (--model, or source=)"
        )
    if codec == "adaptive-policy":
        model = mdp_of(model)
    elif isinstance(model, MDP):
        raise ModelError("the file was encoded with a policy, and this model has none")
    ready = table_of(model, roles)
    if ready.fingerprint != fingerprint or tuple(ready.table.values) != roles:
        raise ModelError(
            f"wrong model: the file was encoded with {fingerprint.hex()}, and this is "
            f"{ready.fingerprint.hex()}"
        )
    return ready


@functools.lru_cache(maxsize=4)
def stored_table(payload: bytes) -> ReadyTable:
    """The table in a record, checked so that no kernel can be led astray by it."""
    cursor = Cursor(payload, FINGERPRINT_BYTES)

    def integers(count: int) -> Array:
        return unpack_array(cursor.sized(), np.dtype(np.int64), (count,))

    require = functools.partial(expect, what="its model is not a valid graph")
    nodes, relative = cursor.varint(MAX_EDGES, "the number of states"), cursor.varint(1)
    degree = integers(nodes)
    require(nodes > 1 and degree.min() >= 0 and degree.max() <= MAX_EDGES and degree[START] > 0)
    offsets = np.append(0, np.cumsum(degree))
    check_size(offsets)
    first_row, edges = int(offsets[1]), int(offsets[-1])
    weight, source = integers(edges), np.repeat(np.arange(nodes), degree)
    target = integers(edges) + relative * source
    require(edges > first_row and weight.min() > 0 and weight.max() <= MAX_WEIGHT)
    require(target.min() >= 0 and target.max() < nodes)
    require((np.diff(target[:first_row], prepend=START) > 0).all())
    values = {}
    for role in LOG_ROLES:
        kind = cursor.varint(_FLOATS)
        require(kind or role != "state")
        if kind:
            column = integers(nodes if role == "state" else edges - first_row)
            if role == "state":
                states, column = column, column[source[first_row:]]
            elif role == "next_state":
                column = column + states[target[first_row:]]
            values[role] = column.view(np.float64) if kind == _FLOATS else column
    cursor.finish()
    return ReadyTable(WalkTable(offsets, weight, target, values))
