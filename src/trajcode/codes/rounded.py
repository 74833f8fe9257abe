"""Codes that hand a trajectory to a coder of archives, with probabilities rounded to integers."""

import math

import numpy as np

from trajcode.coders.walks import (
    EDGE_MASK,
    FRESH,
    TOTAL,
    Breaks,
    WalkGraph,
    check_size,
    frequencies,
)
from trajcode.codes.contract import Code, LengthBound
from trajcode.columns import Array
from trajcode.mdp.source import Source
from trajcode.theory.entropy import entropy
from trajcode.theory.trellis import Layers

UNBROKEN = Breaks(np.zeros(0, np.int64), np.zeros(0, np.int64), 0)

# As fine as it can be while a weight times TOTAL still fits in 63 bits.
_WEIGHT_SCALE = 1 << 38


class RoundedCode(Code):
    """Codes the walk of `Layers`. However rare an edge is, it keeps a frequency of at least 1."""

    def __init__(self, source: Source, n: int) -> None:
        super().__init__(source, n)
        self._layers = layers = Layers.of(self.source.graph())
        check_size(layers.offsets)
        weight = np.ceil(layers.probability * _WEIGHT_SCALE).astype(np.int64).clip(1)
        no_actions = np.zeros(len(weight), np.int64)
        self._graph = WalkGraph(
            layers.offsets, frequencies(layers.offsets, weight), layers.head, no_actions
        )
        #: The edge from START is part of a walk's first step.
        self._walk_steps = 2 * self.n - 1

    def _walk(self, path: Array) -> Array:
        walk = self._layers.edges(path)[1:].astype(np.uint32)
        walk[0] |= FRESH
        return walk

    def _path(self, walk: Array) -> Array:
        return self._layers.path(np.append(0, walk & EDGE_MASK))

    def _bound(self, overhead: int, least_quotient: int) -> LengthBound:
        """The bound of a coder whose divisions round down quotients of at least this size."""
        shortfall = (self._layers.probability * TOTAL / self._graph.frequency).max()
        loss = 2 * math.log2(shortfall / (1 - 1 / least_quotient))
        bits = entropy(self.source, self.n) + overhead + self.n * loss
        return LengthBound(bits, f"H + {overhead} + {loss:.2g}·n")
