"""Adding drafts to a list of features, and taking away the features that nothing needs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from trajcode.codecs.vectors.constants import (
    AGES,
    MAX_FEATURES,
    MAX_LEVEL,
    PACKED,
    READ,
    VALUE,
)
from trajcode.codecs.vectors.features import (
    SIZE,
    Factor,
    Feature,
    Grid,
    Monomial,
    Predictor,
)
from trajcode.codecs.vectors.row_layout import RowLayout


def _renumbered(feature: Feature, new: Callable[[Factor], int | None]) -> Feature:
    """The feature with its factors' new numbers, and without what needs one that has none."""

    def factor(old: Factor | None) -> Factor | None:
        if old is None or old == SIZE:
            return old
        return None if (number := new(old)) is None else Factor(number, old.lag, old.what)

    def terms(old: tuple[Monomial, ...]) -> tuple[Monomial, ...]:
        moved = [
            Monomial(term.weight, tuple(filter(None, map(factor, term.factors)))) for term in old
        ]
        return tuple(
            m for m, term in zip(moved, old, strict=True) if len(m.factors) == len(term.factors)
        )

    predictors = tuple(
        Predictor(terms(p.terms), terms(p.square), p.damping_exponent, terms(p.scale))
        for p in feature.predictors
    )
    return replace(
        feature, source=factor(feature.source), cue=factor(feature.cue), predictors=predictors
    )


def with_drafts(fitted: Sequence[tuple[Feature, Grid | None]], layout: RowLayout) -> list[Feature]:
    """Put each draft before its feature. It takes over the predictors, and predicts the feature."""
    grids = [grid for _, grid in fitted]
    # A copy needs the very grid of its source, for their drafts to be equal too.
    for number in reversed(range(len(fitted))):
        if (source := fitted[number][0].source) and source.lag:
            grids[number] = grids[source.feature]
    for number, (feature, _) in enumerate(fitted):
        if feature.source and not feature.source.lag:
            grids[number] = grids[feature.source.feature]
    if len(grids) + sum(map(bool, grids)) > MAX_FEATURES or not any(grids):
        return [feature for feature, _ in fitted]
    places = (np.cumsum([1 + bool(grid) for grid in grids]) - 1).tolist()
    features = []
    for (unplaced, _), grid, place in zip(fitted, grids, places, strict=True):
        feature = _renumbered(unplaced, lambda factor: places[factor.feature])
        if grid:
            width, source = feature.width(layout), unplaced.source
            common = np.array(feature.common, f"<u{width}").view(f"<f{width}").astype("<f8")
            draft = replace(
                feature, grid=grid, common=tuple(common.view("<u8").tolist()), source=None
            )
            if source and grids[source.feature]:
                draft.source = Factor(places[source.feature] - 1, source.lag)
            features.append(draft)
            size = max(abs(feature.low), abs(feature.high))
            feature.typical = max(math.frexp(size)[1] - feature.grid.precision - 4, -MAX_LEVEL)
            feature.predictors = (
                *[Predictor()] * (AGES - 1),
                Predictor((Monomial(1.0, (Factor(place - 1),)),)),
            )
            feature.low, feature.high = -(2.0**127), 2.0**127
        features.append(feature)
    return features


def without_unused(features: list[Feature], own: set[str], dropped: set[int]) -> list[Feature]:
    """Columns that are not our own are only read, and only as far as their values are used."""
    factors = [
        f for k, feature in enumerate(features) if k not in dropped for f in feature.factors()
    ]
    used = {factor.feature for factor in factors if factor.what == VALUE}
    kept = [
        k for k, f in enumerate(features) if k not in dropped and (f.column in own or k in used)
    ]
    places = {old: new for new, old in enumerate(kept)}
    for feature in features:
        if feature.grid.kind == PACKED and feature.column not in own:
            feature.grid = Grid(READ)
    if len(kept) == len(features):
        return features
    return [_renumbered(features[k], lambda factor: places.get(factor.feature)) for k in kept]
