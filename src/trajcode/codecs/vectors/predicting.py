"""Fitting what each feature is likely to be: a value that recurs, a copy, or a polynomial."""

import math
from dataclasses import replace

import numpy as np

from trajcode.codecs.vectors.constants import AGES, LAGS, LATTICE, LEAST_VALUE
from trajcode.codecs.vectors.features import Factor, Feature, Grid, Monomial, Predictor
from trajcode.codecs.vectors.grid_finding import binary_grid, draft_grid
from trajcode.codecs.vectors.lanes import MOST_LANES
from trajcode.codecs.vectors.ordering import ACTION, INPUT, STATE, Ordering
from trajcode.codecs.vectors.relations import Affinities, find_copies
from trajcode.codecs.vectors.samples import LaggedSample, median, sample_steps
from trajcode.codecs.vectors.term_search import EFFORTS, Clues, SearchLimits, search_terms
from trajcode.columns import Array, Columns, ColumnSpec, row_count

# The search is planned to take so many seconds: fewer for a short log, and more for a huge one.
# No clock is read, so that the same steps always give the same bytes.
_SECONDS, _SECONDS_A_ROW, _SECONDS_A_VALUE, _MOST_SECONDS = 0.5, 8e-5, 3e-9, 10
_MANY_USES = 1500
# In a long log, where time is felt, a term must remove this share of the squared error.
_LONG_ROWS, _TIME_PRICE = 250_000, 0.02
_LEAST_STEPS = 24
_WIDE = 256
# A value or a copy gets its own symbol if it comes up this often.
_LEAST_HITS = 0.02
_LARGEST_SINGLE = float(np.finfo("f4").max)


