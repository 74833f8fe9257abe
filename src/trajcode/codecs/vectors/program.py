"""Features and pages as the arrays that the kernels take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trajcode.codecs.vectors.constants import AGES, BITS, DIGITS, HIT, LAGS, MAX_FACTORS
from trajcode.codecs.vectors.features import SIZE, Factor, Feature, Monomial
from trajcode.codecs.vectors.forecasts import (
    ONE_SLOT,
    RING_SLOT,
    SIZE_SLOT,
    SLOTS_A_FEATURE,
    ZERO_SLOT,
)
from trajcode.codecs.vectors.lanes import LANES
from trajcode.codecs.vectors.row_layout import RowLayout
from trajcode.columns import Array

_INTEGERS = ("kind", "precision", "least_digits", "width", "item_width", "offset", "delay")
_FEATURE = np.dtype(
    [(name, "i8") for name in (*_INTEGERS, "repeats", "commons")]
    + [(name, "f8") for name in ("step", "origin", "divisor", "low", "high", "typical")]
    + [("common", "i8", (2,))]
    + [(name, "i8", (LAGS,)) for name in ("now", "before", "source", "cue")]
)
# Each list of terms ends where the next begins.
_PREDICTOR = np.dtype(
    [(name, "i8") for name in ("predicts", "terms", "square", "scale", "end")] + [("damping", "f8")]
)
_CACHE_LINE = 64


class Program(NamedTuple):
    features: Array
    predictors: Array  # By feature and age.
    weights: Array
    factors: Array  # Where each lies in the history, by phase and term.
    row_bytes: int
    page_rows: int


def make_program(features: Sequence[Feature], layout: RowLayout, page_rows: int) -> Program:
    count = len(features)

    def starts(factor: Factor | None, what: int = 0) -> list[int]:
        """Where a factor lies in the history, in each phase."""
        if factor is None or factor == SIZE:
            return [(SIZE_SLOT if factor else ZERO_SLOT) * LANES] * LAGS
        places = ((phase - factor.lag) % LAGS * count + factor.feature for phase in range(LAGS))
        return [(RING_SLOT + place * SLOTS_A_FEATURE + what) * LANES for place in places]

    described, predictors = [], []
    terms: list[Monomial] = []
    for number, feature in enumerate(features):
        kind, precision, *lattice = feature.grid
        common = np.array([*feature.common, 0, 0][:2], np.uint64).view(np.int64)
        described.append((
            kind, precision, 10 ** (precision - 1) if kind == DIGITS else 0,
            feature.width(layout), layout.width(feature.column),
            layout.offset(feature.column, feature.element), feature.delay,
            feature.source is not None, len(feature.common),
            *lattice, feature.low, feature.high, feature.typical, common,
            starts(Factor(number)), starts(Factor(number, 1)),
            starts(feature.source, BITS), starts(feature.cue, HIT),
        ))  # fmt: skip
        for predictor in feature.predictors:
            bounds = [len(terms)]
            for part in (predictor.terms, predictor.square, predictor.scale):
                terms += part
                bounds.append(len(terms))
            predictors.append((bool(predictor.terms), *bounds, 2.0**predictor.damping_exponent))
    known = {
        factor: starts(factor, factor.what) for factor in {f for t in terms for f in t.factors}
    }
    ones = [[ONE_SLOT * LANES] * LAGS] * MAX_FACTORS
    factors = [[*map(known.__getitem__, term.factors), *ones][:MAX_FACTORS] for term in terms]
    return Program(
        np.array(described, _FEATURE),
        np.array(predictors, _PREDICTOR).reshape(count, AGES),
        np.array([term.weight for term in terms], np.float64),
        np.array(factors, np.uint32).reshape(-1, MAX_FACTORS, LAGS).transpose(2, 0, 1).copy(),
        layout.dtype.itemsize,
        page_rows,
    )


def new_history(program: Program) -> Array:
    size = (RING_SLOT + LAGS * SLOTS_A_FEATURE * len(program.features)) * LANES
    memory = np.empty(size + _CACHE_LINE // 8)
    return memory[-memory.ctypes.data % _CACHE_LINE // 8 :][:size]


def in_lanes(*rows: Array) -> Array:
    """Rows with a number for each page, filled up with zeros for the lanes that have no page."""
    lanes = np.zeros((len(rows), -(-len(rows[0]) // LANES) * LANES), np.int64)
    lanes[:, : len(rows[0])] = rows
    return lanes


def describe_pages(program: Program, first_rows: Array, lengths: Array) -> Array:
    """Pages that follow one another in a table of rows. Only the last may be short."""
    starts = np.arange(len(lengths)) * (program.page_rows * program.row_bytes)
    return in_lanes(starts, first_rows, lengths)


def restart_flags(restarts: Array, rows: int) -> Array:
    flags = np.zeros(rows + 4, np.uint8)  # They are read four at a time.
    flags[restarts] = 1
    return flags
