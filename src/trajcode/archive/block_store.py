"""Opening an archive's blocks, and keeping those that were used last."""

import contextlib
import os
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

from trajcode.archive.member_store import MemberStore
from trajcode.archive.open_block import OpenBlock, Showing
from trajcode.codecs.opened import OpenColumns
from trajcode.codecs.seam import ModelAccess
from trajcode.columns import ColumnSpec, Steps, expand
from trajcode.container.catalog import Catalog
from trajcode.errors import CorruptError, expect
from trajcode.formats.contents import Piece
from trajcode.formats.registry import load_format, step_view
from trajcode.mdp.source import Model

# What an open block's own objects take, which counts in a file of many tiny blocks.
_BYTES_A_COLUMN = 1 << 10


class BlockStore:
    """The blocks of one archive. It may be used by several threads, forked and pickled."""

    def __init__(
        self, catalog: Catalog, model: Model | None, threads: int, cache_bytes: int
    ) -> None:
        self.catalog, self.threads = catalog, threads
        self._model, self._cache_bytes = model, cache_bytes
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
        self._held = 0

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
        cached = self._cache.get(number)
        if cached and shared:
            return cached[0]
        block = cached[0].block if cached else self.catalog.block(number)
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
        with self._lock:
            self._held += size - self._cache.pop(number, (block, 0))[1]
            self._cache[number] = block, size
            while self._held > self._cache_bytes and len(self._cache) > 1:
                self._held -= self._cache.pop(next(iter(self._cache)))[1]

    def _final_columns(self) -> list[ColumnSpec]:
        if self._final is None:
            last, specs = len(self.catalog.blocks) - 1, []
            with contextlib.suppress(
                CorruptError
            ):  # Damage there leaves the other blocks readable.
                self.keep(last, block := self.open(last, shared=True))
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
