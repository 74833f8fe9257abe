"""Finding the damage in an archive, and saving the rest."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from trajcode.archive.block_store import BlockStore
from trajcode.archive.gathering import stream_runs
from trajcode.archive.member_store import MemberStore
from trajcode.archive.open_block import OpenBlock
from trajcode.archive.selection import Selection
from trajcode.atomic import atomic_output
from trajcode.columns import HIDDEN
from trajcode.container.block import Block
from trajcode.container.catalog import Archive, Catalog, describe
from trajcode.container.index import Entry, Index, IndexRecord
from trajcode.container.parts import Part, group_parts
from trajcode.container.records import BLOCK, INDEX, MEMBER, MODEL, SIGNATURE, Storage
from trajcode.container.sink import Sink
from trajcode.errors import CorruptError, InputError, some_of
from trajcode.mdp.source import Model
from trajcode.parallel import thread_count


@dataclass
class Condition:
    """The state of an archive. Ranges of steps count from 0 and leave out their end."""

    problems: list[str] = field(default_factory=list)
    intact_steps: int = 0
    lost_steps: list[tuple[int, int]] = field(default_factory=list)
    #: If the file has no end, the step from which any that were written are lost.
    unknown_from: int | None = None
    #: Whether the blocks were decoded as well as checksummed.
    decoded: bool = False
    #: Whether the file says that it lost steps or members earlier, in a crash or a recovery.
    partial: bool = False
    #: Steps in intact blocks that claim the place of other steps, and are not saved.
    misplaced_steps: int = 0

    @property
    def ok(self) -> bool:
        return not self.problems


def check(archive: Archive, source: Model | None = None, threads: int | None = None) -> Condition:
    """Test every checksum and, unless the model is detached and not given, decode every block."""
    storage = Storage(archive)
    inspections = list(map(_Inspection, storage.joined_files()))
    condition = _total(inspections)
    if condition.ok and (source is not None or not inspections[0].detached):
        try:
            catalog = Catalog(archive if storage.path else storage.read(0, storage.size))
            _decode_all(catalog, source, thread_count(threads))
        except CorruptError as error:
            condition.problems.append(str(error))
        condition.decoded = True
    return condition


def recover(archive: Archive, output: str | os.PathLike[str], force: bool = False) -> Condition:
    """Write every intact block to a new file, and tell what is lost. The input is only read."""
    storage = Storage(archive)
    inspections = list(map(_Inspection, storage.joined_files()))
    condition, joined = _total(inspections), len(inspections) > 1
    if not any(inspection.blocks for inspection in inspections):
        raise CorruptError(f"{storage.name} has no intact block: {'; '.join(condition.problems)}")
    if len({inspection.kind for inspection in inspections if inspection.blocks}) > 1:
        sizes = ", ".join(f"{inspection.storage.size:,}" for inspection in inspections)
        raise InputError(
            f"{storage.name} is several files joined, whose formats, columns or detached models "
            f"differ: cut it into parts of {sizes} bytes"
        )
    # No one file is laid out as the joined ones were, so their steps stand alone.
    partial = any(s.partial or (joined and s.blocks and s.kind[0] != "arrays") for s in inspections)
    inputs = [storage.path] if storage.path else []
    with atomic_output(Path(output), force, inputs) as scratch, scratch.open("wb") as file:
        sink = Sink(file.write, index=Index(partial=partial))
        for number, inspection in enumerate(inspections, 1):
            inspection.save(sink, f"file {number}/" if joined else "")
        sink.close()
    return condition


def _decode_all(catalog: Catalog, source: Model | None, threads: int) -> None:
    """Decode every step and member, and hold each block's episodes to the index."""
    store = BlockStore(catalog, source, threads, cache_bytes=0)

    def decode(block: OpenBlock, rows: slice) -> Iterator[None]:
        for run in block.runs(rows, list(block.specs.values())):
            block.steps(run, Selection(), store.showing)
        block.later_starts()
        yield

    list(stream_runs(store, store.all_rows(), decode))
    for _ in MemberStore(catalog, threads, layout=True).values():
        pass


def _total(inspections: list["_Inspection"]) -> Condition:
    """The condition of joined files as one, whose steps count on from file to file."""
    if len(inspections) == 1:
        return inspections[0].condition
    total, first = Condition([f"it is {len(inspections):,} archives joined end to end"]), 0
    for number, inspection in enumerate(inspections, 1):
        own = inspection.condition
        total.problems += [f"file {number}: {problem}" for problem in own.problems]
        total.intact_steps += own.intact_steps
        total.misplaced_steps += own.misplaced_steps
        total.partial |= own.partial
        total.lost_steps += [(first + start, first + stop) for start, stop in own.lost_steps]
        if own.unknown_from is not None and total.unknown_from is None:
            total.unknown_from = first + own.unknown_from
        first += own.intact_steps + sum(stop - start for start, stop in own.lost_steps)
    return total


