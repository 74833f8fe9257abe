"""Reading an archive: all of it, some steps, some episodes, any rows, or block after block."""

import numbers
from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from trajcode.archive.batches import Batches, Epoch
from trajcode.archive.block_store import BlockStore
from trajcode.archive.episode_index import EpisodeIndex, run_table, stream_table
from trajcode.archive.gathering import read_range, stream_runs, take_steps
from trajcode.archive.member_store import MemberStore
from trajcode.archive.open_block import OpenBlock
from trajcode.archive.selection import ColumnNames, Selection
from trajcode.archive.stream_episodes import StreamEpisodes, require_episodes_in_runs, stored_marks
from trajcode.columns import Array, Steps
from trajcode.container.catalog import Archive, Catalog
from trajcode.errors import InputError, whole_number
from trajcode.formats.contents import Piece
from trajcode.mdp.source import Model
from trajcode.parallel import thread_count
from trajcode.roles import Roles
from trajcode.streams import has_streams


class Reader:
    """Reads an archive from a path, bytes or a binary file, and decodes only what is asked for.

    `source` is the model of a detached file. Blocks that were read in part stay open, up to
    `cache_bytes` of memory. A reader may be shared by threads and forked processes, and may be
    pickled. It sees the file as it was when the reader was made.

    Wherever `columns` is taken, it lists the names to give, by default all. A name such as `state`
    also picks its nested parts, such as `state/image`.
    """

    def __init__(
        self,
        archive: Archive,
        source: Model | None = None,
        threads: int | None = None,
        cache_bytes: int = 1 << 29,
    ) -> None:
        cache_bytes = whole_number("cache_bytes", cache_bytes)
        self._store = BlockStore(Catalog(archive), source, thread_count(threads), cache_bytes)
        self._episodes = EpisodeIndex(self._store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the blocks that are kept open."""
        self._store.clear()

    def __len__(self) -> int:
        return self.n_steps

    @property
    def catalog(self) -> Catalog:
        return self._store.catalog

    @property
    def threads(self) -> int:
        return self._store.threads

    @property
    def n_steps(self) -> int:
        return self._store.edges[-1]

    @property
    def n_episodes(self) -> int:
        return len(self._episodes if self._streams is None else self._streams)

    @property
    def in_progress(self) -> bool:
        """Whether the file is not closed, so that it may hold only some of a recording."""
        return not self.catalog.closed

    @property
    def format(self) -> str:
        """The kind of file that was encoded; "arrays" for steps that came from memory."""
        return self._store.format

    @property
    def roles(self) -> Roles:
        """Which column plays which role."""
        if not self.catalog.blocks:
            return {}
        with self._store.visit(len(self.catalog.blocks) - 1) as block:
            return dict(block.roles)

    def read(self, start: int = 0, stop: int | None = None, columns: ColumnNames = None) -> Steps:
        """The steps from `start` to `stop`, which count as in a slice."""
        return read_range(self._store, *_span(start, stop, self.n_steps), Selection(columns))

    def take(self, indices: ArrayLike, columns: ColumnNames = None) -> Steps:
        """The steps with these numbers, in an array of any shape, which leads each column's.

        Numbers may repeat, and negative ones count from the end.
        """
        return take_steps(self._store, _step_numbers(indices, self.n_steps), Selection(columns))

    def batches(
        self,
        size: int,
        window: int | None = None,
        seed: int = 0,
        shard: tuple[int, int] = (0, 1),
        columns: ColumnNames = None,
        buffer_bytes: int = 1 << 29,
    ) -> Iterator[Steps]:
        """One epoch: every step once, shuffled, in batches of `size`. The last may be shorter.

        With `window`, each item is that many consecutive steps of one episode, on a second axis,
        and every such window comes once. `seed` fixes the order, so change it for each epoch.
        `shard=(k, n)` gives the share of worker `k` among `n` that have the same seed. Steps are
        mixed within a buffer of about `buffer_bytes`, which is filled with random blocks.
        """
        selection, epoch = Selection(columns), Epoch(size, window, seed, shard, buffer_bytes)
        return iter(Batches(self._store, selection, epoch) if self.n_steps else ())

    def blocks(
        self, start: int = 0, stop: int | None = None, columns: ColumnNames = None
    ) -> Iterator[Steps]:
        """The steps of `read`, in runs of at most one block and about 64 MiB."""
        selection, store = Selection(columns), self._store

        def runs(block: OpenBlock, rows: slice) -> Iterator[Steps]:
            for run in block.runs(rows, block.needed(selection, store.showing)):
                yield block.steps(run, selection, store.showing)

        return stream_runs(
            self._store, self._store.rows_of(*_span(start, stop, self.n_steps)), runs
        )

    def episode(self, number: int, columns: ColumnNames = None) -> Steps:
        """One episode. They count from 0, and negative numbers count from the end."""
        if (
            not isinstance(number, numbers.Integral)
            or not -self.n_episodes <= number < self.n_episodes
        ):
            raise InputError(f"there is no episode {number!r}; the file has {self.n_episodes:,}")
        if self._streams is not None:
            return self._streams.episode(int(number), lambda rows: self.take(rows, columns))
        return self.episodes(number, int(number) + 1 or None, columns)

    def episodes(
        self, start: int = 0, stop: int | None = None, columns: ColumnNames = None
    ) -> Steps:
        """The steps of the episodes from `start` to `stop`, which count as in a slice."""
        rows = self.episode_rows(start, stop)
        if isinstance(rows, range):
            return self.read(rows.start, rows.stop, columns)
        return self.take(rows, columns)

    def episode_rows(self, start: int = 0, stop: int | None = None) -> range | Array:
        """The steps that `episodes` gives: a range, or an array where the rows mix streams."""
        if self._streams is not None and self._streams.has_a_step_a_row:
            return self._streams.steps_of(range(*_span(start, stop, self.n_episodes)))
        return range(*self.episode_steps(start, stop))

    def episode_steps(self, start: int = 0, stop: int | None = None) -> tuple[int, int]:
        """The range of steps that a range of episodes takes."""
        require_episodes_in_runs(self.roles)
        start, stop = _span(start, stop, self.n_episodes)
        return self._episodes.first_step(start), self._episodes.first_step(stop)

    def episode_starts(self, start: int = 0, stop: int | None = None) -> Array:
        """The steps from `start` to `stop` that begin an episode."""
        require_episodes_in_runs(self.roles)
        return self._episodes.starts(*_span(start, stop, self.n_steps))

    def episode_table(self, start: int = 0, stop: int | None = None) -> Steps:
        """A row for each episode from `start` to `stop`: its `first_step`, `length` and `return`.

        A return is the undiscounted sum of rewards. A file without numeric rewards has none.
        """
        reward = self.roles.get("reward")
        if self._streams is not None:
            rewards = self.read(columns=reward)[reward] if reward else None
            return stream_table(self._streams, range(*_span(start, stop, self.n_episodes)), rewards)
        low, high = self.episode_steps(start, stop)
        rewards = self.read(low, high, reward)[reward] if reward else None
        return run_table(self.episode_starts(low, high), range(low, high), rewards)

    def members(self, layout: bool = False) -> MemberStore:
        """What the encoded file held beside its steps; with `layout`, its format's records too."""
        return MemberStore(self.catalog, self._store.threads, layout)

    def pieces(self) -> Iterator[Piece]:
        """The steps as they were stored, from which a format restores its file."""
        return (piece for piece, _ in stream_runs(self._store, self._store.all_rows(), _pieces))

    def piece_rows(self, start: int, stop: int) -> Iterator[tuple[Piece, slice]]:
        """The pieces that hold these steps, each with its rows that are among them."""
        return stream_runs(self._store, self._store.rows_of(start, stop), _pieces)

    def require_model(self) -> None:
        """Raise unless this reader's model is that of the file's last detached block."""
        for number in reversed(range(len(self.catalog.blocks))):
            block = self._store.open(number, shared=False)
            if (model := block.block.body.model) and model.origin == "detached":
                block.piece(slice(0, min(block.rows, 1)))
                return

    @cached_property
    def _streams(self) -> StreamEpisodes | None:
        """The episodes, where the rows mix several streams, so that the index cannot list them."""
        if not has_streams(roles := self.roles):
            return None
        return StreamEpisodes(roles, lambda names: stored_marks(self._store, names))


def _pieces(block: OpenBlock, rows: slice) -> Iterator[tuple[Piece, slice]]:
    if block.has_layout:
        yield block.piece(slice(0, block.rows)), rows
        return
    for run in block.runs(rows, list(block.specs.values())):
        yield block.piece(run), slice(0, run.stop - run.start)


def _span(start: int, stop: int | None, count: int) -> tuple[int, int]:
    try:
        first, last, _ = slice(start, stop).indices(count)
    except TypeError:
        raise InputError(f"a range needs whole numbers, not {start!r} and {stop!r}") from None
    return first, max(first, last)


def _step_numbers(indices: ArrayLike, count: int) -> Array:
    """A user's indices as numbers from 0."""
    try:
        steps = np.asarray(indices)
    except ValueError:
        raise InputError("indices must be an array, whose rows are equally long") from None
    if not steps.size:
        return steps
    if steps.dtype.kind not in "iu":
        raise InputError(f"indices must be whole numbers, not {steps.dtype}")
    for end in (int(steps.min()), int(steps.max())):
        if not -count <= end < count:
            raise InputError(f"there is no step {end:,}; the file has {count:,}")
    return np.asarray(steps.astype(np.int64) % count)
