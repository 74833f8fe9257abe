"""Writing HDF5 files: the one that was encoded, or a flat one of any steps."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from trajcode.columns import Array, Steps
from trajcode.errors import InputError, expect
from trajcode.formats.contents import Members, Piece
from trajcode.formats.failures import rebuilding
from trajcode.formats.hdf5 import build as hdf5_build
from trajcode.formats.hdf5 import tree as hdf5_tree
from trajcode.formats.hdf5.datasets import OpenDataset
from trajcode.formats.hdf5.datatypes import datatype, h5py
from trajcode.formats.hdf5.layout import NODES, USER_BLOCK, FileLayout
from trajcode.formats.pools import Dispenser
from trajcode.formats.shared_types import narrowed
from trajcode.formats.spool import Spool, cell_type, spooled
from trajcode.formats.step_arrays import RowQueue, join_fields, plain, stored_layout


def restore(path: Path, pieces: Iterable[Piece], members: Members, threads: int) -> None:
    with rebuilding("an HDF5 file"):
        layout = FileLayout.unpack(stored_layout(members), np.asarray(members[NODES]))
        user_block = bytes(members.get(USER_BLOCK, b""))
        pools, queue = Dispenser(members), RowQueue(plain(piece.columns) for piece in pieces)

        def values(pool: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Iterable[Array]:
            stored = np.dtype(layout.pool_types.get(pool, dtype))
            return (narrowed(rows, dtype) for rows in pools.rows(pool, stored, shape))

        attributes = {}
        for pool, node, (name, described, shape) in layout.attributes():
            held = datatype(described)
            attributes[node.path, name] = list(values(pool, held.dtype, (*shape, *held.shape)))
        with _create(path, layout.nodes[0].kind, len(user_block)) as file:
            hdf5_build.build(file, layout.nodes, attributes)
            for number in range(len(layout.episodes)) if layout.columns else ():
                _fill_episode(file, layout, number, queue, pools)
            queue.finish()
            for pool, node in layout.other_datasets():
                dataset = OpenDataset(file, node)
                dataset.write(values(pool, dataset.held.dtype, dataset.shape))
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
    file: Any, layout: FileLayout, number: int, queue: RowQueue, pools: Dispenser
) -> None:
    steps, nodes = layout.episodes[number].steps, layout.column_nodes(number)
    for name, node in nodes.items():
        expect(node.shape and node.rows - steps in (0, 1), f"{name!r} has the wrong shape")
    datasets = {name: OpenDataset(file, node) for name, node in nodes.items()}
    for chunk in queue.take(steps):
        for name, dataset in datasets.items():
            dataset.write([_own_rows(chunk, name, dataset)])
    for name, dataset in datasets.items():
        if dataset.shape[0] > steps:
            pool, dtype, shape = f"last/{name}", dataset.held.dtype, dataset.shape[1:]
            stored = np.dtype(layout.pool_types.get(pool, dtype))
            as_bytes = stored.kind == "O" and dtype.kind != "O"
            for rows in pools.rows(pool, stored, (1,) if as_bytes else (1, *shape)):
                dataset.write([_own_rows({name: rows}, name, dataset) if stored != dtype else rows])


def _own_rows(columns: Steps, name: str, dataset: OpenDataset) -> Array:
    """Some rows of a column in the form that one episode's dataset has."""
    dtype, shape = dataset.held.dtype, dataset.shape[1:]
    if dtype == np.uint8 and columns[name].dtype == object:
        return np.stack([np.frombuffer(cell, dtype).reshape(shape) for cell in columns[name]])
    return join_fields(columns, name, dtype, shape)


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
