"""The entropy of an episode: its first state, then each action, reward, next state and flag."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from trajcode.columns import Array
from trajcode.errors import LimitError, whole_number
from trajcode.mdp.source import Source, require_source
from trajcode.roles import LOG_ROLES
from trajcode.theory.absorbing import AbsorbingWalk
from trajcode.theory.chain import chain_of
from trajcode.theory.costs import entropy_of, last_step

# In visits to a move, of which a step costs some thousands however few it has.
_MAX_WORK, _STEP_OVERHEAD = 10**10, 5000
_OVER = 1e-30
_SAME_RATE = 5e-5


class Episode(NamedTuple):
    """Either is infinite if the episode may go on adding to it for ever."""

    entropy: float
    length: float


def episode_entropy(source: Source, time_limit: int | None = None) -> Episode:
    """The bits and the mean steps of an episode. Pass `source.mdp.time_limit` to obey that."""
    source = require_source(source, "episode_entropy")
    initial, bits = source.mdp.initial, last_step(source.graph(LOG_ROLES)).mean
    if time_limit is None:
        visits = _visits(source)
    else:
        visits = _visits_within(source, whole_number("time_limit", time_limit, 1))
    uncertain = np.diff(source.graph(LOG_ROLES).row_offsets) > 1
    entropy = entropy_of(initial) + visits[uncertain] @ bits[uncertain]
    return Episode(float(entropy), float(visits.sum()))


def time_limited_rate(source: Source) -> float | None:
    """The bits a step of a log that obeys the model's time limit, with all of its columns.

    It is None if the limit makes no difference to that, or is too long to follow.
    """
    if source.mdp.time_limit is None:
        return None
    try:
        limited, free = episode_entropy(source, source.mdp.time_limit), episode_entropy(source)
    except LimitError:
        return None
    rate = limited.entropy / limited.length
    return None if abs(rate - free.entropy / free.length) < _SAME_RATE else rate


def _visits(source: Source) -> Array:
    classes, states = chain_of(source).closed_class, np.flatnonzero(source.reachable)
    endless = (classes >= 0) & ~np.isin(classes, classes[source.termination > 0])
    moves = csr_array(source.continuation[states][:, states] * ~endless[states, None])
    walk = AbsorbingWalk(moves, np.where(endless, 1.0, source.termination)[states])
    visits = np.zeros(len(classes))
    with np.errstate(over="ignore"):
        visits[states] = np.exp(walk.log_visits(source.mdp.initial[states]))
    return np.where(endless, math.inf, visits)


def _visits_within(source: Source, time_limit: int) -> Array:
    onward = source.continuation.T.tocsr()
    law, visits = source.mdp.initial, np.zeros(source.mdp.n_states)
    most = _MAX_WORK // (onward.nnz + len(law) + _STEP_OVERHEAD)
    # The chance of living on falls about e-fold in each mean life.
    if time_limit > most and _visits(source).sum() * -math.log(_OVER) > most:
        raise _too_long(most)
    for done in range(time_limit):
        if law.sum() < _OVER:
            break
        if done == most:
            raise _too_long(most)
        visits += law
        law = onward @ law
    return visits


def _too_long(most: int) -> LimitError:
    return LimitError(f"episodes this long cannot be followed; a limit of {most:,} would work")
