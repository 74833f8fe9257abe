"""Members that gather many small values of one name, or cut one large value into parts."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from trajcode.columns import BLOCK_BYTES, Array
from trajcode.errors import expect
from trajcode.formats.contents import Member, Members

_OBJECT_BYTES = 128  # What Python spends on holding a small value.

#: A pool's name, and its number among the pools of that name.
_Key = tuple[str, int]


def part_name(name: str, variant: int, part: int) -> str:
    return f"{name}\0{variant}.{part}" if variant or part else name


def memory_of(value: Array | bytes) -> int:
    if isinstance(value, bytes):
        return len(value)
    return value.nbytes + (sum(map(len, value.flat)) if value.dtype == object else 0)


class _Pools:
    """Values of one name share a pool if they have the same dtype and the same shape of a row."""

    def __init__(self) -> None:
        self._variants: dict[str, dict[Hashable, int]] = defaultdict(dict)
        self._parts: Counter[_Key] = Counter()

    def _key(self, name: str, form: Hashable) -> _Key:
        variants = self._variants[name]
        return name, variants.setdefault(form, len(variants))

    def _next_part(self, key: _Key) -> str:
        self._parts[key] += 1
        return part_name(*key, self._parts[key] - 1)


class Gatherer(_Pools):
    def __init__(self) -> None:
        super().__init__()
        self._waiting: dict[_Key, list[Any]] = defaultdict(list)
        self._bytes = 0

    def add(self, name: str, value: Array | bytes) -> Iterator[Member]:
        """Take bytes, rows or a single value. Yields members once a block's worth is waiting."""
        if isinstance(value, bytes) or value.size:
            form = None if isinstance(value, bytes) else (value.dtype, value.shape[1:])
            self._waiting[self._key(name, form)].append(value)
            self._bytes += memory_of(value) + _OBJECT_BYTES
        if self._bytes >= BLOCK_BYTES // 2:
            yield from self.flush()

    def flush(self) -> Iterator[Member]:
        waiting, self._waiting, self._bytes = self._waiting, defaultdict(list), 0
        for key, values in waiting.items():
            joined: Array | bytes
            if isinstance(values[0], bytes):
                joined = b"".join(values)
            elif len(values) == 1:
                joined = values[0]
            else:
                joined = np.concatenate(list(map(np.atleast_1d, values)), dtype=values[0].dtype)
            yield Member(self._next_part(key), joined)


class Dispenser(_Pools):
    """Gives back what a Gatherer took, if it is asked in the same order."""

    def __init__(self, members: Members) -> None:
        super().__init__()
        self._members = members
        self._left: dict[_Key, Any] = {}

    def data(self, name: str, size: int) -> Iterator[memoryview]:
        return self._take(name, None, size)

    def rows(self, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Iterator[Array]:
        """An array of this shape, some rows at a time. A single value comes as one row."""
        if 0 in shape:
            return iter(())
        return self._take(name, (dtype, shape[1:]), shape[0] if shape else 1)

    def _take(self, name: str, form: Hashable, count: int) -> Iterator[Any]:
        key = self._key(name, form)
        while count > 0:
            left = self._left.pop(key, None)
            if left is None:
                stored = self._members[self._next_part(key)]
                left = memoryview(stored) if isinstance(stored, bytes) else np.atleast_1d(stored)
                found = None if isinstance(left, memoryview) else (left.dtype, left.shape[1:])
                expect(found == form, f"{name!r} has the wrong dtype or shape")
            if len(left) > count:
                self._left[key] = left[count:]
            yield left[:count]
            count -= len(left)
