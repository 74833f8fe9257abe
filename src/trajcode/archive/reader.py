"""Reading an archive: all of it, some steps, some episodes, or block after block."""

import bisect
import itertools
import numbers
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Self

import numpy as np

from trajcode.archive.members import StoredMembers
from trajcode.codecs.opened import OpenColumns
from trajcode.codecs.seam import ModelAccess
from trajcode.columns import HIDDEN, Array, Steps, concatenate, expand, take_rows
from trajcode.container.block import Block
from trajcode.container.catalog import Archive, Catalog
from trajcode.container.parts import group_parts
from trajcode.container.schema import roles_of
from trajcode.episodes import episode_starts
from trajcode.errors import CorruptError, InputError, LimitError
from trajcode.formats.contents import Piece
from trajcode.formats.registry import step_view
from trajcode.mdp.source import Model
from trajcode.packing.compressors import unpack_bytes
from trajcode.parallel import map_all, ordered_map, thread_count
from trajcode.roles import Roles

#: The most that one call returns. Larger archives are read in ranges or block by block.
MAX_READ_BYTES = 1 << 34


class Reader:
    """Reads a .trj file, or its bytes, and decodes only the blocks that are asked for.

    `source` is the model of a detached file. A reader may be shared by threads and by forked
    processes. It sees the file as it was when the reader was made.
    """

    def __init__(
        self, archive: Archive, source: Model | None = None, threads: int | None = None
    ) -> None:
        self.catalog = Catalog(archive)
        self._model, self._threads = source, thread_count(threads)
        extents = [entry.extent for entry in self.catalog.blocks]
        self._first_steps = [0, *itertools.accumulate([extent.steps for extent in extents])]
        self._first_episodes = [0, *itertools.accumulate([extent.episodes for extent in extents])]
        # The blocks that were last read in part: the next episode is likely to be in them too.
        self._recent: dict[int, tuple[Steps, Piece]] = {}
        self._recent_starts: dict[int, Array] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the blocks that are kept decoded."""
        self._recent, self._recent_starts = {}, {}

    def __len__(self) -> int:
        return self.n_steps

    @property
    def n_steps(self) -> int:
        return self._first_steps[-1]

    @property
    def n_episodes(self) -> int:
        return self._first_episodes[-1]

    @property
    def in_progress(self) -> bool:
        """Whether the file is not closed, so that it may hold only some of a recording."""
        return not self.catalog.closed

    @cached_property
    def format(self) -> str:
        """The kind of file that was encoded; "arrays" for steps that came from memory."""
        return self.catalog.block(0).body.format if self.catalog.blocks else "arrays"

    @property
    def roles(self) -> Roles:
        """Which column plays which role."""
        return roles_of(self.catalog.block(-1).body.schema) if self.catalog.blocks else {}

    def read(self, start: int = 0, stop: int | None = None) -> Steps:
        """The steps from `start` to `stop`, which count as in a slice."""
        start, stop = _span(start, stop, self.n_steps)
        wanted = self._blocks_of(start, stop)
        blocks = [self.catalog.block(number) for number in wanted]
        if not blocks:
            return {}
        specs = [field.spec for field in blocks[0].body.schema]
        width = max(sum([field.spec.row_bytes for field in b.body.schema]) for b in blocks)
        if width * (stop - start) > MAX_READ_BYTES:
            raise LimitError(
                f"{stop - start:,} steps take more than {MAX_READ_BYTES:,} bytes: read a range of "
                "them, or go through blocks()"
            )
        whole = self._first_steps[wanted[0]] == start and self._first_steps[wanted[-1] + 1] == stop
        plain = not any(spec.categorical for spec in specs) and all(
            b.body.format == "arrays" and [f.spec for f in b.body.schema] == specs for b in blocks
        )
        if not (whole and plain):
            return concatenate(list(self.blocks(start, stop)))
        # Decoding straight into the result saves a copy, which would double the time.
        steps = {spec.name: np.empty((stop - start, *spec.shape), spec.dtype) for spec in specs}
        threads = self._threads if len(blocks) == 1 else 1

        def fill(block: Block) -> None:
            rows = slice(block.first_step - start, block.first_step - start + block.extent.steps)
            out = steps if len(blocks) == 1 else take_rows(steps, rows)
            for name, column in self._open(block, threads).read(out=out).items():
                if column is not out[name]:
                    out[name][...] = column

        map_all(fill, blocks, self._threads)
        return steps

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[Steps]:
        """The steps of `read`, one block at a time."""
        start, stop = _span(start, stop, self.n_steps)

        def decode(number: int) -> Steps:
            first, last = self._first_steps[number : number + 2]
            if start <= first and last <= stop and number not in self._recent:
                return self._decode(number)[0]
            rows = slice(max(start - first, 0), stop - first)
            return {name: column[rows].copy() for name, column in self._kept(number)[0].items()}

        return ordered_map(decode, self._blocks_of(start, stop), self._threads)

    def episode(self, number: int) -> Steps:
        """One episode. They count from 0, and negative numbers count from the end."""
        if (
            not isinstance(number, numbers.Integral)
            or not -self.n_episodes <= number < self.n_episodes
        ):
            raise InputError(f"there is no episode {number!r}; the file has {self.n_episodes:,}")
        return self.read(*self.episode_steps(number, int(number) + 1 or None))

    def episodes(self, start: int = 0, stop: int | None = None) -> Steps:
        """The steps of the episodes from `start` to `stop`, which count as in a slice."""
        return self.read(*self.episode_steps(start, stop))

    def episode_steps(self, start: int = 0, stop: int | None = None) -> tuple[int, int]:
        """The range of steps that a range of episodes takes."""
        start, stop = _span(start, stop, self.n_episodes)
        return self._first_step_of(start), self._first_step_of(stop)

    def members(self, layout: bool = False) -> StoredMembers:
        """What the encoded file held beside its steps; with `layout`, its format's records too."""
        whole, broken = group_parts(self.catalog.member_parts())
        if broken:
            raise CorruptError(f"{self.catalog.storage.name} lacks part of {broken[0]!r}")
        shown = [parts for parts in whole if layout or not parts[0].name.startswith(HIDDEN)]
        return StoredMembers(shown, self._threads)

    def pieces(self) -> Iterator[Piece]:
        """The blocks as they were stored, from which a format restores its file."""
        return ordered_map(self._piece, range(len(self.catalog.blocks)), self._threads)

    def require_model(self) -> None:
        """Raise unless this reader's model is that of the file's last detached block."""
        for number in reversed(range(len(self.catalog.blocks))):
            model = self.catalog.block(number).body.model
            if model and model.origin == "detached":
                self._piece(number)
                return

    def piece_rows(self, start: int, stop: int) -> Iterator[tuple[Piece, slice]]:
        """The pieces that hold these steps, each with its rows that are among them."""
        for number in self._blocks_of(start, stop):
            first = self._first_steps[number]
            yield self._piece(number), slice(max(start - first, 0), stop - first)

    @cached_property
    def _view(self) -> Callable[[Piece], Steps]:
        several = len(self.catalog.blocks) > 1
        whole = several and not self.catalog.index.partial and self.format in ("csv", "tsv")
        members = self.members(layout=True) if whole else {}
        return step_view(self.format, members, self.pieces if several else list)

    def _blocks_of(self, start: int, stop: int) -> range:
        """The blocks that hold these steps; for no steps, one block, for its columns."""
        count = len(self.catalog.blocks)
        first = max(min(bisect.bisect_right(self._first_steps, start), count) - 1, 0)
        return range(first, min(max(bisect.bisect_left(self._first_steps, stop), first + 1), count))

    def _first_step_of(self, episode: int) -> int:
        if episode >= self.n_episodes:
            return self.n_steps
        number = bisect.bisect_right(self._first_episodes, episode) - 1
        extent = self.catalog.blocks[number].extent
        later = episode - self._first_episodes[number] - extent.opens
        if later < 0:
            return self._first_steps[number]
        starts = self._recent_starts.get(number)
        if starts is None:
            piece = self._kept(number)[1]
            starts = np.flatnonzero(episode_starts(piece.columns, piece.roles))[1:]
            self._recent_starts = {number: starts}
        if len(starts) != extent.later_starts:
            raise CorruptError("the data is damaged: a block's episodes are not those of its index")
        return self._first_steps[number] + int(starts[later])

    def _kept(self, number: int) -> tuple[Steps, Piece]:
        decoded = self._recent.get(number) or self._decode(number)
        others = [item for item in self._recent.items() if item[0] != number]
        self._recent = dict([*others[-1:], (number, decoded)])
        return decoded

    def _piece(self, number: int) -> Piece:
        block = self.catalog.block(number)
        if block.body.format != self.format:
            raise CorruptError("the data is damaged: its blocks come from different files")
        threads = self._threads if len(self.catalog.blocks) == 1 else 1
        layout = unpack_bytes(block.body.layout) if len(block.body.layout) else b""
        return Piece(self._open(block, threads).read(), layout, roles_of(block.body.schema))

    def _decode(self, number: int) -> tuple[Steps, Piece]:
        piece = self._piece(number)
        if self.format == "arrays":
            return {name: expand(column) for name, column in piece.columns.items()}, piece
        return self._view(piece), piece

    def _open(self, block: Block, threads: int) -> OpenColumns:
        body, model = block.body, None
        if reference := body.model:
            record = partial(self.catalog.model_record, reference.fingerprint)
            model = ModelAccess(reference, self._model, record)
        return OpenColumns(body.schema, body.groups, block.extent.steps, model, threads)


def _span(start: int, stop: int | None, count: int) -> tuple[int, int]:
    try:
        first, last, _ = slice(start, stop).indices(count)
    except TypeError:
        raise InputError(f"a range needs whole numbers, not {start!r} and {stop!r}") from None
    return first, max(first, last)
