"""A step as a series of random choices, each drawn from one of the source's laws."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from trajcode.columns import Array
from trajcode.mdp.graph import Graph
from trajcode.theory.deviance import cell_moments, following_moments
from trajcode.theory.pricing import (
    BROKEN,
    CUT,
    ONWARD,
    PricedLog,
    following_chances,
    start_chance,
)
from trajcode.theory.trellis import edge_counts

_PARTS = {
    "action": "policy",
    "reward": "rewards",
    "terminated": "endings",
    "next_state": "transitions",
}
# Rounding leaves at most this share of a row that always ends its episode.
_ALWAYS = 1 - 1e-12


class Choice(NamedTuple):
    """One choice. Its arrays have an entry for each kind of step of a `PricedLog`."""

    part: str  # Of the model.
    role: str  # What is chosen: a column, "following" for the next step's state, or "start".
    made: Array  # Whether the kind makes this choice, from the law of its context.
    context: Array
    value: Array
    chance: Array  # Of the value, in its context.
    contexts: int
    cells: int  # The number of possible values, in all contexts together.
    moments: Callable[[Array], Array]  # Of the deviance, given the visits to each context.


def choices(priced: PricedLog) -> Iterator[Choice]:
    """The choices in the order of a step. One that follows an impossible choice is not made."""
    source, steps = priced.source, priced.steps
    graph, shown = source.view(()), []
    row = graph.find_rows(steps)
    for role in (role for role in _PARTS if role in steps):
        shown.append(role)
        finer = source.view(shown)
        parent, finer_row = graph.find_rows(finer.row_indices), finer.find_rows(steps)
        law = finer.probability / graph.probability[parent]
        made = (row >= 0) & ~(priced.hidden_ending & ("terminated" in shown))
        choice = Choice(
            _PARTS[role],
            role,
            made,
            row,
            steps[role],
            np.append(law, 0)[finer_row],
            len(graph.probability),
            len(law),
            partial(_law_moments, parent, law),
        )
        if role == "next_state" and "terminated" in steps:
            yield choice._replace(part="endings", made=made & steps["terminated"])
            choice = choice._replace(made=made & ~steps["terminated"])
        yield choice
        graph, row = finer, finer_row
    yield from _following(priced, graph, row)


def _following(priced: PricedLog, graph: Graph, row: Array) -> Iterator[Choice]:
    """The next step's state, which is drawn from the start law if an episode is sure to begin."""
    source, steps, state, link = priced.source, priced.steps, priced.following, priced.link
    ends = np.append(graph.restart >= _ALWAYS * graph.probability, False)[row]
    linked = np.isin(link, (ONWARD, BROKEN))
    fresh = (link == CUT) | (linked & ends) | ((link == BROKEN) & steps.get("truncated", False))
    onward = linked & ~fresh & (row >= 0)

    move, restart = following_chances(graph, row, state)
    hidden_restart = (onward & (move == 0) & (restart > 0)).any()
    if priced.log.derived_ends and "terminated" not in steps and not hidden_restart:
        # Every end is marked, and is taken as given. The other steps are known not to terminate.
        going = np.bincount(graph.move_row, graph.move_probability, len(graph.restart))
        graph = replace(graph, probability=np.where(going > 0, going, 1), restart=0 * going)
        move, restart = following_chances(graph, row, state)
    yield Choice(
        "transitions",
        "following",
        onward,
        row,
        state,
        np.where(link == BROKEN, 0, move + restart),
        len(graph.probability),
        int(edge_counts(graph).sum()),
        partial(following_moments, graph),
    )
    law = source.mdp.initial[source.mdp.initial > 0]
    moments = partial(_law_moments, np.zeros(len(law), np.int64), law)
    chance = start_chance(source, state)
    yield Choice("starts", "start", fresh, 0 * row, state, chance, 1, len(law), moments)


def _law_moments(context: Array, law: Array, visits: Array) -> Array:
    return cell_moments(visits[context], law)
