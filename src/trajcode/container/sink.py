"""Appending records to an archive while keeping its index."""

from collections.abc import Callable

from trajcode.container.block import Block, Body
from trajcode.container.index import Entry, Extent, Index
from trajcode.container.parts import Part
from trajcode.container.records import BLOCK, MEMBER, MODEL, SIGNATURE, frame


class Sink:
    """Starts a file, or goes on with one of `size` bytes and the given index."""

    def __init__(
        self, write: Callable[[bytes], object], size: int = 0, index: Index | None = None
    ) -> None:
        self.write, self.size, self.index = write, size, index or Index()
        self.steps = sum([entry.extent.steps for entry in self.index.entries])
        self.stored = {entry.fingerprint for entry in self.index.entries if entry.kind == MODEL}
        if size == 0:
            self._append(SIGNATURE)

    def add_model(self, fingerprint: bytes, payload: bytes) -> None:
        self.index.entries.append(
            Entry(MODEL, *self._append(frame(MODEL, payload)), fingerprint=fingerprint)
        )
        self.stored.add(fingerprint)

    def add_block(self, extent: Extent, body: Body) -> None:
        place = self._append(frame(BLOCK, Block(self.steps, extent, body).pack()))
        self.index.entries.append(Entry(BLOCK, *place, self.steps, extent))
        self.steps += extent.steps

    def add_member_part(self, part: Part) -> None:
        self.index.entries.append(Entry(MEMBER, *self._append(frame(MEMBER, part.pack()))))

    def close(self) -> None:
        self.index.closing = self._append(self.index.pack(self.size))

    def _append(self, data: bytes) -> tuple[int, int]:
        self.write(data)
        self.size += len(data)
        return self.size - len(data), len(data)
