"""Telling how an HDF5 file lays out its steps: as a known tool does, or else by their lengths."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from trajcode.columns import Array
from trajcode.formats.hdf5.datasets import runs_of
from trajcode.formats.hdf5.episode_datasets import (
    ANY,
    NUMBERED,
    SUFFIXED,
    Grouping,
    grouped,
    is_numbered,
)
from trajcode.formats.hdf5.tree import Node
from trajcode.formats.step_finding import FoundSteps, find_steps, likeliest_steps
from trajcode.roles import STEP_ROLES, usual_role

# Each tool's own layout: a pattern for a dataset that gives it away, and its grouping.
_KNOWN = [
    # Minari
    (
        r"/episode_\d+/terminations",
        Grouping(NUMBERED, 1, ["rewards", "terminations", "truncations"]),
    ),
    # robomimic
    (r"/data/demo_\d+/actions", Grouping(NUMBERED, 2, ["actions", "rewards", "dones"])),
    # d3rlpy 2
    (r"/actions_0", Grouping(SUFFIXED, 0, ["rewards", "actions"])),
]
_SAMPLED_GROUPS = 64
_MOST_KEYS = 5

_Groups = Mapping[str, Mapping[str, Node]]


class Recognised(NamedTuple):
    grouping: Grouping
    is_known: bool  # Whether a tool's fixed layout says so.
    flat: FoundSteps | None = None  # What more is known of a flat file.


def recognise(file: Any, nodes: list[Node]) -> Recognised:
    datasets = {node.path: node for node in nodes if node.shape is not None}
    arrays = [path for path, node in datasets.items() if node.shape]
    for pattern, grouping in _KNOWN:
        if grouping.style == SUFFIXED and "/num_episodes" not in datasets:
            continue
        if any(map(re.compile(pattern).fullmatch, arrays)):
            return Recognised(grouping, True)
    style, depth = _likeliest_groups(nodes)
    if depth or style == SUFFIXED:
        return Recognised(Grouping(style, depth, _keys(grouped(nodes, style, depth))), False)

    def load(name: str) -> Array:
        return np.concatenate(list(runs_of(file, datasets[f"/{name}"])) or [np.zeros(0)])

    found = find_steps({path[1:]: node.shape or () for path, node in datasets.items()}, load)
    keys = [path[1:] for path, node in datasets.items() if node.shape and node.rows == found.steps]
    return Recognised(Grouping(ANY, 0, keys[:1]), False, found)


def _likeliest_groups(nodes: list[Node]) -> tuple[str, int]:
    """The grouping in whose groups the most roles and values are equally long."""
    choices = [(0, 0, False, 0, ANY)]
    deepest = max([node.kind.depth for node in nodes if node.shape], default=0)
    for style, depth in [*((ANY, depth) for depth in range(deepest)), (SUFFIXED, 0)]:
        groups = grouped(nodes, style, depth)
        # A group such as `obs` holds the parts of a role.
        groups = {p: found for p, found in groups.items() if not _names_a_role(p)}
        numbered = {path: found for path, found in groups.items() if is_numbered(path)}
        if style == SUFFIXED and not _differ_in_length(groups):
            continue  # They may as well be columns, one for each agent.
        if style == ANY and 2 * len(numbered) >= len(groups) and numbered:
            style, groups = NUMBERED, numbered
        sample = _sample(groups)
        shared = Counter(name for datasets in sample for name in _rows(datasets))
        # Groups without numbers are episodes only if they hold datasets of the same names.
        least = 2 if depth and style == ANY else 1
        scores = [_score({n: r for n, r in _rows(d).items() if shared[n] >= least}) for d in sample]
        if any(cells for _, cells in scores):
            cells = sum(cells for _, cells in scores) * len(groups) // len(sample)
            choices.append((max(scores)[0], cells, style != ANY, -depth, style))
    *_, height, style = max(choices)
    return style, -height


def _names_a_role(path: str) -> bool:
    name = path.rpartition("/")[2]
    return len(name) > 2 and not is_numbered(name) and usual_role(name) in STEP_ROLES


def _score(rows: Mapping[str, int]) -> tuple[int, int]:
    """The roles, up to two, and the rows that fit one number of steps in a group's best folder."""
    folders: dict[str, dict[str, int]] = defaultdict(dict)
    for name, count in rows.items():
        folder, _, leaf = name.rpartition("/")
        folders[folder][leaf] = count
    scores = (likeliest_steps(leaves)[0] for leaves in folders.values())
    return max([(min(roles, 2), cells) for _, roles, cells in scores], default=(0, 0))


def _keys(groups: _Groups) -> list[str]:
    """The datasets that most often have one row a step, with those that have a role first."""
    votes: Counter[str] = Counter()
    for rows in filter(None, map(_rows, _sample(groups))):
        steps = rows[likeliest_steps(rows)[1]]
        votes.update(name for name, count in rows.items() if count == steps)
    named = [name for name in votes if usual_role(name) in STEP_ROLES] or list(votes)
    most = max(map(votes.__getitem__, named), default=0)
    usual = [name for name in named if 2 * votes[name] > most]
    return sorted(usual, key=lambda name: -votes[name])[:_MOST_KEYS]


def _differ_in_length(groups: _Groups) -> bool:
    """Whether groups of the same several datasets have other numbers of steps."""
    sample = [rows for rows in map(_rows, _sample(groups)) if len(rows) > 1]
    return len({frozenset(rows) for rows in sample}) < len({frozenset(r.items()) for r in sample})


def _sample(groups: _Groups) -> list[Mapping[str, Node]]:
    return list(groups.values())[:: max(len(groups) // _SAMPLED_GROUPS, 1)]


def _rows(datasets: Mapping[str, Node]) -> dict[str, int]:
    shapes: Iterable[tuple[str, Any]] = ((name, node.shape) for name, node in datasets.items())
    return {name: shape[0] for name, shape in shapes if shape and 0 not in shape[1:]}
