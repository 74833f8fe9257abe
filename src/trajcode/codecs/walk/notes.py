"""Role columns as the bits of a walk, and notes on all that the walk leaves out."""

import numpy as np

from trajcode.codecs.learned.sections import decode_columns, encode_columns
from trajcode.codecs.walk.ready_tables import ReadyTable
from trajcode.codecs.walk.row_map import Trace
from trajcode.coders.rans import RansCoder
from trajcode.coders.walks import CUT, EDGE_MASK, Breaks, WalkCoder
from trajcode.columns import Array, ColumnSpec, Steps, take_rows
from trajcode.errors import CorruptError
from trajcode.packing.compressors import pack_array, unpack_array
from trajcode.wire import Buffer, Cursor, sized, varint, varints

# Up to this many numbers are shorter as varints than through a compressor.
_SHORT_LIST = 16
_MAX_TIME_LIMIT = 1 << 24
_NONE = np.zeros(0, np.int64)


def trace_rows(ready: ReadyTable, columns: Steps, time_limit: int) -> tuple[Trace, bytes]:
    """The walk of these rows, and its notes."""
    time_limit = time_limit if time_limit <= _MAX_TIME_LIMIT else 0
    trace = ready.row_map(columns).trace(columns, time_limit)
    notes = [
        varint(trace.breaks.time_limit),
        _pack_places(trace.breaks.steps),
        _pack_numbers(trace.breaks.nodes),
        _pack_places(trace.wrong_flags),
        _pack_places(trace.impossible),
    ]
    if len(trace.impossible):
        roles = {role: role for role in columns}
        notes += map(sized, encode_columns(take_rows(columns, trace.impossible), roles, {}))
    return trace, b"".join(notes)


def decode_walk(ready: ReadyTable, codec: str, bits: Buffer, notes: Buffer, columns: Steps) -> None:
    """Fill the columns, which have the roles and types that were coded."""
    rows, cursor = len(columns["state"]), Cursor(notes)
    time_limit = cursor.varint(_MAX_TIME_LIMIT, "the time limit")
    jump_steps = _unpack_places(cursor, rows)
    jump_nodes = _unpack_numbers(cursor, len(jump_steps), len(ready.table.offsets) - 2)
    wrong_flags, impossible = _unpack_places(cursor, rows), _unpack_places(cursor, rows)
    steps = rows - len(impossible)
    for places in (jump_steps, wrong_flags):
        if len(places) and places[-1] >= steps:
            raise CorruptError("the data is damaged: a note lies past the end of its walk")
    row_map, breaks = ready.row_map(columns), Breaks(jump_steps, jump_nodes, time_limit)
    words, cuts = _decode_words(ready.coder(codec), bits, steps, breaks, row_map.words)
    on_walk = (
        {role: np.empty_like(c[:steps]) for role, c in columns.items()}
        if len(impossible)
        else columns
    )
    row_map.fill(words, cuts, on_walk)
    if len(wrong_flags) and "truncated" in columns:
        on_walk["truncated"][wrong_flags] ^= True
    if len(impossible):
        specs = [ColumnSpec.of(role, column) for role, column in columns.items()]
        kept = decode_columns([cursor.sized() for _ in specs], specs, len(impossible), {})
        walked = np.ones(rows, bool)
        walked[impossible] = False
        for role, column in columns.items():
            column[walked], column[impossible] = on_walk[role], kept[role]
    cursor.finish()


def _decode_words(
    coder: WalkCoder, bits: Buffer, steps: int, breaks: Breaks, words: Array
) -> tuple[Array, Array]:
    """The word of each step, and the steps that follow a cut."""
    if isinstance(coder, RansCoder) and steps:
        return coder.decode_labels(bits, steps, breaks, words)
    walk = coder.decode(bits, steps, breaks)
    return words.take(walk & EDGE_MASK), np.flatnonzero(walk & CUT != 0)


def _pack_numbers(numbers: Array) -> bytes:
    if len(numbers) <= _SHORT_LIST:
        return varints(*numbers.tolist()) if len(numbers) else b""
    return sized(pack_array(numbers.astype(np.uint32)))


def _unpack_numbers(cursor: Cursor, count: int, most: int) -> Array:
    if count <= _SHORT_LIST:
        return np.array([cursor.varint(most) for _ in range(count)], np.int64) if count else _NONE
    numbers = unpack_array(cursor.sized(), np.dtype(np.uint32), (count,)).astype(np.int64)
    if numbers.max() > most:
        raise CorruptError("the data is damaged: a note is out of range")
    return numbers


def _pack_places(places: Array) -> bytes:
    """Rising positions, as their number and the gaps between them."""
    if len(places) == 0:
        return varint(0)
    gaps = places.copy()
    gaps[1:] -= places[:-1] + 1
    return varint(len(places)) + _pack_numbers(gaps)


def _unpack_places(cursor: Cursor, rows: int) -> Array:
    count = cursor.varint(rows, "the number of notes")
    if count == 0:
        return _NONE
    places = (_unpack_numbers(cursor, count, rows) + 1).cumsum() - 1
    if places[-1] >= rows:
        raise CorruptError("the data is damaged: a note lies past the end of its block")
    return places
