"""The objects, links and attributes of an HDF5 file, as a list of nodes of a few kinds."""

import re
from typing import Any, NamedTuple

import numpy as np

from trajcode.columns import Array
from trajcode.errors import expect

#: Deflate, shuffle, Fletcher32, SZIP and LZF. The others round values or need a plug-in, so their
#: datasets are written without them.
KEPT_FILTERS = (1, 2, 3, 4, 32000)
_NUMBERED = re.compile(r"(.*?)(0|[1-9][0-9]{0,17})?", re.DOTALL)

Shape = tuple[int, ...]


class DatasetStorage(NamedTuple):
    """A first entry of 0 in a shape stands for the dataset's number of rows; −1, for no limit."""

    shape: Shape | None
    most: Shape
    chunk: Shape | None
    filters: tuple[tuple[int, int, Shape], ...]
    fill: str | None


class Kind(NamedTuple):
    """All that nodes in the same place of different episodes have in common."""

    what: str  # "group", "dataset", "datatype", or a link: "hard", "soft" or "external".
    depth: int
    stem: str  # The name, without a number at its end.
    numbered: bool
    target: tuple[str, ...] = ()
    orders: tuple[int, int] = (0, 0)  # Whether links, and attributes, keep their order.
    attributes: tuple[tuple[str, str, Shape | None], ...] = ()
    type: str = ""
    storage: DatasetStorage | None = None


class Node(NamedTuple):
    path: str
    kind: Kind
    rows: int  # For a hard link, the place of its target in the list.

    @property
    def shape(self) -> Shape | None:
        """A dataset's shape. None for one with no values at all, and for any other node."""
        shape = self.kind.storage and self.kind.storage.shape
        return (self.rows, *shape[1:]) if shape else None if shape is None else ()


def split_name(name: str) -> tuple[str, int]:
    """The stem, and the number that ends the name or −1."""
    stem, digits = _NUMBERED.fullmatch(name).groups()  # type: ignore[union-attr]
    return stem, int(digits or -1)


def pack(nodes: list[Node]) -> tuple[list[Kind], Array]:
    """The kinds; and for each node its kind, and how its number and rows differ from the last."""
    kinds: dict[int, tuple[int, Kind]] = {}
    numbers: dict[int, int] = {}
    table, rows = np.zeros((len(nodes), 3), np.int64), 0
    for place, node in enumerate(nodes):
        kind = node.kind
        table[place, 0] = kinds.setdefault(id(kind), (len(kinds), kind))[0]
        if kind.numbered:
            number = split_name(node.path.rpartition("/")[2])[1]
            table[place, 1], numbers[kind.depth] = number - numbers.get(kind.depth, 0), number
        if kind.what in ("dataset", "hard"):
            table[place, 2], rows = node.rows - rows, node.rows
    return [kind for _, kind in kinds.values()], table


def unpack(listed: list[Any], table: Array) -> list[Node]:
    kinds = [Kind._make([*rest, storage and DatasetStorage(*storage)]) for *rest, storage in listed]
    nodes: list[Node] = []
    numbers: dict[int, int] = {}
    groups: list[str] = []
    rows = 0
    for index, number_change, rows_change in table.tolist():
        kind, rows = kinds[index], rows + rows_change
        name = kind.stem
        if kind.numbered:
            numbers[kind.depth] = numbers.get(kind.depth, 0) + number_change
            name += str(numbers[kind.depth])
        # Only groups of this list are ever entered, so no link can lead a write elsewhere.
        if nodes:
            sound = 0 < kind.depth <= len(groups) and "/" not in name and name not in ("", ".")
        else:
            sound = (kind.what, kind.depth) == ("group", 0)
        expect(
            sound and rows >= 0 and (kind.what == "dataset") == bool(kind.storage),
            "an HDF5 object is out of place",
        )
        del groups[kind.depth :]
        nodes.append(Node(f"{groups[-1]}/{name}" if groups else "", kind, rows))
        if kind.what == "group":
            groups.append(nodes[-1].path)
    return nodes
