"""Coding a stream of pieces and members into an archive."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from trajcode.archive.index import Extent
from trajcode.archive.job import Job, Settings
from trajcode.archive.members import Part, member_parts
from trajcode.archive.planner import Planner
from trajcode.archive.sink import Sink
from trajcode.columns import HIDDEN, Steps, row_count, take_rows
from trajcode.episodes import begins_episode, last_step
from trajcode.formats.contents import Member, Piece
from trajcode.formats.doubts import Doubts
from trajcode.parallel import ordered_map
from trajcode.roles import checked_roles, find_roles

# One table is fitted to at most this many steps.
_PIECE_STEPS = 1 << 24
# Each takes some hundreds of megabytes to code. More threads than this work inside a piece.
_PIECES_AT_ONCE = 2


class Encoder:
    """The bytes that it writes depend on the steps and settings, never on the number of threads."""

    def __init__(
        self, sink: Sink, file_format: str, settings: Settings, roles: Mapping[str, str] | None
    ) -> None:
        self.sink, self._format, self._settings = sink, file_format, settings
        self._named_roles = checked_roles(roles)
        self._planner = Planner(settings)
        self._doubts = Doubts(logging.getLogger("trajcode").warning)
        #: The last step written, by which to tell whether the next begins an episode.
        self.last_step: Steps | None = None

    def add(
        self,
        contents: Iterable[Piece | Member],
        progress: Callable[[float], None] | None = None,
    ) -> None:
        at_once = min(self._settings.threads, _PIECES_AT_ONCE)
        for prepared in ordered_map(self._prepare, self._cut(contents), at_once):
            if isinstance(prepared, list):
                for part in prepared:
                    self.sink.add_member_part(part)
                continue
            self._write(prepared)
            if progress:
                progress(self.sink.steps / max(self.sink.steps + prepared.piece.steps_after, 1))

    def _cut(self, contents: Iterable[Piece | Member]) -> Iterator[Piece | Member]:
        for item in contents:
            if isinstance(item, Member):
                yield item
                continue
            named = self._named_roles
            hinted = {
                r: n for r, n in item.roles.items() if r not in named and n not in named.values()
            }
            usable = [
                name for name in item.columns if name[:1] != HIDDEN or name in hinted.values()
            ]
            roles, steps = find_roles(usable, {**hinted, **named}), row_count(item.columns)
            self._doubts.review(item, roles)
            if steps <= _PIECE_STEPS:
                yield Piece(item.columns, item.layout, roles, item.steps_after)
                continue
            count = -(-steps // _PIECE_STEPS)
            for number in range(count):
                start, stop = number * steps // count, (number + 1) * steps // count
                columns = take_rows(item.columns, slice(start, stop))
                yield replace(
                    item, columns=columns, roles=roles, steps_after=item.steps_after + steps - stop
                )

    def _prepare(self, item: Piece | Member) -> Job | list[Part]:
        if isinstance(item, Member):
            return list(member_parts(item, self._settings.threads))
        return Job(item, self._format, self._settings)

    def _write(self, job: Job) -> None:
        route, blocks = self._planner.choose(job, self.sink)
        if route and route.origin != "detached" and route.ready.fingerprint not in self.sink.stored:
            self.sink.add_model(route.ready.fingerprint, route.ready.record)
        columns, roles, start = job.piece.columns, job.piece.roles, 0
        for steps, later_starts, body in blocks:
            opens = steps > 0 and begins_episode(self.last_step, columns, start, roles)
            self.sink.add_block(Extent(steps, int(opens), later_starts), body)
            start += steps
            if steps:
                self.last_step = last_step(columns, start, roles)