class _Inspection:
    """The intact records of a file, set against what its index says there should be."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        storage.check_signature(allow_damage=True)
        self.condition = Condition()
        self.partial = False
        self.detached: set[bytes] = set()  # The fingerprints of the models that are kept apart.
        found, promised = self._scan()
        if not found and promised is None:
            storage.check_signature()
        if storage.version is None:
            self._note("the signature is damaged")
        if promised is None:
            promised = self._judge_missing_index(found)
        elif Index.at_end(storage) is None:
            self._note("the index does not match the file: bytes were added or removed")
        self.models = {entry.fingerprint: entry for entry in found if entry.kind == MODEL}
        self.blocks = self._usable_blocks(found, promised)
        self.members = self._whole_members(found, promised)
        for entry in promised.entries if promised else ():
            if entry.kind == MODEL and entry.fingerprint not in self.models:
                self._note(f"{describe(entry)} is damaged")
        self.partial |= promised is None or self.condition.partial
        self.partial |= bool(self.condition.lost_steps or self.condition.misplaced_steps)

    @property
    def kind(self) -> tuple[str, object, object]:
        """What must agree for the steps of two files to be read as one table."""
        body = Block.unpack(self.payload(self.blocks[0])).body
        columns = [(f.spec.name, f.spec.shape) for f in body.schema if f.spec.name[:1] != HIDDEN]
        return body.format, tuple(columns), frozenset(self.detached)

    def save(self, sink: Sink, prefix: str) -> None:
        """Add what is intact to another file. `prefix` keeps the names of its members apart."""
        for entry in self.models.values():
            if entry.fingerprint not in sink.stored:
                sink.add_model(entry.fingerprint, bytes(self.payload(entry)))
        expected = 0
        for entry in self.blocks:
            extent = entry.extent
            if entry.first_step != expected and extent.steps:
                extent = extent._replace(opens=1)  # No episode goes on across lost steps.
            sink.add_block(extent, Block.unpack(self.payload(entry)).body)
            expected = entry.first_step + extent.steps
        for entry in self.members:
            part = Part.unpack(self.payload(entry))
            if not (prefix and part.name.startswith(HIDDEN)):
                sink.add_member_part(part._replace(name=prefix + part.name))

    def payload(self, entry: Entry) -> memoryview:
        record = self.storage.record_at(entry.offset, entry.size)
        if record is None:
            raise CorruptError(f"{self.storage.name} changed while it was being read")
        return record.payload

    def _note(self, problem: str) -> None:
        self.condition.problems.append(problem)

    def _scan(self) -> tuple[list[Entry], Index | None]:
        """The records, and the index that follows them all, if one does."""
        found, closings, closed = [], {}, False
        for record in self.storage.scan():
            closed = record.kind == INDEX and record.offset + record.size == self.storage.size
            if record.kind == INDEX:
                listing = IndexRecord.unpack(record)
                closings[listing.offset, record.size] = listing
                self.condition.partial |= listing.partial
            else:
                found.append(Entry.of(record))
        # Each is known by where it says that it is, which holds even if the file has shifted.
        chain = [closings.popitem()[1]] if closed else []
        while chain and chain[-1].earlier in closings:
            chain.append(closings.pop(chain[-1].earlier))
        return found, Index.of_closings(chain) if chain and chain[-1].earlier == (0, 0) else None

    def _judge_missing_index(self, found: list[Entry]) -> Index | None:
        """If the last bytes are much like the index that these records need, only it was hit."""
        end = found[-1].offset + found[-1].size if found else len(SIGNATURE)
        needed = Index(found).pack(end)
        if self.storage.size - end == len(needed):
            tail = self.storage.read(end, len(needed))
            if 4 * sum(a != b for a, b in zip(needed, tail, strict=True)) < len(needed):
                self._note("the index is damaged")
                return Index(found)
        self._note("the file has no end: it is cut short, or its writer did not close it")
        return None

    def _usable_blocks(self, found: list[Entry], promised: Index | None) -> list[Entry]:
        usable: list[Entry] = []
        step = 0
        listed = [entry for entry in promised.entries if entry.kind == BLOCK] if promised else []

        def lose(start: int, stop: int) -> None:
            inside = [entry for entry in listed if start <= entry.first_step < stop]
            for name in map(describe, inside) if inside else [f"the data of steps {start}:{stop}"]:
                self._note(f"{name} is damaged")
            self._add_loss(start, stop)

        for entry in sorted((e for e in found if e.kind == BLOCK), key=lambda e: e.first_step):
            if entry.first_step < step:
                self._note(f"the block at byte {entry.offset:,} repeats steps, and is left out")
                twins = (e for e in usable if e.first_step == entry.first_step)
                if not any(self.payload(twin) == self.payload(entry) for twin in twins):
                    self.condition.misplaced_steps += entry.extent.steps
                continue
            if entry.first_step > step:
                lose(step, entry.first_step)
            step = entry.first_step + entry.extent.steps
            model = Block.unpack(self.payload(entry)).body.model
            if model and model.origin == "detached":
                self.detached.add(model.fingerprint)
            if model and model.origin != "detached" and model.fingerprint not in self.models:
                self._note(f"{describe(entry)} has lost its model")
                self._add_loss(entry.first_step, step)
            else:
                usable.append(entry)
                self.condition.intact_steps += entry.extent.steps
        total = sum(entry.extent.steps for entry in listed)
        if promised is None:
            self.condition.unknown_from = step
        elif step < total or (listed and not usable and self.condition.ok):
            lose(step, total)
        return usable

    def _add_loss(self, start: int, stop: int) -> None:
        lost = self.condition.lost_steps
        lost.append((lost.pop()[0] if lost and lost[-1][1] == start else start, stop))

    def _whole_members(self, found: list[Entry], promised: Index | None) -> list[Entry]:
        entries = [entry for entry in found if entry.kind == MEMBER]
        parts = [Part.unpack(self.payload(entry))._replace(content=b"") for entry in entries]
        broken = group_parts(parts)[1]
        listed = sum(entry.kind == MEMBER for entry in promised.entries) if promised else 0
        if listed > len(entries) or broken:
            self.partial = True
            names = f", among them {some_of(map(repr, broken))}" if broken else ""
            self._note(f"members other than the steps are damaged{names}")
        return [e for e, part in zip(entries, parts, strict=True) if part.name not in broken]
