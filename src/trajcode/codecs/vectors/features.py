"""Features, their predictors, and the bytes in which they are stored."""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trajcode.codecs.vectors.constants import (
    AGES,
    BINARY,
    DIGITS,
    INDICATOR,
    LAGS,
    LATTICE,
    LEAST_VALUE,
    MAX_DIGITS,
    MAX_FACTORS,
    MAX_FEATURES,
    MAX_FEATURES_AN_ITEM,
    MAX_LEVEL,
    MAX_TERMS,
    MAX_WEIGHT_EXPONENT,
    PACKED,
    READ,
    TREND,
    VALUE,
    VALUE_BOUND,
)
from trajcode.codecs.vectors.row_layout import RowLayout
from trajcode.errors import expect
from trajcode.wire import Cursor, signed_varint, varint, varints


class Factor(NamedTuple):
    """The value, miss or trend of a feature, in this step or an earlier one."""

    feature: int
    lag: int = 0
    what: int = VALUE


#: The size of the prediction whose miss is being estimated.
SIZE = Factor(-1)


class Monomial(NamedTuple):
    weight: float
    factors: tuple[Factor, ...] = ()


class Predictor(NamedTuple):
    """A feature's forecast at one age. A part with no terms is that of the next age."""

    terms: tuple[Monomial, ...] = ()
    #: A second prediction, of the value's square, which gives way to the first near zero.
    square: tuple[Monomial, ...] = ()
    damping_exponent: int = 0
    #: The octaves by which the prediction is expected to miss.
    scale: tuple[Monomial, ...] = ()


class Grid(NamedTuple):
    kind: int
    precision: int = 0  # Bits after the point, or significant digits.
    step: float = 1.0
    origin: float = 0.0
    divisor: float = 1.0


@dataclass
class Feature:
    """One number of each row, or a draft of it: the nearest on a lattice or among decimals."""

    column: str
    element: int
    grid: Grid
    #: 1 if each step codes the row before its own.
    delay: int = 0
    #: The bits of its most common values, or of the one that an indicator looks for.
    common: tuple[int, ...] = ()
    #: The feature that it often repeats, and the one whose hits are its context.
    source: Factor | None = None
    cue: Factor | None = None
    low: float = 0.0
    high: float = 0.0
    #: The octaves of a usual miss, from which misses are counted.
    typical: int = 0
    predictors: tuple[Predictor, ...] = (Predictor(),) * AGES

    @property
    def coded(self) -> bool:
        return self.grid.kind < PACKED

    @property
    def draft(self) -> bool:
        return self.grid.kind in (LATTICE, DIGITS)

    def width(self, layout: RowLayout) -> int:
        return 8 if self.draft else layout.width(self.column)

    def factors(self) -> Iterator[Factor]:
        yield from filter(None, (self.source, self.cue))
        for predictor in self.predictors:
            for term in (*predictor.terms, *predictor.square, *predictor.scale):
                yield from (factor for factor in term.factors if factor != SIZE)


def pack_feature(feature: Feature, layout: RowLayout) -> bytes:
    grid = feature.grid
    flags = grid.kind + 8 * feature.delay + 16 * len(feature.common)
    parts = [varints(flags, layout.numbers[feature.column], feature.element)]
    parts += [bits.to_bytes(feature.width(layout), "little") for bits in feature.common]
    if feature.coded:
        parts += [
            struct.pack("<3d", *grid[2:]) if grid.kind == LATTICE else varint(grid.precision),
            varints(_factor_code(feature.source), _factor_code(feature.cue)),
            struct.pack("<2f", feature.low, feature.high),
            varint(feature.typical + MAX_LEVEL),
        ]
        for predictor in feature.predictors:
            parts += map(_pack_terms, (predictor.terms, predictor.square, predictor.scale))
            parts += [varint(predictor.damping_exponent + MAX_LEVEL)] * bool(predictor.square)
    return b"".join(parts)


def _factor_code(factor: Factor | None) -> int:
    if factor is None or factor == SIZE:
        return 0
    return 1 + (factor.feature * (TREND + 1) + factor.what) * LAGS + factor.lag


