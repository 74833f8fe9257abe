"""Numbering a large set of typical trajectories without listing them.

The set is B: the trajectories whose rounded cost W keeps to a corridor, and ends in a window that
lies inside A(δ). U(t, state, W) is at least the number of ways to finish in B, and at least the sum
of U over the next edges. A trajectory's index sums U over the edges that it passes over. Since U is
rounded up, to fit a double and a scale, a tiny share of the indices belong to no trajectory.
"""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from trajcode import sparse
from trajcode.columns import Array
from trajcode.errors import LimitError
from trajcode.mdp.source import Source
from trajcode.theory.entropy import moments
from trajcode.theory.lattice import GRAIN, TINY, Arcs, Lattice, LatticeTable, RoundedStage
from trajcode.theory.resolution import ARC_OVERHEAD, MAX_N, Resolutions
from trajcode.theory.spectrum import longest_exact
from trajcode.theory.trellis import Trellis

# A finer unit keeps more of A(δ), and is bought up to this many multiplications in a pass.
_QUICK_WORK = 6e9
_MAX_BYTES = 6e8
# All tables are kept if they fit in this. Otherwise most are made again when they are needed.
_KEPT_BYTES = 1e8
# On its way to the window, W strays further than this many deviations less than once in 1,000.
_DEVIATIONS = 2
# Exceeds the rounding error of any sum of arcs, and stays within the lattice's guard.
_ROUND_UP = 1 + GRAIN
_HEADROOM = 960
# A window wider than this many bits and deviations adds no probability, and overflows the tables.
_WIDE_BITS, _WIDE_DEVIATIONS = 1000, 10


class _BlockPlan(NamedTuple):
    unit: float
    margin: float
    table_bytes: float
    bits: tuple[float, float]  # The least and the most −log₂ p.


