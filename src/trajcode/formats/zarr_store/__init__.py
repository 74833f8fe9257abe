"""Zarr 2 and 3, as a folder or a zip. See docs/format-folders.md.

The arrays' chunks are decoded and written again by the `zarr` library. All other files, those of
the metadata among them, are kept byte for byte.
"""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trajcode.columns import BLOCK_BYTES, HIDDEN, Array, Steps, as_text, rows_within_block
from trajcode.errors import InputError, expect
from trajcode.formats.contents import Member, Members, Piece
from trajcode.formats.failures import reading, rebuilding
from trajcode.formats.folder.listing import FILE, NewFolder, check_name
from trajcode.formats.pools import Dispenser, Gatherer
from trajcode.formats.spool import spooled
from trajcode.formats.step_arrays import (
    EPISODE_START,
    last_row_gaps,
    layout_member,
    plain,
    spans,
    stored_layout,
)
from trajcode.formats.step_arrays import steps as steps
from trajcode.formats.step_finding import FoundSteps, find_steps
from trajcode.formats.zarr_store import stores
from trajcode.formats.zarr_store.stores import Store, zarr

_FILES = HIDDEN + "files"
_UNNAMED = "values"  # The column of a store that is one array.
_CHUNK_BYTES = 1 << 21


def read(path: Path, threads: int) -> Iterator[Piece | Member]:
    with reading(path, "a Zarr store"), stores.opened(path) as store:
        versions = stores.array_versions(store)
        owners = {entry: stores.owner_of(entry.name, versions) for entry in store.entries}
        files = Counter(owner for entry, owner in owners.items() if entry.kind == FILE)
        arrays, whole, doubts = {}, {}, {}
        for name, version in versions.items():
            try:
                array = stores.open_array(store.zarr_store, name, version)
                whole[name] = stores.has_every_chunk(array, files[name])
                arrays[name] = array
            except (ValueError, KeyError, TypeError) as error:
                cause = error if isinstance(error, InputError) else f"cannot be opened ({error})"
                doubts[name] = f"{cause}, so its files are kept as they are and it gives no steps"
        found = find_steps({n: a.shape for n, a in arrays.items()}, lambda n: arrays[n][...])
        extras = {name: found.extra_rows(array.shape) for name, array in arrays.items()}
        pools = Gatherer()
        columns = {name: array for name, array in arrays.items() if extras[name] is not None}
        yield from _read_columns(columns, found._replace(doubts=found.doubts | doubts), pools)
        for name, array in arrays.items():
            if extras[name] is None:
                for rows in _runs(array.shape, array.dtype):
                    yield from pools.add(name or _UNNAMED, np.asarray(array[rows], array.dtype))
        others: list[tuple[str, int | None]] = []
        for entry in store.entries:
            if owners[entry] not in arrays:
                size = (yield from _carry(store, entry.name, pools)) if entry.kind == FILE else None
                others.append((entry.name, size))
        yield from pools.flush()
        listed = [(name, versions[name], whole[name], extras[name]) for name in arrays]
        yield layout_member([found.starts is not None, listed, others])


def _runs(shape: tuple[int, ...], dtype: np.dtype[Any]) -> list[Any]:
    """Indices that take an array a block's worth at a time."""
    if not shape:
        return [...]
    size = rows_within_block(dtype.itemsize * math.prod(shape[1:]))
    return [slice(low, high) for low, high in spans(0, shape[0], size)]


def _carry(store: Store, name: str, pools: Gatherer) -> Any:
    """Yields members, and returns the file's size."""
    size = 0
    with store.open(name) as file:
        while part := file.read(BLOCK_BYTES):
            size += len(part)
            yield from pools.add(_FILES, part)
    return size


def _read_columns(
    arrays: dict[str, Any], found: FoundSteps, pools: Gatherer
) -> Iterator[Piece | Member]:
    """An array with one more row an episode has its last rows taken out, as in an .npz file."""
    size = rows_within_block(
        sum(a.dtype.itemsize * math.prod(a.shape[1:]) for a in arrays.values())
    )
    skipped = 0
    for low, high in list(spans(0, found.steps, size)) or [(0, 0)]:
        marks = found.start_marks(low, high)
        gaps, columns = last_row_gaps(marks, low), {}
        last = gaps + np.arange(len(gaps))
        for name, array in arrays.items():
            longer = array.shape[0] > found.steps
            rows = array[low + skipped : high + skipped + len(gaps)] if longer else array[low:high]
            if longer:
                yield from pools.add(f"last/{name}", rows[last])
            columns[name or _UNNAMED] = np.delete(rows, last, axis=0) if longer else rows
        if found.starts is not None:
            columns[EPISODE_START] = marks
        skipped += len(gaps)
        yield Piece(columns, steps_after=found.steps - high, doubts=found.doubts)
    for name, array in arrays.items():
        if array.shape[0] > found.steps:
            yield from pools.add(f"last/{name}", array[-1:])


