"""Where each value of an HDF5 file is stored: in a column, or in which pool and in what order."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

from trajcode.columns import HIDDEN, Array
from trajcode.formats.hdf5 import tree as hdf5_tree
from trajcode.formats.hdf5.episode_datasets import (
    ANY,
    SUFFIXED,
    EpisodeGroup,
    Grouping,
    find_episodes,
    format_1_episodes,
    within,
)
from trajcode.formats.hdf5.tree import Node, Shape

NODES = HIDDEN + "nodes"
USER_BLOCK = HIDDEN + "user block"
_FORMAT_1_FIELDS = 4

#: An attribute's name, type and shape.
Attribute = tuple[str, str, Shape]


class FileLayout:
    def __init__(self, nodes: list[Node], grouping: Grouping) -> None:
        self.nodes, self.grouping = nodes, grouping
        #: For each column, the episodes that have no dataset in it.
        self.columns: dict[str, Collection[int]] = {}
        #: The dtype of each pool whose values had several.
        self.pool_types: dict[str, str] = {}

    def pack(self) -> tuple[list[Any], Array]:
        kinds, table = hdf5_tree.pack(self.nodes)
        columns = {name: sorted(lacking) for name, lacking in self.columns.items()}
        return [*self.grouping, columns, self.pool_types, kinds], table

    @staticmethod
    def unpack(described: list[Any], table: Array) -> "FileLayout":
        nodes = hdf5_tree.unpack(described[-1], table)
        if len(described) == _FORMAT_1_FIELDS:
            depth, key, names, _ = described
            layout: FileLayout = _Format1Layout(nodes, Grouping(ANY, depth, [key]))
            layout.columns = dict.fromkeys(names, ())
            return layout
        style, depth, keys, columns, pool_types, _ = described
        layout = FileLayout(nodes, Grouping(style, depth, keys))
        layout.columns = {name: set(lacking) for name, lacking in dict(columns).items()}
        layout.pool_types = dict(pool_types)
        return layout

    @cached_property
    def episodes(self) -> list[EpisodeGroup]:
        return find_episodes(self.nodes, self.grouping)

    @cached_property
    def episode_of(self) -> dict[str, int]:
        """The episode that a node belongs to, by the node's path, for those that belong to one."""
        style, depth, _ = self.grouping
        if style == SUFFIXED:
            return {n.path: k for k, e in enumerate(self.episodes) for n in e.datasets.values()}
        numbers = {episode.path: number for number, episode in enumerate(self.episodes)}
        groups = {
            n.path: within(n, depth)[0] if n.kind.depth > depth else n.path for n in self.nodes
        }
        return {path: numbers[group] for path, group in groups.items() if group in numbers}

    def column_nodes(self, episode: int) -> dict[str, Node]:
        datasets = self.episodes[episode].datasets
        return {n: datasets[n] for n, lacking in self.columns.items() if episode not in lacking}

    def attributes(self) -> Iterator[tuple[str, Node, Attribute]]:
        """The attributes that have values, each after the name of its pool."""
        groups = {episode.path for episode in self.episodes}
        listed = [(node, a) for node in self._in_episode_order() for a in _with_values(node)]
        # A pool of the episodes' own attributes takes no others, so that it has a row an episode.
        own = {attribute[0] for node, attribute in listed if node.path in groups}
        for node, attribute in listed:
            owner = ""
            if attribute[0] in own and node.path not in groups:
                inside = node.path in self.episode_of and self.grouping.style != SUFFIXED
                owner = within(node, self.grouping.depth)[1] if inside else node.path or "/"
            yield f"{owner}@{attribute[0]}", node, attribute

    def other_datasets(self) -> Iterator[tuple[str, Node]]:
        """The datasets that are not in columns, each after the name of its pool."""
        names = {node.path: name for e in self.episodes for name, node in e.datasets.items()}
        taken = {n.path for k in range(len(self.episodes)) for n in self.column_nodes(k).values()}
        inner = set(names.values())
        for node in self._in_episode_order():
            if node.shape is not None and 0 not in node.shape and node.path not in taken:
                yield names.get(node.path) or self._outer_pool(node, inner), node

    def _outer_pool(self, node: Node, inner: set[str]) -> str:
        return node.path if node.path[1:] in inner else node.path[1:]

    def _in_episode_order(self) -> list[Node]:
        return sorted(self.nodes, key=lambda node: self.episode_of.get(node.path, -1))


class _Format1Layout(FileLayout):
    """Format 1 pools values by their bare names, in the order of the nodes."""

    @cached_property
    def episodes(self) -> list[EpisodeGroup]:
        return format_1_episodes(self.nodes, self.grouping.depth, self.grouping.keys[0])

    def attributes(self) -> Iterator[tuple[str, Node, Attribute]]:
        return ((f"@{a[0]}", node, a) for node in self.nodes for a in _with_values(node))

    def _outer_pool(self, node: Node, inner: set[str]) -> str:
        return node.path[1:]

    def _in_episode_order(self) -> list[Node]:
        return self.nodes


def _with_values(node: Node) -> list[Attribute]:
    listed = node.kind.attributes
    return [
        (name, kind, shape) for name, kind, shape in listed if shape is not None and 0 not in shape
    ]
