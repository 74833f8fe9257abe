"""The typical set A(δ): the trajectories whose −log₂ p is within nδ of H(K^n)."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from trajcode.columns import Array
from trajcode.errors import LimitError, number_between, whole_number
from trajcode.mdp.source import Source, require_source
from trajcode.theory.entropy import moments
from trajcode.theory.spectrum import TIE, Spectrum
from trajcode.theory.trellis import Trellis

#: Multiplications in the pass over the tables of rounded costs.
MAX_WORK = 1e10
_MAX_TABLE_BYTES = 3e7
_WANTED_BLUR = 0.01
# A corridor this many standard deviations wide loses about a millionth of the probability.
_DEVIATIONS = 5
_ROUNDING = 1e-10
# Python refuses to print integers of thousands of digits, and readers of JSON overflow sooner.
_PRINTABLE_BITS = 1000


class Bracket(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class TypicalSet:
    """`method` is "exact", "rounded costs" or, for the largest cases, "Chebyshev"."""

    n: int
    delta: float
    entropy: float
    varentropy: float
    probability: Bracket
    log2_size: Bracket  # −inf stands for no trajectories.
    size: int | None  # Where it is exact and below 2¹⁰⁰⁰.
    method: str

    def holds(self, bits: Array) -> Array:
        """Whether trajectories with these values of −log₂ p are in the set."""
        return np.abs(bits - self.entropy) <= self.n * (self.delta + TIE)

    def containing(self, probability: float) -> "TypicalSet":
        """With the brackets narrowed by a part of the set that has this probability."""
        (low, high), (fewest, most) = self.probability, self.log2_size
        if probability <= low or self.method == "exact":
            return self
        least = _log2(probability) + max(self.entropy - self.n * self.delta, 0)
        return replace(
            self,
            probability=Bracket(min(probability, high), high),
            log2_size=Bracket(min(max(fewest, least), most), most),
        )


def checked_delta(delta: object) -> float:
    return number_between("delta", delta, 1e-9, 1000)


def typical_set(source: Source, n: int, delta: float, *, max_work: float = MAX_WORK) -> TypicalSet:
    """The probability and the size of A(δ), exactly or between rigorous bounds.

    `n` is the number of steps in a trajectory, and `delta` is δ in bits a step. `max_work` limits
    the multiplications that are spent; more of them give narrower bounds.
    """
    source = require_source(source, "typical_set")
    n, delta = whole_number("n", n, 1), checked_delta(delta)
    entropy, variance = moments(source, n)
    known = (n, delta, entropy, variance)
    with suppress(LimitError):
        spectrum = Spectrum(source, n)
        groups = spectrum.within(entropy, delta)
        size, mass = sum(spectrum.counts[groups]), spectrum.probability(groups)
        bits = _log2(size)
        count = size if bits < _PRINTABLE_BITS else None
        return TypicalSet(*known, Bracket(mass, mass), Bracket(bits, bits), count, "exact")

    least, most = entropy - n * delta, entropy + n * delta
    chance = max(1 - variance / (n * delta) ** 2, 0.0)
    bounds = [
        Bracket(chance, 1.0),
        Bracket(_log2(chance) + max(least, 0), min(most, n * math.log2(source.alphabet_size))),
    ]
    if rounded := _by_rounded_costs(source, n, least, most, variance, max_work):
        pairs = zip(bounds, rounded, strict=True)
        bounds = [Bracket(max(a.low, b.low), min(a.high, b.high)) for a, b in pairs]
    return TypicalSet(
        *known, bounds[0], bounds[1], None, "rounded costs" if rounded else "Chebyshev"
    )


def _by_rounded_costs(
    source: Source, n: int, least: float, most: float, variance: float, max_work: float
) -> tuple[Bracket, Bracket] | None:
    """Both brackets from the law of W, in which a trajectory counts as 1/p of its probability."""
    from trajcode.theory.lattice import Lattice
    from trajcode.theory.resolution import MAX_N, Resolutions

    if n > MAX_N:
        return None
    try:
        stages = Trellis(source).stages(n)
    except LimitError:
        return None
    reach = (most - least) / 2
    options = Resolutions(stages, reach, _DEVIATIONS * math.sqrt(variance))
    quick = (options.work <= max_work) & (options.table_bytes <= _MAX_TABLE_BYTES)
    choice = options.choose(quick & (options.blur <= 2 * reach), _WANTED_BLUR)
    if choice is None:
        return None
    lattice = Lattice.of(stages, options.unit[choice])
    windows = lattice.inside(least, most), lattice.covering(least, most)
    first, (mass,) = lattice.law(lattice.corridor(windows[1], options.margin[choice]))
    units = first + np.arange(len(mass))
    sure, possible = ((low <= units) & (units <= high) & (mass > 0) for low, high in windows)
    lost = max(1 - float(mass.sum()), 0) + _ROUNDING

    fewest = np.log2(mass[sure]) + lattice.unit * units[sure] + lattice.error[0]
    dearest = np.minimum(lattice.unit * units[possible] + lattice.error[1], most)
    most_there = np.append(np.log2(mass[possible]) + dearest, math.log2(lost) + most)
    return (
        Bracket(float(mass[sure].sum()) * (1 - _ROUNDING), float(mass[possible].sum()) + lost),
        Bracket(float(np.logaddexp2.reduce(fewest)), float(np.logaddexp2.reduce(most_there))),
    )


def _log2(value: float) -> float:
    return math.log2(value) if value else -math.inf
