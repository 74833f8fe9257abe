"""What a log costs under a source: in theory, term by term, and as a real file."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trajcode.columns import Array
from trajcode.errors import LimitError
from trajcode.roles import TRAJECTORY_ROLES
from trajcode.studies.spending import log_file_bits
from trajcode.theory.costs import cost_of, entropy_of, last_step, one_step
from trajcode.theory.entropy import moments
from trajcode.theory.pricing import (
    CUT,
    LAST,
    UNSURE,
    PricedLog,
    following_chances,
    row_chance,
    start_chance,
)

# Of the exact entropy, in visits to an edge.
_MAX_WORK = 1e9


class Terms(NamedTuple):
    """Bits a step. The transition term includes first states."""

    policy: float
    reward: float
    transition: float


@dataclass(frozen=True)
class LogCost:
    """Figures are in bits a step. Those of theory leave out the impossible steps."""

    steps: int
    columns: tuple[str, ...]
    impossible_steps: int
    information: float  # Of all the columns.
    terms: Terms  # Of the states, actions and rewards.
    expected_terms: Terms  # What the source expects of steps from the states that the log visits.
    reference: float  # H(K^n)/n; or the expected terms' sum, if the log is not a K^n.
    #: Weak typicality: all steps are possible, and the terms sum to within δ of the reference.
    typical: bool
    file_bytes: int
    file_rate: float


def log_cost(priced: PricedLog, delta: float) -> LogCost:
    """Split a log's cost into terms, and write and read it as a detached .trj file."""
    source, count = priced.source, len(priced.kind)
    possible, cut = count - priced.impossible_steps, np.isin(priced.link, (CUT, UNSURE))
    terms, expected = (
        Terms(*(np.diff(totals, prepend=0).clip(0) / max(possible, 1)).tolist())
        for totals in _running_costs(priced, cut)
    )
    reference = sum(expected)
    if {*TRAJECTORY_ROLES} <= {*priced.steps} and not cut.any():
        with suppress(LimitError):
            reference = moments(source, count, _MAX_WORK)[0] / count

    # The encoder can use a model only on a log that has actions.
    file_bits = log_file_bits(priced.log, source if "action" in priced.steps else None)
    return LogCost(
        count,
        tuple(priced.steps),
        priced.impossible_steps,
        priced.possible_bits / max(possible, 1),
        terms,
        expected,
        reference,
        possible == count and abs(sum(terms) - reference) <= delta,
        file_bits // 8,
        file_bits / count,
    )


def _running_costs(priced: PricedLog, cut: Array) -> tuple[Array, Array]:
    """The real and the expected bits of all steps, up to their actions, rewards and ends."""
    source, steps, state, last = (
        priced.source,
        priced.steps,
        priced.steps["state"],
        priced.link == LAST,
    )
    graphs = [source.view({*steps} & {*TRAJECTORY_ROLES[:count]}) for count in (2, 3)]
    real = [cost_of(row_chance(graph, steps)) for graph in graphs]
    move, restart = following_chances(graphs[1], graphs[1].find_rows(steps), priced.following)
    following = np.where(cut, start_chance(source, priced.following), move + restart)
    real.append(real[1] + ~last * cost_of(following))

    expected, start = (
        [last_step(graph).mean[state] for graph in graphs],
        entropy_of(source.mdp.initial),
    )
    onward = one_step(graphs[1])[0].mean[state]
    expected.append(np.where(cut | last, expected[1] + cut * start, onward))
    times, first = priced.times * priced.possible, np.array([0, 0, 1])
    first_bits = cost_of(start_chance(source, priced.first_state))
    return np.array(real) @ times + first * first_bits, np.array(expected) @ times + first * start
