"""Grids: the ways in which a feature's possible values are numbered by places, in order."""

from typing import Any

import numpy as np

from trajcode.codecs.vectors.constants import (
    LATTICE,
    LEAST_VALUE,
    MAX_POWER_OF_TEN,
    MAX_TICK,
    VALUE_BOUND,
)
from trajcode.codecs.vectors.lanes import (
    Lanes,
    absolute,
    bit_length,
    bits_of_double,
    double_of_bits,
    gather64,
    single_of_bits,
    truncate32,
    truncate64,
    where,
)
from trajcode.jit import inline

BIAS, FRACTION_BITS = 1023, 52
_ONE = 1 << FRACTION_BITS
_LAST_DECADE = 2 * MAX_POWER_OF_TEN
# Decade k has a spacing of _TIMES[k] / _OVER[k]. Both are exact, and one of them is 1.
_TIMES = np.array([float(10 ** max(k - MAX_POWER_OF_TEN, 0)) for k in range(_LAST_DECADE + 1)])
_OVER = _TIMES[::-1].copy()


@inline
def at_least(lanes: Lanes, low: Any) -> Lanes:
    return where(lanes > low, lanes, low)


@inline
def clamp(lanes: Lanes, low: Any, high: Any) -> Lanes:
    """NaN gives `low`."""
    raised = where(lanes > low, lanes, low)
    return where(raised < high, raised, high)


@inline
def low_bits(lanes: Lanes, count: Lanes) -> Lanes:
    return lanes & ((1 << count) - 1)


@inline
def octaves(values: Lanes) -> Lanes:
    """The base-2 logarithm of the magnitudes, drawn straight between powers of two."""
    return (bits_of_double(absolute(values)) >> 44) * (1 / 256) - float(BIAS)


@inline
def value_of(bits: Lanes, width: int) -> Lanes:
    """What predictions see of an item: 0 unless it is in the range of normal float32 numbers."""
    value = single_of_bits(bits) if width == 4 else double_of_bits(bits)
    return where((absolute(value) >= LEAST_VALUE) & (absolute(value) < VALUE_BOUND), value, 0.0)


@inline
def binary_place(value: Lanes, even: Lanes, precision: int) -> tuple[Lanes, Lanes, Lanes]:
    """The place of the nearest float, how many of its bits the place lacks, and its significand.

    Floats crowd around zero. Below the biased exponent `even`, places keep their spacing instead.
    """
    unused = FRACTION_BITS - precision
    bits = bits_of_double(absolute(value)) + (1 << unused >> 1)
    above = (bits >> FRACTION_BITS) - even
    significand = ((bits & (_ONE - 1)) | _ONE) >> unused
    lacking = clamp(0 - above, 0, 63)
    place = (significand >> lacking) + (at_least(above, 0) << precision)
    return where(value < 0.0, 0 - place, place), lacking, significand


@inline
def bits_lacking(place: Lanes, precision: int) -> Lanes:
    length = bit_length(at_least(place, 0 - place))
    return where(place == 0, 0, at_least(precision + 1 - length, 0))


@inline
def binary_value(place: Lanes, lacking: Lanes, tail: Lanes, even: Lanes, precision: int) -> Lanes:
    significand = (at_least(place, 0 - place) << lacking) | tail
    bits = ((even - lacking - 1) << FRACTION_BITS) + (significand << (FRACTION_BITS - precision))
    return double_of_bits(where(place == 0, 0, bits | (place & (-1 << 63))))


@inline
def _powers(decade: Lanes) -> tuple[Lanes, Lanes]:
    times, over = gather64(_TIMES, decade << 3), gather64(_OVER, decade << 3)
    return double_of_bits(times), double_of_bits(over)


@inline
def draft_place(value: Lanes, feature: Any) -> tuple[Lanes, Lanes]:
    """The nearest place on a lattice or among decimals, and the octaves of the spacing there."""
    if feature.kind == LATTICE:
        ticks = (value * feature.divisor - feature.origin) / feature.step
        place = truncate64(clamp(absolute(ticks), 0.0, MAX_TICK) + 0.5)
        spacing = octaves((place & 0) + feature.step / feature.divisor)
        return where(ticks < 0.0, 0 - place, place), spacing
    size, least = absolute(value), feature.least_digits
    # 1233 / 4096 is nearly log10(2), so that this is the value's decade or the one below.
    decade = ((bits_of_double(size) >> FRACTION_BITS) - BIAS) * 1233 >> 12
    decade = clamp(decade + (MAX_POWER_OF_TEN + 1 - feature.precision), 0, _LAST_DECADE - 1)
    times, over = _powers(decade)
    decade = where(size * over / times >= 10 * least, decade + 1, decade)
    times, over = _powers(decade)
    place = truncate64(clamp(size * over / times, 0.0, MAX_TICK) + 0.5) + decade * (9 * least)
    return where(value < 0.0, 0 - place, place), octaves(times / over)


@inline
def draft_value(place: Lanes, feature: Any) -> Lanes:
    if feature.kind == LATTICE:
        return (place * feature.step + feature.origin) / feature.divisor
    size, least = at_least(place, 0 - place), feature.least_digits
    decade = truncate32(clamp((size - least) / (9.0 * least), 0.0, float(_LAST_DECADE)))
    times, over = _powers(decade)
    value = (size - decade * (9 * least)) * times / over
    return where(place < 0, 0.0 - value, value)
