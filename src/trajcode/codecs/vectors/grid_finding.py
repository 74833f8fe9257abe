"""Finding the grid that a feature's values lie on."""

import math

import numpy as np

from trajcode.codecs.vectors.constants import (
    BINARY,
    DIGITS,
    LATTICE,
    LEAST_VALUE,
    MAX_DIGITS,
    MAX_POWER_OF_TEN,
    MAX_TICK,
)
from trajcode.codecs.vectors.features import Grid
from trajcode.codecs.vectors.samples import median
from trajcode.columns import Array

_POWERS = np.array([float(10**power) for power in range(MAX_POWER_OF_TEN + 1)])
_GLANCE = 48
# A draft pays only if its spacing is so many times that of the floats.
_LEAST_COARSENESS = 4
_LEAST_DISTINCT = 12
_MOST_MISFITS = 0.1


def binary_grid(values: Array, width: int) -> Grid:
    """The precision that nearly all values have, as when float32 numbers are held in float64."""
    full = 23 if width == 4 else 52
    bits = values[values != 0].view(np.uint64) | np.uint64(1 << 52)
    if len(bits) < _GLANCE:
        return Grid(BINARY, full)
    lowest = np.partition(bits & -bits, len(bits) // 200)[len(bits) // 200]
    precision = 53 - int(lowest).bit_length()
    # Few bits are a sign of round numbers, whose precision grows with their size.
    return Grid(BINARY, min(precision, full) if precision >= 7 else full)


def draft_grid(values: Array, precision: int) -> Grid | None:
    """The decimals or the lattice that most values lie on, if any."""
    distinct = np.unique(values)
    if len(distinct) < _LEAST_DISTINCT:
        return None
    glance = distinct[:: -(-len(distinct) // _GLANCE)]
    return _decimals(glance[glance != 0], distinct, precision) or _lattice(distinct, precision)


def _decimals(glance: Array, distinct: Array, precision: int) -> Grid | None:
    spacing = np.ldexp(1.0, np.frexp(glance)[1] - 1 - precision)

    def first_fit(rounded: Array, steps: Array) -> int | None:
        fits = (np.abs(rounded - glance) <= spacing).mean(axis=1) >= 1 - _MOST_MISFITS
        fits &= (steps > _LEAST_COARSENESS * spacing).mean(axis=1) > 0.5
        return int(fits.argmax()) if fits.any() else None

    scales = _POWERS[:, None]
    places = first_fit(np.rint(glance * scales) / scales, 1 / scales)
    decades = np.floor(np.log10(np.abs(glance)))
    powers = np.arange(MAX_DIGITS)[:, None] - decades
    times, over = (_POWERS.take(p.astype(int), mode="clip") for p in (-powers, powers))
    digits = first_fit(np.rint(glance * over / times) * times / over, times / over)
    # Fixed places also fit numbers with fixed digits, but they are then the finer grid.
    if digits is not None and (places is None or digits - decades.mean() < places - 0.1):
        return Grid(DIGITS, digits + 1)
    if places is None or np.abs(glance).max() * _POWERS[places] > MAX_TICK:
        return None
    ticks = np.rint(np.clip(distinct * _POWERS[places], -MAX_TICK, MAX_TICK)).astype(np.int64)
    step = max(int(np.gcd.reduce(np.diff(ticks))), 1)
    return Grid(LATTICE, 0, float(step), float(ticks[0] % step), float(_POWERS[places]))


def _lattice(distinct: Array, precision: int) -> Grid | None:
    gaps = np.diff(distinct)
    step = float(np.partition(gaps, len(gaps) // 50)[len(gaps) // 50])
    if step < max(
        _LEAST_COARSENESS * math.ldexp(median(np.abs(distinct)), -precision), LEAST_VALUE
    ):
        return None
    # Short gaps give the step well enough to count the ticks in longer ones.
    for most in (2, 8, 64, 1024):
        ticks = np.rint(gaps / step)
        whole = np.abs(gaps / step - ticks) < 0.2
        if whole[ticks <= most].mean() < 1 - 2 * _MOST_MISFITS:
            return None
        counted = whole & (ticks <= most)
        step = gaps[counted].sum() / ticks[counted].sum()
    origin = distinct[np.abs(distinct).argmin()]
    for reach in (1e3, 1e5, MAX_TICK):
        ticks = np.rint((distinct - origin) / step)
        near = np.abs(distinct - origin - ticks * step) < 0.2 * step
        near &= np.abs(ticks) <= max(reach, np.sort(np.abs(ticks))[_LEAST_DISTINCT - 1])
        if near.sum() > 2:
            step, origin = _line(ticks[near], distinct[near], step)
    if not near.mean() >= 1 - _MOST_MISFITS or not step >= LEAST_VALUE:
        return None
    ticks, values = ticks[near] + np.rint(origin / step), distinct[near]
    origin -= np.rint(origin / step) * step
    # Most lattices pass through zero, and only that exact origin suits the values near it.
    ratio = median(values[ticks != 0] / ticks[ticks != 0])
    misses = [np.abs(ticks * s + o - values).mean() for s, o in ((ratio, 0), (step, origin))]
    if abs(origin) < LEAST_VALUE or misses[0] < 1.5 * misses[1]:
        step, origin = ratio, 0.0
    return Grid(LATTICE, 0, float(step), float(origin)) if step >= LEAST_VALUE else None


def _line(ticks: Array, values: Array, step: float) -> tuple[float, float]:
    """The slope and intercept by least squares. Small values are the more precise."""
    weights = 1 / (np.abs(values) + median(np.abs(values)) / 4 + step) ** 2
    tick, value = np.average(ticks, weights=weights), np.average(values, weights=weights)
    slope = (weights * (ticks - tick) * (values - value)).sum() / (
        weights * (ticks - tick) ** 2
    ).sum()
    return slope, value - slope * tick
