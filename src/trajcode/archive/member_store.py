"""An archive's members by name, each fetched only when it is asked for."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from trajcode.archive.members import join_parts
from trajcode.columns import HIDDEN, Array
from trajcode.container.catalog import Catalog
from trajcode.container.index import Entry
from trajcode.container.parts import Part, group_parts
from trajcode.container.records import MEMBER
from trajcode.errors import CorruptError

# A record up to this size is read whole to learn its name. Of a longer one, only this much is.
_HEAD_BYTES = 1 << 14


class MemberStore(Mapping[str, Array | bytes]):
    """Members need not all fit in memory. With `layout`, the format's own are among them."""

    def __init__(self, catalog: Catalog, threads: int, layout: bool) -> None:
        self._catalog, self._threads, self._layout = catalog, threads, layout
        self._unchecked: set[Entry] = set()

    @cached_property
    def _entries(self) -> dict[str, list[Entry]]:
        heads = {e: self._head(e) for e in self._catalog.index.entries if e.kind == MEMBER}
        if broken := group_parts(heads.values())[1]:
            self._check_names()
            raise CorruptError(f"{self._catalog.storage.name} lacks part of {broken[0]!r}")
        entries: dict[str, list[Entry]] = {}
        for entry, head in heads.items():
            if self._layout or not head.name.startswith(HIDDEN):
                entries.setdefault(head.name, []).append(entry)
        return entries

    def __getitem__(self, name: str) -> Array | bytes:
        if name not in self:
            raise KeyError(name)
        return join_parts(list(map(self._part, self._entries[name])), self._threads)

    def __contains__(self, name: object) -> bool:
        if name not in self._entries:
            self._check_names()
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"MemberStore({list(self)})"

    def _part(self, entry: Entry) -> Part:
        part = Part.unpack(self._catalog.payload(entry))
        self._unchecked.discard(entry)
        return part

    def _head(self, entry: Entry) -> Part:
        """The part without its content."""
        if entry.size > _HEAD_BYTES:
            self._unchecked.add(entry)
            try:
                head = self._catalog.storage.peek(entry.offset, _HEAD_BYTES)
                return Part.unpack(head)._replace(content=b"")
            except CorruptError:
                pass  # Its name is very long or damaged, and the checksum tells which.
        return self._part(entry)._replace(content=b"")

    def _check_names(self) -> None:
        """A member whose name is damaged must not pass for one that was never there."""
        for entry in list(self._unchecked):
            self._part(entry)
