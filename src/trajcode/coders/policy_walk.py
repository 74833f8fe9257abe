"""A coder that is given the dynamics, and learns the policy as the walk goes.

A step's action is predicted by a mixture of three guesses, each weighted by how well it has lately
done at that node: slow counts, for a fixed policy; fast counts, for one that drifts; and ε-greedy
on the node's recent favourite, with one ε for all nodes, which needs few visits to each. The edge
within the action has a fixed frequency. The range coder's arithmetic is the arithmetic coder's.
"""

from functools import cached_property

import numpy as np
from numpy import uint64 as u64

from trajcode import sparse
from trajcode.coders.range_coder import finish, put, refill
from trajcode.coders.symbols import break_at, not_a_walk, walk_symbols
from trajcode.coders.walks import (
    FRESH,
    PRECISION,
    START,
    TOTAL,
    Breaks,
    WalkGraph,
    frequencies,
)
from trajcode.columns import Array
from trajcode.jit import bare_kernel, inline
from trajcode.wire import Buffer

#: A step takes time in proportion to its node's actions. A node with more than this is not learned.
MAX_ACTIONS = 1024

# Counts start at 1. A visit adds _SLOW_STEP to a slow one, and the node's actions to a fast one.
_SLOW_STEP, _SLOW_VISITS, _FAST_VISITS = 4, 2048, 32
# The three shares sum to about 2**16. None falls so low that it could not come back.
_FIRST_SHARE, _LEAST_SHARE = (1 << 16) // 3, 64
# ε is an average over about this many steps.
_MEMORY = 1023
_FEW_EDGES = 16

# The columns of the tables of nodes, of actions, and of edges.
_FIRST, _SIZE, _SLOW, _FAST, _FAVOURITE, _SLOW_SHARE, _FAST_SHARE, _GREEDY_SHARE = range(8)
_BELOW, _FREQUENCY, _NODE, _ACTION = range(4)
_GUIDE = _ACTION

Mixture = tuple[u64, u64, u64, u64, u64]


class AdaptivePolicyCoder:
    """A `WalkCoder` that ignores the policy in its graph. Each walk is learned afresh."""

    def __init__(self, graph: WalkGraph) -> None:
        self.graph = graph
        node_count = len(graph.offsets) - 1
        opens = np.diff(graph.source, prepend=-1) > 0
        changes = opens | (graph.action != np.roll(graph.action, 1))
        learned = np.bincount(graph.source[changes], minlength=node_count) <= MAX_ACTIONS
        learned[START] = False
        first_edge = np.flatnonzero(opens | changes & learned[graph.source])
        self._offsets = np.append(first_edge, len(opens))
        first_action = sparse.offsets(graph.source[first_edge], node_count)
        first, size = first_action[:-1], np.diff(first_action)
        self._nodes = _table(first, size, size, size, first, *[_FIRST_SHARE] * 3)
        self._actions = _table(first_edge, np.diff(self._offsets), 1, 1)
        frequency = frequencies(self._offsets, graph.frequency)
        self._within = WalkGraph(self._offsets, frequency, graph.target, graph.action)

    def encode(self, walk: Array, breaks: Breaks) -> bytes:
        symbols = walk_symbols(self.graph, walk)
        words = np.empty(2 * len(symbols) + 1, "<u4")
        used = _encode(symbols, self._nodes.copy(), self._actions.copy(), self._sources, words)
        return words[:used].tobytes()

    def decode(self, data: Buffer, count: int, breaks: Breaks) -> Array:
        if len(data) % 4 or not len(data):
            raise not_a_walk()
        words = np.append(np.frombuffer(data, "<u4"), np.uint32(0))
        walk = np.empty(count, np.uint32)
        tables = self._nodes.copy(), self._actions.copy(), self._targets
        used = _decode(words, breaks, *tables, walk)
        if used != len(words):
            raise not_a_walk()
        return walk

    @cached_property
    def _sources(self) -> Array:
        within = self._within
        return _table(within.cumulative, within.frequency, self.graph.source, within.source)

    @cached_property
    def _targets(self) -> Array:
        """An action's k edges split its slots in k; the i-th guides a search in the i-th part."""
        within, action = self._within, self._within.source
        part = np.arange(len(action)) - self._offsets[action]
        slot = action * TOTAL + part * TOTAL // np.diff(self._offsets)[action]
        guide = np.searchsorted(action * TOTAL + within.cumulative, slot, "right") - 1
        return _table(within.cumulative, within.frequency, within.target, guide)


