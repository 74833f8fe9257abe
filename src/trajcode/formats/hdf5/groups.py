"""Which datasets of an HDF5 file hold its steps: at the root, or in a group for each episode."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from trajcode.formats.hdf5.tree import Node, split_name
from trajcode.formats.step_finding import likeliest_steps


class EpisodeGroup(NamedTuple):
    """A group's datasets, by their paths within it. A flat file is one such group."""

    steps: int
    datasets: dict[str, Node]


def _within(node: Node, depth: int) -> tuple[str, str]:
    """The path of the node's ancestor at this depth, and the node's path from there."""
    inner = node.path.split("/", depth + 1)[-1]
    return node.path[: -len(inner) - 1], inner


def find_key(nodes: list[Node]) -> tuple[int, str]:
    """The depth of the episodes' groups, and a dataset that has one row a step in each."""
    # For each depth and each folder under its groups: the datasets' rows, over all the groups.
    rows: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    copies: Counter[tuple[int, str]] = Counter()
    numbered: dict[tuple[int, str], bool] = {}
    for node in nodes:
        if (shape := node.shape) and 0 not in shape[1:]:
            for depth in range(node.kind.depth):
                group, inner = _within(node, depth)
                rows[depth, inner.rpartition("/")[0]][inner] += node.rows
                copies[depth, inner] += 1
                numbered[depth, inner] = group[-1:].isdigit()
    choices = []
    for (depth, _), totals in rows.items():
        (_, roles, cells), key = likeliest_steps(totals, max(copies[depth, n] for n in totals))
        if depth == 0 or numbered[depth, key] or copies[depth, key] > 1:
            choices.append((min(roles, 2), cells, numbered[depth, key], -depth, key))
    if not choices:
        return 0, ""
    *_, height, key = max(choices)
    return -height, key


def find_episodes(nodes: list[Node], depth: int, key: str) -> list[EpisodeGroup]:
    """The groups at this depth that have steps, in the order of their names and numbers."""
    groups: dict[str, dict[str, Node]] = defaultdict(dict)
    for node in nodes:
        if node.kind.depth > depth and node.shape is not None:
            group, inner = _within(node, depth)
            groups[group][inner] = node
    paths = [path for path, datasets in groups.items() if key in datasets]
    paths.sort(key=lambda path: list(map(split_name, path.split("/"))))
    episodes = [EpisodeGroup(groups[path][key].rows, groups[path]) for path in paths]
    return [episode for episode in episodes if episode.steps] or episodes[:1]


def other_datasets(
    nodes: list[Node], episodes: list[EpisodeGroup], columns: list[str]
) -> Iterator[tuple[str, Node]]:
    """The datasets that are not columns, each after the name of its pool."""
    names = {node.path: name for _, datasets in episodes for name, node in datasets.items()}
    taken = set(columns)
    for node in nodes:
        if node.shape is not None and 0 not in node.shape and names.get(node.path) not in taken:
            yield names.get(node.path, node.path[1:]), node
