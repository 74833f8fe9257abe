"""An open archive's records, fetched and checked but not decoded."""

from collections.abc import Iterator

from trajcode.container.block import Block
from trajcode.container.index import ADVICE, Entry, Index
from trajcode.container.parts import Part
from trajcode.container.records import BLOCK, MEMBER, MODEL, Storage
from trajcode.container.records import Archive as Archive
from trajcode.errors import CorruptError


class Catalog:
    def __init__(self, archive: Archive) -> None:
        self.storage = Storage(archive)
        self.storage.check_signature()
        index = Index.at_end(self.storage)
        #: False for a recording that is still being written, was interrupted, or is cut short.
        self.closed = index is not None
        self.index, self.intact_bytes = (
            (index, self.storage.size) if index else Index.by_scan(self.storage)
        )
        self.blocks = [entry for entry in self.index.entries if entry.kind == BLOCK]
        self.models = {e.fingerprint: e for e in self.index.entries if e.kind == MODEL}

    def require_closed(self) -> None:
        if not self.closed:
            raise CorruptError(
                f"{self.storage.name} has no intact end: it is cut short, damaged or still being "
                f"written; {ADVICE}"
            )

    def payload(self, entry: Entry) -> memoryview:
        record = self.storage.record_at(entry.offset, entry.size)
        if record is None or Entry.of(record) != entry:
            raise CorruptError(f"{self.storage.name}: {describe(entry)} is damaged; {ADVICE}")
        return record.payload

    def block(self, number: int) -> Block:
        return Block.unpack(self.payload(self.blocks[number]))

    def model_record(self, fingerprint: bytes) -> bytes:
        if fingerprint not in self.models:
            raise CorruptError(f"{self.storage.name} lacks the model of one of its blocks")
        return bytes(self.payload(self.models[fingerprint]))

    def member_parts(self) -> Iterator[Part]:
        return (Part.unpack(self.payload(e)) for e in self.index.entries if e.kind == MEMBER)


def describe(entry: Entry) -> str:
    if entry.kind == BLOCK:
        return f"the block of steps {entry.first_step}:{entry.first_step + entry.extent.steps}"
    return f"the {'model' if entry.kind == MODEL else 'member'} at byte {entry.offset:,}"
