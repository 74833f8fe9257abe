"""Searching the polynomial that predicts one feature at one age."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trajcode.codecs.vectors.constants import MAX_FACTORS
from trajcode.codecs.vectors.features import Factor, Monomial, Predictor
from trajcode.codecs.vectors.regression import (
    cross_products,
    multiply_factors,
    round_weights,
    select_terms,
)
from trajcode.codecs.vectors.samples import median
from trajcode.columns import Array

_BITS_A_TERM = 56
_LEAST_GAIN = 0.003
_MOST_IN_NORM = 12


class SearchLimits(NamedTuple):
    """The limits of a search, and about how long it takes."""

    seconds: float
    steps: int  # On which terms are chosen. Twice as many settle their weights.
    related: int  # The features that are looked at.
    products: int  # Those tried in a round.
    rounds: int
    terms: int


EFFORTS = (
    SearchLimits(0.045, 2048, 64, 560, 3, 64),
    SearchLimits(0.018, 1280, 56, 300, 2, 48),
    SearchLimits(0.007, 768, 40, 120, 1, 28),
    SearchLimits(0.003, 512, 24, 40, 1, 14),
    SearchLimits(0.0, 192, 8, 0, 0, 6),
)


class Clues(NamedTuple):
    """What a prediction may use."""

    factors: list[Factor]
    #: How many of the first may be multiplied.
    multiplied: int
    #: Products that served at another age, to be tried instead of a search.
    known: Sequence[Monomial] | None = None
    #: The share of the squared error that a term must remove to be worth its time.
    time_price: float = 0.0


def least_gain(sampled: int, uses: float) -> float:
    """The share of the squared error that a term must remove, to be no fluke and repay its bits."""
    return max(_LEAST_GAIN, 6 / sampled, 2 * math.log(2) * _BITS_A_TERM / uses)


def _emphasis(misses: Array, floor: float) -> Array:
    """Weighs steps so that squared errors act like the bits that they cost, and outliers little."""
    usual = median(np.abs(misses)) + floor
    return 1 / np.sqrt(np.square(np.minimum(np.abs(misses) / usual, 1e100)) + 1)


@functools.cache
def _all_products(count: int, degree: int) -> Array:
    """Variable 0 is the constant 1, so these include the lower degrees."""
    products = itertools.combinations_with_replacement(range(count + 1), degree)
    return np.array([(*p, 0)[:MAX_FACTORS] for p in products if p[-2]]).reshape(-1, MAX_FACTORS)


def _values(variables: Array, terms: Array, emphasis: Array) -> Array:
    values = np.empty((len(terms), len(emphasis)))
    multiply_factors(variables, terms, emphasis, values)
    return values


def _likely_products(
    variables: Array, count: int, chosen: Array, misses: Array, emphasis: Array, most: int
) -> Array:
    """Those that go best with the misses, of a variable with another or with a chosen product."""
    if math.comb(count + 3, 3) - count <= most + most // 2:
        return _all_products(count, 3)
    singles = np.arange(1, count + 1)[:, None] * [1, 0, 0]
    stems = np.vstack([singles, chosen[np.count_nonzero(chosen, axis=1) == 2]])
    standard = _values(variables, stems, np.ones(len(misses)))
    standard -= standard.mean(axis=1, keepdims=True)
    standard /= np.abs(standard).mean(axis=1, keepdims=True) + 1e-300
    scores = np.empty((len(stems), count))
    cross_products(standard * (misses * emphasis**2), standard[:count], scores)
    scores[np.tril_indices(count, -1)] = 0
    # Products of three are many and alike, so they get a share of their own.
    pairs = np.argsort(-np.abs(scores[:count]), axis=None, kind="stable")
    pairs = pairs[: min(most * (3 if len(stems) == count else 2) // 3, math.comb(count + 1, 2))]
    triples = np.argsort(-np.abs(scores[count:]), axis=None, kind="stable")[: most - len(pairs)]
    stem, variable = np.divmod(np.concatenate([pairs, triples + count * count]), count)
    return np.column_stack([stems[stem, :2], variable + 1])


def _distinct(*terms: Array) -> Array:
    """Each once, with its variables first, and the lower degrees first, which then win ties."""
    ordered = np.sort(np.vstack(terms), axis=1)
    keys = np.unique(ordered[:, 0] << 32 | ordered[:, 1] << 16 | ordered[:, 2])
    return np.column_stack([keys & 0xFFFF, keys >> 16 & 0xFFFF, keys >> 32])


def search_terms(
    variables: Array, target: Array, clues: Clues, effort: SearchLimits, uses: float, floor: float
) -> tuple[Predictor, float]:
    """A predictor that will be used so many times, and its usual miss, which is at least `floor`.

    `variables` has a row of ones, and then a row for each of the clues' factors.
    """
    some, goal = np.ascontiguousarray(variables[:, : effort.steps]), target[: effort.steps]
    gain = max(least_gain(len(goal), uses), clues.time_price)
    linear = np.arange(len(variables))[:, None] * [1, 0, 0]
    if clues.known:
        places = {factor: place for place, factor in enumerate(clues.factors, 1)}
        known = [[places.get(factor, -1) for factor in term.factors] for term in clues.known]
        linear = _distinct(linear, *(np.array([[*k, 0, 0, 0][:3]]) for k in known if -1 not in k))
    rounds = effort.rounds if clues.known is None and clues.multiplied else 0
    misses, terms = goal - median(goal), linear[:0]
    for turn in range(2 + rounds):
        emphasis, tried = _emphasis(misses, floor), linear
        if turn >= 2:
            if median(np.abs(misses)) < floor:
                break
            likely = _likely_products(
                some, clues.multiplied, terms, misses, emphasis, effort.products
            )
            tried = _distinct(linear, terms, likely)
        found = select_terms(_values(some, tried, emphasis), goal * emphasis, effort.terms, gain)
        misses, terms = found.residuals / emphasis, tried[found.chosen]
        if turn == 2 and not terms[:, 1].any():
            break
    if not len(terms):
        return Predictor((Monomial(0.0),)), median(np.abs(target)) + floor

    weights = found.weights
    values = _values(variables, terms, np.ones(len(target)))
    for _ in range(1 + effort.rounds):
        misses = target - np.einsum("i,ij->j", weights, values)
        emphasis = _emphasis(misses, floor)
        change = select_terms(values * emphasis, misses * emphasis, len(terms), 0.0)
        weights[change.chosen] += change.weights
    miss = median(np.abs(change.residuals / emphasis)) + floor
    weights = round_weights(weights, values * emphasis, miss)
    polynomial = tuple(
        Monomial(weight, tuple(clues.factors[place - 1] for place in term if place))
        for term, weight in sorted(zip(terms.tolist(), weights.tolist(), strict=True), key=_degree)
        if weight
    )
    predicted = np.einsum("i,ij->j", weights, values)
    predictor = Predictor(polynomial or (Monomial(0.0),))
    return _with_unit_norm(predictor, predicted, variables, target, clues, floor) or (
        predictor,
        miss,
    )


def _degree(weighted: tuple[list[int], float]) -> list[int]:
    return weighted[0][::-1]


def _with_unit_norm(
    predictor: Predictor,
    predicted: Array,
    variables: Array,
    target: Array,
    clues: Clues,
    floor: float,
) -> tuple[Predictor, float] | None:
    """Use it if the feature completes a unit vector, such as a cosine and sine or a quaternion."""
    if np.abs(target).max() > 1.001:
        return None
    left = 1 - np.square(target[:64])
    squares = np.square(variables[1:, :64])
    fits = (squares <= left + 1e-4).all(axis=1)
    places = [k for k in np.flatnonzero(fits) if clues.factors[k].lag == 0][-_MOST_IN_NORM:]
    if not places:
        return None
    found = select_terms(squares[places], left, len(places), 0.0)
    partners = np.array(places)[found.chosen[np.abs(found.weights - 1) < 0.1]]
    square = np.maximum(1 - np.square(variables[1 + partners]).sum(axis=0), 0)
    if not len(partners) or median(np.abs(square - np.square(target))) > 1e-3:
        return None
    root = np.copysign(np.sqrt(square), predicted)
    exponents = np.arange(-44, 7, 2)
    damping = 2.0 ** exponents[:, None]
    misses = np.abs(root - target + (predicted - root) * (damping / (square + damping))) + floor
    best = int(np.log(misses).sum(axis=1).argmin())
    if best == len(exponents) - 1:
        return None
    terms = (Monomial(1.0), *(Monomial(-1.0, (clues.factors[k],) * 2) for k in partners))
    return Predictor(predictor.terms, terms, int(exponents[best])), median(misses[best])
