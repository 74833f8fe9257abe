"""Choosing a few terms among many, by orthogonal least squares.

Its sums are its own, because those of BLAS depend on how many threads that library runs.
"""

from typing import NamedTuple

import numpy as np

from trajcode.columns import Array
from trajcode.jit import kernel

# A term with less than this share of its square outside the chosen terms adds only rounding.
_LEAST_NEW_SHARE = 1e-14


class ChosenTerms(NamedTuple):
    chosen: Array
    weights: Array
    residuals: Array


def _dot(these: Array, those: Array) -> float:
    total = 0.0
    for k in range(len(these)):
        total += these[k] * those[k]
    return total


_dot = kernel(_dot, fastmath=True)


@kernel
def _take_away(these: Array, amount: float, those: Array) -> None:
    for k in range(len(these)):
        these[k] -= amount * those[k]


@kernel
def cross_products(these: Array, those: Array, out: Array) -> None:
    for i in range(len(these)):
        for j in range(len(those)):
            out[i, j] = _dot(these[i], those[j])


@kernel
def multiply_factors(variables: Array, factors: Array, emphasis: Array, out: Array) -> None:
    """Each term's value in each step: the product of three variables and the step's emphasis."""
    for term in range(len(factors)):
        first, second = variables[factors[term, 0]], variables[factors[term, 1]]
        third, row = variables[factors[term, 2]], out[term]
        for k in range(len(row)):
            row[k] = first[k] * second[k] * third[k] * emphasis[k]


@kernel
def _select(
    terms: Array,
    left: Array,
    least_gain: float,
    chosen: Array,
    basis: Array,
    work: Array,
    shares: Array,
) -> int:
    """Add the term that explains most of what is `left`, until several in a row explain little.

    `shares[k, j]` is term j's part along `basis[k]`, and its last column is the target's.
    """
    whole, new, overlap = work[0], work[1], work[2]
    for j in range(len(terms)):
        whole[j] = new[j] = _dot(terms[j], terms[j])
        overlap[j] = _dot(terms[j], left)
    k = poor = 0
    while k < len(chosen):
        best, gain = -1, 0.0
        for j in range(len(terms)):
            if new[j] > _LEAST_NEW_SHARE * whole[j] and overlap[j] * overlap[j] > gain * new[j]:
                best, gain = j, overlap[j] * overlap[j] / new[j]
        poor = poor + 1 if gain < least_gain * _dot(left, left) else 0
        if best < 0 or poor > 2:
            break
        chosen[k], axis = best, basis[k]
        for step in range(len(axis)):
            axis[step] = terms[best, step]
        for i in range(k):
            _take_away(axis, shares[i, best], basis[i])
        if new[best] < 1e-4 * whole[best]:  # So much has cancelled that rounding shows.
            for i in range(k):
                _take_away(axis, _dot(axis, basis[i]), basis[i])
        length, new[best] = _dot(axis, axis), 0.0
        if not length > _LEAST_NEW_SHARE * whole[best]:
            continue
        scale = 1 / np.sqrt(length)
        for step in range(len(axis)):
            axis[step] *= scale
        along = shares[k, len(terms)] = _dot(axis, left)
        _take_away(left, along, axis)
        for j in range(len(terms)):
            if new[j] > 0 or j == best:
                share = shares[k, j] = _dot(terms[j], axis)
                new[j] -= share * share
                overlap[j] -= share * along
        k += 1
    return k


@kernel
def _solve(shares: Array, chosen: Array, solver: Array) -> None:
    """Make each row of `solver` give one term's weight, from the target's parts along the basis."""
    for i in range(len(chosen) - 1, -1, -1):
        solver[i, i] = 1.0
        for later in range(i + 1, len(chosen)):
            _take_away(solver[i], shares[i, chosen[later]], solver[later])
        for k in range(len(chosen)):
            solver[i, k] /= shares[i, chosen[i]]


@kernel
def _prune(
    solver: Array, along: Array, error: float, most: int, least_gain: float, kept: Array
) -> None:
    """Drop the terms that later ones have made needless, the least useful first."""
    for count in range(len(kept), 0, -1):
        worst, loss = -1, np.inf
        for i in range(len(kept)):
            if kept[i]:
                weight = _dot(solver[i], along)
                its = weight * weight / _dot(solver[i], solver[i])
                if its < loss:
                    worst, loss = i, its
        if worst < 0 or (count <= most and loss >= least_gain * error):
            break
        kept[worst], error, row = False, error + loss, solver[worst]
        for i in range(len(kept)):
            if kept[i]:
                _take_away(solver[i], _dot(solver[i], row) / _dot(row, row), row)


def select_terms(terms: Array, target: Array, most: int, least_gain: float) -> ChosenTerms:
    """At most so many rows of `terms`, each of which removes `least_gain` of the squared error."""
    limit = min(most + most // 4, len(terms), len(target) // 3 + 1)
    chosen, basis = np.empty(limit, np.int64), np.empty((limit, len(target)))
    shares, left = np.zeros((limit, len(terms) + 1)), target.copy()
    count = _select(terms, left, least_gain, chosen, basis, np.empty((3, len(terms))), shares)
    chosen, along = chosen[:count], shares[:count, -1].copy()
    solver, kept = np.zeros((count, count)), np.ones(count, bool)
    _solve(shares, chosen, solver)
    _prune(solver, along, _dot(left, left), most, least_gain, kept)
    chosen, weights = chosen[kept], np.einsum("ij,j->i", solver[kept], along)
    return ChosenTerms(chosen, weights, target - np.einsum("i,ij->j", weights, terms[chosen]))


def round_weights(weights: Array, terms: Array, miss: float) -> Array:
    """Keep only the bits of each weight that matter beside a usual miss. Whole ones come out so."""
    sizes = np.sqrt(np.square(terms).mean(axis=1)) + 1e-300
    exponents = np.frexp(miss / (sizes * 8 * np.sqrt(len(weights))))[1]
    exponents = np.clip(np.maximum(exponents, np.frexp(weights)[1] - 46), -300, 300)
    rounded = np.ldexp(np.rint(np.ldexp(weights, -exponents)), exponents)
    return np.where(np.abs(rounded) < 2.0**300, rounded, 0.0)
