"""Fitting by how much each prediction is likely to miss, from a trace of some pages."""

from collections.abc import Sequence

import numpy as np

from trajcode.codecs.vectors.constants import AGES, HIT, MISS, TREND
from trajcode.codecs.vectors.encode_kernels import TRACED_SIZE
from trajcode.codecs.vectors.features import SIZE, Factor, Feature, Monomial
from trajcode.codecs.vectors.lanes import LANES
from trajcode.codecs.vectors.regression import round_weights, select_terms
from trajcode.codecs.vectors.term_search import least_gain
from trajcode.columns import Array

_MOST_TERMS = 8
_LEAST_STEPS = 12


class ScaleFitter:
    def __init__(
        self, features: Sequence[Feature], trace: Array, ages: Array, neighbours: int
    ) -> None:
        """`ages` has the age of each traced step, or -1 where a lane had none."""
        self._features, self._trace, self._ages, self._neighbours = (
            features,
            trace,
            ages,
            neighbours,
        )
        self._hits = trace[:, HIT].view(np.int64)
        missing = ((self._hits == 0) & (ages > 0)).sum(axis=1) > np.count_nonzero(ages > 0) / 4
        self._telling = np.flatnonzero(missing & trace[:, MISS].any(axis=1))

    def fit(self, number: int, uses: float) -> None:
        """Give a feature its scales and its cue. Each traced step stands for `uses` steps."""
        feature = self._features[number]
        at = int(np.searchsorted(self._telling, number))
        before = self._telling[max(at - self._neighbours, 0) : at].tolist()
        after = [k for k in self._telling[at:][: self._neighbours // 2].tolist() if k != number]
        factors = [SIZE, *(Factor(k, 0, MISS) for k in before)]
        factors += [Factor(number, 1, TREND), *(Factor(k, 1, MISS) for k in (number, *after))]
        predictors = list(feature.predictors)
        missed = self._hits[number] == 0
        # An age with no predictor of its own shares the next one's scale too.
        for age in range(AGES):
            lowest = max([a + 1 for a in range(age) if predictors[a].terms], default=0)
            steps = np.flatnonzero(missed & (self._ages >= lowest) & (self._ages <= age))
            if len(steps) and (age == AGES - 1 or predictors[age].terms):
                allowed = [f for f in factors if f.lag <= age and len(steps) >= _LEAST_STEPS]
                scale = self._regress(number, allowed, steps, uses * len(steps))
                predictors[age] = predictors[age]._replace(scale=scale)
        feature.predictors = tuple(predictors)
        feature.cue = self._cue(number)

    def _regress(
        self, number: int, factors: list[Factor], steps: Array, uses: float
    ) -> tuple[Monomial, ...]:
        variables = np.ones((1 + len(factors), len(steps)))
        for row, (feature, lag, what) in zip(variables[1:], factors, strict=True):
            traced = (
                self._trace[feature, what] if feature >= 0 else self._trace[number, TRACED_SIZE]
            )
            row[:] = traced[steps - lag * LANES]
        means = variables.mean(axis=1)
        misses = self._trace[number, MISS, steps]
        gain = 2 * least_gain(len(steps), uses)
        centred = variables - means[:, None]
        chosen, weights, _ = select_terms(centred, misses - misses.mean(), _MOST_TERMS, gain)
        weights = round_weights(weights, centred[chosen], 1.0) if len(chosen) else weights
        constant = round(8 * (misses.mean() - (weights * means[chosen]).sum())) / 8
        pairs = zip(chosen.tolist(), weights.tolist(), strict=True)
        return (
            Monomial(constant),
            *(Monomial(weight, (factors[k - 1],)) for k, weight in pairs if weight),
        )

    def _cue(self, number: int) -> Factor | None:
        """The feature whose hits tell most of this one's: itself a step ago, or a neighbour."""
        running = np.flatnonzero(self._ages > 0)
        hits = self._hits[number, running]
        if not len(hits) or hits.min() == hits.max():
            return None

        def entropy(cue: Factor) -> float:
            joint = np.bincount(
                self._hits[cue.feature, running - cue.lag * LANES] * 4 + hits, minlength=16
            )
            counts = joint.reshape(4, 4) + 1e-9
            return float(-(counts * np.log(counts / counts.sum(axis=1, keepdims=True))).sum())

        return min(
            [Factor(number, 1), *map(Factor, range(max(number - 4, 0), number))], key=entropy
        )
