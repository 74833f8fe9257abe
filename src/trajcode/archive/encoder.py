"""Coding a stream of pieces and members into an archive."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from trajcode.archive.held_piece import HeldPiece
from trajcode.archive.members import member_parts
from trajcode.archive.route import ChosenRoute, choose_route
from trajcode.codecs.frames.finding import image_shape
from trajcode.codecs.seam import History, Request, Settings
from trajcode.columns import Steps, row_count, rows_per_block, take_rows
from trajcode.container.block import Body, Mismatches, check_rows
from trajcode.container.groups import Group
from trajcode.container.index import Extent
from trajcode.container.schema import Schema, pack_schema, schema_of
from trajcode.container.sink import Sink
from trajcode.episodes import begins_episode, last_step
from trajcode.formats.contents import Member, Piece, roles_in
from trajcode.formats.doubts import Doubts
from trajcode.packing.compressors import pack_bytes
from trajcode.parallel import map_all, ordered_map, read_ahead
from trajcode.roles import NamedRoles, Roles, checked_roles
from trajcode.stream_finding import StreamFinder

# One route is chosen for at most this many steps.
_PIECE_STEPS = 1 << 24
_LOG = logging.getLogger("trajcode")


class _CodedPiece(NamedTuple):
    piece: Piece
    schema: Schema
    route: ChosenRoute
    blocks: list[slice]
    groups: list[list[Group]]  # Of each block.


class Encoder:
    """The bytes that it writes depend on the steps and settings, never on the number of threads."""

    def __init__(
        self,
        sink: Sink,
        file_format: str,
        settings: Settings,
        roles: NamedRoles | None,
        exact_roles: bool = False,
    ) -> None:
        """With `exact_roles`, the given roles are all that there are, and none is looked for."""
        self.sink, self._format, self._settings = sink, file_format, settings
        self._named_roles, self._exact_roles = checked_roles(roles), exact_roles
        self._streams = StreamFinder(roles, _LOG.warning)
        self._doubts, self._warned = Doubts(_LOG.warning), False
        #: The last step written, by which to tell whether the next begins an episode.
        self.last_step: Steps | None = None
        self._held: HeldPiece | None = None
        self._progress: Callable[[float], None] | None = None
        self._taken = self._expected = sink.steps

    @property
    def steps(self) -> int:
        """Those written and those held."""
        return self.sink.steps + (self._held.rows if self._held else 0)

    def add(
        self,
        contents: Iterable[Piece | Member],
        progress: Callable[[float], None] | None = None,
    ) -> None:
        """Write all the contents."""
        self._progress, threads = progress, self._settings.threads
        for kind, items in itertools.groupby(self._ready(read_ahead(contents, threads)), type):
            if kind is HeldPiece:
                # One model codes all of a block's drawn frames, so threads take a block each.
                code = partial(self._code, before=History(set(self.sink.stored), self.sink.size))
                for coded in ordered_map(code, (held.piece() for held in items), threads):
                    self._store(coded)
            elif kind is Member:
                for member in items:
                    self.add_member(member)
            else:
                for piece in items:
                    self._write(piece)

    def name_roles(self, roles: Roles) -> None:
        """Give the later pieces these roles."""
        self._named_roles = roles

    def add_member(self, member: Member) -> None:
        for part in member_parts(member, self._settings.threads):
            self.sink.add_member_part(part)

    def hold(self, piece: Piece) -> None:
        """Add a piece that more will follow. If it has frames, it may wait for them, as a copy."""
        for ready in self._take(piece):
            self._write(ready.piece() if isinstance(ready, HeldPiece) else ready)

    def flush(self, only_if_full: bool = False) -> None:
        """Write the steps that are held."""
        if self._held and (self._held.is_full or not only_if_full):
            for held in self._release():
                self._write(held.piece())

    def _ready(self, contents: Iterable[Piece | Member]) -> Iterator[Any]:
        """The members, pieces and held pieces, in the order in which they are to be written."""
        for item in contents:
            yield from [item] if isinstance(item, Member) else self._take(item)
        yield from self._release()

    def _take(self, whole: Piece) -> Iterator[Piece | HeldPiece]:
        """Hold the parts of a piece that have frames, and give whatever can wait no longer."""
        for piece in self._cut(whole):
            done, steps = 0, row_count(piece.columns)
            has_images = any(map(image_shape, piece.columns.values()))
            size = rows_per_block(piece.columns) if has_images and not piece.layout else steps
            while has_images and done < steps:
                part = _part(piece, done, done + size)
                if not (self._held and self._held.join(part)):
                    yield from self._release()
                    if not (held := HeldPiece(part)).rows:
                        break
                    self._held = held
                done += size
                self._count(part)
                self._report()
            if done < max(steps, 1):
                yield from self._release()
                self._count(rest := _part(piece, done, steps))
                yield rest

    def _release(self) -> Iterator[HeldPiece]:
        """If writing the held piece fails, it is still held."""
        if self._held:
            yield self._held
            self._held = None

    def _count(self, part: Piece) -> None:
        self._taken += row_count(part.columns)
        self._expected = self._taken + part.steps_after

    def _report(self) -> None:
        if self._progress:  # Steps that are taken but not written count as half done.
            self._progress((self.sink.steps + self._taken) / 2 / max(self._expected, 1))

    def _cut(self, piece: Piece) -> Iterator[Piece]:
        """The piece with all its roles, in parts if it is very long."""
        steps = row_count(piece.columns)
        count = max(-(-steps // _PIECE_STEPS), 1)
        piece = replace(piece, roles=self._roles_of(piece))
        for number in range(count):
            yield _part(piece, number * steps // count, (number + 1) * steps // count)

    def _roles_of(self, piece: Piece) -> Roles:
        if self._exact_roles:
            return dict(self._named_roles)
        roles = self._streams.roles(piece.columns, roles_in(piece, self._named_roles))
        self._doubts.review(piece, roles)
        return roles

    def _write(self, piece: Piece) -> None:
        self._store(self._code(piece, History(self.sink.stored, self.sink.size)))

    def _code(self, piece: Piece, before: History) -> _CodedPiece:
        columns, roles = piece.columns, piece.roles
        history = replace(before, steps_after=piece.steps_after)
        request = Request(columns, roles, self._settings, choose_route, history, bool(piece.layout))
        schema = schema_of(columns, roles)
        pack_schema(schema)  # What no block could hold is refused before any work.
        check_rows(schema, request.blocks()[-1].stop - request.blocks()[-1].start)
        route = choose_route(request)
        blocks, threads = route.blocks(), self._settings.threads
        inner = threads if len(blocks) == 1 else 1
        coded = map_all(lambda rows: route.encode(rows, inner), blocks, threads)
        return _CodedPiece(piece, schema, route, blocks, coded)

    def _store(self, coded_piece: _CodedPiece) -> None:
        piece, schema, route, blocks, coded = coded_piece
        columns, roles, sink, model = piece.columns, piece.roles, self.sink, route.model
        self._warn_of_unused(route)
        reference, layout, left = (
            model and model.reference,
            pack_bytes(piece.layout),
            route.mismatches or Mismatches(),
        )
        if (
            model
            and model.reference.origin != "detached"
            and model.reference.fingerprint not in sink.stored
        ):
            sink.add_model(model.reference.fingerprint, model.record())
        for rows, groups in zip(blocks, coded, strict=True):
            steps = rows.stop - rows.start
            # Only the sums over a file matter, and no count may pass its block's steps.
            mismatches = Mismatches(*[min(count, steps) for count in left])
            left = Mismatches(left[0] - mismatches[0], left[1] - mismatches[1])
            opens = steps > 0 and begins_episode(self.last_step, columns, rows.start, roles)
            later = int(np.count_nonzero(route.request.episode_starts[rows][1:]))
            body = Body(self._format, schema, mismatches, reference, groups, layout)
            sink.add_block(Extent(steps, int(opens), later), body)
            if steps:
                self.last_step = last_step(columns, rows.stop, roles)
        self._report()

    def _warn_of_unused(self, route: ChosenRoute) -> None:
        if self._warned or not route.request.rows or route.mismatches is not None:
            return
        if self._settings.coder and not route.model:
            what = f"The {self._settings.coder} coder is not used: no state or action is discrete"
        elif self._settings.model:
            what = (
                "The model is not used: it needs columns of its states and actions, and a policy "
                "for the Huffman and arithmetic coders"
            )
        else:
            return
        self._warned = True
        _LOG.warning(f"{what}. The steps are coded without it.")


def _part(piece: Piece, start: int, stop: int) -> Piece:
    steps = row_count(piece.columns)
    if start == 0 and stop >= steps:
        return piece
    columns, later = take_rows(piece.columns, slice(start, stop)), max(steps - stop, 0)
    return replace(piece, columns=columns, steps_after=piece.steps_after + later)
