"""What both wrappers share: gathering steps cheaply, and handing them to a writer in batches."""

import math
import multiprocessing.util
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from trajcode.archive.writer import Writer
from trajcode.columns import Array, fits_exactly
from trajcode.errors import InputError
from trajcode.sequences import exact_array

#: A step is this many entries of a flat list: far cheaper to add to than arrays or tuples.
FIELDS = ("state", "action", "reward", "next_state", "terminated", "truncated", "episode")
#: The types of single numbers, which their owner cannot overwrite.
SCALARS = frozenset({bool, int, float, *(np.dtype(code).type for code in "?bhilqBHILQefd")})
# A field takes its usual type if that changes no value.
_USUAL_TYPES = {
    "reward": np.dtype(float),
    "terminated": np.dtype(bool),
    "truncated": np.dtype(bool),
}
_ARRAY_SPACES = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)


def require_array_space(name: str, space: spaces.Space[Any]) -> None:
    numbers = isinstance(space, spaces.Tuple) and all(isinstance(s, spaces.Discrete) for s in space)
    if not numbers and not isinstance(space, _ARRAY_SPACES):
        raise InputError(
            f"the {name} is a {type(space).__name__}, and only array and discrete spaces can be "
            "recorded: wrap the environment in FlattenObservation first"
        )


def snapshot(name: str, value: Any) -> Any:
    """A copy of a value that its owner may go on to overwrite."""
    if type(value) in SCALARS:
        return value
    return value.copy() if type(value) is np.ndarray else exact_array(name, value).copy()


def snapshot_for(name: str, space: spaces.Space[Any]) -> Callable[[Any], Any]:
    """As `snapshot`, in the shape of the space if the value has as many numbers."""
    shape = shape_of(space)
    discrete, size = isinstance(space, spaces.Discrete), math.prod(shape)

    def copy(value: Any) -> Any:
        if discrete and math.prod(getattr(value, "shape", (0,))) == 1:
            value = value.item()  # A tensor does this on any device.
        value = snapshot(name, value)
        fits = getattr(value, "shape", ()) == shape or np.size(value) != size
        return value if fits else np.reshape(value, shape)

    return copy


def shape_of(space: spaces.Space[Any]) -> tuple[int, ...]:
    return (len(space),) if isinstance(space, spaces.Tuple) else space.shape or ()


def steps_within(size: int, space: spaces.Space[Any]) -> int:
    """About how many gathered steps take this many bytes."""
    return max(size // (256 + 8 * math.prod(shape_of(space))), 1)


def form_of(step: tuple[Any, ...]) -> tuple[Any, ...]:
    """The types and shapes of a step's values. The writer takes all steps of a form, or none."""
    return tuple([(v.dtype, v.shape) if type(v) is np.ndarray else type(v) for v in step])


class Tape:
    """Owns the writer and the lists of gathered steps, and flushes them by the clock.

    A wrapper may add to a list at any time. All else holds `lock`, as the clock has a thread.
    """

    def __init__(self, writer: Writer, flush_seconds: float, first_episode: int) -> None:
        self._writer, self.flush_seconds, self._next_episode = writer, flush_seconds, first_episode
        self.lock = threading.RLock()
        #: The forms of the steps that the writer has admitted.
        self.known_forms: set[tuple[Any, ...]] = set()
        self._names: tuple[str, ...] = FIELDS
        self._lists: list[list[Any]] = []
        self._closed = threading.Event()
        self._failure: Exception | None = None

    def start(
        self,
        owner: object,
        names: tuple[str, ...],
        lists: list[list[Any]],
        due: Callable[[], list[list[Any]]] | None = None,
    ) -> None:
        """Serve a wrapper until it is closed or forgotten. `due` picks what the clock flushes."""
        self._names, self._lists, self._due = names, lists, due or (lambda: lists)
        _tapes.add(self)
        self.close = weakref.finalize(owner, self._finish)
        # A worker process runs no exit handlers but these. This one precedes the writer's own.
        multiprocessing.util.Finalize(self, self.close, exitpriority=1)
        if 0 < self.flush_seconds < threading.TIMEOUT_MAX:
            threading.Thread(target=self._keep_time, name="trajcode flush", daemon=True).start()

    def new_episode(self) -> int:
        self._next_episode += 1
        return self._next_episode - 1

    def add_new_form(self, entries: list[Any], step: tuple[Any, ...]) -> None:
        """Add one step to the list, or refuse it here if the file cannot hold it."""
        if step[0] is None:
            raise InputError("the environment must be reset before its steps can be recorded")
        with self.lock:
            self._raise_failure()
            self._writer.admit({n: _column(n, [v]) for n, v in zip(self._names, step, strict=True)})
            entries += step
            if self.flush_seconds:
                self.known_forms.add(form_of(step))
            else:
                self.flush()

    def write(self, entries: list[Any]) -> None:
        """Append the gathered steps, and take them off the list."""
        with self.lock:
            self._raise_failure()
            count = len(entries) // len(self._names)
            try:
                self._append(entries, count)
            except InputError:
                if count == 1 or not self._writer.is_open:
                    del entries[: count * len(self._names)]
                    raise
                self._append_singly(entries, count)

    def flush(self, lists: list[list[Any]] | None = None) -> None:
        with self.lock:
            for entries in self._lists if lists is None else lists:
                self.write(entries)
            self._writer.flush()

    def _raise_failure(self) -> None:
        if failure := self._failure:
            self._failure = None
            raise failure

    def _append(self, entries: list[Any], count: int) -> None:
        if not count:
            return
        width, before = len(self._names), self._writer.n_steps
        columns = {
            name: _column(name, entries[k : count * width : width])
            for k, name in enumerate(self._names)
        }
        try:
            self._writer.append(columns)
        finally:  # After Ctrl-C, the steps that the writer took must not come again.
            del entries[: max(self._writer.n_steps - before, 0) * width]

    def _append_singly(self, entries: list[Any], count: int) -> None:
        """One value, such as an integer too large for its column, must not cost the other steps."""
        refusals = []
        for _ in range(count):
            try:
                self._append(entries, 1)
            except InputError as error:
                refusals.append(error)
                del entries[: len(self._names)]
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
            if failure:
                raise failure


def _column(name: str, values: list[Any]) -> Array:
    column, usual = exact_array(name, values), _USUAL_TYPES.get(name)
    if usual is not None and column.dtype.kind in "biuf" and fits_exactly(column, usual):
        return column.astype(usual, copy=False)
    return column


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
