"""Spreading independent jobs over threads, with results in order."""

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from trajcode.errors import whole_number

Job = TypeVar("Job")
Result = TypeVar("Result")

# Each thread holds a block in memory, so the default stops short of a large machine's cores.
_DEFAULT_THREADS = min(os.cpu_count() or 1, 4)


def thread_count(threads: int | None) -> int:
    """The number of threads that a user's `threads` argument means."""
    return _DEFAULT_THREADS if threads is None else whole_number("threads", threads, 1, 1024)


def ordered_map(
    function: Callable[[Job], Result], jobs: Iterable[Job], threads: int
) -> Iterator[Result]:
    """Like `map`, drawing at most one job more than there are threads, to bound memory."""
    jobs = iter(jobs)
    first = deque(itertools.islice(jobs, 2 if threads > 1 and not _exiting() else 0))
    if len(first) < 2:
        yield from map(function, itertools.chain(first, jobs))
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        try:
            while first:
                running.append(pool.submit(function, first.popleft()))
            for job in jobs:
                running.append(pool.submit(function, job))
                if len(running) > threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterable[Job], threads: int) -> Iterator[Job]:
    """The items, each made by another thread while the one before it is in use."""
    if threads < 2 or isinstance(items, Sequence) or _exiting():
        yield from items
        return
    waiting = ([item] for item in items)
    with ThreadPoolExecutor(1) as pool:
        coming: Future[list[Job]] = pool.submit(next, waiting, [])
        while ready := coming.result():
            coming = pool.submit(next, waiting, [])
            yield ready.pop()


def map_all(function: Callable[[Job], Result], jobs: Sequence[Job], threads: int) -> list[Result]:
    """For short jobs with small results: the caller works too, and no thread waits to be fed."""
    helpers = min(threads, len(jobs)) - 1
    if helpers < 1 or _exiting():
        return list(map(function, jobs))
    waiting, results = deque(enumerate(jobs)), {}

    def work() -> None:
        try:
            while job := _take(waiting):
                results[job[0]] = function(job[1])
        finally:
            waiting.clear()  # After an error or Ctrl-C, the others stop too.

    with ThreadPoolExecutor(helpers) as pool:
        working = [pool.submit(work) for _ in range(helpers)]
        work()
        for helper in working:
            helper.result()
    return [results[number] for number in range(len(jobs))]


def _take(waiting: deque[Job]) -> Job | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def _exiting() -> bool:
    """No thread can start while the interpreter exits, which is when forgotten writers close."""
    return not threading.main_thread().is_alive()