class FeatureFitter:
    def __init__(
        self, piece: Columns, ordering: Ordering, page_rows: int, most_seconds: float
    ) -> None:
        """The search for one feature takes no more than about `most_seconds`."""
        self._features, self._stages, self._leaders, restarts = ordering
        self._widths = [ColumnSpec.of("", piece[f.column]).dtype.itemsize for f in self._features]
        rows, chance = row_count(piece), np.random.default_rng(0)
        glance = sample_steps(piece, self._features, chance.integers(2, rows, 256))
        self._rows = rows
        self._twins = find_copies(glance, 0)
        # Copies and constants tell nothing that other features do not.
        telling = (self._twins < 0) & (np.ptp(glance.values[0], axis=1) > 0)
        self._telling = np.flatnonzero(telling)
        self._followers = {
            int(self._leaders[k]): int(k) for k in self._telling if self._leaders[k] >= 0
        }

        self._carried = np.isin(self._telling, list(self._followers))

        searched = int((telling & (self._leaders < 0) & (self._stages != INPUT)).sum())
        seconds = min(_SECONDS, _SECONDS_A_ROW * rows) + _SECONDS_A_VALUE * rows * searched
        seconds = min(seconds, _MOST_SECONDS) / max(searched, 1)
        self.effort = next(
            effort for effort in EFFORTS if effort.seconds <= min(seconds, most_seconds)
        )
        self._samples, self._uses = [], []
        for steps, uses in _steps_by_age(rows, restarts, page_rows, self.effort, chance):
            self._samples.append(sample_steps(piece, self._features, steps))
            self._uses.append(uses)
        self._affinities = Affinities(self._samples[-1])

    def fit(self, number: int) -> tuple[Feature, Grid | None]:
        """The feature with all but its scales, and the grid of its draft if it should have one."""
        if self._stages[number] == INPUT:
            return self._features[number], None
        oldest = self._samples[-1]
        source = self._source(number)
        feature = replace(self._features[number], source=source, cue=Factor(number, 1))
        feature.common = _common_values(
            oldest.bits[0, number][~self._hits(feature, number, oldest)]
        )
        seen = np.concatenate(
            [oldest.values[:, number].ravel(), self._samples[0].values[0, number]]
        )
        seen_bits = np.concatenate(
            [oldest.bits[:, number].ravel(), self._samples[0].bits[0, number]]
        )
        feature.low, feature.high = _bounds(seen, seen_bits, feature.common)
        rare = seen[~np.isin(seen_bits, np.array(feature.common, np.uint64))]
        feature.grid = binary_grid(rare, self._widths[number])
        draft = draft_grid(rare, feature.grid.precision)

        size = median(np.abs(rare)) if len(rare) else 0.0
        spacing = math.ldexp(size, -feature.grid.precision)
        if draft:
            spacing = (
                draft.step / draft.divisor if draft.kind == LATTICE else size / 10**draft.precision
            )
        floor = max(spacing / 4, LEAST_VALUE)
        predictors, miss = self._predictors(feature, number, floor)
        feature.predictors, feature.typical = predictors, math.frexp(miss)[1] - 1
        return feature, draft

    def is_mere_noise(self) -> bool:
        """Whether a wide log is not worth a search, by a few of its features."""
        if len(self._features) < _WIDE:
            return False
        for number in np.linspace(0, len(self._features) - 1, _WIDE // 4).astype(int).tolist():
            feature, draft = self.fit(number)
            values = self._samples[-1].values[0, number]
            spread = median(np.abs(values - median(values)))
            if draft or feature.source or 2.0**feature.typical < spread / 3:
                return False
        return True

    def _source(self, number: int) -> Factor | None:
        bits = self._samples[-1].bits
        options = [Factor(int(self._twins[number])), Factor(int(self._leaders[number]), 1)]
        options = [f for f in options if f.feature >= 0 and self._stages[f.feature] != INPUT]
        options = [f for f in options if self._widths[f.feature] == self._widths[number]]
        now = bits[0, number]
        if options:
            return max(options, key=lambda f: np.count_nonzero(bits[f.lag, f.feature] == now))
        repeats = (bits[1, number] == now) & ~np.isin(now, np.array(_common_values(now), np.uint64))
        return Factor(number, 1) if repeats.mean() > _LEAST_HITS else None

    @staticmethod
    def _hits(feature: Feature, number: int, sample: LaggedSample, age: int = AGES - 1) -> Array:
        bits = sample.bits[0, number]
        hits = np.zeros(len(bits), bool)
        for common in feature.common:
            hits |= bits == common
        if feature.source and feature.source.lag <= age:
            hits |= bits == sample.bits[feature.source.lag, feature.source.feature]
        return hits

    def _clues(self, number: int) -> Clues:
        own = self._followers.get(number, number)
        # A later feature that is carried into the next step has nothing to add to its follower.
        related = self._telling[(self._telling < number) | ~self._carried]
        if len(related) > self.effort.related:
            related = self._affinities.closest(number, related, self.effort.related)
        others = sorted({*related.tolist(), own})
        now = [Factor(other) for other in others if other < number]
        # The past of a feature that is carried into the next step is its follower's present.
        past = [other for other in others if other not in self._followers]
        last, earlier = ([Factor(other, lag) for other in past] for lag in range(1, LAGS))
        if self._stages[number] == STATE or self._features[number].delay:
            return Clues(now + last + earlier, len(now + last))
        smooth = bool(self._stages[number] == ACTION) or own != number
        return Clues(now + last + [Factor(own, 2)] * smooth, len(now))

    def _time_price(self, uses: float) -> float:
        """All lanes pay for a predictor whenever one of them needs it."""
        return _TIME_PRICE * min(self._rows / uses, MOST_LANES) if self._rows >= _LONG_ROWS else 0.0

    def _predictors(
        self, feature: Feature, number: int, floor: float
    ) -> tuple[tuple[Predictor, ...], float]:
        """The predictor of each age, and the usual miss of the one that is used most."""
        clues: Clues | None = None
        predictors, older, miss, most_uses = [Predictor()] * AGES, Predictor(), floor, 0.0
        for age in reversed(range(AGES)):
            sample = self._samples[age]
            odd = sample.odd[: age + 1, [number, self._followers.get(number, number)]].any(
                axis=(0, 1)
            )
            steps = np.flatnonzero(~self._hits(feature, number, sample, age) & ~odd)
            uses = self._uses[age] * len(steps) / sample.bits.shape[2]
            lags = [factor.lag for term in older.terms for factor in term.factors]
            if not len(steps) or (older.terms and max(lags, default=0) <= age):
                continue
            clues = clues or self._clues(number)
            factors = [factor for factor in clues.factors if factor.lag <= age]
            factors = factors if len(steps) >= _LEAST_STEPS else []
            variables = np.ones((1 + len(factors), len(steps)))
            where = [factor.lag for factor in factors], [factor.feature for factor in factors]
            variables[1:] = sample.values[where].take(steps, axis=1)
            # A predictor that few steps use gets a short search.
            effort = self.effort if uses > _MANY_USES else min(self.effort, EFFORTS[-2])
            known = older.terms if older.terms or uses < 200 else None
            allowed = Clues(
                factors, min(clues.multiplied, len(factors)), known, self._time_price(uses)
            )
            target = sample.values[0, number, steps]
            older, its_miss = search_terms(variables, target, allowed, effort, uses, floor)
            predictors[age] = older
            if uses > most_uses:
                miss, most_uses = its_miss, uses
        if feature.source and not predictors[-1].terms and not predictors[0].terms:
            predictors[-1] = Predictor((Monomial(1.0, (feature.source,)),))
        return tuple(predictors), miss


def _steps_by_age(
    rows: int, restarts: Array, page_rows: int, effort: SearchLimits, chance: np.random.Generator
) -> list[tuple[Array, float]]:
    """For each age, a sample of steps in no order, and how many steps have that age."""
    # Any row may come first in a page.
    firsts = np.concatenate([restarts, chance.integers(2, rows - 1, rows // page_rows + 1)])
    filler = chance.integers(2, rows - 1, max(64 - len(firsts), 0))
    young = chance.permutation(np.concatenate([firsts, filler]))[: effort.steps]
    steps = 2 + chance.choice(rows - 2, min(3 * effort.steps, rows - 2), replace=False)
    old = steps[~np.isin(steps, restarts) & ~np.isin(steps - 1, restarts)][: 2 * effort.steps]
    return [
        (young, len(firsts)),
        (np.minimum(young + 1, rows - 1), len(firsts)),
        (old if len(old) >= _LEAST_STEPS else steps, max(rows - 2 * len(firsts), 1)),
    ]


def _common_values(bits: Array) -> tuple[int, ...]:
    """Up to two that stand out, as limits and rests do, and the points of a lattice do not."""
    values, counts = np.unique(bits, return_counts=True)
    top = np.argsort(-counts, kind="stable")[:4]
    least = max(_LEAST_HITS * len(bits), 3, 2 * counts[top[-1]] if len(top) == 4 else 0)
    return tuple(int(values[k]) for k in top[:2] if counts[k] >= least)


def _bounds(values: Array, bits: Array, common: tuple[int, ...]) -> tuple[float, float]:
    """The limits of predictions: tight where values pile up at a limit, and otherwise loose."""
    low, high = values.argmin(), values.argmax()
    slack = values[high] - values[low]
    bounds = (
        values[low] - slack * (int(bits[low]) not in common),
        values[high] + slack * (int(bits[high]) not in common),
    )
    singles = np.clip(bounds, -_LARGEST_SINGLE, _LARGEST_SINGLE).astype("f4")
    return tuple(np.where(np.abs(singles) < LEAST_VALUE, 0, singles).tolist())
