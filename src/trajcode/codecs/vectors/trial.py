"""Trying features on some pages, to learn how far they miss and what they cost."""

import functools
from typing import NamedTuple

import numpy as np

from trajcode.codecs.seam import Request
from trajcode.codecs.vectors.constants import BINARY
from trajcode.codecs.vectors.encoding import event_counts, events_of, row_table
from trajcode.codecs.vectors.features import Factor, Feature
from trajcode.codecs.vectors.lanes import LANES
from trajcode.codecs.vectors.program import make_program, restart_flags
from trajcode.codecs.vectors.row_layout import RowLayout
from trajcode.codecs.vectors.scales import ScaleFitter
from trajcode.codecs.vectors.symbol_tables import choose_tables
from trajcode.columns import Array
from trajcode.packing.number_layouts import pack_rows

_TRIAL_VALUES = 1 << 20
_LEAST_TRIAL_ROWS, _MOST_TRIAL_ROWS = 256, 6400  # In all the lanes together.
_SAMPLED_ITEMS = 512
# About what it takes to describe a feature, however long it is.
_BYTES_IF_PACKED, _BYTES_IF_CODED, _BYTES_A_TERM = 24, 20, 6


class ItemCost(NamedTuple):
    """The bytes that one item of the rows would take in the whole piece."""

    number: int  # Of its feature.
    drafted: bool
    coded: float
    packed: float


class TrialPages:
    """A page for each lane, from all over the piece, on which features are tried out."""

    def __init__(self, request: Request, layout: RowLayout, restarts: Array, features: int) -> None:
        most = min(max(_TRIAL_VALUES // features, _LEAST_TRIAL_ROWS), _MOST_TRIAL_ROWS) // LANES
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

    def compare(self, features: list[Feature]) -> list[ItemCost]:
        """The costs of each item, but for copies of others, which are cheap in any codec.

        Of very many items some stand for all, if prediction pays for every one of them.
        """
        program = make_program(features, self._layout, self._steps)
        found = events_of(program, self._table, self._firsts, self._flags)
        counts = event_counts([found])

        def coded_bytes(number: int) -> float:
            _, roots, bits = choose_tables(counts[number], len(features))
            terms = sum(len(p.terms + p.square + p.scale) for p in features[number].predictors)
            described = _BYTES_IF_CODED + _BYTES_A_TERM * terms + np.count_nonzero(roots)
            return (bits + found.plain_bits[number]) / 8 * self._uses + described

        @functools.cache
        def cost(number: int) -> ItemCost:
            feature = features[number]
            size = len(
                pack_rows(self._layout.column(self._table, feature.column)[:, feature.element])
            )
            packed = max(size - _BYTES_IF_PACKED, 0) * self._uses + min(size, _BYTES_IF_PACKED)
            drafted = number > 0 and features[number - 1].draft
            coded = sum(map(coded_bytes, range(number - drafted, number + 1)))
            return ItemCost(number, drafted, coded, packed)

        items = [
            number
            for number, feature in enumerate(features)
            if feature.grid.kind == BINARY and (feature.source or Factor(number)).feature == number
        ]
        some = list(map(cost, items[:: len(items) // _SAMPLED_ITEMS or 1]))
        return some if all(c.coded <= c.packed for c in some) else list(map(cost, items))
