"""Exploration against bits: sweeps of β or ε, and learning runs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy.special import log_softmax

from trajcode.columns import Array
from trajcode.errors import InputError, LimitError, whole_number
from trajcode.mdp.families import SOFTMAX, Family, chosen_family, named_family
from trajcode.mdp.model import MDP, require_mdp
from trajcode.mdp.planning import DEFAULT_DISCOUNT, optimal_q
from trajcode.mdp.policies import uniform
from trajcode.mdp.q_learning import Schedule, learning_stages, schedule_knots
from trajcode.mdp.source import Seed, Source
from trajcode.studies.spending import spent_bits
from trajcode.theory.complexity import Complexity, stochastic_complexity
from trajcode.theory.log_types import LogType, log_type
from trajcode.theory.returns import policy_values
from trajcode.theory.sensitivity import Sensitivity, beta_range, slopes

_MAX_STAGES = 10_000

Result = TypeVar("Result")


@dataclass(frozen=True)
class SweepPoint:
    """The policy on Q* at one β or ε. None stands for what its chain is too hard to give."""

    parameter: float
    psi: Complexity | None
    slope: Sensitivity | None
    expected_return: float | None  # Discounted, from the start law.
    log_bits: float | None  # Spent on each step of a sampled log, with the source known.


@dataclass(frozen=True)
class LearningPoint:
    """A learner at the end of a stage. ψ and the return are those of its policy, frozen."""

    step: int
    parameter: float
    psi: Complexity | None
    expected_return: float | None
    divergence: float  # Of the stages so far, from the policy on Q* at the last β or ε.
    log_bits: float  # Spent on each step of this stage's log, with only the dynamics known.


def sweep(
    mdp: MDP,
    parameter: str = "epsilon",
    values: Iterable[float] | None = None,
    *,
    discount: float = DEFAULT_DISCOUNT,
    steps: int = 100_000,
    seed: Seed = 0,
) -> list[SweepPoint]:
    """A point for each value of "beta" or "epsilon". With no `steps`, no log is coded."""
    family, steps = named_family(parameter), whole_number("steps", steps)
    q = optimal_q(require_mdp(mdp, "sweep"), discount)
    if values is not None and not np.iterable(values):
        raise InputError(f"values must be a list of numbers, not {values!r}")

    def point(value: float) -> SweepPoint:
        source = Source(mdp, family.policy(q, value))
        psi = _unless_refused(stochastic_complexity, source)
        return SweepPoint(
            float(value),
            psi,
            _unless_refused(slopes, source, q, family, value) if psi else None,
            _unless_refused(_expected_return, source, discount),
            spent_bits(source.sample(steps, seed), source) if steps else None,
        )

    return [point(value) for value in (_usual_values(family, q) if values is None else values)]


def follow_learning(
    mdp: MDP,
    steps: int,
    stages: int = 20,
    *,
    beta: Schedule | None = None,
    epsilon: Schedule | None = None,
    rate: Schedule = 0.1,
    discount: float = DEFAULT_DISCOUNT,
    seed: Seed = 0,
) -> list[LearningPoint]:
    """A point for each stage of the run of `q_learning`."""
    family, schedule = chosen_family(beta, epsilon)
    stages = whole_number("stages", stages, 1, _MAX_STAGES)
    last = schedule_knots(family.parameter, schedule, family.largest)[-1]
    surprise = _surprise(family, optimal_q(require_mdp(mdp, "follow_learning"), discount), last)
    dynamics = Source(mdp, uniform(mdp))
    so_far: LogType | None = None
    points = []
    for stage in learning_stages(mdp, steps, stages, beta, epsilon, rate, discount, seed):
        counts = log_type(dynamics, stage.steps)
        so_far, source = counts.after(so_far) if so_far else counts, Source(mdp, stage.policy)
        psi = _unless_refused(stochastic_complexity, source)
        earned = _unless_refused(_expected_return, source, discount)
        divergence, spent = _divergence(so_far, surprise), spent_bits(stage.steps, mdp)
        points.append(LearningPoint(so_far.n, stage.parameter, psi, earned, divergence, spent))
    return points


def _unless_refused(measure: Callable[..., Result], *arguments: Any) -> Result | None:
    try:
        return measure(*arguments)
    except LimitError:
        return None


def _surprise(family: Family, q: Array, value: float) -> Array:
    """[I, J]: −log₂ of the policy, also where a softmax probability is too small for a double."""
    with np.errstate(all="ignore"):
        if family is SOFTMAX:
            return -log_softmax(np.where(np.isfinite(q), value * q, -np.inf), axis=1) / np.log(2)
        return -np.log2(family.policy(q, value))


def _divergence(counts: LogType, surprise: Array) -> float:
    """The sum of the three conditional divergences, for the policy of the given surprises."""
    seen, gap = counts.pairs > 0, counts.divergence
    policy = float(counts.pairs[seen] @ surprise[seen]) - counts.entropy.policy
    return max(policy, 0) + gap.reward + gap.transition


def _usual_values(family: Family, q: Array) -> list[float]:
    if family is SOFTMAX:
        return [0, *(float(f"{beta:.2g}") for beta in np.geomspace(*beta_range(q, 0.1), 12))]
    return [0, 0.01, 0.02, 0.05, *(tenths / 10 for tenths in range(1, 11))]


def _expected_return(source: Source, discount: float) -> float:
    return float(source.mdp.initial @ np.nan_to_num(policy_values(source, discount)))
