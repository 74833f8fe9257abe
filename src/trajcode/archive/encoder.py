"""Coding a stream of pieces and members into an archive."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from trajcode.archive.held_piece import HeldPiece
from trajcode.archive.members import member_parts
from trajcode.archive.route import ChosenRoute, choose_route
from trajcode.codecs.frames.finding import image_shape
from trajcode.codecs.seam import History, Request, Settings
from trajcode.columns import Steps, row_count, rows_per_block, take_rows
from trajcode.container.block import Body, Mismatches, check_rows
from trajcode.container.index import Extent
from trajcode.container.schema import pack_schema, schema_of
from trajcode.container.sink import Sink
from trajcode.episodes import begins_episode, last_step
from trajcode.formats.contents import Member, Piece, roles_in
from trajcode.formats.doubts import Doubts
from trajcode.packing.compressors import pack_bytes
from trajcode.parallel import map_all, read_ahead
from trajcode.roles import NamedRoles, Roles, checked_roles
from trajcode.stream_finding import StreamFinder

# One route is chosen for at most this many steps.
_PIECE_STEPS = 1 << 24
_LOG = logging.getLogger("trajcode")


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
        for item in read_ahead(contents, self._settings.threads):
            if isinstance(item, Member):
                self.add_member(item)
                continue
            for steps_after in self._take(item):
                if progress:  # Steps that are held count as half done.
                    progress((self.sink.steps + self.steps) / 2 / max(self.steps + steps_after, 1))
        if self._held:
            self.flush()
            if progress:
                progress(1.0)

    def add_member(self, member: Member) -> None:
        for part in member_parts(member, self._settings.threads):
            self.sink.add_member_part(part)

    def hold(self, piece: Piece) -> None:
        """Add a piece that more will follow. If it has frames, it may wait for them, as a copy."""
        for _ in self._take(piece):
            pass

    def flush(self, only_if_full: bool = False) -> None:
        """Write the steps that are held."""
        if self._held and (self._held.is_full or not only_if_full):
            self._write(self._held.piece())
            self._held = None

    def _take(self, whole: Piece) -> Iterator[int]:
        """Write or hold a piece part by part. After each, it tells how many steps are to come."""
        for piece in self._cut(whole):
            done, steps = 0, row_count(piece.columns)
            if any(map(image_shape, piece.columns.values())):
                size = steps if piece.layout else rows_per_block(piece.columns)
                while done < steps and self._join(part := _part(piece, done, done + size)):
                    done += size
                    yield part.steps_after
            if done < max(steps, 1):
                self.flush()
                self._write(_part(piece, done, steps))
                yield piece.steps_after

    def _join(self, piece: Piece) -> bool:
        """Hold a piece, unless it has no frames."""
        if not (self._held and self._held.join(piece)):
            self.flush()
            joined = HeldPiece(piece)
            self._held = joined if joined.rows else None
        return self._held is not None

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
        columns, roles, sink = piece.columns, piece.roles, self.sink
        history = History(sink.stored, sink.size, piece.steps_after)
        request = Request(columns, roles, self._settings, choose_route, history, bool(piece.layout))
        schema = schema_of(columns, roles)
        pack_schema(schema)  # What no block could hold is refused before any work.
        check_rows(schema, request.blocks()[-1].stop - request.blocks()[-1].start)
        route = choose_route(request)
        blocks, threads = route.blocks(), self._settings.threads
        inner = threads if len(blocks) == 1 else 1
        coded = map_all(lambda rows: route.encode(rows, inner), blocks, threads)
        self._warn_of_unused(route)
        model = route.model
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
            later = int(np.count_nonzero(request.episode_starts[rows][1:]))
            body = Body(self._format, schema, mismatches, reference, groups, layout)
            sink.add_block(Extent(steps, int(opens), later), body)
            if steps:
                self.last_step = last_step(columns, rows.stop, roles)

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