class RoundedIndex:
    """Numbers the paths of B below `size`."""

    def __init__(self, source: Source, n: int, delta: float, max_work: float) -> None:
        self._trellis = Trellis(source)
        plan_for = partial(_plan, source, self._trellis, delta, max_work)
        plan = plan_for(n)
        if plan is None:
            shorter, exact = min(n, MAX_N + 1), longest_exact(source)
            while (shorter := shorter * 3 // 4) > exact and not plan_for(shorter):
                pass
            raise LimitError(
                f"the typical set of {n:,} steps is too large to index at δ = {delta:g}; "
                f"n = {max(shorter, exact):,} would work"
            )
        unit, margin, table_bytes, bits = plan
        self._lattice = lattice = Lattice.of(self._trellis.stages(n), unit)
        window = lattice.inside(*bits)
        self._corridor = lattice.corridor(window, margin)
        self._corridor[-1] = window
        counted = {stage: _CountedStage(stage, unit) for stage in set(lattice.stages)}
        self._stages = [counted[stage] for stage in lattice.stages]
        # U at layer t is its table's entry times 2^(scale[t] − unit·W).
        shares = [stage.share for stage in reversed(self._stages)]
        self._scale = list(accumulate(shares, initial=unit * window[1] - _HEADROOM))[::-1]

        self._stride = 1 if n * table_bytes <= _KEPT_BYTES else math.isqrt(n) + 1
        below = np.arange(window[1] - window[0], -1, -1)
        ends = np.maximum(np.exp2(_HEADROOM - unit * below) * _ROUND_UP, TINY)
        table = LatticeTable(window[0], ends[None])
        self._kept = {n + 1: table}
        for layer in range(n, -1, -1):
            first, last = self._corridor[layer].tolist()
            table = self._stages[layer].arcs.apply(table, first, last, TINY)
            if layer % self._stride == 0:
                self._kept[layer] = table
        self.size = self._count(table, 0, 0, 0)

    @cached_property
    def probability(self) -> float:
        """Pr B."""
        return min(float(self._lattice.law(self._corridor).values.sum()), 1.0)

    def indices(self, paths: list[Array]) -> list[int | None]:
        """The index of each path, or None for one outside B."""
        edges = [self._trellis.edges(path).tolist() for path in paths]
        walkers = {k: _Walker(0) for k, taken in enumerate(edges) if self._holds(taken)}
        for layer, stage, table in self._layers(list(walkers.values())):
            for k, walker in walkers.items():
                edge = edges[k][layer]
                for passed, head, units in stage.choices[walker.node]:
                    count = self._count(table, layer + 1, head, walker.units + units)
                    if edge in passed:
                        walker.index += passed[edge] * count
                        walker.node, walker.units = head, walker.units + units
                        break
                    walker.index += len(passed) * count
        return [walkers[k].index if k in walkers else None for k in range(len(paths))]

    def paths(self, indices: list[int]) -> list[Array | None]:
        """The path of each index, or None for an index that has none."""
        walkers = [_Walker(index) for index in indices]
        edges: list[list[int]] = [[] for _ in indices]
        for layer, stage, table in self._layers(walkers):
            for walker, taken in zip(walkers, edges, strict=True):
                for passed, head, units in (
                    stage.choices[walker.node] if len(taken) == layer else ()
                ):
                    count = self._count(table, layer + 1, head, walker.units + units)
                    if walker.index < (together := len(passed) * count):
                        place, walker.index = divmod(walker.index, count)
                        walker.node, walker.units = head, walker.units + units
                        taken.append(list(passed)[place])
                        break
                    walker.index -= together
        return [
            self._trellis.path(np.array(taken))
            if len(taken) == len(self._stages) and walker.index == 0
            else None
            for walker, taken in zip(walkers, edges, strict=True)
        ]

    def _holds(self, edges: list[int]) -> bool:
        pairs = zip(self._lattice.stages, edges, strict=True)
        units = np.cumsum([0, *(stage.edge_units[edge] for stage, edge in pairs)])
        return bool(((self._corridor[:, 0] <= units) & (units <= self._corridor[:, 1])).all())

    def _layers(
        self, walkers: list["_Walker"]
    ) -> Iterator[tuple[int, "_CountedStage", LatticeTable]]:
        """Each stage with the table after it, made again only as wide as the walkers can go."""
        for begin in range(0, len(self._stages) if walkers else 0, self._stride):
            stages = self._stages[begin : begin + self._stride]
            units = [walker.units for walker in walkers]
            reach = list(accumulate((stage.most_units for stage in stages), initial=max(units)))
            tables = [self._kept[begin + len(stages)]]
            for step in range(len(stages) - 1, 0, -1):
                first, last = self._corridor[begin + step].tolist()
                first, last = max(first, min(units)), min(last, reach[step])
                tables.append(stages[step].arcs.apply(tables[-1], first, last, TINY))
            for layer, stage in enumerate(stages, begin):
                yield layer, stage, tables.pop()

    def _count(self, table: LatticeTable, layer: int, node: int, units: int) -> int:
        """U, rounded down. That keeps each count at least the sum of the next ones."""
        if not 0 <= units - table.first < table.values.shape[1]:
            return 0
        whole, part = divmod(self._scale[layer] - self._lattice.unit * units, 1)
        fraction, exponent = math.frexp(table.values.item(node, units - table.first) * 2**part)
        digits, shift = int(fraction * 2**53), int(whole) + exponent - 53
        return digits << shift if shift > 0 else digits >> -shift


class _Walker:
    """A path on its way through the layers, with its index so far, or what is left of it."""

    def __init__(self, index: int) -> None:
        self.index, self.node, self.units = index, 0, 0


class _CountedStage:
    """A stage's arcs, weighted so that tables of counts stay within the range of a double."""

    def __init__(self, stage: RoundedStage, unit: float) -> None:
        self._stage, self.most_units = stage, stage.most_units
        #: With this many bits added to its units, no edge weighs more than its probability.
        self.share = math.ceil(stage.error[1] / GRAIN) * GRAIN
        # A greater weight only pads the counts, whereas a subnormal one might round down.
        weight = np.exp2(np.maximum(-unit * stage.units - self.share, -1000)) * _ROUND_UP
        offsets = sparse.offsets(stage.tail, stage.stage.tails)
        self.arcs = Arcs(offsets, stage.head, stage.units, weight * np.bincount(stage.edge_arc))

    @cached_property
    def choices(self) -> list[list[tuple[dict[int, int], int, int]]]:
        """Each node's arcs, likeliest first: the place of each edge, the head and the units."""
        stage = self._stage
        places: list[dict[int, int]] = [{} for _ in stage.head]
        for edge, arc in enumerate(stage.edge_arc.tolist()):
            places[arc][edge] = len(places[arc])
        choices: list[list[tuple[dict[int, int], int, int]]] = [[] for _ in self.arcs.offsets[1:]]
        for arc in np.argsort(stage.units, kind="stable").tolist():
            choices[stage.tail[arc]].append(
                (places[arc], stage.head.item(arc), stage.units.item(arc))
            )
        return choices


def _plan(
    source: Source, trellis: Trellis, delta: float, max_work: float, n: int
) -> _BlockPlan | None:
    if n > MAX_N or (n - 1) * len(trellis.step.cost) * ARC_OVERHEAD > max_work:
        return None
    stages, (entropy, variance) = trellis.stages(n), moments(source, n)
    deviation = math.sqrt(variance)
    reach = min(n * delta, max(_WIDE_BITS, _WIDE_DEVIATIONS * deviation))
    options = Resolutions(stages, reach, _DEVIATIONS * deviation)
    fits = (options.blur <= reach / 2) & (2 * math.sqrt(n) * options.table_bytes <= _MAX_BYTES)
    fits &= options.work <= max_work
    # Blur costs no probability while the window still holds all but the far tails.
    wanted = min(max(reach - 4.5 * deviation, deviation / 20), reach / 10)
    choice = options.choose(fits & (options.work <= _QUICK_WORK), wanted)
    if choice is None:
        choice = options.choose(fits, math.inf)
    if choice is None:
        return None
    chosen = (float(v[choice]) for v in (options.unit, options.margin, options.table_bytes))
    unit, margin, table_bytes = chosen
    return _BlockPlan(unit, margin, table_bytes, (entropy - reach, entropy + reach))
