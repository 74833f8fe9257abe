"""One shuffled pass over an archive's steps, or over its windows, in bounded memory.

Blocks are loaded in a random order until they fill a buffer. Its steps are then given in a random
order, and it is filled again.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trajcode.archive.block_store import BlockStore
from trajcode.archive.gathering import MAX_READ_BYTES, read_range, read_ranges, take_steps
from trajcode.archive.open_block import OpenBlock, copy_rows
from trajcode.archive.selection import Selection
from trajcode.archive.windows import RunWindows, StreamWindows, Windows
from trajcode.codecs.registry import codec_numbered
from trajcode.columns import HIDDEN, Array, Steps, concatenate, row_count, rows_within_block
from trajcode.errors import InputError, whole_number
from trajcode.parallel import ordered_map
from trajcode.streams import has_streams

# Rows of so many bytes are images, whichever codec has them.
_IMAGE_BYTES = 1 << 12
# Reading one row in so many makes a block decode its images, which shows what they take.
_PROBE_STRIDE, _PROBE_ROWS = 16, 64
# A step's number, its row in the buffer and its place in the shuffled order.
_BOOKKEEPING_BYTES = 24
# With fewer blocks than this for each worker, every worker takes a share of every block.
_BLOCKS_A_WORKER = 4


@dataclass
class Epoch:
    """The arguments of `Reader.batches`, checked."""

    size: int
    window: int | None
    seed: int
    shard: tuple[int, int]
    buffer_bytes: int

    def __post_init__(self) -> None:
        self.size = whole_number("size", self.size, 1)
        self.window = None if self.window is None else whole_number("window", self.window, 1)
        self.seed = whole_number("seed", self.seed)
        self.buffer_bytes = whole_number("buffer_bytes", self.buffer_bytes, 1)
        if not isinstance(self.shard, tuple | list) or len(self.shard) != 2:
            raise InputError(f"shard must be a pair (worker, workers), not {self.shard!r}")
        worker = whole_number("a shard's worker", self.shard[0])
        workers = whole_number("a shard's number of workers", self.shard[1], 1)
        if worker >= workers:
            raise InputError(f"there is no worker {worker} among {workers}: they count from 0")
        self.shard = worker, workers


class _Load(NamedTuple):
    """Consecutive steps of one block, and those after them that its last windows reach."""

    steps: range
    firsts: Array  # The steps that are to be given, or that begin windows.
    store: BlockStore  # Has the blocks open that were needed for images and episodes.
    nbytes: int


class Batches:
    def __init__(self, store: BlockStore, selection: Selection, epoch: Epoch) -> None:
        self._store, self._selection, self._epoch = store, selection, epoch
        # A window longer than the file fits nowhere, however long it is.
        self._reach = min(epoch.window or 1, store.edges[-1] + 1)
        with store.visit(int(np.diff(store.edge_array).argmax())) as longest:
            self._images = list(filter(selection.has, _image_columns(longest)))
        with store.visit(len(store.catalog.blocks) - 1) as block:
            specs, self._names = block.needed(selection, store.showing), list(block.specs)
        self._windows: Windows = RunWindows(self._reach)
        if epoch.window is not None and has_streams(block.roles):
            self._windows = StreamWindows(self._reach, store, block.roles)
        self._narrow = selection.without(self._images)
        narrow = [spec for spec in specs if spec.name not in self._images]
        self._width = sum([spec.row_bytes for spec in narrow])
        self._longest = rows_within_block(self._width)
        if block.has_layout or any(spec.categorical for spec in narrow):
            # Such rows grow when they are shown, and are held twice while they are joined.
            last = read_range(store.holding(), store.edges[-1] - 1, store.edges[-1], self._narrow)
            self._width = 2 * sum([column.nbytes for column in last.values()])

    def __iter__(self) -> Iterator[Steps]:
        size, shuffler = self._epoch.size, self._generator(1, self._epoch.shard[0])
        waiting: list[Steps] = []  # The start of a batch that one buffer could not fill.
        for loads in self._fillings():
            buffer = _ShuffleBuffer(loads, self._store, self._narrow, self._images)
            order, done = shuffler.permutation(len(buffer)), 0
            while done < len(order):
                wanted = size - sum(map(row_count, waiting))
                steps = buffer.take(order[done : done + wanted], self._spread)
                waiting.append(self._in_order(steps))
                done += wanted
                if done <= len(order):
                    yield concatenate(waiting)
                    waiting = []
            del buffer  # Before the next is loaded.
        if waiting:
            yield concatenate(waiting)

    def _spread(self, firsts: Array) -> Array:
        """The steps of the items that begin with these."""
        if self._epoch.window is None:
            return firsts
        return self._windows.steps(firsts, np.arange(self._reach))

    def _in_order(self, steps: Steps) -> Steps:
        if self._images:
            stored = {name: steps[name] for name in self._names if name in steps}
            return self._selection.pick(stored | steps, self._names)
        return steps

    def _generator(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._epoch.seed, spawn_key=purpose))

    def _fillings(self) -> Iterator[list[_Load]]:
        """The loads of each buffer. Buffers are about equal, so that the last mixes well too."""
        runs, sharers = self._runs()
        left, budget = sum(map(len, runs)), min(self._epoch.buffer_bytes, MAX_READ_BYTES // 2)
        loads: list[_Load] = []
        held = steps = 0
        loading = self._dealt(ordered_map(self._load, runs, self._store.threads), sharers)
        for run in runs:
            loads.append(next(loading))
            held, steps = held + loads[-1].nbytes, steps + len(run)
            # How many buffers the rest of the epoch would fill, if it is like these loads.
            buffers = -(-held * left // (steps * budget))
            if steps * max(buffers, 1) >= left:
                yield loads
                loads, left, held, steps = [], left - steps, 0, 0

    def _runs(self) -> tuple[list[range], int]:
        """This worker's runs of steps in a random order, and how many workers share each."""
        edges, (worker, workers) = self._store.edges, self._epoch.shard
        runs = [
            range(start, min(start + self._longest, edges[number + 1]))
            for number in self._generator(0).permutation(len(edges) - 1).tolist()
            for start in range(edges[number], edges[number + 1], self._longest)
        ]
        if len(runs) < _BLOCKS_A_WORKER * workers:
            return runs, workers
        low, high = (k * edges[-1] // workers for k in (worker, worker + 1))
        own = []
        for run in runs:
            own.append(run[max(low, 0) : max(high, 0)])
            low, high = low - len(run), high - len(run)
        return list(filter(None, own)), 1

    def _load(self, run: range) -> _Load:
        store = self._store.holding()
        firsts = self._windows.firsts(store, run)
        lasts = self._windows.steps(firsts, np.array([self._reach - 1]))
        steps = range(run.start, int(lasts.max(initial=run.start - 1)) + 1)
        if self._images and steps:
            probes = np.append(steps[::_PROBE_STRIDE], steps[-1])
            for low in range(0, len(probes), _PROBE_ROWS):
                take_steps(store, probes[low : low + _PROBE_ROWS], Selection(self._images))
        size = store.nbytes + self._width * len(steps) + _BOOKKEEPING_BYTES * len(run)
        return _Load(steps, firsts, store, size)

    def _dealt(self, loads: Iterator[_Load], sharers: int) -> Iterator[_Load]:
        """This worker's share of each load. All the workers shuffle alike, and take turns."""
        dealer, turn = self._generator(2), self._epoch.shard[0]
        for load in loads:
            firsts = dealer.permutation(load.firsts) if sharers > 1 else load.firsts
            yield load._replace(firsts=firsts[turn % sharers :: sharers])
            turn -= len(firsts)


def _image_columns(block: OpenBlock) -> list[str]:
    """An open block holds these far more compactly than arrays would, and gives any rows quickly.

    They therefore stay in their blocks until a batch needs them.
    """
    body = block.block.body
    framed = {k for g in body.groups if codec_numbered(g.codec).name == "frames" for k in g.columns}
    return [
        spec.name
        for place, (spec, *_) in enumerate(body.schema)
        if place in framed or (spec.dtype == np.uint8 and spec.row_bytes >= _IMAGE_BYTES)
        if not block.has_layout and not spec.name.startswith(HIDDEN)
    ]


class _ShuffleBuffer:
    """Some loads as one table. It empties their list, so that their memory is not held twice."""

    def __init__(
        self, loads: list[_Load], store: BlockStore, narrow: Selection, images: list[str]
    ) -> None:
        self._images = Selection(images) if images else None
        self._store = store.holding([load.store for load in loads])
        self._table = read_ranges(self._store, [load.steps for load in loads], narrow)
        if not images:
            self._store.clear()
        # For each item, its first step and how far the table's rows are from the file's there.
        self._items = np.empty((sum([len(load.firsts) for load in loads]), 2), np.int64)
        item = row = 0
        while loads:
            steps, firsts, *_ = loads.pop(0)
            own = self._items[item : item + len(firsts)]
            own[:, 0], own[:, 1] = firsts, row - steps.start
            item, row = item + len(firsts), row + len(steps)

    def __len__(self) -> int:
        return len(self._items)

    def take(self, picks: Array, spread: Callable[[Array], Array]) -> Steps:
        items = self._items.take(picks, axis=0)
        if self._images:  # Those that come block by block are written straight into the batch.
            blocks = np.searchsorted(self._store.edge_array, items[:, 0], "right")
            items = items[np.argsort(blocks, kind="stable")]
        steps = spread(items[:, 0])
        rows = steps + (items[:, 1] if steps.ndim == 1 else items[:, 1:])
        batch = {name: copy_rows(column, rows) for name, column in self._table.items()}
        return batch | take_steps(self._store, steps, self._images) if self._images else batch
