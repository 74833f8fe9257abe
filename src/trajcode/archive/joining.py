"""Writing a new archive from the steps of others, with the episodes that they have there."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from trajcode.archive.encoder import Encoder
from trajcode.archive.members import member_parts
from trajcode.archive.reader import Reader
from trajcode.codecs.registry import codec_numbered
from trajcode.codecs.seam import Settings
from trajcode.columns import HIDDEN, Array, ColumnSpec, Steps, row_count, rows_per_block
from trajcode.container.block import Block, Body
from trajcode.container.index import Extent, Index
from trajcode.container.schema import roles_of
from trajcode.container.sink import Sink
from trajcode.episodes import boundary_columns
from trajcode.errors import InputError
from trajcode.formats.contents import Member, Members, Piece, Progress, with_progress
from trajcode.formats.step_arrays import EPISODE_START, spans
from trajcode.optional_columns import PREFIX, later_columns
from trajcode.roles import STREAM_ROLES, Roles, only_roles
from trajcode.streams import has_streams

Change = Callable[[Steps], Steps]


def cut(
    reader: Reader,
    path: Path,
    rows: range | Array,
    members: Members,
    progress: Progress | None = None,
) -> None:
    """Write these steps and members as an archive. A recording keeps its other members too."""
    with path.open("wb") as file:
        joiner = Joiner(file, [reader], len(rows), progress)
        if isinstance(rows, range):
            joiner.add_steps(reader, rows.start, rows.stop)
        else:
            joiner.add_mixed_steps(reader, rows)
        if reader.format == "arrays":
            joiner.copy_members(reader, "", replaced=members)
        joiner.add_members(members)
        joiner.close()


def runs_of(reader: Reader, rows: range | Array) -> Iterator[Steps]:
    """These steps, in runs of a moderate size."""
    if isinstance(rows, range):
        return reader.blocks(rows.start, rows.stop)
    size = rows_per_block(reader.read(-1))
    return (reader.take(rows[low:high]) for low, high in spans(0, len(rows), size))


class Joiner:
    """Makes one table of steps from the `readers`, which must have the same columns.

    A whole block that needs no change is copied. Any other steps are coded again.
    """

    def __init__(
        self, file: BinaryIO, readers: Sequence[Reader], total: int, progress: Progress | None
    ) -> None:
        self._total, self._progress = total, progress
        partial = any(reader.catalog.index.partial for reader in readers)
        self._sink = _EpisodeSink(file.write, index=Index(partial=partial))
        readers = [reader for reader in readers if len(reader)] or readers[:1]
        tables = {reader: reader.read(len(reader)) for reader in readers}
        self._marks = _marks_column(tables)
        self._specs = _common_columns(tables, self._marks)
        # The last block speaks for a file, so if any reader mixes streams, the others must say so.
        self._streams = next(filter(None, (only_roles(r.roles, STREAM_ROLES) for r in readers)), {})

    def add_steps(
        self, reader: Reader, start: int, stop: int, change: Change | None = None
    ) -> None:
        """Add a range of steps, the first of which begins an episode."""
        self._sink.starts = None
        if not has_streams(reader.roles):
            starts = np.union1d(reader.episode_starts(start, stop), [start])
            self._sink.starts = starts + self._sink.steps - start
        else:
            self._require_marks_shown(reader)
        unchanged = not change and has_streams(reader.roles) == bool(self._streams)
        for number, entry in enumerate(reader.catalog.blocks):
            low = max(entry.first_step, start)
            high = min(entry.first_step + entry.extent.steps, stop)
            if low >= high:
                continue
            block = reader.catalog.block(number)
            if high - low == entry.extent.steps and unchanged and self._can_copy(block):
                self._copy(reader, block)
            else:
                pieces = self._pieces(reader.blocks(low, high), change)
                self._encode(pieces, self._roles(block), _is_fast(block.body), reader.threads)
            if self._progress:
                self._progress(self._sink.steps / max(self._total, 1))

    def add_mixed_steps(self, reader: Reader, rows: Array) -> None:
        """Add any rows of a file that mixes streams. Each stream's must be in their order."""
        self._require_marks_shown(reader)
        block = reader.catalog.block(len(reader.catalog.blocks) - 1)
        pieces = self._pieces(with_progress(runs_of(reader, rows), len(rows), self._progress), None)
        self._encode(pieces, self._roles(block), _is_fast(block.body), reader.threads)

    def add_members(self, members: Members) -> None:
        for name, value in members.items():
            for part in member_parts(Member(name, value), 1):
                self._sink.add_member_part(part)

    def copy_members(self, reader: Reader, prefix: str, replaced: Container[str] = ()) -> None:
        """Add its members, but for those that describe the layout of the original file."""
        for part in reader.catalog.member_parts():
            if not part.name.startswith(HIDDEN) and part.name not in replaced:
                self._sink.add_member_part(part._replace(name=prefix + part.name))

    def close(self) -> None:
        if not self._sink.steps:
            empty = {s.name: np.zeros((0, *s.shape), s.dtype) for s in self._specs.values()}
            self._encode([Piece(dict(empty))], {}, False, 1)
        self._sink.close()

    def _require_marks_shown(self, reader: Reader) -> None:
        if self._marks or not self._specs.keys() >= set(self._streams.values()):
            raise InputError(f"the mixed episodes of {reader.catalog.storage.name} would be lost")

    def _roles(self, block: Block) -> Roles:
        roles = roles_of(block.body.schema)
        roles = roles if has_streams(roles) else roles | self._streams
        roles = {role: name for role, name in roles.items() if name in self._specs}
        return roles | {"episode_start": self._marks} if self._marks else roles

    def _can_copy(self, block: Block) -> bool:
        body = block.body
        alike = [column.spec.name for column in body.schema] == list(self._specs)
        stands_alone = body.model is None or body.model.origin != "detached"
        return alike and stands_alone and not len(body.layout)

    def _copy(self, reader: Reader, block: Block) -> None:
        if (model := block.body.model) and model.fingerprint not in self._sink.stored:
            self._sink.add_model(model.fingerprint, reader.catalog.model_record(model.fingerprint))
        self._sink.add_block(block.extent, block.body._replace(format="arrays"))

    def _pieces(self, runs: Iterable[Steps], change: Change | None) -> Iterator[Piece]:
        step = self._sink.steps
        for run in runs:
            rows = row_count(run)
            steps = (change(run) if change else run) | later_columns(
                run, self._specs.values(), rows
            )
            if self._marks and self._marks not in steps and self._sink.starts is not None:
                steps[self._marks] = np.isin(np.arange(step, step + rows), self._sink.starts)
            step += rows
            yield Piece({name: steps[name] for name in self._specs})

    def _encode(self, pieces: Iterable[Piece], roles: Roles, fast: bool, threads: int) -> None:
        settings = Settings(threads=threads, fast=fast)
        Encoder(self._sink, "arrays", settings, roles, exact_roles=True).add(pieces)


