"""Exploration against bits: sweeps of β or ε, and learning runs."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import log_softmax

from trajcode.columns import Array
from trajcode.errors import InputError, LimitError, whole_number
from trajcode.mdp.families import FAMILIES, SOFTMAX, Family, chosen_family, named_family
from trajcode.mdp.labels import to_indices
from trajcode.mdp.model import MDP, require_mdp
from trajcode.mdp.planning import DEFAULT_DISCOUNT, optimal_q
from trajcode.mdp.q_learning import Schedule, learning_stages
from trajcode.mdp.source import Seed, Source
from trajcode.studies.spending import spent_bits
from trajcode.theory.complexity import Complexity, stochastic_complexity
from trajcode.theory.frontier import discounted_entropy
from trajcode.theory.radii import radius_on_support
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
    #: Iwata's equation 36, in bits a step: of the same rule on Q* from the learner's policy, in
    #: the states that the run has visited so far.
    divergence: float
    radius: float  # λₙ, which the divergence must not exceed, for the n steps so far.
    log2_share: float | None  # Equation 28: of the typical set among all sequences of n steps.
    log_bits: float  # Spent on each step of this stage's log, with only the dynamics known.


class Tradeoff(NamedTuple):
    """The discounted return and bits of the policy on Q* at one β or ε."""

    parameter: float
    value: float
    entropy: float


def sweep(
    mdp: MDP,
    parameter: str = "epsilon",
    values: Iterable[float] | None = None,
    *,
    discount: float = DEFAULT_DISCOUNT,
    steps: int = 100_000,
    seed: Seed = 0,
) -> list[SweepPoint]:
    """A point for the policy on Q* at each of the `values` of `parameter`, "beta" or "epsilon".

    By default the values span the whole range. `discount` is that of Q* and of the return. At each
    value a log of `steps` steps is drawn with `seed` and coded; with `steps=0`, none is.
    """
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
    """Run Q-learning for `steps` steps, and give a point at the end of each of its `stages`.

    `beta` or `epsilon`, `rate`, `discount` and `seed` are those of `q_learning`.
    """
    family, _ = chosen_family(beta, epsilon)
    stages = whole_number("stages", stages, 1, _MAX_STAGES)
    best = optimal_q(require_mdp(mdp, "follow_learning"), discount)
    visits, points = np.zeros(mdp.n_states), []
    for stage in learning_stages(mdp, steps, stages, beta, epsilon, rate, discount, seed):
        visits += np.bincount(to_indices(mdp, stage.steps)["state"], minlength=mdp.n_states)
        n, source = int(visits.sum()), Source(mdp, stage.policy)
        psi = _unless_refused(stochastic_complexity, source)
        ideal, own = (_surprise(family, q, stage.parameter) for q in (best, stage.q))
        point = LearningPoint(
            step=n,
            parameter=stage.parameter,
            psi=psi,
            expected_return=_unless_refused(_expected_return, source, discount),
            divergence=_divergence(visits / n, ideal, own),
            radius=radius_on_support(mdp, n),
            log2_share=n * (psi.total - math.log2(source.alphabet_size)) if psi else None,
            log_bits=spent_bits(stage.steps, mdp),
        )
        points.append(point)
    return points


def sweep_tradeoffs(mdp: MDP, discount: float) -> dict[str, list[Tradeoff]]:
    """The usual sweeps of ε and of β, in the measures of `frontier`."""
    q = optimal_q(mdp, discount)

    def point(family: Family, value: float) -> Tradeoff:
        source = Source(mdp, family.policy(q, value))
        return Tradeoff(
            value, _expected_return(source, discount), discounted_entropy(source, discount)
        )

    return {
        name: [point(family, value) for value in _usual_values(family, q)]
        for name, family in FAMILIES.items()
    }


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


def _divergence(shares: Array, ideal: Array, own: Array) -> float:
    """Between the policies that have these surprises, averaged over states with these shares."""
    weight = shares[:, None] * np.exp2(-ideal)
    taken = weight > 0
    return max(float(weight[taken] @ (own[taken] - ideal[taken])), 0.0)


def _usual_values(family: Family, q: Array) -> list[float]:
    if family is SOFTMAX:
        return [0, *(float(f"{beta:.2g}") for beta in np.geomspace(*beta_range(q, 0.1), 12))]
    return [0, 0.01, 0.02, 0.05, *(tenths / 10 for tenths in range(1, 11))]


def _expected_return(source: Source, discount: float) -> float:
    return float(source.mdp.initial @ np.nan_to_num(policy_values(source, discount)))
