"""Tabular Q-learning, as a source of logs whose policy drifts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trajcode.columns import Array, Steps
from trajcode.errors import InputError, number_between, whole_number
from trajcode.jit import inline, kernel
from trajcode.mdp.families import SOFTMAX, chosen_family
from trajcode.mdp.model import MDP, require_mdp
from trajcode.mdp.planning import DEFAULT_DISCOUNT
from trajcode.mdp.policies import TIE_TOLERANCE, uniform
from trajcode.mdp.sampling import MAX_SAMPLE_STEPS, generator, outcome_columns
from trajcode.mdp.source import Seed, Source
from trajcode.roles import LOG_ROLES

#: One value for the whole run, or values spread evenly over it and joined by straight lines.
Schedule = float | Sequence[float] | Array


@dataclass(frozen=True, eq=False)
class Learning:
    """A stretch of a learning run, and the learner at its end."""

    steps: Steps  # A log with all six roles, which obeys the MDP's time limit.
    q: Array
    parameter: float  # β or ε.
    policy: Array


def q_learning(
    mdp: MDP,
    steps: int,
    *,
    beta: Schedule | None = None,
    epsilon: Schedule | None = None,
    rate: Schedule = 0.1,
    discount: float = DEFAULT_DISCOUNT,
    seed: Seed = None,
) -> Learning:
    """Learn from Q = 0, acting by softmax (`beta`) or ε-greedily (`epsilon`) on the current Q.

    The run has `steps` steps, drawn with `seed`. `rate` is the learning rate, and `discount` is
    that of Q. `beta`, `epsilon` and `rate` are each one number, or several that are spread evenly
    over the run and joined by straight lines.
    """
    return next(learning_stages(mdp, steps, 1, beta, epsilon, rate, discount, seed))


def learning_stages(
    mdp: MDP,
    steps: int,
    stages: int,
    beta: Schedule | None = None,
    epsilon: Schedule | None = None,
    rate: Schedule = 0.1,
    discount: float = DEFAULT_DISCOUNT,
    seed: Seed = None,
) -> Iterator[Learning]:
    """The run of `q_learning`, in stretches of equal length."""
    require_mdp(mdp, "q_learning")
    family, schedule = chosen_family(beta, epsilon)
    parameters = schedule_knots(family.parameter, schedule, family.largest)
    rates = schedule_knots("rate", rate, 1)
    stages = whole_number("stages", stages, 1)
    steps = whole_number("steps", steps, stages, stages * MAX_SAMPLE_STEPS)
    discount, random = number_between("discount", discount, 0, 1), generator(seed)
    _, totals, start_totals = Source(mdp, uniform(mdp)).sampling_table
    q, position = np.where(mdp.available, 0.0, -np.inf), np.array([-1, 0])
    for stage in range(stages):
        first, end = steps * stage // stages, steps * (stage + 1) // stages
        outcomes, truncated = np.empty(end - first, np.int64), np.zeros(end - first, bool)
        parameter = _learn(
            (mdp.pair_offsets, totals, start_totals),
            (mdp.reward, mdp.next_state, mdp.terminated, mdp.time_limit or 0),
            (family is SOFTMAX, parameters, rates, discount, TIE_TOLERANCE),
            (first, max(steps - 1, 1)),
            q,
            position,
            random,
            outcomes,
            truncated,
        )
        log = outcome_columns(mdp, outcomes, LOG_ROLES)
        parameter = min(max(parameter, 0), family.largest)
        policy = family.policy(q, parameter)
        yield Learning({**log, "truncated": truncated}, q.copy(), parameter, policy)


def schedule_knots(name: str, schedule: Schedule, largest: float) -> Array:
    """The schedule's values, and the last again, so that each has one after it."""
    values = np.ravel(np.array(schedule, object)).tolist()
    if not values:
        raise InputError(f"the schedule of {name} is empty")
    return np.array([number_between(name, value, 0, largest) for value in (*values, values[-1])])


@inline
def _scheduled(knots: Array, progress: float) -> float:
    place = progress * (len(knots) - 2)
    knot = int(place)
    return knots[knot] + (place - knot) * (knots[knot + 1] - knots[knot])


@inline
def _best(q: Array, state: int) -> float:
    best = -np.inf
    for action in range(q.shape[1]):
        best = max(best, q[state, action])
    return best


@inline
def _pick(totals: Array, low: int, high: int, below: float, draw: float) -> int:
    """An entry of a law whose running totals rise from `below`."""
    level = below + draw * (totals[high - 1] - below)
    return low + int(np.searchsorted(totals[low : high - 1], level, side="right"))


@kernel
def _learn(
    laws: tuple[Array, Array, Array],
    model: tuple[Array, Array, Array, int],
    learner: tuple[bool, Array, Array, float, float],
    clock: tuple[int, int],
    q: Array,
    position: Array,
    random: np.random.Generator,
    outcomes: Array,
    truncated: Array,
) -> float:
    """Gives the last β or ε. `position` is the state (−1 between episodes) and its age."""
    offsets, totals, start_totals = laws
    reward, next_state, terminated, time_limit = model
    is_softmax, parameters, rates, discount, tie = learner
    state, age, actions, parameter = position[0], position[1], q.shape[1], 0.0
    running = np.empty(actions)
    for step in range(len(outcomes)):
        if state < 0:
            state, age = _pick(start_totals, 0, len(start_totals), 0.0, random.random()), 0
        progress = (clock[0] + step) / clock[1]
        parameter, best, total = _scheduled(parameters, progress), _best(q, state), 0.0
        if is_softmax:
            for action in range(actions):
                if q[state, action] > -np.inf:
                    total += math.exp(parameter * (q[state, action] - best))
                running[action] = total
        else:
            floor = (
                np.finfo(np.float64).min if random.random() < parameter else best - tie * abs(best)
            )
            for action in range(actions):
                total += q[state, action] >= floor
                running[action] = total
        level, action = random.random() * total, 0
        for other in range(actions - 1):
            action += running[other] <= level

        outcome, high = offsets[state * actions + action], offsets[state * actions + action + 1]
        if high - outcome > 1:
            below = totals[outcome - 1] if outcome > offsets[state * actions] else 0.0
            outcome = _pick(totals, outcome, high, below, random.random())
        target = reward[outcome]
        if not terminated[outcome]:  # A time limit cuts the episode, but not the value.
            target += discount * _best(q, next_state[outcome])
        q[state, action] += _scheduled(rates, progress) * (target - q[state, action])

        age += 1
        outcomes[step], truncated[step] = outcome, age == time_limit
        state = -1 if terminated[outcome] or age == time_limit else next_state[outcome]
    position[0], position[1] = state, age
    return parameter
