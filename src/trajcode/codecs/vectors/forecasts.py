"""What the encoder and the decoder both work out before a value, and both note after it."""

from typing import Any

import numpy as np

from trajcode.codecs.vectors.constants import (
    AGES,
    BINARY,
    BITS,
    CLAMPED,
    EVEN_OCTAVES,
    EXACT_MISS,
    GRADES,
    HIT,
    INDICATOR,
    MAX_LEVEL,
    MAX_MISS,
    MAX_SIZE,
    MISS,
    RESTARTED,
    TREND,
    TREND_RATE,
    VALUE,
)
from trajcode.codecs.vectors.grids import (
    BIAS,
    FRACTION_BITS,
    at_least,
    binary_place,
    clamp,
    draft_place,
    octaves,
    value_of,
)
from trajcode.codecs.vectors.lanes import (
    LANES,
    Lanes,
    absolute,
    any_lane,
    bits_of_double,
    double_of_bits,
    every_lane,
    gather32,
    gather64,
    load,
    square_root,
    store,
    truncate32,
    where,
)
from trajcode.jit import inline

# The history is an array of slots, each with a number for every lane. It opens with these three.
# The rest is a ring of steps, and a step's phase tells which part of the ring it writes.
ONE_SLOT, ZERO_SLOT, SIZE_SLOT, RING_SLOT = 0, 1, 2, 3
SLOTS_A_FEATURE = 5


@inline
def _sum_terms(program: Any, history: Any, phase: int, first: int, last: int) -> Lanes:
    total, factors = every_lane(0.0), program.factors[phase]
    for number in range(np.uint64(first), np.uint64(last)):
        term = program.weights[number] * load(history, factors[number, 0])
        if factors[number, 1]:
            term = term * load(history, factors[number, 1])
            if factors[number, 2]:
                term = term * load(history, factors[number, 2])
        total = total + term
    return total


@inline
def grow_older(age: Lanes, restarts: Any, rows: Lanes, step: int) -> tuple[Lanes, int]:
    """The age of a step in each lane, and the least of them."""
    restarted = (gather32(restarts, rows) & 255) + int(step == 0) != 0
    age = where(restarted, 0, clamp(age + 1, 0, AGES - 1))
    return age, 0 if any_lane(restarted) else 1 if any_lane(age == 1) else 2


@inline
def item_offsets(feature: Any, starts: Lanes, lengths: Lanes, step: int, row_bytes: int) -> Lanes:
    """Where the items that this step codes lie in the table of rows."""
    row = every_lane(step - feature.delay)
    return starts + where(row < 0, lengths - 1, row) * row_bytes + feature.offset


@inline
def read_items(feature: Any, table: Any, offsets: Lanes) -> Lanes:
    return gather32(table, offsets) if feature.item_width == 4 else gather64(table, offsets)


@inline
def forecast(
    program: Any, history: Any, phase: int, number: int, age: Lanes, youngest: int
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]:
    """A feature's prediction, and all that its distance is coded with.

    These are the prediction's place, the octaves of the places' spacing, the exponent below which
    that is even, the expected code of the distance, and the context.
    """
    feature = program.features[number]
    guess = level = every_lane(0.0)
    for oldest in range(AGES - 1, youngest - 1, -1):
        predictor = program.predictors[number, oldest]
        if predictor.predicts:
            value = _sum_terms(program, history, phase, predictor.terms, predictor.square)
            if predictor.square < predictor.scale:
                square = _sum_terms(program, history, phase, predictor.square, predictor.scale)
                square = at_least(square, 0.0)
                root = where(value < 0.0, 0.0 - square_root(square), square_root(square))
                value = root + (value - root) * (predictor.damping / (square + predictor.damping))
            guess = where(age <= oldest, value, guess)
    clamped = (guess < feature.low) | (guess > feature.high)
    guess = clamp(guess, feature.low, feature.high)
    store(history, SIZE_SLOT * LANES, clamp(octaves(guess) - feature.typical, 0.0, MAX_SIZE))
    for oldest in range(AGES - 1, youngest - 1, -1):
        predictor = program.predictors[number, oldest]
        if predictor.scale < predictor.end:
            scale = _sum_terms(program, history, phase, predictor.scale, predictor.end)
            level = where(age <= oldest, scale, level)
    level = clamp(level + feature.typical, float(-MAX_LEVEL), float(MAX_LEVEL))

    even = truncate32(level + float(BIAS + EVEN_OCTAVES))
    if feature.kind == BINARY:
        place, _, _ = binary_place(guess, even, feature.precision)
        exponent = at_least(bits_of_double(absolute(guess)) >> FRACTION_BITS, even)
        spacing = exponent - float(BIAS + feature.precision)
    else:
        place, spacing = draft_place(guess, feature)

    half_octaves = truncate32(clamp((level - spacing) * 2.0 + 4.0, 0.0, 127.0))
    grade = where(half_octaves < GRADES - 2, half_octaves, (half_octaves & 1) + (GRADES - 2))
    expected = at_least(half_octaves - 4, 0) & -2
    cue = bits_of_double(load(history, feature.cue[phase]))
    situation = where(age == 0, RESTARTED, where(clamped, CLAMPED, cue))
    return guess, place, spacing, even, expected, situation * GRADES + grade


@inline
def note_known(feature: Any, history: Any, phase: int, bits: Lanes) -> None:
    value = value_of(bits, feature.width)
    if feature.kind == INDICATOR:
        value = where(bits == feature.common[0], 1.0, 0.0)
    store(history, feature.now[phase] + VALUE * LANES, value)
    store(history, feature.now[phase] + BITS * LANES, double_of_bits(bits))


@inline
def miss_of(feature: Any, bits: Lanes, guess: Lanes, spacing: Lanes) -> Lanes:
    miss = at_least(octaves(value_of(bits, feature.width) - guess), spacing - EXACT_MISS)
    return clamp(miss - feature.typical, -MAX_MISS, MAX_MISS)


@inline
def note_coded(
    feature: Any, history: Any, phase: int, age: Lanes, bits: Lanes, hit: Lanes, miss: Lanes
) -> None:
    now = feature.now[phase]
    trend = load(history, feature.before[phase] + TREND * LANES)
    miss = where(hit == 0, miss, trend)
    trend = trend + truncate32((miss - trend) * (256 * TREND_RATE)) * (1 / 256)
    store(history, now + VALUE * LANES, value_of(bits, feature.width))
    store(history, now + MISS * LANES, miss)
    store(history, now + TREND * LANES, where(age == 0, 0.0, trend))
    store(history, now + BITS * LANES, double_of_bits(bits))
    store(history, now + HIT * LANES, double_of_bits(hit))


@inline
def clear_history(history: Any) -> None:
    for start in range(0, len(history), LANES):
        store(history, start, every_lane(1.0 if start == ONE_SLOT * LANES else 0.0))