def _pack_terms(terms: Sequence[Monomial]) -> bytes:
    parts = [varint(len(terms))]
    for weight, factors in terms:
        numerator, denominator = weight.as_integer_ratio()
        zeros = max((numerator & -numerator).bit_length() - 1, 0)
        exponent = zeros - denominator.bit_length() + 1
        parts += [signed_varint(numerator >> zeros), signed_varint(exponent)]
        parts += [varints(len(factors), *map(_factor_code, factors))]
    return b"".join(parts)


def unpack_features(cursor: Cursor, layout: RowLayout) -> list[Feature]:
    """Read the features, and check all that the kernels rely on."""
    most = min(MAX_FEATURES, MAX_FEATURES_AN_ITEM * sum(map(layout.items, layout.names)))
    count = cursor.varint(most, "a number of features")
    features = [_unpack_feature(cursor, layout) for _ in range(count)]
    for number, feature in enumerate(features):
        for factor in feature.factors():
            expect(factor.feature < (count if factor.lag else number), "a term looks ahead")
        if feature.source:
            alike = features[feature.source.feature].width(layout) == feature.width(layout)
            expect(alike, "a feature repeats one of another width")
    filled = [(f.column, f.element) for f in features if f.grid.kind in (BINARY, PACKED)]
    expect(len(filled) == len(set(filled)) == layout.own_items, "the features do not fill a row")
    expect(any(feature.coded for feature in features), "no feature is coded")
    return features


def _unpack_feature(cursor: Cursor, layout: RowLayout) -> Feature:
    flags = cursor.varint(47, "a feature's flags")
    kind, column = flags & 7, layout.names[cursor.varint(len(layout.names) - 1, "a column")]
    expect(kind <= INDICATOR and (kind < READ) == (column in layout.own), "a feature has no kind")
    element = cursor.varint(layout.items(column) - 1, "an element")
    feature = Feature(column, element, Grid(kind), delay=flags >> 3 & 1)
    width = feature.width(layout)
    feature.common = tuple(int.from_bytes(cursor.take(width), "little") for _ in range(flags >> 4))
    if not feature.coded:
        return feature
    if kind == LATTICE:
        step, origin, divisor = struct.unpack("<3d", cursor.take(24))
        expect(_in_range(step, origin, divisor) and min(step, divisor) > 0, "a lattice is invalid")
        feature.grid = Grid(kind, 0, step, origin, divisor)
    else:
        most = MAX_DIGITS if kind == DIGITS else 23 if width == 4 else 52
        feature.grid = Grid(kind, cursor.varint(most, "a precision"))
        expect(feature.grid.precision > 0, "a precision is 0")
    feature.source, feature.cue = (_unpack_factor(cursor) for _ in range(2))
    feature.low, feature.high = struct.unpack("<2f", cursor.take(8))
    expect(_in_range(feature.low, feature.high), "a feature's bounds are invalid")
    feature.typical = _unpack_level(cursor)
    feature.predictors = tuple(_unpack_predictor(cursor) for _ in range(AGES))
    return feature


def _in_range(*numbers: float) -> bool:
    return all(number == 0 or LEAST_VALUE <= abs(number) < VALUE_BOUND for number in numbers)


def _unpack_level(cursor: Cursor) -> int:
    return cursor.varint(2 * MAX_LEVEL, "a level") - MAX_LEVEL


def _unpack_predictor(cursor: Cursor) -> Predictor:
    terms, square, scale = (_unpack_terms(cursor) for _ in range(3))
    expect(all(SIZE not in term.factors for term in terms + square), "a term looks ahead")
    return Predictor(terms, square, _unpack_level(cursor) if square else 0, scale)


def _unpack_factor(cursor: Cursor) -> Factor | None:
    if not (code := cursor.varint()):
        return None
    rest, lag = divmod(code - 1, LAGS)
    feature, what = divmod(rest, TREND + 1)
    return Factor(feature, lag, what)


def _unpack_terms(cursor: Cursor) -> tuple[Monomial, ...]:
    terms = []
    for _ in range(cursor.varint(MAX_TERMS, "a number of terms")):
        numerator, exponent = cursor.signed_varint(), cursor.signed_varint()
        valid = abs(numerator) < 1 << 53 and abs(exponent) <= MAX_WEIGHT_EXPONENT
        expect(valid, "a weight is out of range")
        count = cursor.varint(MAX_FACTORS, "a number of factors")
        factors = tuple([_unpack_factor(cursor) or SIZE for _ in range(count)])
        terms.append(Monomial(math.ldexp(numerator, exponent), factors))
    return tuple(terms)
