"""What a log costs under a source: in theory, term by term, and as a real file."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trajcode.columns import Array, Steps
from trajcode.errors import InputError, LimitError
from trajcode.mdp.labels import to_indices
from trajcode.mdp.source import Source
from trajcode.roles import TRAJECTORY_ROLES
from trajcode.studies.spending import spent_bits
from trajcode.theory.costs import cost_of, entropy_of, last_step, one_step
from trajcode.theory.entropy import moments
from trajcode.theory.information import step_information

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
    typical: bool  # Whether all steps are possible, and the terms sum to within δ of the reference.
    file_bytes: int
    file_rate: float


def log_cost(source: Source, columns: Steps, delta: float) -> LogCost:
    """Price the role columns of a log, and write and read them as a detached .trj file."""
    steps, count = to_indices(source.mdp, columns), len(columns["state"])
    if count == 0:
        raise InputError("the log has no steps")
    bits = step_information(source, steps)
    possible = np.isfinite(bits)
    view = {role: steps[role] for role in TRAJECTORY_ROLES if role in steps}
    if "truncated" not in steps:
        # Fewer columns may no longer show where an episode was cut short.
        steps["truncated"] = possible & np.isinf(step_information(source, view))
    view["truncated"] = steps["truncated"]
    terms, expected = (_terms(totals, possible) for totals in _running_costs(source, view))
    reference = sum(expected)
    if "reward" in view and not view["truncated"][:-1].any():
        with suppress(LimitError):
            reference = moments(source, count, _MAX_WORK)[0] / count

    file_rate = spent_bits(columns, source)
    return LogCost(
        count,
        tuple(columns),
        int(count - possible.sum()),
        float(bits[possible].sum() / max(possible.sum(), 1)),
        terms,
        expected,
        reference,
        bool(possible.all()) and abs(sum(terms) - reference) <= delta,
        round(file_rate * count / 8),
        file_rate,
    )


def _running_costs(source: Source, view: Steps) -> tuple[list[Array], list[Array]]:
    """For each step, the real and the expected bits up to its action, its reward and its end."""
    graphs, state = (source.graph(()), source.graph(view)), view["state"]
    real = [cost_of(graph.probability)[graph.find_rows(view)] for graph in graphs]
    expected = [last_step(graph).mean[state] for graph in graphs]
    start = entropy_of(source.mdp.initial)
    whole = np.where(view["truncated"], expected[1] + start, one_step(graphs[1])[0].mean[state])
    whole[-1] = expected[1][-1]
    whole[0] += start
    return [*real, step_information(source, view)], [*expected, whole]


def _terms(running: list[Array], possible: Array) -> Terms:
    means = [float(bits[possible].sum() / max(possible.sum(), 1)) for bits in running]
    return Terms(*np.diff(means, prepend=0).clip(0).tolist())
