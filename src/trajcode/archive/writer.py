"""Recording steps as they come, in bounded memory."""

import contextlib
import logging
import multiprocessing.util
import os
import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from trajcode.archive.buffer import StepBuffer
from trajcode.archive.encoder import Encoder
from trajcode.archive.lock import WriteLock
from trajcode.archive.reader import Reader
from trajcode.atomic import sync_folder
from trajcode.codecs.seam import Settings
from trajcode.columns import Array, Steps, row_count, take_rows
from trajcode.container.index import ADVICE
from trajcode.container.records import BLOCK, MEMBER
from trajcode.container.sink import Sink
from trajcode.episodes import begins_episode, last_step
from trajcode.errors import CorruptError, InputError
from trajcode.formats.contents import Member, Piece
from trajcode.formats.registry import table_steps
from trajcode.mdp.source import Model
from trajcode.parallel import thread_count
from trajcode.roles import NamedRoles, Roles, checked_roles, find_roles, only_roles


class _Ending(NamedTuple):
    """What a writer needs to know of the file that it goes on with."""

    sink: Sink
    last_step: Steps | None
    roles: Roles
    detached_from: Model | None  # A model that every detached block is known to have.


class Writer:
    """Appends steps to a .trj file. If the file exists, it goes on after the steps that it has.

    Nothing already written is ever changed. What `flush` has returned from survives a crash.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        source: Model | None = None,
        coder: str | None = None,
        embed: bool = True,
        threads: int | None = None,
        roles: NamedRoles | None = None,
        fast: bool = False,
    ) -> None:
        self._process: int | None = None
        self.path = Path(path)
        self._settings = Settings(source, coder, embed, thread_count(threads), fast)
        self._roles = checked_roles(roles)
        self._buffer = StepBuffer()
        self._resumed_after: Steps | None = None
        self._last_step: Steps | None = None
        self._admitted = False
        self._detached_from: Model | None = None
        try:
            # Unbuffered, so that a forked child holds no bytes that it could write again.
            self._file = self.path.open("ab", buffering=0)
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from error
        with contextlib.ExitStack() as undo:
            undo.callback(self._file.close)
            undo.callback(WriteLock(self.path).release)
            self._encoder = Encoder(self._open_sink(), "arrays", self._settings, self._roles)
            self._release = undo.pop_all()
        self._process = os.getpid()
        _open_writers.add(self)
        # A worker process runs no exit handlers but these.
        multiprocessing.util.Finalize(self, _close, (weakref.ref(self),), exitpriority=0)

    def __del__(self) -> None:
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_open(self) -> bool:
        """False too in a forked child, which has a copy of the writer but not the file."""
        return self._process == os.getpid() and not self._file.closed

    @property
    def n_steps(self) -> int:
        """The steps in the file, with those not yet flushed."""
        return self._encoder.steps + len(self._buffer)

    def append(self, steps: Any) -> None:
        """Add steps, which must have the columns of those before them. They are copied."""
        columns = table_steps(steps)
        done, total = 0, row_count(columns)
        self.admit(columns)
        while done < total:
            done += self._buffer.fill(columns, done)
            if self._buffer.full:
                self._write_buffer(more_to_come=True)

    def admit(self, columns: Steps) -> None:
        """Get ready for steps of these types and shapes, or refuse them. None is added."""
        self._require_open()
        find_roles(columns, self._roles)
        if not self.n_steps and not self._admitted:
            self._buffer = StepBuffer()  # Empty columns settle no types.
        if self._buffer.must_widen(columns):
            self._write_buffer()
        self._buffer.accept(columns)
        self._admitted |= row_count(columns) > 0

    def allow_new_columns(self) -> None:
        """Write the steps so far, and let the next ones have other columns."""
        self._require_open()
        self._write_buffer()
        self._buffer = StepBuffer()

    def name_streams(self, column: str) -> None:
        """Write the steps so far, and say that rows mix the streams which this column names."""
        self._require_open()
        self._write_buffer()
        self._roles = self._roles | {"stream": column}
        self._encoder.name_roles(self._roles)

    def add_member(self, name: str, value: Array | bytes) -> None:
        """Store an array or bytes beside the steps, at once. `Reader.members` gives it back.

        A member is never replaced, so its name must not be among `member_names`.
        """
        self._require_open()
        if not isinstance(name, str) or not isinstance(value, np.ndarray | bytes):
            raise InputError("a member has a string as its name, and is a NumPy array or bytes")
        if name in self.member_names:
            raise InputError(f"{self.path} already has a member {name!r}")
        with self._closing_if_torn():
            self._encoder.add_member(Member(name, value))
        self.member_names.add(name)

    @cached_property
    def member_names(self) -> set[str]:
        """The names of the file's members, with those that earlier writers stored."""
        if not any(entry.kind == MEMBER for entry in self._encoder.sink.index.entries):
            return set()
        return {part.name for part in Reader(self.path).catalog.member_parts()}

    def flush(self) -> None:
        """Put every step appended so far on the disk."""
        self._require_open()
        self._write_buffer()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        """Flush, and end the file with its index."""
        if not self.is_open:
            return
        with self._release:
            self._write_buffer()
            sink = self._encoder.sink
            if not any(entry.kind == BLOCK for entry in sink.index.entries):
                self._encoder.add([Piece(dict(self._buffer.contents()))])
            # The index must not reach the disk before the blocks that it lists.
            os.fsync(self._file.fileno())
            sink.close()
            os.fsync(self._file.fileno())
            if len(_endings) >= _MOST_ENDINGS:
                _endings.clear()
            _endings[self._identity()] = _Ending(
                sink, self._last_step, self._roles, self._detached_from
            )
            sink.write = len  # The ending must not keep this writer and its buffer alive.

    def _require_open(self) -> None:
        if not self.is_open:
            raise InputError(
                f"the writer of {self.path} is closed, has failed to write, or belongs to another "
                "process: open a new one"
            )

    def _identity(self) -> tuple[int, ...]:
        status = os.fstat(self._file.fileno())
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _open_sink(self) -> Sink:
        self._size = os.fstat(self._file.fileno()).st_size
        model = None if self._settings.embed else self._settings.model
        if self._size == 0:
            sync_folder(self.path.resolve().parent)
            self._detached_from = model
            return Sink(self._write)
        ending = _endings.pop(self._identity(), None) or self._read_ending()
        if model is not None and model is not ending.detached_from:
            Reader(self.path, model, 1).require_model()  # One model must open the whole file.
        self._detached_from = model or ending.detached_from
        self._resumed_after = self._last_step = ending.last_step
        self._roles = self._roles or ending.roles
        if ending.last_step is not None:
            self._buffer.accept(ending.last_step)
        ending.sink.write = self._write
        return ending.sink

    def _read_ending(self) -> _Ending:
        reader = Reader(self.path, self._settings.model, 1)
        if reader.format != "arrays":
            raise InputError(f"{self.path} holds a {reader.format} file, which cannot be added to")
        catalog = reader.catalog
        if torn := catalog.storage.size - catalog.intact_bytes:
            # A crash leaves a record short. One of full length has been damaged since.
            if catalog.storage.declared_size(catalog.intact_bytes) == torn:
                raise CorruptError(f"the last record of {self.path} is damaged; {ADVICE}")
            catalog.index.partial = True
            logging.getLogger("trajcode").warning(
                f"{self.path} ends in a torn record, which is left out: going on from step "
                f"{reader.n_steps:,}."
            )
        sink = Sink(self._write, catalog.storage.size, catalog.index)
        last = reader.read(-1) if reader.n_steps else None
        return _Ending(sink, last, reader.roles if last else {}, None)

    def _write(self, data: bytes) -> None:
        if os.fstat(self._file.fileno()).st_size != self._size:
            raise InputError(f"{self.path} is being written by another writer")
        self._size += len(data)
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]

    def _write_buffer(self, more_to_come: bool = False) -> None:
        if len(self._buffer):
            self._hand_over()
        with self._closing_if_torn():
            self._encoder.flush(only_if_full=more_to_come)

    def _hand_over(self) -> None:
        columns = self._buffer.contents()
        if self._resumed_after is not None:
            self._resume(self._resumed_after, columns)
        with self._closing_if_torn():
            self._encoder.hold(Piece(dict(columns)))
            self._last_step = {n: c.copy() for n, c in take_rows(columns, slice(-1, None)).items()}
            self._buffer.clear()
        self._resumed_after = None

    @contextlib.contextmanager
    def _closing_if_torn(self) -> Iterator[None]:
        size = self._encoder.sink.size
        try:
            yield
        except BaseException:
            # After a torn write the index would be wrong. The file stays as after a crash.
            if os.fstat(self._file.fileno()).st_size != size:
                self._release.close()
                self._buffer.clear()
            self._size = size
            raise

    def _resume(self, before: Steps, columns: Steps) -> None:
        """A recording cut off in mid-episode has no flag to say so, but its chain breaks."""
        roles = find_roles(columns, self._roles)
        chain = only_roles(roles, ("state", "next_state"))
        if not begins_episode(last_step(before, 1, chain), columns, 0, chain):
            self._encoder.last_step = last_step(before, 1, roles)


_open_writers: weakref.WeakSet[Writer] = weakref.WeakSet()


# How the files that this process has closed end, by their identities. Reading a file's index takes
# time in proportion to its blocks, which would add up for a program that reopens it each episode.
_endings: dict[tuple[int, ...], _Ending] = {}
_MOST_ENDINGS = 64


def _close(reference: weakref.ref[Writer]) -> None:
    if writer := reference():
        writer.close()


def _close_forgotten_writers() -> None:
    for writer in list(_open_writers):
        writer.close()


# At exit, finalizers run newest first, so a recorder hands over its steps before this runs.
weakref.finalize(Writer, _close_forgotten_writers)
