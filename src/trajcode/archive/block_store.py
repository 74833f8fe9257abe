"""Opening an archive's blocks, and keeping those that were used last."""

import bisect
import contextlib
import itertools
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from trajcode.archive.mapped_blocks import MappedBlocks
from trajcode.archive.member_store import MemberStore
from trajcode.archive.open_block import OpenBlock, Showing
from trajcode.codecs.opened import OpenColumns
from trajcode.codecs.seam import ModelAccess, Rows
from trajcode.columns import ColumnSpec, Steps, expand
from trajcode.container.block import Block
from trajcode.container.catalog import Catalog
from trajcode.errors import CorruptError, expect
from trajcode.formats.contents import Piece
from trajcode.formats.registry import load_format, step_view
from trajcode.mdp.source import Model

# What an open block's own objects take, which counts in a file of many tiny blocks.
_BYTES_A_COLUMN = 1 << 10
# A smaller file is never mapped, however small the cache is.
_LEAST_MAPPED_BYTES = 1 << 26


class BlockStore:
    """The blocks of one archive. It may be used by several threads, forked and pickled."""

    def __init__(
        self, catalog: Catalog, model: Model | None, threads: int, cache_bytes: int
    ) -> None:
        self.catalog, self.threads = catalog, threads
        self._model, self._cache_bytes = model, cache_bytes
        #: The first step of each block, and then the end of the last.
        self.edges = [0, *itertools.accumulate([entry.extent.steps for entry in catalog.blocks])]
        self.edge_array = np.array(self.edges)
        self._holds_all = False
        self._format: str | None = None
        self._showing: Showing | None = None
        self._final: list[ColumnSpec] | None = None
        self.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        storage, settings = self.catalog.storage, (self._model, self.threads, self._cache_bytes)
        if storage.path is None:
            return _store_of_bytes, (bytes(storage.read(0, storage.size)), *settings)
        return BlockStore, (self.catalog, *settings)

    def clear(self) -> None:
        self._process, self._lock = os.getpid(), threading.Lock()
        # Each with the bytes that it was last seen to hold, from the least recently used on.
        self._cache: dict[int, tuple[OpenBlock, int]] = {}
        #: The memory that the cache holds.
        self.nbytes = 0
        self._mapped: MappedBlocks | None = None

    def holding(self, others: Iterable["BlockStore"] = ()) -> "BlockStore":
        """A store of the same file that keeps every block it opens, and has those of `others`."""
        if len(self.catalog.blocks) > 1 and self.format == "arrays":
            self._final_columns()  # Found once, for all the twins.
        twin = object.__new__(BlockStore)
        vars(twin).update(vars(self))
        twin.clear()
        twin._cache_bytes, twin._holds_all = sys.maxsize, True
        for other in others:
            for number, (block, _) in other._cache.items():
                # Of a block that two have open, the one with more of it decoded serves both.
                if number not in twin._cache or twin._cache[number][0].nbytes < block.nbytes:
                    twin.keep(number, block)
        return twin

    def rows_of(self, start: int, stop: int) -> list[tuple[int, slice]]:
        """The blocks that hold these steps, with their rows; for no steps, one, for its columns."""
        edges, count = self.edges, len(self.catalog.blocks)
        first = max(min(bisect.bisect_right(edges, start), count) - 1, 0)
        last = min(max(bisect.bisect_left(edges, stop), first + 1), count)
        return [
            (k, slice(max(start - edges[k], 0), min(stop, edges[k + 1]) - edges[k]))
            for k in range(first, last)
        ]

    def all_rows(self) -> list[tuple[int, slice]]:
        """Every block with all its rows, even one that has none."""
        return [(k, slice(0, entry.extent.steps)) for k, entry in enumerate(self.catalog.blocks)]

    def is_shared(self, number: int, rows: Rows) -> bool:
        """Whether a block stays open after these rows are read. One that is read whole does not."""
        steps = self.edges[number + 1] - self.edges[number]
        if not isinstance(rows, slice) or rows.stop - rows.start < steps:
            return True
        return self._holds_all and number in self._cache

    @contextlib.contextmanager
    def visit(self, number: int) -> Iterator[OpenBlock]:
        """A shared block, which is cached afterwards."""
        yield (block := self.open(number, shared=True))
        self.keep(number, block)

    @property
    def format(self) -> str:
        if self._format is None and self.catalog.blocks:
            self.keep(0, self.open(0, shared=True))
        return self._format or "arrays"

    @property
    def showing(self) -> Showing:
        if self._showing is None:
            self._showing = Showing(_expanded) if self.format == "arrays" else self._file_showing()
        return self._showing

    def open(self, number: int, shared: bool, threads: int | None = None) -> OpenBlock:
        """A `shared` block comes from the cache if it is there. Any other is the caller's alone."""
        if self._process != os.getpid():
            self.clear()  # A thread of the parent may have held a lock of any block at the fork.
        if (mapped := self._mapped) and not mapped.is_current:
            self.clear()
        cached = self._cache.get(number)
        if cached and shared:
            return cached[0]
        block = cached[0].block if cached else self._fetch(number, shared)
        self._format = self._format or block.body.format
        expect(block.body.format == self._format, "its blocks come from different files")
        earlier = self._format == "arrays" and number < len(self.catalog.blocks) - 1
        final, body, model = self._final_columns() if earlier else [], block.body, None
        if reference := body.model:
            record = partial(self.catalog.model_record, reference.fingerprint)
            model = ModelAccess(reference, self._model, record)
        rows, threads = block.extent.steps, threads or self.threads
        columns = OpenColumns(body.schema, body.groups, rows, model, threads)
        return OpenBlock(block, columns, final, shared)

    def keep(self, number: int, block: OpenBlock) -> None:
        """Cache a shared block that was just read. The last one stays, however large it is."""
        size = block.nbytes + _BYTES_A_COLUMN * len(block.specs)
        size += 0 if self._mapped else self.catalog.blocks[number].size
        with self._lock:
            self.nbytes += size - self._cache.pop(number, (block, 0))[1]
            self._cache[number] = block, size
            while self.nbytes > self._cache_bytes and len(self._cache) > 1:
                self.nbytes -= self._cache.pop(next(iter(self._cache)))[1]

    def _fetch(self, number: int, shared: bool) -> Block:
        storage = self.catalog.storage
        large = storage.size > max(self._cache_bytes // 2, _LEAST_MAPPED_BYTES)
        if not (shared and large and storage.path):
            return self.catalog.block(number)
        mapped = self._mapped = self._mapped or MappedBlocks(self.catalog, storage.path)
        return mapped.block(number)

    def _final_columns(self) -> list[ColumnSpec]:
        if self._final is None:
            last, specs = len(self.catalog.blocks) - 1, []
            # Damage to the last block leaves the others readable.
            with contextlib.suppress(CorruptError), self.visit(last) as block:
                specs = list(block.specs.values())
            self._final = specs
        return self._final

    def _file_showing(self) -> Showing:
        catalog = self.catalog
        members = {} if catalog.index.partial else MemberStore(catalog, self.threads, layout=True)
        pieces = self._whole_pieces if len(catalog.blocks) > 1 else list
        needs = getattr(load_format(self.format), "needs", None)
        return Showing(step_view(self.format, members, pieces), needs)

    def _whole_pieces(self) -> Iterator[Piece]:
        for number in range(len(self.catalog.blocks)):
            block = self.open(number, shared=False)
            yield block.piece(slice(0, block.rows))


def _store_of_bytes(data: bytes, model: Model | None, threads: int, cache_bytes: int) -> BlockStore:
    return BlockStore(Catalog(data), model, threads, cache_bytes)


def _expanded(piece: Piece) -> Steps:
    return {name: expand(column) for name, column in piece.columns.items()}
