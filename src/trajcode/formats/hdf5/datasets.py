"""HDF5 files: flat as in D4RL, or with a group for each episode as in Minari and robomimic."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trajcode.columns import (
    HIDDEN,
    Array,
    Categorical,
    Column,
    Columns,
    Steps,
    fits_exactly,
    row_count,
    rows_within_block,
)
from trajcode.errors import InputError, expect
from trajcode.formats.contents import Member, Members, Piece
from trajcode.formats.failures import reading, rebuilding
from trajcode.formats.hdf5 import build as hdf5_build
from trajcode.formats.hdf5 import scan as hdf5_scan
from trajcode.formats.hdf5 import tree as hdf5_tree
from trajcode.formats.hdf5.datatypes import datatype, encoded, h5py
from trajcode.formats.hdf5.groups import EpisodeGroup, find_episodes, find_key, other_datasets
from trajcode.formats.hdf5.tree import Node
from trajcode.formats.pools import Dispenser, Gatherer, memory_of
from trajcode.formats.spool import Spool, cell_type, spooled
from trajcode.formats.step_arrays import (
    EPISODE_START,
    RowQueue,
    gathered,
    join_fields,
    layout_member,
    plain,
    spans,
    split_fields,
    start_marks,
    stored_layout,
)
from trajcode.formats.step_arrays import steps as steps
from trajcode.roles import find_roles

_NODES = HIDDEN + "nodes"
_USER_BLOCK = HIDDEN + "user block"
_RAGGED_ROWS = 1 << 10  # Values of any length are read in short runs, since their size is unknown.


class _Dataset:
    """An open dataset, whose rows are read or written in order. A single value is one row."""

    def __init__(self, file: Any, node: Node) -> None:
        self._id = h5py.h5d.open(file.id, encoded(node.path))
        self._shape = node.shape or ()
        self._done = 0
        self.held = datatype(node.kind.type)
        self.shape = (*self._shape, *self.held.shape)

    def _select(self, count: int) -> tuple[Any, Any]:
        start, self._done = self._done, self._done + count
        if not self._shape or count == self._shape[0]:
            return h5py.h5s.ALL, h5py.h5s.ALL
        space, shape = self._id.get_space(), (count, *self._shape[1:])
        space.select_hyperslab((start, *[0] * len(shape[1:])), shape)
        return h5py.h5s.create_simple(shape), space

    def read(self, count: int) -> Array:
        buffer = self.held.empty((count, *self._shape[1:]) if self._shape else ())
        if buffer.size:
            self._id.read(*self._select(count), buffer, self.held.in_memory)
        return self.held.loaded(buffer)

    def write(self, runs: Iterable[Array]) -> None:
        # A single value may itself be an array, whose rows a pool may have parted.
        for rows in runs if self._shape else [np.concatenate(list(runs), dtype=self.held.dtype)]:
            if rows.size:
                self._id.write(
                    *self._select(len(rows)), self.held.to_store(rows), self.held.in_memory
                )


def _run_length(nodes: Iterable[Node]) -> int:
    sizes = [(datatype(node.kind.type), math.prod((node.shape or ())[1:])) for node in nodes]
    most = rows_within_block(sum(held.id.get_size() * values for held, values in sizes))
    return min(most, _RAGGED_ROWS) if any(held.is_ragged for held, _ in sizes) else most


def _runs(file: Any, node: Node) -> Iterator[Array]:
    dataset = _Dataset(file, node)
    for low, high in spans(0, node.rows if node.shape else 1, _run_length([node])):
        yield dataset.read(high - low)


def read(path: Path, threads: int) -> Iterator[Piece | Member]:
    with reading(path, "HDF5"), h5py.File(path, "r", locking="best-effort") as file:
        nodes: list[Node] = []
        pools = Gatherer()
        yield from hdf5_scan.scan(file, nodes, pools)
        depth, key = find_key(nodes)
        episodes = find_episodes(nodes, depth, key)
        names = episodes[0].datasets if episodes else ()
        dtypes = {name: _column_dtype(file, name, episodes) for name in names}
        columns = {name: dtype for name, dtype in dtypes.items() if dtype is not None}
        if key not in columns:
            columns = {}
        kinds, table = hdf5_tree.pack(nodes)
        yield layout_member([depth, key, list(columns), kinds])
        yield Member(_NODES, table)
        if file.userblock_size:
            with path.open("rb") as stream:
                yield Member(_USER_BLOCK, stream.read(file.userblock_size))
        yield from _read_steps(file, episodes, columns, pools) if columns else [Piece({})]
        for name, node in other_datasets(nodes, episodes, list(columns)):
            for rows in _runs(file, node):
                yield from pools.add(name, rows)
        yield from pools.flush()


def _column_dtype(file: Any, name: str, episodes: list[EpisodeGroup]) -> np.dtype[Any] | None:
    """The dtype that holds this dataset of every episode exactly, if they make a column."""
    nodes = []
    for count, datasets in episodes:
        node = datasets.get(name)
        if node is None or not node.shape or node.rows - count not in (0, 1):
            return None
        nodes.append(node)
    types = list(map(datatype, {node.kind.type for node in nodes}))
    if (
        len({node.shape[1:] for node in nodes if node.shape}) > 1
        or len({t.shape for t in types}) > 1
    ):
        return None
    if any(held.items is not None and held.items != np.uint8 for held in types):
        return None  # As bytes, they would not show their values.
    if all(held.is_text for held in types):
        cells = (cell for node in nodes for rows in _runs(file, node) for cell in set(rows.flat))
        return np.dtype("T" if all(map(_is_utf8, cells)) else object)
    dtypes = {held.dtype for held in types}
    if len(dtypes) == 1:
        return dtypes.pop()
    if not any(all(dtype.kind in kinds for dtype in dtypes) for kinds in ("biuf", "S")):
        return None
    common = np.result_type(*dtypes)
    others = (node for node in nodes if datatype(node.kind.type).dtype != common)
    exact = all(fits_exactly(rows, common) for node in others for rows in _runs(file, node))
    return common if exact else None


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="replace").encode() == data


class _GroupRows(NamedTuple):
    episode: int
    is_first: bool
    arrays: Steps
    last_rows: Steps


def _read_steps(
    file: Any, episodes: list[EpisodeGroup], dtypes: dict[str, np.dtype[Any]], pools: Gatherer
) -> Iterator[Piece | Member]:
    sample = episodes[0].datasets
    size = _run_length(sample[name] for name in dtypes)

    def runs() -> Iterator[_GroupRows]:
        for number, (count, nodes) in enumerate(episodes):
            datasets = {name: _Dataset(file, nodes[name]) for name in dtypes}
            for low, high in spans(0, count, size) if count else [(0, 0)]:
                run = _GroupRows(number, low == 0, {}, {})
                for name, dataset in datasets.items():
                    rows = dataset.read((nodes[name].rows if high == count else high) - low)
                    run.arrays[name] = rows[: high - low]
                    if len(rows) > high - low:
                        run.last_rows[name] = rows[-1:].copy()
                yield run

    def measure(run: _GroupRows) -> tuple[int, int]:
        return row_count(run.arrays), sum(map(memory_of, run.arrays.values()))

    left = sum(episode.steps for episode in episodes)
    for batch in gathered(runs(), measure):
        for run in batch:
            for name, rows in run.last_rows.items():
                yield from pools.add(f"last/{name}", rows)
        arrays = split_fields((name, _joined(batch, name, dtype)) for name, dtype in dtypes.items())
        columns: Columns = {**arrays, **_episode_marks(batch, episodes, arrays)}
        columns |= {name: _as_text(arrays[name]) for name in dtypes if dtypes[name].kind == "T"}
        left -= row_count(columns)
        batch.clear()
        yield Piece(columns, steps_after=left)


def _joined(batch: list[_GroupRows], name: str, dtype: np.dtype[Any]) -> Array:
    dtype = np.dtype(object) if dtype.kind == "T" else dtype
    if len(batch) == 1:
        return batch[0].arrays[name].astype(dtype, copy=False)
    return np.concatenate([run.arrays[name] for run in batch], dtype=dtype)


def _episode_marks(batch: list[_GroupRows], episodes: list[EpisodeGroup], columns: Steps) -> Steps:
    """Numbered groups are episodes. Others, such as `train` and `test`, may hold several."""
    name, node = next(iter(episodes[0].datasets.items()))
    group = node.path.removesuffix(f"/{name}")
    role = EPISODE_START if group[-1:].isdigit() else "episode"
    if not group or role in find_roles(columns):
        return {}
    lengths = [row_count(run.arrays) for run in batch]
    if role == "episode":
        return {role: np.repeat([run.episode for run in batch], lengths)}
    return {role: start_marks(lengths, [run.is_first for run in batch])}


def _as_text(cells: Array) -> Column:
    places: dict[bytes, int] = {}
    codes = np.fromiter((places.setdefault(cell, len(places)) for cell in cells.flat), np.int32)
    values = np.array([cell.decode() for cell in places], "T")
    return Categorical(codes, values) if cells.ndim == 1 else values[codes].reshape(cells.shape)


def restore(path: Path, pieces: Iterable[Piece], members: Members, threads: int) -> None:
    with rebuilding("an HDF5 file"):
        depth, key, columns, kinds = stored_layout(members)
        nodes = hdf5_tree.unpack(kinds, np.asarray(members[_NODES]))
        episodes = find_episodes(nodes, depth, key)
        user_block = bytes(members.get(_USER_BLOCK, b""))
        pools, queue = Dispenser(members), RowQueue(plain(piece.columns) for piece in pieces)
        with _create(path, nodes[0].kind, len(user_block)) as file:
            hdf5_build.build(file, nodes, pools)
            for episode in episodes if columns else ():
                _fill_episode(file, episode, columns, queue, pools)
            queue.finish()
            for name, node in other_datasets(nodes, episodes, columns):
                dataset = _Dataset(file, node)
                dataset.write(pools.rows(name, dataset.held.dtype, dataset.shape))
        with path.open("r+b") as stream:
            stream.write(user_block)


def _create(path: Path, root: hdf5_tree.Kind, user_block: int) -> Any:
    settings = hdf5_build.group_settings(root, h5py.h5p.FILE_CREATE)
    settings.set_userblock(user_block)
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    # Version 1.8 is the first that holds attributes of any size.
    access.set_libver_bounds(h5py.h5f.LIBVER_V18, h5py.h5f.LIBVER_LATEST)
    return h5py.File(h5py.h5f.create(bytes(path), h5py.h5f.ACC_EXCL, settings, access))


def _fill_episode(
    file: Any, episode: EpisodeGroup, columns: list[str], queue: RowQueue, pools: Dispenser
) -> None:
    datasets = {name: _Dataset(file, episode.datasets[name]) for name in columns}
    for name in columns:
        node = episode.datasets[name]
        expect(node.shape and node.rows - episode.steps in (0, 1), f"{name!r} has the wrong shape")
    for chunk in queue.take(episode.steps):
        for name, dataset in datasets.items():
            dataset.write([join_fields(chunk, name, dataset.held.dtype, dataset.shape[1:])])
    for name, dataset in datasets.items():
        if dataset.shape[0] > episode.steps:
            dataset.write(pools.rows(f"last/{name}", dataset.held.dtype, (1, *dataset.shape[1:])))


def write(path: Path, chunks: Iterable[Steps], threads: int) -> None:
    with spooled(path, chunks) as spool, h5py.File(path, "x", track_order=True) as file:
        for name in spool.specs:
            try:
                _write_column(file, name, spool)
            except InputError:
                raise
            except (TypeError, ValueError) as error:
                raise InputError(f"HDF5 cannot hold column {name!r}: {error}") from error


def _write_column(file: Any, name: str, spool: Spool) -> None:
    if "\0" in name or {"", "."} & set(name.split("/")):
        raise ValueError("that is not the path of a dataset")
    spec, done = spool.specs[name], 0
    dtype, is_text = spec.dtype, spec.dtype.kind in "UO"
    if is_text:
        kinds = {cell_type(name, run.astype(object), "HDF5") for run in spool.column(name)}
        dtype = h5py.string_dtype("ascii" if bytes in kinds else "utf-8")
    dataset = file.create_dataset(name, (spool.rows, *spec.shape), dtype)
    for run in spool.column(name):
        if run.size:
            dataset[done : done + len(run)] = run.astype(object) if is_text else run
        done += len(run)
