"""Reading HDF5 files: flat as in D4RL, or with datasets for each episode as in Minari."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trajcode.columns import Array
from trajcode.formats.contents import Member, Piece
from trajcode.formats.failures import reading
from trajcode.formats.hdf5.column_choice import plan_columns
from trajcode.formats.hdf5.datasets import runs_of
from trajcode.formats.hdf5.datatypes import datatype, h5py
from trajcode.formats.hdf5.layout import NODES, USER_BLOCK, FileLayout
from trajcode.formats.hdf5.recognition import recognise
from trajcode.formats.hdf5.scan import Attributes, scan
from trajcode.formats.hdf5.step_reading import StepReader
from trajcode.formats.hdf5.tree import Node
from trajcode.formats.pools import Gatherer
from trajcode.formats.shared_types import shared_dtype, widened
from trajcode.formats.step_arrays import layout_member


def read(path: Path, threads: int) -> Iterator[Piece | Member]:
    with reading(path, "HDF5"), h5py.File(path, "r", locking="best-effort") as file:
        nodes, attributes = scan(file)
        found = recognise(file, nodes)
        layout = FileLayout(nodes, found.grouping)
        columns = plan_columns(file, layout.episodes)
        layout.columns = {name: column.lacking for name, column in columns.items()}
        layout.pool_types = {
            f"last/{name}": column.last_dtype.str
            for name, column in columns.items()
            if column.last_dtype is not None
        }
        pooled = _pooled_values(file, layout, attributes)
        for pool, values in pooled.items():
            if (dtype := _pool_dtype(values)) is not None:
                layout.pool_types[pool] = "T" if dtype.kind == "T" else dtype.str
        described, table = layout.pack()
        yield layout_member(described)
        yield Member(NODES, table)
        if file.userblock_size:
            with path.open("rb") as stream:
                yield Member(USER_BLOCK, stream.read(file.userblock_size))
        pools = Gatherer()
        yield from StepReader(file, layout, columns, found).read(pools) if columns else [Piece({})]
        for pool, values in pooled.items():
            code = layout.pool_types.get(pool)
            for rows in (rows for value in values for rows in value):
                yield from pools.add(pool, widened(rows, np.dtype(code)) if code else rows)
            owners = [layout.episode_of.get(value.node.path) for value in values]
            if None not in owners and len(set(owners)) < len(layout.episodes):
                yield from pools.add(f"{pool} (episodes)", np.array(owners))
        yield from pools.flush()


class _PooledValue:
    """An attribute's value or a whole dataset, which can be gone through more than once."""

    def __init__(self, file: Any, node: Node, attribute: Array | None = None) -> None:
        self._file, self.node, self._attribute = file, node, attribute

    @property
    def dtype(self) -> np.dtype[Any]:
        held = datatype(self.node.kind.type) if self._attribute is None else self._attribute
        return held.dtype

    @property
    def is_single(self) -> bool:
        return not (self.node.shape if self._attribute is None else self._attribute.shape)

    def __iter__(self) -> Iterator[Array]:
        return (
            runs_of(self._file, self.node) if self._attribute is None else iter([self._attribute])
        )


def _pooled_values(
    file: Any, layout: FileLayout, attributes: Attributes
) -> dict[str, list[_PooledValue]]:
    """All that is not in a column, by pool and in the order in which a decoder takes it."""
    pooled = defaultdict(list)
    for pool, node, (name, _, _) in layout.attributes():
        pooled[pool].append(_PooledValue(file, node, attributes[node.path, name]))
    for pool, node in layout.other_datasets():
        pooled[pool].append(_PooledValue(file, node))
    return pooled


def _pool_dtype(values: list[_PooledValue]) -> np.dtype[Any] | None:
    """One dtype for values that have several, which would otherwise lose their order."""

    def arrays() -> Iterable[Array]:
        return (rows for value in values for rows in value)

    dtypes = {value.dtype for value in values}
    or_text = all(value.is_single for value in values)
    return shared_dtype(dtypes, arrays, or_text) if len(dtypes) > 1 else None
