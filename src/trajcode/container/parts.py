"""The records of members: what a file holds that is not one row a step."""

from collections.abc import Iterable
from typing import NamedTuple

from trajcode.wire import Buffer, Cursor, text, varints

#: The kinds of member. A scalar is an array of no dimensions.
BYTES, FORMAT_1_ARRAY, FORMAT_1_SCALAR, ARRAY, SCALAR = 0, 1, 2, 3, 4


class Part(NamedTuple):
    """One record of a member. A large member is cut along its first axis."""

    name: str
    number: int
    total: int
    kind: int
    content: Buffer

    def pack(self) -> bytes:
        return text(self.name) + varints(self.number, self.total, self.kind) + self.content

    @classmethod
    def unpack(cls, payload: Buffer) -> "Part":
        cursor = Cursor(payload)
        return cls(
            cursor.text(), cursor.varint(), cursor.varint(), cursor.varint(SCALAR), cursor.rest()
        )


def group_parts(parts: Iterable[Part]) -> tuple[list[list[Part]], list[str]]:
    """The parts of each whole member, and the names of the members that lack some."""
    groups: dict[str, list[Part]] = {}
    for part in parts:
        groups.setdefault(part.name, []).append(part)
    broken = [
        name
        for name, group in groups.items()
        if any(
            (p.number, p.total, p.kind) != (k, len(group), group[0].kind)
            for k, p in enumerate(group)
        )
    ]
    return [group for name, group in groups.items() if name not in broken], broken
