"""The datasets of each episode of an HDF5 file. These rules are part of the format."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from trajcode.errors import expect
from trajcode.formats.hdf5.tree import Node, split_name

#: Which datasets make a group: those under any group at some depth, those under one with a digit in
#: its name, or those whose paths end in one number, as in `actions_7` or `actions/7`.
ANY, NUMBERED, SUFFIXED = "any", "numbered", "suffixed"
_SUFFIXED = re.compile(r"/([^/]+?)[_/]([0-9]+)(?:_([0-9]+))?")
_DIGITS = re.compile(r"([0-9]{1,18})")


class Grouping(NamedTuple):
    style: str
    depth: int
    keys: list[str]  # The datasets that have one row a step.


class EpisodeGroup(NamedTuple):
    """A group's datasets, by their names within it. A flat file is one such group."""

    path: str
    steps: int
    datasets: dict[str, Node]


def within(node: Node, depth: int) -> tuple[str, str]:
    """The path of the node's ancestor at this depth, and the node's path from there."""
    inner = node.path.split("/", depth + 1)[-1]
    return node.path[: -len(inner) - 1], inner


def is_numbered(path: str) -> bool:
    return bool(_DIGITS.search(path.rpartition("/")[2]))


def grouped(nodes: list[Node], style: str, depth: int) -> dict[str, dict[str, Node]]:
    """The datasets of each group, by the group's path and then by their names within it."""
    expect(style in (ANY, NUMBERED, SUFFIXED), "its HDF5 groups are of an unknown style")
    groups: dict[str, dict[str, Node]] = defaultdict(dict)
    for node in nodes:
        if node.kind.depth <= depth or node.shape is None:
            continue
        if style != SUFFIXED:
            group, inner = within(node, depth)
            groups[group][inner] = node
        elif match := _SUFFIXED.fullmatch(node.path):
            groups[match[2]][f"{match[1]}/{match[3]}" if match[3] else match[1]] = node
    return {path: found for path, found in groups.items() if style != NUMBERED or is_numbered(path)}


def find_episodes(nodes: list[Node], grouping: Grouping) -> list[EpisodeGroup]:
    """The groups that have steps, in the order of their names and numbers."""
    episodes = []
    for path, datasets in grouped(nodes, grouping.style, grouping.depth).items():
        keys = (datasets[key] for key in grouping.keys if key in datasets)
        if rows := Counter(node.rows for node in keys if node.shape):
            episodes.append(EpisodeGroup(path, rows.most_common(1)[0][0], datasets))
    episodes.sort(key=lambda episode: _by_numbers(episode.path))
    return [episode for episode in episodes if episode.steps] or episodes[:1]


def _by_numbers(path: str) -> list[str | int]:
    return [int(part) if k % 2 else part for k, part in enumerate(_DIGITS.split(path))]


def format_1_episodes(nodes: list[Node], depth: int, key: str) -> list[EpisodeGroup]:
    groups = grouped(nodes, ANY, depth)
    paths = [path for path, datasets in groups.items() if key in datasets]
    paths.sort(key=lambda path: list(map(split_name, path.split("/"))))
    episodes = [EpisodeGroup(path, groups[path][key].rows, groups[path]) for path in paths]
    return [episode for episode in episodes if episode.steps] or episodes[:1]
