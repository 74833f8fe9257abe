"""What both wrappers share: gathering steps cheaply, and handing them to a writer in batches."""

import contextlib
import multiprocessing.util
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from trajcode.archive.environment import DESCRIPTION, SEEDS, Environment, member_name, packed_seeds
from trajcode.archive.writer import Writer
from trajcode.columns import Array, ColumnSpec, Steps
from trajcode.errors import InputError
from trajcode.optional_columns import PREFIX
from trajcode.recording.continuation import Continuation
from trajcode.recording.step_columns import StepColumns, form_of


class Tape:
    """Owns the writer and the lists of gathered steps, and flushes them by the clock.

    A wrapper may add to a list at any time. All else holds `lock`, as the clock has a thread.
    """

    def __init__(
        self,
        writer: Writer,
        columns: StepColumns,
        environment: Environment,
        file: Continuation,
        flush_seconds: float,
    ) -> None:
        self._writer, self._file, self._path = writer, file, writer.path.absolute()
        self.columns, self.flush_seconds = columns, flush_seconds
        self._description = environment.description()
        self._seeds: dict[int, int] = {}  # Those that are not in the file yet.
        self._written = [spec.name for spec in file.columns]
        self.lock = threading.RLock()
        #: The forms of the steps that the writer has admitted.
        self.known_forms: set[tuple[Any, ...]] = set()
        self._every_form: set[tuple[Any, ...]] = set()  # Unlike those, never cleared.
        self._lists: list[list[Any]] = []
        self._latest: dict[int, int] = {}  # Each environment's latest episode in the file.
        self._latest_env = -1
        self._closed = threading.Event()
        self._failure: Exception | None = None

    def start(
        self,
        owner: object,
        lists: list[list[Any]],
        due: Callable[[], list[list[Any]]] | None = None,
    ) -> None:
        """Serve a wrapper until it is closed or forgotten. `due` picks what the clock flushes."""
        self._lists, self._due = lists, due or (lambda: lists)
        _tapes.add(self)
        self.close = weakref.finalize(owner, self._finish)
        # A worker process runs no exit handlers but these. This one precedes the writer's own.
        multiprocessing.util.Finalize(self, self.close, exitpriority=1)
        if 0 < self.flush_seconds < threading.TIMEOUT_MAX:
            threading.Thread(target=self._keep_time, name="trajcode flush", daemon=True).start()

    def new_episode(self, seed: Any = None) -> int:
        number = self._file.next_episode
        self._file.next_episode += 1
        if seed is not None:
            with self.lock:
                self._seeds[number] = int(seed)
        return number

    def add(self, entries: list[Any], step: tuple[Any, ...], info: Any) -> None:
        """Add one step to the list, or refuse it here if the file cannot hold it."""
        form = form_of(step)
        if self.columns.infos.active:
            step += (self.columns.infos.copy(info),)
        if form in self.known_forms:
            entries += step
            return
        if step[0] is None:
            raise InputError("the environment must be reset before its steps can be recorded")
        with self.lock:
            self._raise_failure()
            columns = self._columns(list(step), 1, {form})
            self._writer.admit(columns)
            self._every_form.add(form)
            entries += step
            if self.flush_seconds:
                self.known_forms.add(form)
            else:
                self.flush()

    def write(self, entries: list[Any]) -> None:
        """Append the gathered steps, and take them off the list."""
        with self.lock:
            self._raise_failure()
            count = len(entries) // self.columns.width
            try:
                self._append(entries, count)
            except InputError:
                if count == 1 or not self._writer.is_open:
                    del entries[: count * self.columns.width]
                    raise
                self._append_singly(entries, count)

    def flush(self, lists: list[list[Any]] | None = None) -> None:
        with self.lock:
            for entries in self._lists if lists is None else lists:
                self.write(entries)
            if self._description != self._file.description:
                self._add_member(DESCRIPTION, self._description)
                self._file.description = self._description
            if self._seeds:
                self._add_member(SEEDS, packed_seeds(self._seeds))
                self._seeds.clear()
            self._writer.flush()

    def _add_member(self, kind: str, value: bytes) -> None:
        self._writer.add_member(member_name(kind, self._file.member_counts[kind] + 1), value)
        self._file.member_counts[kind] += 1

    def _columns(self, entries: list[Any], count: int, forms: set[tuple[Any, ...]]) -> Steps:
        """The columns of the first steps, with the writer made ready for any new infos."""
        written = self._written if self._writer.n_steps else []
        columns = self.columns.of(entries, count, forms, written)
        if list(columns) != self._written:
            differing = columns.keys() ^ set(self._written)
            if self._written and all(name.startswith(PREFIX) for name in differing):
                self._writer.allow_new_columns()
            elif self._written:
                return columns  # The writer refuses them.
            self._written = list(columns)
        return columns

    def _raise_failure(self) -> None:
        if failure := self._failure:
            self._failure = None
            raise failure

    def _append(self, entries: list[Any], count: int) -> None:
        if not count:
            return
        width, before = self.columns.width, self._writer.n_steps
        columns = self._columns(entries, count, self._every_form)
        if "env" in columns:
            self._follow(int(columns["env"][0]), columns["episode"])
        try:
            self._writer.append(columns)
            self._file.columns = [ColumnSpec.of(*item) for item in columns.items()]
        finally:  # After Ctrl-C, the steps that the writer took must not come again.
            del entries[: max(self._writer.n_steps - before, 0) * width]

    def _follow(self, env: int, episodes: Array) -> None:
        """Once an episode goes on after another's steps, readers must follow each environment."""
        resumed = env != self._latest_env and self._latest.get(env) == episodes[0]
        if resumed and not self._file.mixed:
            self._writer.name_streams("env")
            self._file.mixed = True
        self._latest[env], self._latest_env = int(episodes[-1]), env

    def _append_singly(self, entries: list[Any], count: int) -> None:
        """One value, such as an integer too large for its column, must not cost the other steps."""
        refusals = []
        for _ in range(count):
            try:
                self._append(entries, 1)
            except InputError as error:
                refusals.append(error)
                del entries[: self.columns.width]
        if refusals:
            raise refusals[0]

    def _keep_time(self) -> None:
        while not self._closed.wait(self.flush_seconds):
            with self.lock:
                try:
                    if self._writer.is_open:
                        self.flush(self._due())
                except Exception as error:
                    self._failure = error
                    self.known_forms.clear()  # The next step then comes here, and raises it.

    def _finish(self) -> None:
        self._closed.set()
        self.known_forms.clear()  # A later step is then refused, and not dropped.
        with self.lock:
            failure, self._failure = self._failure, None
            if self._writer.is_open:
                with self._writer:
                    self.flush()
                with contextlib.suppress(OSError):  # The file may have been moved.
                    self._file.remember(self._path)
            if failure:
                raise failure


_tapes: weakref.WeakSet[Tape] = weakref.WeakSet()
_paused: list[Tape] = []


def _pause() -> None:
    """A child forked during a flush would inherit the locks of libraries, held for ever."""
    for tape in list(_tapes):
        tape.lock.acquire()
        _paused.append(tape)


def _resume() -> None:
    while _paused:
        _paused.pop().lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume)
