"""Fitting the features of a piece, and leaving out those for which prediction does not pay."""

import math
from typing import NamedTuple

import numpy as np

from trajcode.codecs.seam import Request
from trajcode.codecs.vectors.constants import PACKED
from trajcode.codecs.vectors.features import Feature, Grid
from trajcode.codecs.vectors.ordering import INPUT, Ordering, order_features
from trajcode.codecs.vectors.paging import choose_page_rows
from trajcode.codecs.vectors.predicting import FeatureFitter
from trajcode.codecs.vectors.renumbering import with_drafts, without_unused
from trajcode.codecs.vectors.row_layout import RowLayout
from trajcode.codecs.vectors.screening import Screened
from trajcode.codecs.vectors.trial import ItemCost, TrialPages
from trajcode.columns import Array, ColumnSpec
from trajcode.parallel import map_all

# A packed feature is decoded whole, so under `fast` it must be this much the smaller.
_FAST_HANDICAP = 1.5
# With few features there is time to try the reverse order too.
_MOST_REORDERED, _REORDERING_SECONDS = 9, 0.2


class Fitted(NamedTuple):
    features: list[Feature]
    layout: RowLayout
    restarts: Array
    #: The share of pcodec's bytes that a trial saved.
    saving: float


def fit_features(request: Request, screened: Screened) -> Fitted | None:
    """None if no feature gains by prediction."""
    fast = request.settings.fast
    layout = _layout(request, set(screened.continuous), set(screened.inputs))
    with np.errstate(all="ignore"):
        ordering, reverse = order_features(request, screened)
        tried = [_try(request, layout, ordering, math.inf)]
        searched = int(((ordering.leaders < 0) & (ordering.stages != INPUT)).sum())
        if 1 < searched <= _MOST_REORDERED and not fast:
            tried.append(_try(request, layout, reverse, _REORDERING_SECONDS / searched))
    features, costs = min(tried, key=lambda fit: sum(min(c.coded, c.packed) for c in fit[1]))

    # A draft that another feature repeats has to stay.
    repeated = {
        f.source.feature for k, f in enumerate(features) if f.source and f.source.feature != k
    }
    dropped, saved = set(), 0.0
    for number, drafted, coded, packed in costs:
        if coded <= packed * (_FAST_HANDICAP if fast else 1) or (
            drafted and number - 1 in repeated
        ):
            saved += packed - coded
        else:
            lost = features[number]
            features[number] = Feature(lost.column, lost.element, Grid(PACKED), lost.delay)
            dropped.update([number - 1] * drafted)
    own = {f.column for k, f in enumerate(features) if f.coded and k not in dropped}
    if not own:
        return None
    features = without_unused(features, own, dropped)
    layout = _layout(request, own, {feature.column for feature in features} - own)
    return Fitted(features, layout, ordering.restarts, saved / (1 + sum(c.packed for c in costs)))


def _try(
    request: Request, layout: RowLayout, ordering: Ordering, most_seconds: float
) -> tuple[list[Feature], list[ItemCost]]:
    page_rows = choose_page_rows(request.rows, layout.dtype.itemsize, request.settings.fast)
    fitter = FeatureFitter(request.piece, ordering, page_rows, most_seconds)
    if fitter.is_mere_noise():
        return [], []
    fit = np.errstate(all="ignore")(fitter.fit)  # Each thread has its own error state.
    features = with_drafts(
        map_all(fit, range(len(ordering.features)), request.settings.threads), layout
    )
    trial = TrialPages(request, layout, ordering.restarts, len(features))
    trial.fit_scales(features, fitter.effort.related // 4)
    return features, trial.compare(features)


def _layout(request: Request, own: set[str], reads: set[str]) -> RowLayout:
    specs = [ColumnSpec.of(name, column) for name, column in request.piece.items()]
    return RowLayout([s for s in specs if s.name in own], [s for s in specs if s.name in reads])
