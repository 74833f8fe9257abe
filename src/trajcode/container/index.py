"""The index that closes a file, and its rebuilding from the records themselves."""

import bisect
from dataclasses import dataclass, field
from typing import NamedTuple

from trajcode.columns import MAX_BLOCK_STEPS
from trajcode.container.ids import FINGERPRINT_BYTES
from trajcode.container.records import (
    BLOCK,
    INDEX,
    MEMBER,
    MODEL,
    SIGNATURE,
    Record,
    Storage,
    frame,
    framed_size,
)
from trajcode.errors import CorruptError
from trajcode.wire import Cursor, varints

ADVICE = "`trajcode recover` saves what is intact"


class Extent(NamedTuple):
    """How many steps a block has, and how many episodes begin in it."""

    steps: int
    opens: int  # 1 if its first step begins an episode.
    later_starts: int

    @property
    def episodes(self) -> int:
        return self.opens + self.later_starts

    @classmethod
    def read(cls, cursor: Cursor) -> "Extent":
        steps = cursor.varint(MAX_BLOCK_STEPS, "a block's number of steps")
        return cls(steps, cursor.varint(min(steps, 1)), cursor.varint(max(steps - 1, 0)))


class Entry(NamedTuple):
    kind: int
    offset: int
    size: int
    first_step: int = 0
    extent: Extent = Extent(0, 0, 0)  # Of a block.
    fingerprint: bytes = b""  # Of a model.

    @classmethod
    def of(cls, record: Record) -> "Entry":
        cursor = Cursor(record.payload)
        if record.kind == BLOCK:
            return cls(*record[:3], cursor.varint(), Extent.read(cursor))
        if record.kind == MODEL:
            return cls(*record[:3], fingerprint=bytes(cursor.take(FINGERPRINT_BYTES)))
        return cls(*record[:3])


class IndexRecord(NamedTuple):
    """One index record. That of a reopened file lists only what was added."""

    partial: bool
    earlier: tuple[int, int]  # The offset and size of the record that it goes on from, or zeros.
    entries: list[Entry]
    offset: int  # Where it says that it begins.

    @classmethod
    def unpack(cls, record: Record) -> "IndexRecord":
        cursor = Cursor(record.payload[:-4])
        partial, earlier = bool(cursor.varint(1)), (cursor.varint(), cursor.varint())
        entries, end = [], sum(earlier) or len(SIGNATURE)
        for _ in range(cursor.varint(cursor.remaining, "the number of records")):
            entry = Entry(cursor.varint(), end + cursor.varint(), cursor.varint())
            if entry.kind == BLOCK:
                entry = Entry(*entry[:4], Extent.read(cursor))
            elif entry.kind == MODEL:
                entry = entry._replace(fingerprint=bytes(cursor.take(FINGERPRINT_BYTES)))
            elif entry.kind != MEMBER:
                raise CorruptError(f"the index names an unknown kind of record, {entry.kind}")
            entries.append(entry)
            end = entry.offset + entry.size
        end += cursor.varint()
        cursor.finish()
        return cls(partial, earlier, entries, end)


@dataclass
class Index:
    entries: list[Entry] = field(default_factory=list)
    #: Set if the file may lack some of what was once written to it.
    partial: bool = False
    #: The offset and size of the record that closed the file, or zeros.
    closing: tuple[int, int] = (0, 0)

    def pack(self, offset: int) -> bytes:
        """The record that closes a file of `offset` bytes."""
        added = self.entries[bisect.bisect(self.entries, self.closing[0], key=lambda e: e.offset) :]
        parts = [varints(self.partial, *self.closing, len(added))]
        end = sum(self.closing) or len(SIGNATURE)
        for entry in added:
            extent = entry.extent if entry.kind == BLOCK else ()
            parts += varints(entry.kind, entry.offset - end, entry.size, *extent), entry.fingerprint
            end = entry.offset + entry.size
        payload = b"".join(parts) + varints(offset - end)
        return frame(INDEX, payload + framed_size(len(payload) + 4).to_bytes(4, "little"))

    @classmethod
    def of_closings(cls, closings: list[IndexRecord], closing: tuple[int, int] = (0, 0)) -> "Index":
        """The closings come last first."""
        entries, step = [], 0
        for listing in reversed(closings):
            for entry in listing.entries:
                entries.append(
                    entry._replace(first_step=step) if step and entry.kind == BLOCK else entry
                )
                step += entry.extent.steps
        return cls(entries, closings[0].partial, closing)

    @classmethod
    def at_end(cls, storage: Storage) -> "Index | None":
        """The index that closes the file, if it has one."""
        size = int.from_bytes(storage.read(max(storage.size - 8, 0), 4), "little")
        place = closing = storage.size - size, size
        closings: list[IndexRecord] = []
        while not closings or place != (0, 0):
            inside = len(SIGNATURE) <= place[0] < sum(place) <= storage.size
            record = storage.record_at(*place) if inside else None
            if record is None or record.kind != INDEX:
                return None
            closings.append(IndexRecord.unpack(record))
            # An index that is not where it says, as after joining two files, describes other bytes.
            if closings[-1].offset != record.offset:
                return None
            place = closings[-1].earlier
        return cls.of_closings(closings, closing)

    @classmethod
    def by_scan(cls, storage: Storage) -> tuple["Index", int]:
        """The records of an unclosed file, and where the last ends. None may be missing."""
        index, step, end = cls(), 0, len(SIGNATURE)
        for record in storage.scan():
            end = record.offset + record.size
            if record.kind == INDEX:
                index.partial = IndexRecord.unpack(record).partial
                continue
            entry = Entry.of(record)
            if entry.kind == BLOCK and entry.first_step != step:
                raise CorruptError(f"{storage.name} is damaged after step {step:,}; {ADVICE}")
            index.entries.append(entry)
            step += entry.extent.steps
        return index, end
