"""Reading and writing the rows of HDF5 datasets."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from trajcode.columns import Array, rows_within_block
from trajcode.formats.hdf5.datatypes import datatype, encoded, h5py
from trajcode.formats.hdf5.tree import Node
from trajcode.formats.step_arrays import spans

_RAGGED_ROWS = 1 << 10  # Values of any length are read in short runs, since their size is unknown.


class OpenDataset:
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


def run_length(nodes: Iterable[Node]) -> int:
    sizes = [(datatype(node.kind.type), math.prod((node.shape or ())[1:])) for node in nodes]
    most = rows_within_block(sum(held.id.get_size() * values for held, values in sizes))
    return min(most, _RAGGED_ROWS) if any(held.is_ragged for held, _ in sizes) else most


def runs_of(file: Any, node: Node) -> Iterator[Array]:
    dataset = OpenDataset(file, node)
    for low, high in spans(0, node.rows if node.shape else 1, run_length([node])):
        yield dataset.read(high - low)
