"""The list of column groups that a block is made of. Their payloads mean nothing here."""

from collections.abc import Sequence
from typing import NamedTuple

from trajcode.errors import expect
from trajcode.wire import Buffer, Cursor, sized, varint, varints

_LAST, _READS = 1, 2


class Group(NamedTuple):
    """Columns that one codec codes together. Columns are named by their places in the schema."""

    codec: int
    columns: tuple[int, ...]
    reads: tuple[int, ...]  # Columns of earlier groups, which the decoder must have first.
    payload: Buffer


def pack_groups(groups: Sequence[Group]) -> bytes:
    """The last group has the columns and the bytes that are left, so it names neither."""
    parts: list[Buffer] = []
    for group in groups:
        last = group is groups[-1]
        parts.append(varint(group.codec << 2 | _READS * bool(group.reads) | _LAST * last))
        if group.reads:
            parts.append(_pack_places(group.reads))
        parts += [group.payload] if last else [_pack_places(group.columns), sized(group.payload)]
    return b"".join(parts)


def unpack_groups(cursor: Cursor, columns: int) -> list[Group]:
    """Every column is in one group, and a group reads only columns of the groups before it."""
    groups: list[Group] = []
    done: set[int] = set()
    while len(done) < columns:
        head = cursor.varint()
        reads = _unpack_places(cursor, columns) if head & _READS else ()
        if head & _LAST:
            own, payload = tuple([k for k in range(columns) if k not in done]), cursor.rest()
        else:
            own, payload = _unpack_places(cursor, columns), cursor.sized()
        expect(own and done.isdisjoint(own) and done.issuperset(reads), "its groups do not fit")
        groups.append(Group(head >> 2, own, reads, payload))
        done.update(own)
    cursor.finish()
    return groups


def _pack_places(places: Sequence[int]) -> bytes:
    """Rising places as runs: their number, then the gap before each and its length."""
    runs: list[int] = []
    end = 0
    for place in places:
        if place > end or not runs:
            runs += place - end, 0
        runs[-1] += 1
        end = place + 1
    return varints(len(runs) // 2, *runs)


def _unpack_places(cursor: Cursor, columns: int) -> tuple[int, ...]:
    places: list[int] = []
    end = 0
    for _ in range(cursor.varint(columns, "a number of runs")):
        start = end + cursor.varint(columns - end, "a column's place")
        end = start + cursor.varint(columns - start, "a run of columns")
        places += range(start, end)
    return tuple(places)