class _EpisodeSink(Sink):
    """Holds the blocks that it is given to the episodes that their steps had."""

    #: None where the rows mix several streams, whose episodes the index does not list.
    starts: Array | None = None

    def add_block(self, extent: Extent, body: Body) -> None:
        if self.starts is None:
            return super().add_block(extent, body)
        edges = [self.steps, self.steps + min(extent.steps, 1), self.steps + extent.steps]
        opens, later = np.diff(np.searchsorted(self.starts, edges)).tolist()
        if later != extent.later_starts:
            raise InputError(
                "the episodes would change, since the columns that mark them read differently "
                "outside the original file"
            )
        return super().add_block(extent._replace(opens=opens), body)


def _is_fast(body: Body) -> bool:
    return any(codec_numbered(group.codec).name == "packed" for group in body.groups)


def _marks_column(tables: dict[Reader, Steps]) -> str | None:
    """The name of a column to mark where episodes begin, if hidden columns did so in any file."""
    if all(table.keys() >= set(boundary_columns(r.roles)) for r, table in tables.items()):
        return None
    name = EPISODE_START
    while any(name in t and r.roles.get("episode_start") != name for r, t in tables.items()):
        name += "_"
    return name


def _common_columns(tables: dict[Reader, Steps], marks: str | None) -> dict[str, ColumnSpec]:
    """The columns of all the readers. Only infos and the marks may be lacking in some."""
    specs: dict[str, tuple[ColumnSpec, str]] = {}
    for reader, table in tables.items():
        for name, column in table.items():
            spec, file = ColumnSpec.of(name, column), reader.catalog.storage.name
            first, first_file = specs.setdefault(name, (spec, file))
            if first.shape != spec.shape or _family(first) != _family(spec):
                raise InputError(
                    f"column {name!r} has rows of {first.dtype} {first.shape} in {first_file}, and "
                    f"of {spec.dtype} {spec.shape} in {file}"
                )
    for reader, table in tables.items():
        for name, (_, file) in specs.items():
            if name not in table and name != marks and not name.startswith(PREFIX):
                lacking = reader.catalog.storage.name
                raise InputError(f"{file} has the column {name!r}, and {lacking} does not")
    common = {name: spec for name, (spec, _) in specs.items()}
    if marks:
        common.setdefault(marks, ColumnSpec(marks, np.dtype(bool)))
    return common


def _family(spec: ColumnSpec) -> object:
    """What must agree for two types to be read as one."""
    kind = spec.dtype.kind
    if kind in "biuf":
        return "number"
    return "text" if kind in "UTO" else kind if kind == "S" else spec.dtype
