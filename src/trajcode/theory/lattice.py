"""Trajectories by their rounded cost, for sources whose exact spectrum is too large.

Each edge's cost is rounded to a whole number of *units*, and W is their sum along a trajectory.
The rounding errors bound −log₂ p on both sides given W, so that a window on W lies inside the
typical set, and a wider one covers it. Tables by state and W then replace lists of trajectories.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trajcode import sparse
from trajcode.columns import Array
from trajcode.jit import kernel
from trajcode.theory.trellis import Stage

#: A unit is a multiple of this, so that whole multiples of a unit are exact doubles.
GRAIN = 2.0**-30
#: Added to each edge's rounding error, for the errors of floating point.
GUARD = 8 * GRAIN
#: Smaller entries of a table are replaced, because subnormal numbers are slow and inexact.
TINY = 2.0**-900
_TILE = 1024


class LatticeTable(NamedTuple):
    """`values[node, k]` is for W = `first + k`. Everything outside it is zero."""

    first: int
    values: Array


class Arcs(NamedTuple):
    """A table's entry at (node, W) sums, over the node's arcs, weight × (other, W + shift)."""

    offsets: Array
    other: Array
    shift: Array
    weight: Array

    def apply(self, table: LatticeTable, first: int, last: int, least: float) -> LatticeTable:
        """The new table from W = `first` to `last`. Entries below TINY become `least`."""
        values = np.empty((len(self.offsets) - 1, max(last - first + 1, 0)))
        _apply(*self, table.values, first - table.first, least, values)
        return LatticeTable(first, values)


class RoundedStage:
    """A stage whose edges with the same tail, head and units are merged into one arc."""

    def __init__(self, stage: Stage, unit: float) -> None:
        self.stage = stage
        self.edge_units = round_costs(stage.cost, unit).astype(np.int64)
        error = stage.cost - unit * self.edge_units
        self.error = float(error.min()), float(error.max())
        first, self.edge_arc = sparse.group_rows([stage.tail, stage.head, self.edge_units])
        self.tail, self.head, self.units = (
            stage.tail[first],
            stage.head[first],
            self.edge_units[first],
        )
        self.probability = np.bincount(self.edge_arc, stage.probability)
        self.most_units = int(self.units.max())

    @cached_property
    def forwards(self) -> Arcs:
        order = np.argsort(self.head, kind="stable")
        offsets = sparse.offsets(self.head, self.stage.heads)
        return Arcs(offsets, self.tail[order], -self.units[order], self.probability[order])


@dataclass(frozen=True, eq=False)
class Lattice:
    """The rounded stages of K^n."""

    unit: float  # In bits.
    stages: list[RoundedStage]

    @classmethod
    def of(cls, stages: list[Stage], unit: float) -> "Lattice":
        rounded = {stage: RoundedStage(stage, unit) for stage in set(stages)}
        return cls(unit, [rounded[stage] for stage in stages])

    @cached_property
    def error(self) -> tuple[float, float]:
        """The least and the most that −log₂ p − unit·W can be."""
        low, high = zip(*(stage.error for stage in self.stages), strict=True)
        return math.fsum(low) - GUARD * len(low), math.fsum(high) + GUARD * len(high)

    def inside(self, least: float, most: float) -> tuple[int, int]:
        """The window of W in which −log₂ p is sure to lie between these bits."""
        return self._window(least - self.error[0], most - self.error[1])

    def covering(self, least: float, most: float) -> tuple[int, int]:
        """The window of W in which −log₂ p might lie between these bits."""
        return self._window(least - self.error[1], most - self.error[0])

    def corridor(self, window: tuple[int, int], margin: float) -> Array:
        """[layers, 2]: the W that lie within `margin` bits of a steady course to the window."""
        mean = self._mean_units
        course = mean[:, None] + np.outer(np.linspace(0, 1, len(mean)), window - mean[-1])
        low, high = (
            np.floor(course[:, 0] - margin / self.unit),
            np.ceil(course[:, 1] + margin / self.unit),
        )
        reachable = np.cumsum([0, *(stage.most_units for stage in self.stages)])
        return np.column_stack([np.maximum(low, 0), np.minimum(high, reachable)]).astype(np.int64)

    def law(self, corridor: Array) -> LatticeTable:
        """The probability of each W together with never having left the corridor."""
        table = LatticeTable(0, np.ones((1, 1)))
        for stage, (first, last) in zip(self.stages, corridor[1:].tolist(), strict=True):
            table = stage.forwards.apply(table, first, last, 0.0)
        return table

    def _window(self, least: float, most: float) -> tuple[int, int]:
        reachable = sum(stage.most_units for stage in self.stages)
        return max(math.ceil(least / self.unit), 0), min(math.floor(most / self.unit), reachable)

    @cached_property
    def _mean_units(self) -> Array:
        law: Array = np.ones(1)
        means = [0.0]
        for stage in self.stages:
            flow = law[stage.tail] * stage.probability
            means.append(means[-1] + float(flow @ stage.units))
            law = np.bincount(stage.head, flow, stage.stage.heads)
        return np.array(means)


def round_costs(cost: Array, unit: Array | float) -> Array:
    """Whole units above the least cost. What all edges share need not be counted."""
    return np.rint((cost - cost.min()) / unit)


@kernel
def _apply(
    offsets: Array,
    other: Array,
    shift: Array,
    weight: Array,
    given: Array,
    lag: int,
    least: float,
    values: Array,
) -> None:
    """Works on a few columns at a time, which stay in the cache while all nodes use them."""
    for left in range(0, values.shape[1], _TILE):
        right = min(left + _TILE, values.shape[1])
        for node in range(len(values)):
            tile = values[node, left:right]
            for k in range(len(tile)):
                tile[k] = 0.0
            for arc in range(offsets[node], offsets[node + 1]):
                move, factor = shift[arc] + lag, weight[arc]
                begin, end = max(left, -move), min(right, given.shape[1] - move)
                if begin < end:
                    sums, terms = (
                        values[node, begin:end],
                        given[other[arc], begin + move : end + move],
                    )
                    for k in range(len(sums)):
                        sums[k] += factor * terms[k]
            for k in range(len(tile)):
                tile[k] = least if tile[k] < TINY else tile[k]