def _table(*columns: Array | int) -> Array:
    return np.stack(np.broadcast_arrays(*columns), axis=1, dtype=np.uint32, casting="unsafe")


@inline
def _mix(nodes: Array, node: u64, epsilon: u64) -> Mixture:
    """What a slow count, a fast count, any action and the favourite each weigh; and the total."""
    size, slow, fast = u64(nodes[node, _SIZE]), u64(nodes[node, _SLOW]), u64(nodes[node, _FAST])
    per_slow = (u64(nodes[node, _SLOW_SHARE]) << u64(8)) // slow
    per_fast = (u64(nodes[node, _FAST_SHARE]) << u64(8)) // fast
    greedy = u64(nodes[node, _GREEDY_SHARE]) << u64(8)
    base = (greedy * epsilon >> u64(PRECISION)) // (size - u64(1)) + u64(1)
    bonus = greedy - min(greedy, size * base) if slow > size else u64(0)
    return per_slow, per_fast, base, bonus, per_slow * slow + per_fast * fast + base * size + bonus


@inline
def _weight(actions: Array, action: u64, mixture: Mixture) -> u64:
    """An action's weight, without the favourite's bonus."""
    per_slow, per_fast, base, _, _ = mixture
    return per_slow * u64(actions[action, _SLOW]) + per_fast * u64(actions[action, _FAST]) + base


@inline
def _count(nodes: Array, node: u64, actions: Array, action: u64, kind: int, step: u64) -> None:
    actions[action, kind] += step
    nodes[node, kind] += step
    visits = u64(_SLOW_VISITS if kind == _SLOW else _FAST_VISITS)
    if nodes[node, kind] > visits * step + u64(nodes[node, _SIZE]):
        total = u64(0)
        for other in range(nodes[node, _FIRST], nodes[node, _FIRST] + nodes[node, _SIZE]):
            actions[other, kind] = actions[other, kind] + u64(1) >> u64(1)
            total += u64(actions[other, kind])
        nodes[node, kind] = total


@inline
def _learn(
    nodes: Array,
    node: u64,
    actions: Array,
    action: u64,
    mixture: Mixture,
    weight: u64,
    epsilon: u64,
    seen: u64,
) -> tuple[u64, u64]:
    """Take in an action of this weight. Gives ε, and how many steps it has been learned from."""
    favourite = u64(nodes[node, _FAVOURITE])
    if nodes[node, _SLOW] > nodes[node, _SIZE]:
        slow = mixture[0] * u64(actions[action, _SLOW])
        fast = mixture[1] * u64(actions[action, _FAST])
        inverse = u64(1 << 40) // weight
        nodes[node, _SLOW_SHARE] = max(slow * inverse >> u64(24), u64(_LEAST_SHARE))
        nodes[node, _FAST_SHARE] = max(fast * inverse >> u64(24), u64(_LEAST_SHARE))
        greedy = weight - slow - fast
        nodes[node, _GREEDY_SHARE] = max(greedy * inverse >> u64(24), u64(_LEAST_SHARE))
        seen = min(seen + u64(1), u64(_MEMORY))
        epsilon = (epsilon * seen + u64(TOTAL if action != favourite else 0)) // (seen + u64(1))
    _count(nodes, node, actions, action, _SLOW, u64(_SLOW_STEP))
    _count(nodes, node, actions, action, _FAST, u64(nodes[node, _SIZE]))
    if actions[action, _FAST] > actions[favourite, _FAST]:
        nodes[node, _FAVOURITE] = action
    return epsilon, seen


