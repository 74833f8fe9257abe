"""Coding a stream of pieces and members into an archive."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from trajcode.archive.members import member_parts
from trajcode.archive.route import ChosenRoute, choose_route
from trajcode.codecs.seam import History, Request, Settings
from trajcode.columns import HIDDEN, Steps, row_count, take_rows
from trajcode.container.block import Body, Mismatches, check_rows
from trajcode.container.index import Extent
from trajcode.container.schema import pack_schema, schema_of
from trajcode.container.sink import Sink
from trajcode.episodes import begins_episode, last_step
from trajcode.formats.contents import Member, Piece
from trajcode.formats.doubts import Doubts
from trajcode.packing.compressors import pack_bytes
from trajcode.parallel import map_all, read_ahead
from trajcode.roles import checked_roles, find_roles

# One route is chosen for at most this many steps.
_PIECE_STEPS = 1 << 24
_LOG = logging.getLogger("trajcode")


class Encoder:
    """The bytes that it writes depend on the steps and settings, never on the number of threads."""

    def __init__(
        self, sink: Sink, file_format: str, settings: Settings, roles: Mapping[str, str] | None
    ) -> None:
        self.sink, self._format, self._settings = sink, file_format, settings
        self._named_roles = checked_roles(roles)
        self._doubts, self._warned = Doubts(_LOG.warning), False
        #: The last step written, by which to tell whether the next begins an episode.
        self.last_step: Steps | None = None

    def add(
        self,
        contents: Iterable[Piece | Member],
        progress: Callable[[float], None] | None = None,
    ) -> None:
        for item in read_ahead(contents, self._settings.threads):
            if isinstance(item, Member):
                for part in member_parts(item, self._settings.threads):
                    self.sink.add_member_part(part)
                continue
            for piece in self._cut(item):
                self._write(piece)
                if progress:
                    progress(self.sink.steps / max(self.sink.steps + piece.steps_after, 1))

    def _cut(self, piece: Piece) -> Iterator[Piece]:
        """The piece with all its roles, in parts if it is very long."""
        named = self._named_roles
        hinted = {
            r: n for r, n in piece.roles.items() if r not in named and n not in named.values()
        }
        usable = [name for name in piece.columns if name[:1] != HIDDEN or name in hinted.values()]
        roles, steps = find_roles(usable, {**hinted, **named}), row_count(piece.columns)
        self._doubts.review(piece, roles)
        count = max(-(-steps // _PIECE_STEPS), 1)
        for number in range(count):
            start, stop = number * steps // count, (number + 1) * steps // count
            columns = take_rows(piece.columns, slice(start, stop)) if count > 1 else piece.columns
            after = piece.steps_after + steps - stop
            yield replace(piece, columns=columns, roles=roles, steps_after=after)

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
