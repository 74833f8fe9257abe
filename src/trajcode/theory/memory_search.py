"""Searching a log's past for what helps to predict one choice of each step.

A predictor that starts from a given law, and learns a correction in each context, is a code. If it
spends k nats fewer than the law does, the law is wrong but for a chance of e^−k (Barron).
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trajcode.columns import Array, Steps
from trajcode.jit import kernel
from trajcode.mdp.pair_numbers import number_pairs

#: The furthest back that a run of steps reaches, and that one column alone does.
LONGEST_RUN, LONGEST_DELAY = 24, 12
# How many steps the given law counts for, in each context. Small ones suit sure corrections.
_CONFIDENCES = np.array([0.02, 0.5, 4.0, 32.0, 256.0, 2048.0])
# A long log is searched in some stretches, spread evenly, with this many steps in all.
_SAMPLE, _STRETCHES = 1 << 18, 16
# A context whose values are this share of the steps repeats too seldom for a longer one to tell.
_SATURATED = 0.7
# A longer context must gain this many nats more to be preferred.
_MARGIN = 3
_LEAST_CHANCE = 1e-150


class Cue(NamedTuple):
    """A column of an earlier step."""

    role: str
    lag: int


class Recall(NamedTuple):
    """What a search found. Gains are in nats, less the cost of naming the predictor."""

    plain_gain: float  # Over the given law, by correcting it in the given contexts.
    gain: float  # Over both of those, by adding the cues to the contexts.
    cues: tuple[Cue, ...]


class Past:
    """A log's columns at any lag. Step t has the values `columns[role][kind[t]]`."""

    def __init__(self, columns: Steps, kind: Array) -> None:
        self.kind = kind
        self._columns = {
            role: (column + 1).astype(np.int32)  # An unknown label, −1, is a value like any other.
            for role, column in columns.items()
            if column.min() < column.max()
        }

    def sample(self, usable: Array) -> Array:
        """The places of the steps to search, among those of the usable kinds."""
        count = len(self.kind)
        if count <= _SAMPLE:
            places = np.arange(count)
        else:
            length = _SAMPLE // _STRETCHES
            starts = np.linspace(0, count - length, _STRETCHES).astype(np.int64)
            places = (starts[:, None] + np.arange(length)).ravel()
        return places[usable[self.kind[places]]]

    def refine(self, context: Array, places: Array, cues: Sequence[Cue]) -> Array:
        """The contexts of the steps at these rising places, split by the values of the cues."""
        for role, lag in cues:
            values = self._columns[role][self.kind[places - min(lag, len(self.kind))]]
            values[: places.searchsorted(lag)] = 0
            context = number_pairs(context, values).number
        return context

    def search(self, places: Array, context: Array, value: Array, chance: Array) -> Recall:
        """Try cues on the steps at these places, whose values have these chances by the law."""
        plain = learning_gain(context, value, chance)
        best, tried = -math.inf, 0
        chosen: tuple[Cue, ...] = ()
        for run in self._runs():
            tried += len(run)
            finer = context
            for depth, cue in enumerate(run, 1):
                finer = self.refine(finer, places, [cue])
                if (gain := learning_gain(finer, value, chance)) > best + _MARGIN:
                    best, chosen = gain, tuple(run[:depth])
                if finer.max(initial=0) >= _SATURATED * len(places):
                    break
        return Recall(plain, best - max(plain, 0) - math.log(max(tried, 1)), chosen)

    def _runs(self) -> Iterator[list[Cue]]:
        """Lists of cues, of which every beginning is tried. Simpler ones come first."""
        roles, lags = list(reversed(self._columns)), range(1, LONGEST_RUN + 1)
        yield from ([Cue(role, lag)] for lag in lags[1:LONGEST_DELAY] for role in roles)
        yield from ([Cue(role, lag) for lag in lags] for role in roles)
        if len(roles) > 1:
            yield [Cue(role, lag) for lag in lags for role in roles]


def learning_gain(context: Array, value: Array, chance: Array) -> float:
    """The nats that a learner in these contexts saves over the law that gives these chances."""
    cells = number_pairs(context, value)
    gains = np.zeros(len(_CONFIDENCES))
    counts = np.zeros(len(cells.left)), np.zeros(cells.left.max(initial=0) + 1)
    _learn(cells.number, cells.left, np.maximum(chance, _LEAST_CHANCE), *counts, gains)
    return float(np.logaddexp.reduce(gains)) - math.log(len(gains))


@kernel
def _learn(
    cell: Array, context_of: Array, chance: Array, seen: Array, visits: Array, gains: Array
) -> None:
    """With confidence c, a value of chance p that was seen x times in n gets (x + cp)/(n + c)."""
    products = np.ones(len(gains))  # Logarithms are slow, so they are taken only when due.
    for step in range(len(cell)):
        context = context_of[cell[step]]
        if visits[context] > 0:
            scaled = seen[cell[step]] / chance[step]
            for k in range(len(gains)):
                products[k] *= (scaled + _CONFIDENCES[k]) / (visits[context] + _CONFIDENCES[k])
                if not 1e-100 < products[k] < 1e100:
                    gains[k] += math.log(products[k])
                    products[k] = 1.0
        seen[cell[step]] += 1
        visits[context] += 1
    for k in range(len(gains)):
        gains[k] += math.log(products[k])
