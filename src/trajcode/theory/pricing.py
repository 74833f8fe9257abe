"""A log under a source: where its episodes end, and what each kind of step costs."""

import math
from dataclasses import dataclass

import numpy as np

from trajcode.columns import Array, Steps, take_rows
from trajcode.jit import kernel
from trajcode.mdp.graph import Graph
from trajcode.mdp.labels import indices_of
from trajcode.mdp.logs import Log, cut_short
from trajcode.mdp.source import Source

# How a step is linked to the state that follows it.
#: By the source's own law, which is a move or, after a termination, a restart.
ONWARD = 0
#: By a truncation that is marked, or that the time limit makes certain.
CUT = 1
#: By a gap, by a truncation that nothing foretold, or by one that the log leaves in doubt.
UNSURE = 2
#: By nothing that the source allows.
BROKEN = 3
#: The log ends.
LAST = 4
_LINKS = 5


@dataclass(frozen=True, eq=False)
class PricedLog:
    """A log's steps, told apart by their columns, the state that follows and the link to it.

    Step t is of kind `kind[t]`. The other arrays have an entry for each kind.
    """

    source: Source
    log: Log
    kind: Array
    times: Array
    steps: Steps  # As the model's indices, with −1 for an unknown label.
    following: Array
    link: Array
    #: The kinds in `log` that have this step's labels, and the following state's.
    own: Array
    successor: Array
    #: Where a flag such as `done` is set by the time limit, and so hides whether the step ended.
    hidden_ending: Array
    row_bits: Array  # Of one step, given its state.
    link_bits: Array  # Of the following states of all the kind's steps together.

    @property
    def first_state(self) -> int:
        return int(self.steps["state"][self.kind[0]])

    @property
    def start_bits(self) -> float:
        chance = start_chance(self.source, self.first_state)
        return -math.log2(chance) if chance else math.inf

    @property
    def possible(self) -> Array:
        return np.isfinite(self.row_bits) & (self.link != BROKEN)

    @property
    def impossible_steps(self) -> int:
        bad_start = self.start_bits == math.inf and self.possible[self.kind[0]]
        return int(self.times[~self.possible].sum()) + bool(bad_start)

    @property
    def possible_bits(self) -> float:
        """−log₂ p without the steps that are impossible."""
        bits = (self.times * self.row_bits + self.link_bits)[self.possible].sum()
        return float(bits + (self.start_bits if self.start_bits < math.inf else 0)) + 0.0

    @property
    def information(self) -> float:
        return math.inf if self.impossible_steps else self.possible_bits


def price(source: Source, log: Log, *, likeliest: bool = False, lenient: bool = False) -> PricedLog:
    """Price a log of at least one step.

    A log that marks no truncation may be a K^n, or may have been cut by the model's time limit. It
    is taken as a K^n unless the limit explains more of it or, with `likeliest`, makes it likelier.
    A break between a next state and the state after it counts as a truncation if the log has no
    column to mark those, or if `lenient`.
    """
    lenient |= "truncated" not in log.kinds
    endless, surprises = _price(source, log, 0, lenient)
    limit = source.mdp.time_limit or 0
    marked = log.kinds.get("truncated", np.False_).any() and not log.derived_ends
    if marked or not 0 < limit <= len(log) or not (surprises or likeliest):
        return endless
    limited, left = _price(source, log, limit, lenient)
    likelier = likeliest and limited.possible_bits < endless.possible_bits
    return limited if left < surprises or (left == surprises and likelier) else endless


def start_chance(source: Source, state: Array | int) -> Array:
    """Here and below, the index −1 of what is unknown picks an appended zero."""
    return np.append(source.mdp.initial, 0)[state]


def row_chance(graph: Graph, steps: Steps) -> Array:
    """The probability of each step's columns, given its state."""
    return np.append(graph.probability, 0)[graph.find_rows(steps)]


def following_chances(graph: Graph, row: Array, state: Array) -> tuple[Array, Array]:
    """The probabilities that each row is followed by the state: by a move, and by a restart."""
    restart = np.append(graph.restart, 0)[row] * np.append(graph.mdp.initial, 0)[state]
    given = np.append(graph.probability, 1)[row]
    return graph.move_mass(row, state) / given, restart / given


