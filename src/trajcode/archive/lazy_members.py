"""An archive's members, left in the file until they are asked for."""

from collections.abc import Iterator, Mapping

from trajcode.archive.members import StoredMembers
from trajcode.columns import HIDDEN, Array
from trajcode.container.catalog import Catalog
from trajcode.container.index import Entry
from trajcode.container.parts import Part, group_parts
from trajcode.errors import CorruptError


class LazyMembers(Mapping[str, Array | bytes]):
    """Members by name. With `layout`, those that serve the file's format are among them."""

    def __init__(self, catalog: Catalog, threads: int, layout: bool = False) -> None:
        self._catalog, self._threads = catalog, threads
        self._entries: dict[str, list[Entry]] = {}
        heads = list(catalog.member_heads())
        if broken := group_parts(head for head, _ in heads)[1]:
            raise CorruptError(f"{catalog.storage.name} lacks part of {broken[0]!r}")
        for head, entry in heads:
            if layout or not head.name.startswith(HIDDEN):
                self._entries.setdefault(head.name, []).append(entry)

    def __getitem__(self, name: str) -> Array | bytes:
        parts = [Part.unpack(self._catalog.payload(entry)) for entry in self._entries[name]]
        return StoredMembers([parts], self._threads)[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"Members({list(self)})"
