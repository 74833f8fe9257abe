"""Reading rows of several blocks, as one table or run after run."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from trajcode.archive.block_store import BlockStore
from trajcode.archive.open_block import OpenBlock, as_items, copy_rows, empty_columns
from trajcode.archive.selection import Selection
from trajcode.codecs.seam import Rows
from trajcode.columns import Array, ColumnSpec, Steps, concatenate, take_rows
from trajcode.errors import LimitError
from trajcode.formats.contents import Piece
from trajcode.parallel import map_all, ordered_map

#: The most that one call returns. Larger archives are read in ranges or block by block.
MAX_READ_BYTES = 1 << 34

Run = TypeVar("Run")


class Share(NamedTuple):
    """What one block gives to a table: some of its rows, and their places in the table."""

    block: int
    rows: Rows
    places: Rows


def read_range(store: BlockStore, start: int, stop: int, selection: Selection) -> Steps:
    return read_ranges(store, [range(start, stop)], selection)


def read_ranges(store: BlockStore, ranges: Sequence[range], selection: Selection) -> Steps:
    """The steps of one range after another."""
    shares, count = [], 0
    for steps in ranges:
        for number, rows in store.rows_of(steps.start, steps.stop):
            shares.append(Share(number, rows, slice(count, count + rows.stop - rows.start)))
            count += rows.stop - rows.start
    return _gather(store, shares, count, selection)


def take_steps(store: BlockStore, steps: Array, selection: Selection) -> Steps:
    """The steps with these numbers. The array's shape leads each column's."""
    if steps.size:
        found = _gather(store, _shares(steps.reshape(-1), store.edge_array), steps.size, selection)
    else:
        found = read_range(store, 0, 0, selection)
    return {name: column.reshape(steps.shape + column.shape[1:]) for name, column in found.items()}


def stream_runs(
    store: BlockStore,
    wanted: list[tuple[int, slice]],
    runs: Callable[[OpenBlock, slice], Iterator[Run]],
) -> Iterator[Run]:
    """The runs of some rows of block after block. Threads work ahead on the first run of each."""
    threads = store.threads if len(wanted) == 1 else 1

    def begin(job: tuple[int, slice]) -> tuple[list[Run], Iterator[Run]]:
        number, rows = job
        shared = store.is_shared(number, rows)
        block = store.open(number, shared, None if shared else threads)
        rest = runs(block, rows)
        first = [next(rest)]
        if shared:
            store.keep(number, block)
        return first, rest

    for first, rest in ordered_map(begin, wanted, store.threads):
        yield first.pop()
        yield from rest


def _shares(steps: Array, edges: Array) -> list[Share]:
    owners = np.searchsorted(edges, steps, "right") - 1
    rows, order = steps - edges[owners], np.argsort(owners, kind="stable")
    cuts = [0, *(np.flatnonzero(np.diff(owners[order])) + 1).tolist(), len(steps)]
    runs = list(itertools.starmap(slice, itertools.pairwise(cuts)))
    # Steps that come block by block have runs of places, which a codec can write into.
    places = runs if (np.diff(owners) >= 0).all() else [order[run] for run in runs]
    return [Share(int(owners[own][0]), rows[own], own) for own in places]


def _gather(store: BlockStore, shares: list[Share], count: int, selection: Selection) -> Steps:
    """The table of `count` rows that the shares make up. Blocks that are read in part stay open."""
    if not shares:
        return selection.pick({}, ())
    table = _Gathering(store, shares, count, selection)
    # Threads only hinder each other on a few scattered rows.
    threads = store.threads if isinstance(shares[0].rows, slice) else 1
    return table.finish(map_all(table.add, shares, threads))


def _in_places(parts: list[Steps], places: Sequence[Rows]) -> Steps:
    """Join tables whose types may differ, with each one's rows at its places."""
    joined = concatenate(parts)
    if isinstance(places[0], slice):
        return joined
    order = np.argsort(np.r_[tuple(places)])
    return {name: copy_rows(column, order) for name, column in joined.items()}


class _Gathering:
    """Blocks whose columns are like those of the first are decoded straight into the result."""

    def __init__(
        self, store: BlockStore, shares: list[Share], count: int, selection: Selection
    ) -> None:
        self._store, self._shares, self._selection = store, shares, selection
        self._count, self._threads = count, store.threads if len(shares) == 1 else 1
        first = self._open(shares[0])
        self._opened = {shares[0].block: first}
        self._showing = store.showing
        self._specs = self._needed(first)
        self._roles, self._all_specs = first.roles, first.specs
        self._check_size(self._specs)
        self._direct = not first.has_layout and not any(spec.categorical for spec in self._specs)
        self._out = empty_columns(self._specs, count) if self._direct else {}

    def add(self, share: Share) -> Steps | None:
        """Put a share in its places, or else give its steps."""
        block, steps = self._opened.pop(share.block, None) or self._open(share), None
        alike = block.specs == self._all_specs or self._needed(block) == self._specs
        if not self._direct or block.has_layout or not alike:
            self._check_size(self._needed(block))
            steps = block.steps(share.rows, self._selection, self._showing)
        elif len(self._shares) == 1:
            block.fill(share.rows, self._out)
        elif isinstance(share.places, slice):
            block.fill(share.rows, take_rows(self._out, share.places))
        else:
            for name, column in block.peek(share.rows, list(self._out)).items():
                as_items(self._out[name])[share.places] = as_items(np.asarray(column))
        if block.shared:
            self._store.keep(share.block, block)
        return steps

    def finish(self, apart: list[Steps | None]) -> Steps:
        if all(steps is None for steps in apart):
            return self._shown(self._out)
        places = [share.places for share in self._shares]
        parts = [
            self._shown(take_rows(self._out, rows)) if steps is None else steps
            for steps, rows in zip(apart, places, strict=True)
        ]
        return _in_places(parts, places)

    def _needed(self, block: OpenBlock) -> list[ColumnSpec]:
        return block.needed(self._selection, self._showing)

    def _shown(self, columns: Steps) -> Steps:
        steps = self._showing.view(Piece(dict(columns), b"", self._roles))
        return self._selection.pick(steps, self._all_specs)

    def _open(self, share: Share) -> OpenBlock:
        shared = self._store.is_shared(share.block, share.rows)
        return self._store.open(share.block, shared, None if shared else self._threads)

    def _check_size(self, specs: list[ColumnSpec]) -> None:
        if sum([spec.row_bytes for spec in specs]) * self._count > MAX_READ_BYTES:
            raise LimitError(
                f"{self._count:,} steps take more than {MAX_READ_BYTES:,} bytes: read fewer steps "
                "or columns, or go through blocks()"
            )
