"""Members that gather many small values of one name, or cut one large value into parts."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from trajcode.columns import BLOCK_BYTES, Array
from trajcode.errors import expect
from trajcode.formats.contents import Member, Members

_OBJECT_BYTES = 128  # What Python spends on holding a small value.
_FORMAT_1_SUFFIX = re.compile(r"(?<=.)\0\d+\.\d+\Z", re.DOTALL)
_PART_SUFFIX = re.compile(rf" \((kind \d+, )?part \d+\)\Z|{_FORMAT_1_SUFFIX.pattern}", re.DOTALL)

#: A pool's name, and its number among the pools of that name.
_Key = tuple[str, int]


def part_name(name: str, variant: int, part: int) -> str:
    """The member that holds a part of a pool."""
    if variant:
        return f"{name} (kind {variant + 1}, part {part + 1})"
    return f"{name} (part {part + 1})" if part or _PART_SUFFIX.search(name) else name


def pool_name(member: str) -> str:
    """The pool that a member is a part of, in any format."""
    return _PART_SUFFIX.sub("", member)


def whole_pool(members: Members, name: str) -> Array | None:
    """All the rows of a pool of arrays, if it exists and they are of one kind."""
    parts = PartReader(members)
    if parts.stored_name(name, 1, 0) in parts.names:
        return None
    stored = (parts.stored_name(name, 0, part) for part in itertools.count())
    arrays = [
        np.atleast_1d(members[n]) for n in itertools.takewhile(parts.names.__contains__, stored)
    ]
    return np.concatenate(arrays, dtype=arrays[0].dtype) if arrays else None


class PartReader:
    """Finds the parts of pools, also under the names that format 1 gave them."""

    def __init__(self, members: Members) -> None:
        self._members, self.names = members, set(members)
        self._is_format_1 = any(_FORMAT_1_SUFFIX.search(name) for name in self.names)

    def stored_name(self, name: str, variant: int, part: int) -> str:
        current = part_name(name, variant, part)
        if current in self.names and not self._is_format_1:
            return current
        return f"{name}\0{variant}.{part}" if variant or part else name

    def part(self, name: str, variant: int, part: int) -> Array | bytes:
        return self._members[self.stored_name(name, variant, part)]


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

    def _next_part(self, key: _Key) -> int:
        self._parts[key] += 1
        return self._parts[key] - 1


class Gatherer(_Pools):
    def __init__(self) -> None:
        super().__init__()
        self._waiting: dict[_Key, list[Any]] = defaultdict(list)
        self._sizes: Counter[_Key] = Counter()
        self._bytes = 0

    def add(self, name: str, value: Array | bytes) -> Iterator[Member]:
        """Take bytes, rows or a single value. Yields members once a block's worth is waiting."""
        if isinstance(value, bytes) or value.size:
            form = None if isinstance(value, bytes) else (value.dtype, value.shape[1:])
            key, size = self._key(name, form), memory_of(value) + _OBJECT_BYTES
            self._waiting[key].append(value)
            self._sizes[key] += size
            self._bytes += size
        if self._bytes >= BLOCK_BYTES // 2:
            # The largest pools go first, so that small ones stay whole.
            for key, _ in self._sizes.most_common():
                if self._bytes >= BLOCK_BYTES // 4:
                    yield self._member(key)

    def flush(self) -> Iterator[Member]:
        return map(self._member, list(self._waiting))

    def _member(self, key: _Key) -> Member:
        values = self._waiting.pop(key)
        self._bytes -= self._sizes.pop(key)
        joined: Array | bytes
        if isinstance(values[0], bytes):
            joined = b"".join(values)
        elif len(values) == 1:
            joined = values[0]
        else:
            joined = np.concatenate(list(map(np.atleast_1d, values)), dtype=values[0].dtype)
        return Member(part_name(*key, self._next_part(key)), joined)


class Dispenser(_Pools):
    """Gives back what a Gatherer took, if it is asked in the same order."""

    def __init__(self, members: Members) -> None:
        super().__init__()
        self._stored = PartReader(members)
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
                stored = self._stored.part(*key, self._next_part(key))
                left = memoryview(stored) if isinstance(stored, bytes) else np.atleast_1d(stored)
                found = None if isinstance(left, memoryview) else (left.dtype, left.shape[1:])
                expect(found == form, f"{name!r} has the wrong dtype or shape")
            if len(left) > count:
                self._left[key] = left[count:]
            yield left[:count]
            count -= len(left)