def restore(path: Path, pieces: Iterable[Piece], members: Members, threads: int) -> None:
    with rebuilding("a Zarr store"), stores.new_store(path) as root:
        marked, listed, others = stored_layout(members)
        folder, pools = NewFolder(root), Dispenser(members)
        for name, size in others:
            if size is None:
                folder.add_folders(name)
                continue
            folder.add_folders(name.rpartition("/")[0])
            with folder.place(name).open("xb") as file:
                file.writelines(pools.data(_FILES, size))
        store, fillers = zarr.storage.LocalStore(root), {}
        for name, version, whole, extra in listed:
            check_name(name or _UNNAMED)
            array = stores.open_array(store, name, version, write_empty_chunks=bool(whole))
            fillers[name] = _Filler(array), extra
        _fill_columns({n: f for n, f in fillers.items() if f[1] is not None}, marked, pieces, pools)
        for name, (filler, extra) in fillers.items():
            if extra is None:
                for rows in pools.rows(name or _UNNAMED, filler.array.dtype, filler.array.shape):
                    filler.add(rows)
            filler.finish()


class _Filler:
    """Writes an array's rows in order, and each chunk only once where memory allows."""

    def __init__(self, array: Any) -> None:
        self.array, self._done, self._waiting = array, 0, list[Array]()

    def add(self, rows: Array) -> None:
        if not self.array.shape:
            self.array[...] = rows.reshape(())
            return
        rows = np.concatenate([*self._waiting, rows]) if self._waiting else rows
        spare = (self._done + len(rows)) % stores.stored_chunks(self.array)[0]
        ready = max(len(rows) - spare, 0)
        self._write(rows, len(rows) if rows[ready:].nbytes > BLOCK_BYTES else ready)

    def finish(self) -> None:
        for rows in self._waiting:
            self._write(rows, len(rows))
        full = not self.array.shape or 0 in self.array.shape or self._done == self.array.shape[0]
        expect(full, "an array has the wrong number of rows")

    def _write(self, rows: Array, count: int) -> None:
        if rows[:count].size:
            self.array[self._done : self._done + count] = rows[:count]
        self._done, self._waiting = self._done + count, [rows[count:].copy()]


def _fill_columns(
    fillers: dict[str, tuple[_Filler, int]], marked: bool, pieces: Iterable[Piece], pools: Dispenser
) -> None:
    def last_rows(name: str, count: int) -> list[Array]:
        array = fillers[name][0].array
        return list(pools.rows(f"last/{name}", array.dtype, (count, *array.shape[1:])))

    done = 0
    for piece in pieces:
        columns = plain(piece.columns)
        gaps = last_row_gaps(columns[EPISODE_START] if marked else np.zeros(0), done)
        for name, (filler, extra) in fillers.items():
            rows = columns[name or _UNNAMED]
            done += len(rows)
            if extra and (last := last_rows(name, len(gaps))):
                rows = np.insert(rows, gaps, np.concatenate(last), axis=0)
            filler.add(rows)
    for name, (filler, extra) in fillers.items():
        for rows in last_rows(name, 1 if extra else 0):
            filler.add(rows)


def write(path: Path, chunks: Iterable[Steps], threads: int) -> None:
    """Write a group of Zarr 3 with an array for each column."""
    with spooled(path, chunks) as spool, stores.new_store(path) as root:
        group = zarr.open_group(root, mode="w-")
        for name, spec in spool.specs.items():
            check_name(name, InputError)
            if inner := next((n for n in spool.specs if n.startswith(f"{name}/")), None):
                raise InputError(f"Zarr cannot hold both the column {name!r} and {inner!r} in it")
            dtype = np.dtype("T") if spec.dtype.kind in "OU" else spec.dtype
            rows = min(_CHUNK_BYTES // max(spec.row_bytes, 1), spool.rows)
            shape = (spool.rows, *spec.shape)
            with warnings.catch_warnings(action="ignore"):  # Some dtypes are not yet specified.
                chunk = tuple(max(size, 1) for size in (rows, *spec.shape))
                filler = _Filler(group.create_array(name, shape=shape, dtype=dtype, chunks=chunk))
            for run in spool.column(name):
                if run.dtype == object and not all(isinstance(cell, str) for cell in run.flat):
                    raise InputError(f"Zarr cannot hold column {name!r}, which is not all text")
                filler.add(as_text(run) if dtype.kind == "T" else run)
            filler.finish()
