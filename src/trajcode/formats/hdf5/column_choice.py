"""Which datasets of an HDF5 file's episodes make columns, and in which dtype and shape."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from trajcode.columns import MAX_BLOCK_BYTES, Array
from trajcode.formats.hdf5.datasets import OpenDataset, runs_of
from trajcode.formats.hdf5.datatypes import datatype
from trajcode.formats.hdf5.episode_datasets import EpisodeGroup
from trajcode.formats.hdf5.tree import Node, Shape
from trajcode.formats.shared_types import shared_dtype

_JPEG_START = b"\xff\xd8\xff"
_SHORTEST_JPEG = 100
_BYTES = np.dtype(object)


class StepColumn(NamedTuple):
    dtype: np.dtype[Any]
    shape: Shape  # Of a row.
    lacking: frozenset[int]  # The episodes whose dataset is absent or does not fit.
    #: What the episodes' last rows are kept as, where that is not each dataset's own dtype.
    last_dtype: np.dtype[Any] | None = None


def plan_columns(file: Any, episodes: list[EpisodeGroup]) -> dict[str, StepColumn]:
    """A name is a column if at least half of the episodes have a fitting dataset of that name."""
    fitting: dict[str, dict[int, Node]] = defaultdict(dict)
    for number, episode in enumerate(episodes):
        for name, node in episode.datasets.items():
            if node.shape and node.rows - episode.steps in (0, 1):
                fitting[name][number] = node
    columns = {
        name: _column(file, nodes, len(episodes))
        for name, nodes in fitting.items()
        if 2 * len(nodes) >= len(episodes)
    }
    return {name: column for name, column in columns.items() if column}


def _column(file: Any, nodes: dict[int, Node], episodes: int) -> StepColumn | None:
    if _are_byte_strings(file, nodes.values()):
        return StepColumn(_BYTES, (), frozenset(range(episodes)) - set(nodes), _BYTES)
    shape = Counter(map(_row_shape, nodes.values())).most_common(1)[0][0]
    nodes = {number: node for number, node in nodes.items() if _row_shape(node) == shape}
    dtype = _column_dtype(file, list(nodes.values()))
    if dtype is None:
        usual, count = Counter(node.kind.type for node in nodes.values()).most_common(1)[0]
        nodes = {number: node for number, node in nodes.items() if node.kind.type == usual}
        dtype = _column_dtype(file, list(nodes.values())) if 2 * count > episodes else None
    if dtype is None or 2 * len(nodes) < episodes:
        return None
    is_shared = len({datatype(node.kind.type).dtype for node in nodes.values()}) > 1
    lacking = frozenset(range(episodes)) - set(nodes)
    return StepColumn(dtype, shape, lacking, dtype if is_shared else None)


def _row_shape(node: Node) -> Shape:
    return (*(node.shape or ())[1:], *datatype(node.kind.type).shape)


def _are_byte_strings(file: Any, nodes: Iterable[Node]) -> bool:
    """Whether each row is a string of bytes, of which some datasets hold equally long ones.

    Minari stores an episode's JPEG images as a table of bytes if they happen to be equally long.
    """
    tables = []
    for node in nodes:
        held, axes = datatype(node.kind.type), len(_row_shape(node))
        if held.dtype == np.uint8 and axes == 1:
            tables.append(node)
        elif held.items != np.uint8 or held.items is None or axes:
            return False
    return bool(tables) and all(
        _SHORTEST_JPEG < _row_shape(node)[0] <= MAX_BLOCK_BYTES
        and OpenDataset(file, node).read(min(node.rows, 1)).tobytes().startswith(_JPEG_START)
        for node in tables
    )


def _column_dtype(file: Any, nodes: list[Node]) -> np.dtype[Any] | None:
    """The dtype that holds all these datasets exactly, if there is one."""

    def arrays() -> Iterable[Array]:
        return (rows for node in nodes for rows in runs_of(file, node))

    types = list(map(datatype, {node.kind.type for node in nodes}))
    if any(held.items is not None and held.items != np.uint8 for held in types):
        return None  # As bytes, they would not show their values.
    if all(held.is_text for held in types):
        is_utf8 = all(_is_utf8(cell) for rows in arrays() for cell in set(rows.flat))
        return np.dtype("T" if is_utf8 else object)
    dtypes = {held.dtype for held in types}
    return dtypes.pop() if len(dtypes) == 1 else shared_dtype(dtypes, arrays)


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="replace").encode() == data
