"""The logs of one table as pieces and members, and back as files."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trajcode.columns import row_count, rows_per_block, take_rows
from trajcode.errors import expect
from trajcode.formats.contents import Member, Members, Piece
from trajcode.formats.folder import log_members
from trajcode.formats.folder.boundaries import FileBoundaries
from trajcode.formats.folder.joined_text import JoinedText, split_text
from trajcode.formats.folder.listing import NewFolder
from trajcode.formats.folder.segments import Segment, joined, segments_of
from trajcode.formats.folder.sorting import FolderLog, names_of
from trajcode.formats.pools import Dispenser, Gatherer
from trajcode.formats.registry import TEXT_FORMATS, load_format
from trajcode.formats.step_arrays import layout_member, spans, stored_layout

#: The member that names a table's files.
FILES = "files"
_TABLE = "table"


def read_table(
    root: Path, logs: list[FolderLog], threads: int, roles: Mapping[str, str]
) -> Iterator[Piece | Member]:
    """The contents of an archive of these logs. `roles` are those that the user named."""
    if not logs:
        yield Piece({})
        return
    names, boundaries = names_of(logs), FileBoundaries(roles)
    for part in joined(_contents(root, logs, threads)):
        if isinstance(part, Member):
            yield part
            continue
        if len(names) > 1:
            boundaries.mark(*part)
        yield part[0]
    yield Member(FILES, np.array(names))


def _contents(root: Path, logs: list[FolderLog], threads: int) -> Iterator[Segment | Member]:
    pools, records, number = Gatherer(), [], 0
    total, size, steps = sum(file.size for log in logs for file in log.files), 0, 0
    for log in logs:
        text = JoinedText(root, log) if log.heads else None
        described: list[Any] = []
        size += sum(file.size for file in log.files)
        for part in text.read(number, threads) if text else _read(root, log, number, threads):
            if isinstance(part, Member):
                # Those of a text are needed to show its steps, so they must be quick to find.
                shared = None if log.format in TEXT_FORMATS else pools
                yield from log_members.store(part, number, shared, described)
                continue
            steps += row_count(part.piece.columns)
            part.piece.steps_after += (steps + part.piece.steps_after) * (total - size) // size
            yield part
        records.append(text.description() if text else described)
        number += len(log.files)
    joined_files = [len(log.heads) for log in logs]
    modes = [file.mode for log in logs for file in log.files]
    yield from pools.flush()
    yield layout_member([modes, joined_files, records], _TABLE)


def _read(root: Path, log: FolderLog, number: int, threads: int) -> Iterator[Segment | Member]:
    contents, log.contents = log.contents, None
    for part in contents or load_format(log.format).read(root / log.files[0].name, threads):
        if isinstance(part, Member):
            yield part
            continue
        count = row_count(part.columns)
        size = max(count, 1) if part.layout else rows_per_block(part.columns)
        for low, high in list(spans(0, count, size)) or [(0, 0)]:
            piece = replace(part, columns=take_rows(part.columns, slice(low, high)))
            yield Segment(log.format, number, number, [high - low], piece)


def restore_table(
    folder: NewFolder, pieces: Iterable[Piece], members: Members, threads: int
) -> None:
    """Write the files that `read_table` gave these contents for."""
    segments = (segment for piece in pieces if piece.layout for segment in segments_of(piece))
    if FILES not in members:
        expect(next(segments, None) is None, "its files have no names")
        return
    modes, joined_files, records = stored_layout(members, _TABLE)
    names = np.asarray(members[FILES]).tolist()
    paths = itertools.starmap(folder.place, zip(names, modes, strict=True))
    logs = itertools.groupby(segments, lambda segment: (segment.log, segment.format))
    pools = Dispenser(members)
    for ((log, file_format), own), count, record in zip(logs, joined_files, records, strict=True):
        parts = (segment.piece for segment in own)
        if count:
            split_text(itertools.islice(paths, count), file_format, record, parts, threads)
        else:
            stored = log_members.all_members(members, log, pools, record)
            load_format(file_format).restore(next(paths), parts, stored, threads)
    expect(next(paths, None) is None, "a file has no steps")
