"""The entropy rate of a log whose source is unknown."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from trajcode import sparse
from trajcode.columns import Array, Steps, take_rows
from trajcode.errors import InputError
from trajcode.mdp.estimation import number_labels
from trajcode.mdp.logs import Log, cut_short
from trajcode.mdp.pair_numbers import number_pairs
from trajcode.roles import TRAJECTORY_ROLES
from trajcode.theory.memory_search import Cue, Past, learning_gain
from trajcode.theory.unseen import cell_costs

# The past is heeded if it saves this many nats, which chance does less than once in 1,000 logs.
_EVIDENCE = math.log(1000)
_SEARCHES = 3
# Steps near each other are correlated, so the error is judged from overlapping stretches. The log
# is cut into so many batches, and a stretch is some of them in a row.
_BATCHES, _STRETCH = 60, 6
# A little above 0.975, because long episodes make the stretches' means skewed.
_QUANTILE = 0.98
# The corrections may be too large, or too small, by these shares of themselves. The shares were
# set by simulation, on sources with even and with long-tailed laws.
_OVERSHOOT, _SHORTFALL, _CUT_ERROR = 0.25, 0.3, 0.5
# What follows a truncation is looked ahead for this many mean episodes, and at most so many steps.
_EPISODES_AHEAD, _MOST_AHEAD = 4, 1000
# Few truncations say little of what they hide: with this many, half of their shift is believed.
_TELLING_CUTS = 300


@dataclass(frozen=True)
class EntropyRate:
    """In bits a step of states, actions and rewards. `low` to `high` is a 95% interval."""

    estimate: float
    low: float
    high: float
    memory: int  # How many earlier steps a step was found to depend on.

    def __str__(self) -> str:
        """With as many decimals as the interval supports."""
        margin = (self.high - self.low) / 2
        decimals = min(max(1 - math.floor(math.log10(margin)), 1), 4) if margin > 0 else 4
        estimate, low, high = (f"{x:.{decimals}f}" for x in (self.estimate, self.low, self.high))
        return f"{estimate} bits a step (95% interval {low} to {high})"


class _Term(NamedTuple):
    """The entropy of one choice given its context, in nats."""

    batches: Array  # Each batch's share of the error, scaled so that their mean is the estimate.
    by_state: Array
    extrapolated: float
    # The batches miss three errors: that of an estimate near a uniform law, where the entropy is
    # flat; that of contexts seen once, if few were seen twice; and a value that never came up.
    curvature: float
    guesswork: float
    novelty: float
    memory: int


def estimate_rate(log: Log) -> EntropyRate:
    log = log.only(log.complete)
    if len(log) < 2:
        raise InputError("an entropy rate needs a log of at least two complete steps")
    kinds = _as_indices(log)
    pairs = log.successions(kinds["state"])
    steps, following = take_rows(kinds, pairs.left), np.append(kinds["state"], -1)[pairs.right]
    real = _real_transitions(steps, following, log.derived_ends)
    terms = list(_terms(steps, following, real, pairs.number))
    batches, by_state, extrapolated, curvature, guesswork, novelty, _ = (
        np.sum(field, axis=0) for field in zip(*terms, strict=True)
    )
    shift = _without_truncations(steps["state"], following, real, pairs.times, by_state)

    estimate = batches.mean() + shift
    error = math.hypot(_margin(batches), curvature, guesswork, _CUT_ERROR * shift)
    low = estimate - math.hypot(error, _OVERSHOOT * extrapolated)
    high = estimate + math.hypot(error, _SHORTFALL * extrapolated, novelty)
    estimate, low, high = (max(float(nats), 0.0) / math.log(2) for nats in (estimate, low, high))
    return EntropyRate(estimate, low, high, max(term.memory for term in terms))


def _margin(batches: Array) -> float:
    """Half the width of a 95% interval for their mean, by the method of overlapping batch means."""
    width = max(len(batches) * _STRETCH // _BATCHES, 1)
    stretches = np.convolve(batches - batches.mean(), np.ones(width) / width, "valid")
    freedom = len(batches) / width - 1
    return float(stdtrit(freedom, _QUANTILE) * np.sqrt((stretches**2).mean() / freedom))


def _real_transitions(steps: Steps, following: Array, derived_ends: bool) -> Array:
    """K^n has the restarts after terminations, and no truncations.

    Without a column that tells the two apart, the end of an episode is taken as a termination.
    """
    real = following >= 0
    if "terminated" in steps:
        real &= ~cut_short(steps, following)
    elif "truncated" in steps and not derived_ends:
        real &= ~steps["truncated"]
    return real if real.any() else following >= 0


def _terms(steps: Steps, following: Array, real: Array, kind: Array) -> Iterator[_Term]:
    """The action given the state, the reward given both, and the next state given all three."""
    shown = {role: steps[role] for role in TRAJECTORY_ROLES if role in steps}
    past, columns, state = Past(shown, kind), list(shown.values()), steps["state"]
    for count in range(1, len(columns)):
        context = sparse.group_rows(columns[:count])[1]
        yield _term(past, state, np.ones(len(context), bool), context, columns[count])

    context = sparse.group_rows(columns)[1]
    term, sample = _term(past, state, real, context, following), kind[past.sample(real)]
    value, nothing = following[sample], np.zeros(len(sample), np.int64)
    steered = learning_gain(context[sample], value, _shares(nothing, value)) > _EVIDENCE
    yield term._replace(memory=term.memory + 1 if term.memory else int(steered))


def _without_truncations(
    state: Array, following: Array, real: Array, times: Array, entropy: Array
) -> float:
    """What the rate would gain if truncations did not shift the log towards the start states.

    Each truncation swaps the entropy that lay ahead of the walk for that ahead of a fresh start.
    """
    cut, size = ~real & (following >= 0), len(entropy)
    if not (cuts := times[cut].sum()):
        return 0.0
    visits = np.bincount(state[real], times[real], size)
    shares = times[real] / visits[state[real]]
    chain = sparse.matrix(state[real], following[real], shares, (size, size))
    excess, ahead = entropy - times @ entropy[state] / times.sum(), np.zeros(size)
    for _ in range(min(_EPISODES_AHEAD * times.sum() // cuts, _MOST_AHEAD)):
        ahead = excess + chain @ ahead
    swapped = times[cut] @ ((chain @ ahead)[state[cut]] - ahead[following[cut]])
    return float(swapped / times.sum() * cuts / (cuts + _TELLING_CUTS))


def _as_indices(log: Log) -> Steps:
    kinds = dict(log.kinds)
    for roles in (("state", "next_state"), ("action",), ("reward",)):
        if present := [role for role in roles if role in kinds]:
            # Rewards may all differ, which only widens the interval.
            steps = 4 * len(log) if "reward" in roles else len(log)
            _, indices = number_labels([kinds[role] for role in present], roles[0], steps)
            kinds |= dict(zip(present, indices, strict=True))
    return kinds


def _term(past: Past, state: Array, usable: Array, context: Array, value: Array) -> _Term:
    """The arrays have an entry for each kind of step."""
    cues, steps = _helpful_cues(past, usable, context, value), len(past.kind)
    history = past.refine(np.zeros(steps, np.int32), np.arange(steps, dtype=np.int32), cues)
    sorts = number_pairs(past.kind, history)
    kind, times = sorts.left, sorts.times * usable[sorts.left]
    used, count = np.flatnonzero(times), times.sum()
    contexts = number_pairs(context[kind[used]], sorts.right[used])
    cells = number_pairs(contexts.number, value[kind[used]])
    seen = np.bincount(cells.number, times[used]).astype(np.int64)
    known, extrapolated = cell_costs(
        seen, np.bincount(cells.left, seen).astype(np.int64)[cells.left]
    )
    mean, excess = (known + extrapolated) @ seen / count, np.zeros(len(kind))
    excess[used] = (known + extrapolated)[cells.number] - mean
    parts = np.array_split(sorts.number, min(_BATCHES, steps))
    totals, visits = (np.bincount(state[kind], w * times, state.max() + 1) for w in (excess, 1))
    lone = np.count_nonzero(np.bincount(cells.left, seen) == 1)
    repeated = len(contexts.left) - lone
    varies = value[usable].min() < value[usable].max()
    return _Term(
        batches=mean + np.array([excess[part].sum() for part in parts]) * len(parts) / count,
        by_state=mean + totals / visits.clip(1),
        extrapolated=float(extrapolated.sum() / count),
        curvature=math.sqrt(len(seen) - len(contexts.left)) / count,
        guesswork=lone / count * math.log(len(np.unique(cells.right))) / (1 + repeated),
        novelty=(1 + math.log(count)) / count if varies else 0.0,
        memory=max((cue.lag for cue in cues), default=0),
    )


def _helpful_cues(past: Past, usable: Array, context: Array, value: Array) -> list[Cue]:
    places = past.sample(usable)
    context, value = context[past.kind[places]], value[past.kind[places]]
    cues: list[Cue] = []
    for _ in range(_SEARCHES):
        chance = _shares(context, value)
        if (chance == 1).all():
            break
        recall = past.search(places, context, value, chance)
        if recall.gain < _EVIDENCE:
            break
        cues += recall.cues
        context = past.refine(context, places, recall.cues)
    return cues


def _shares(context: Array, value: Array) -> Array:
    """For each step, the share that its value has in its context."""
    cells = number_pairs(context, value)
    return (cells.times / np.bincount(cells.left, cells.times)[cells.left])[cells.number]
