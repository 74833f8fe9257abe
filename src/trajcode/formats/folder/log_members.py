"""The members of a table's logs. Small ones of one name are gathered from all the logs."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np

from trajcode.columns import Array
from trajcode.container.schema import pack_schema, schema_of, unpack_schema
from trajcode.formats.contents import Member, Members
from trajcode.formats.pools import Dispenser, Gatherer, memory_of

#: Ends the name of a member that gathers those of all the logs.
POOLED = " (all files)"
_LARGEST_POOLED = 1 << 20


def _own_suffix(log: int) -> str:
    return f" (file {log})"


def store(
    member: Member, log: int, pools: Gatherer | None, described: list[Any]
) -> Iterator[Member]:
    """Store a log's member alone, or add it to the pools and describe it in the list."""
    name, value = member.name, member.value
    if pools is None or memory_of(value) > _LARGEST_POOLED:
        yield Member(name + _own_suffix(log), value)
        return
    if isinstance(value, bytes):
        described.append([name, None, len(value)])
    else:
        schema = pack_schema(schema_of({"": np.empty(0, value.dtype)}, {}))
        described.append([name, schema.hex(), value.shape])
    yield from pools.add(name + POOLED, value)


class OwnMembers(Mapping[str, Array | bytes]):
    """The members of one log that are stored alone, by the names that its format gave them."""

    def __init__(self, members: Members, log: int) -> None:
        self._members, self._suffix = members, _own_suffix(log)

    def __getitem__(self, name: str) -> Array | bytes:
        return self._members[name + self._suffix]

    def __contains__(self, name: object) -> bool:
        # Asked for a name that it lacks, the store would check all its members, videos too.
        return name in set(self)

    def __iter__(self) -> Iterator[str]:
        suffix = self._suffix
        return (name.removesuffix(suffix) for name in self._members if name.endswith(suffix))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def all_members(members: Members, log: int, pools: Dispenser, described: list[Any]) -> Members:
    """What `store` was given for a log. The logs must be asked for in order."""
    pooled: dict[str, Array | bytes] = {}
    for name, schema, size in described:
        if schema is None:
            pooled[name] = b"".join(pools.data(name + POOLED, size))
            continue
        dtype, shape = unpack_schema(bytes.fromhex(schema))[0].spec.dtype, tuple(size)
        rows = list(pools.rows(name + POOLED, dtype, shape)) or [np.empty(0, dtype)]
        pooled[name] = np.concatenate(rows, dtype=dtype).reshape(shape)
    return ChainMap(pooled, cast(Any, OwnMembers(members, log)))