@bare_kernel
def _encode(symbols: Array, nodes: Array, actions: Array, edges: Array, words: Array) -> int:
    """Fill `words`, and give their number."""
    low, size, used = u64(0), ~u64(0), 0
    epsilon, seen = u64(TOTAL // 2), u64(0)
    for edge in symbols:
        node, action = u64(edges[edge, _NODE]), u64(edges[edge, _ACTION])
        if nodes[node, _SIZE] > 1:
            mixture, favourite = _mix(nodes, node, epsilon), u64(nodes[node, _FAVOURITE])
            below, weight = u64(0), _weight(actions, favourite, mixture) + mixture[3]
            if action != favourite:
                below, weight = weight, _weight(actions, action, mixture)
                for other in range(u64(nodes[node, _FIRST]), action):
                    if other != favourite:
                        below += _weight(actions, u64(other), mixture)
            unit = size // mixture[4]
            low, size, used = put(low, unit * below, unit * weight, words, used)
            epsilon, seen = _learn(nodes, node, actions, action, mixture, weight, epsilon, seen)
        if edges[edge, _FREQUENCY] < TOTAL:
            unit = size >> u64(PRECISION)
            below, weight = u64(edges[edge, _BELOW]), u64(edges[edge, _FREQUENCY])
            low, size, used = put(low, unit * below, unit * weight, words, used)
    return finish(low, words, used)


@inline
def _find(edges: Array, first: u64, count: u64, point: u64, unit: u64) -> u64:
    """The edge whose slots hold the point."""
    edge = first
    if count <= _FEW_EDGES:
        # These reads do not depend on the point, so they overlap the work of finding it.
        for other in range(first + u64(1), first + count):
            edge += u64(unit * u64(edges[other, _BELOW]) <= point)
        return edge
    slot = point // unit
    edge = u64(edges[first + (slot * count >> u64(PRECISION)), _GUIDE])
    while slot - u64(edges[edge, _BELOW]) >= edges[edge, _FREQUENCY]:
        edge += u64(1)
    return edge


@bare_kernel
def _decode(
    words: Array, breaks: Breaks, nodes: Array, actions: Array, edges: Array, walk: Array
) -> int:
    """Fill `walk`. Gives the number of words read, or −1 if they are damaged."""
    point, size, used = u64(words[0]) << u64(32) | u64(words[1]), ~u64(0), 2
    epsilon, seen = u64(TOTAL // 2), u64(0)
    node, step, flags, deadline, jump = u64(START), 0, 0, -1, 0
    # Each turn reads one edge, so a step that begins an episode takes two.
    while step < len(walk):
        if not flags:
            sent_to, flags, jump = break_at(breaks, step, deadline, jump)
            node = node if sent_to < 0 else u64(sent_to)
        action = u64(nodes[node, _FAVOURITE])
        if nodes[node, _SIZE] > 1:
            mixture, favourite = _mix(nodes, node, epsilon), action
            unit = size // mixture[4]
            if point >= unit * mixture[4]:
                return -1
            weight = _weight(actions, favourite, mixture) + mixture[3]
            other = u64(nodes[node, _FIRST])
            while point >= unit * weight:
                point -= unit * weight
                action = other + u64(other == favourite)
                weight, other = _weight(actions, action, mixture), action + u64(1)
            point, size, used = refill(point, unit * weight, words, used)
            epsilon, seen = _learn(nodes, node, actions, action, mixture, weight, epsilon, seen)
        elif nodes[node, _SIZE] == 0:
            return -1
        edge = u64(actions[action, _FIRST])
        if actions[action, _SIZE] > 1:
            unit = size >> u64(PRECISION)
            if point >= unit << u64(PRECISION):
                return -1
            edge = _find(edges, edge, u64(actions[action, _SIZE]), point, unit)
            point -= unit * u64(edges[edge, _BELOW])
            point, size, used = refill(point, unit * u64(edges[edge, _FREQUENCY]), words, used)
        if node == START and not flags & FRESH:
            flags, deadline = flags | FRESH, step + breaks.time_limit
        else:
            walk[step] = edge | u64(flags)
            step, flags = step + 1, 0
        node = u64(edges[edge, _NODE])
    return used