def _price(source: Source, log: Log, limit: int, lenient: bool) -> tuple[PricedLog, int]:
    """With the number of steps that the source and this limit do not explain."""
    kinds = indices_of(source.mdp, log.kinds)
    pairs = log.successions(log.kinds["state"])
    steps, following = take_rows(kinds, pairs.left), np.append(kinds["state"], -1)[pairs.right]
    graph, start = source.view(steps), start_chance(source, following)
    row = graph.find_rows(steps)
    move, restart = following_chances(graph, row, following)
    # An impossible step is charged once, and its episode goes on as its flag says.
    ended = steps.get("terminated", np.zeros(len(row), bool))
    move, restart = np.where(row < 0, ~ended, move), np.where(row < 0, ended * start, restart)
    marked = steps.get("truncated", np.zeros(len(row), bool))
    gap = np.zeros(len(row), bool) if log.before_gap is None else log.before_gap[pairs.left]
    excused = cut_short(steps, following) & lenient

    bits, times = np.zeros(len(row) * _LINKS), np.zeros(len(row) * _LINKS, np.int64)
    chances = np.column_stack([move, restart, np.where(gap, 1, start)])
    surprises = _follow(pairs.number, chances, marked, excused, limit, bits, times)
    seen = np.flatnonzero(times)
    kind = (np.cumsum(times > 0, dtype=np.int32) - 1)[pairs.number]
    (pair, link), times = np.divmod(seen, _LINKS), times[seen]
    steps, link = take_rows(steps, pair), np.where(gap[pair] & (link == CUT), UNSURE, link)

    chance, hidden = row_chance(graph, steps), np.zeros(len(pair), bool)
    at_limit = (link == CUT) & ~marked[pair]
    if limit and "terminated" in steps and steps["terminated"][at_limit].all():
        hidden = at_limit | ((link == LAST) & steps["terminated"] & (chance == 0))
        chance[hidden] = row_chance(source.view({*steps} - {"terminated"}), steps)[hidden]
    with np.errstate(divide="ignore"):
        row_bits = -np.log2(chance)
    priced = PricedLog(
        source,
        log,
        kind,
        times,
        steps,
        following[pair],
        link,
        pairs.left[pair],
        pairs.right[pair],
        hidden,
        row_bits,
        bits[seen],
    )
    return priced, surprises + int(times[chance == 0].sum())


@kernel
def _follow(
    kind: Array,
    chances: Array,
    marked: Array,
    excused: Array,
    limit: int,
    bits: Array,
    times: Array,
) -> int:
    """Add each step's link to its kind, and total the bits of the following states by the result.

    Where the log hides terminations, the present episode may have begun at several steps. Those
    are kept in a queue, oldest first, each with its probability given the log so far.
    Gives the number of following states that had no chance.
    """
    size = limit + 1
    began, weight = np.zeros(size, np.int64), np.ones(size)
    oldest, end, surprises = 0, 1, 0
    for step in range(len(kind)):
        own = kind[step]
        move, restart, start = chances[own, 0], chances[own, 1], chances[own, 2]
        due, going = 0.0, 1.0
        if marked[own]:
            due, going = 1.0, 0.0
        elif limit and step + 1 - began[oldest % size] == limit:
            due, going, oldest = weight[oldest % size], 0.0, oldest + 1
            for entry in range(oldest, end):
                going += weight[entry % size]
        link = ONWARD if due == 0 else CUT if going == 0 else UNSURE
        fresh = due * start + going * restart
        chance = fresh + going * move
        if step == len(kind) - 1:
            link, chance = LAST, 1.0
        elif chance == 0:
            surprises += 1
            link, chance = (UNSURE, start) if excused[own] and start > 0 else (BROKEN, 1.0)
            fresh, move = chance, 0.0

        if limit and (fresh > 0 or due > 0):
            if going * move == 0:
                oldest = end
            for entry in range(oldest, end):
                weight[entry % size] *= move / chance
            if fresh > 0:
                began[end % size], weight[end % size] = step + 1, fresh / chance
                end += 1
            while oldest < end - 1 and weight[oldest % size] == 0:
                oldest += 1
        kind[step] = own * _LINKS + link
        times[kind[step]] += 1
        bits[kind[step]] -= math.log2(chance)
    return surprises
