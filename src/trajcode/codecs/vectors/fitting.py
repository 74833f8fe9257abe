"""Fitting the features of a piece, and leaving out those for which prediction does not pay."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trajcode.codecs.seam import Request
from trajcode.codecs.vectors.constants import (
    AGES,
    BINARY,
    MAX_FEATURES,
    MAX_LEVEL,
    PACKED,
    READ,
    VALUE,
)
from trajcode.codecs.vectors.encoding import event_counts, events_of, row_table
from trajcode.codecs.vectors.features import (
    SIZE,
    Factor,
    Feature,
    Grid,
    Predictor,
    Monomial,
    pack_feature,
)
from trajcode.codecs.vectors.lanes import LANES
from trajcode.codecs.vectors.ordering import order_features
from trajcode.codecs.vectors.paging import choose_page_rows
from trajcode.codecs.vectors.predicting import FeatureFitter
from trajcode.codecs.vectors.program import make_program, restart_flags
from trajcode.codecs.vectors.row_layout import RowLayout
from trajcode.codecs.vectors.scales import ScaleFitter
from trajcode.codecs.vectors.screening import Screened
from trajcode.codecs.vectors.symbol_tables import choose_tables
from trajcode.columns import Array, ColumnSpec
from trajcode.packing.number_layouts import pack_rows
from trajcode.parallel import map_all

_TRIAL_VALUES = 1 << 21
_LEAST_TRIAL_ROWS, _MOST_TRIAL_ROWS = 16, 400
# About what pcodec spends on describing a feature, however long it is.
_PACKING_BYTES = 24
# A packed feature is decoded whole, so under `fast` it must be this much the smaller.
_FAST_HANDICAP = 1.5


class Fitted(NamedTuple):
    features: list[Feature]
    layout: RowLayout
    restarts: Array
    #: The share of pcodec's bytes that a trial saved.
    saving: float


def fit_features(request: Request, screened: Screened) -> Fitted | None:
    """None if no feature gains by prediction."""
    threads, fast = request.settings.threads, request.settings.fast
    layout = _layout(request, set(screened.continuous), set(screened.inputs))
    page_rows = choose_page_rows(request.rows, layout.dtype.itemsize, fast)
    with np.errstate(all="ignore"):
        ordering = order_features(request, screened)
        fitter = FeatureFitter(request.piece, ordering, page_rows)
        fit = np.errstate(all="ignore")(fitter.fit)
        features = _with_drafts(map_all(fit, range(len(ordering.features)), threads), layout)
        trial = _TrialPages(request, layout, ordering.restarts, len(features), page_rows)
        trial.fit_scales(features, fitter.effort.related // 4)
        costs = trial.compare(features)

    # Others may repeat a draft, which then has to stay.
    repeated = {
        f.source.feature for k, f in enumerate(features) if f.source and f.source.feature != k
    }
    dropped, coded_bytes, packed_bytes = set(), 0.0, 0.0
    for numbers, coded, packed in costs:
        loses = packed * (_FAST_HANDICAP if fast else 1) < coded and not repeated & {*numbers[:-1]}
        if loses:
            last = features[numbers[-1]]
            features[numbers[-1]] = Feature(last.column, last.element, Grid(PACKED), last.delay)
            dropped.update(numbers[:-1])
        coded_bytes, packed_bytes = (
            coded_bytes + (packed if loses else coded),
            packed_bytes + packed,
        )
    own = {f.column for k, f in enumerate(features) if f.coded and k not in dropped}
    if not own:
        return None
    features = _without_unused(features, own, dropped)
    layout = _layout(request, own, {feature.column for feature in features} - own)
    return Fitted(features, layout, ordering.restarts, 1 - coded_bytes / packed_bytes)


def _layout(request: Request, own: set[str], reads: set[str]) -> RowLayout:
    specs = [ColumnSpec.of(name, column) for name, column in request.piece.items()]
    return RowLayout([s for s in specs if s.name in own], [s for s in specs if s.name in reads])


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


def _with_drafts(fitted: Sequence[tuple[Feature, Grid | None]], layout: RowLayout) -> list[Feature]:
    """Put each draft before its feature. The draft takes over the prediction, and is the feature's."""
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


def _without_unused(features: list[Feature], own: set[str], dropped: set[int]) -> list[Feature]:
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


class _TrialPages:
    """A page for each lane, from all over the piece, on which features are tried out."""

    def __init__(
        self, request: Request, layout: RowLayout, restarts: Array, features: int, page_rows: int
    ) -> None:
        most = min(max(_TRIAL_VALUES // (features * LANES), _LEAST_TRIAL_ROWS), _MOST_TRIAL_ROWS)
        self._steps = min(most, max(request.rows // LANES, min(request.rows, 200)))
        pages = min(request.rows // self._steps, LANES)
        self._firsts = np.linspace(0, request.rows - self._steps, pages).astype(np.int64)
        rows = self._firsts[:, None] + np.arange(self._steps)
        self._layout, self._table = layout, row_table(layout, request.piece, rows.ravel())
        self._flags = restart_flags(restarts, request.rows)
        self._uses, self._threads = request.rows / rows.size, request.settings.threads
        restarted = self._flags[rows.T] > 0
        restarted[0] = True
        self._ages = np.full((self._steps, LANES), -1)
        self._ages[:, :pages] = np.where(
            restarted, 0, np.where(np.roll(restarted, 1, axis=0), 1, 2)
        )

    def fit_scales(self, features: list[Feature], neighbours: int) -> None:
        program = make_program(features, self._layout, self._steps)
        trace = events_of(program, self._table, self._firsts, self._flags, traced=True).trace
        fitter = ScaleFitter(features, trace, self._ages.ravel(), neighbours)
        for number, feature in enumerate(features):
            if feature.coded:
                fitter.fit(number, self._uses)

    def compare(self, features: list[Feature]) -> list[tuple[list[int], float, float]]:
        """For each item of a row: its features, and its bytes in the piece if coded and if packed."""
        found = events_of(
            make_program(features, self._layout, self._steps),
            self._table,
            self._firsts,
            self._flags,
        )
        counts, costs, coded = event_counts([found]), [], 0.0
        for number, feature in enumerate(features):
            if not feature.coded:
                continue
            _, roots, bits = choose_tables(counts[number], len(features))
            coded += (bits + found.plain_bits[number]) / 8 * self._uses
            coded += len(pack_feature(feature, self._layout)) + np.count_nonzero(roots)
            if feature.grid.kind == BINARY:
                items = self._layout.column(self._table, feature.column)[:, feature.element]
                size = len(pack_rows(items))
                packed = max(size - _PACKING_BYTES, 0) * self._uses + min(size, _PACKING_BYTES)
                drafted = number > 0 and features[number - 1].draft
                costs.append(([number - 1] * drafted + [number], coded, packed))
                coded = 0.0
        return costs
