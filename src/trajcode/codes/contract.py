"""What every code of the trajectories K^n promises."""

from abc import ABC, abstractmethod
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from bitarray import bitarray

from trajcode.codes.kraft import is_prefix_free, kraft_sum
from trajcode.codes.paths import Draws, Paths, all_paths, to_path, to_trajectory
from trajcode.columns import Array, Steps
from trajcode.errors import CorruptError, InputError, LimitError, whole_number
from trajcode.mdp.source import Source, require_source

MAX_STEPS = 1 << 24


class LengthBound(NamedTuple):
    """What a code's own theory says that its expected length cannot exceed."""

    bits: float  # For a whole trajectory.
    formula: str


class KraftCheck(NamedTuple):
    """The outcome of checking a code."""

    total: Fraction | None  # None if the codewords are too many to sum.
    prefix_free: bool  # Of the real codewords that were compared.
    coverage: str  # What was and was not checked, in words.


def not_a_codeword() -> CorruptError:
    return CorruptError("the bits are not a codeword of this code, or are cut short")


class Code(ABC):
    """A binary code for the trajectories of n steps that a source can produce.

    A subclass writes and reads *paths*: the row of `source.graph()` that each step takes. Where it
    knows its expected length or Kraft sum without listing every codeword, it overrides those too.
    """

    #: Whether no codeword begins another. If so, `decode` ignores whatever follows a codeword.
    prefix_free: ClassVar[bool] = True

    def __init__(self, source: Source, n: int) -> None:
        self.source = require_source(source, type(self).__name__)
        self.n = whole_number("n", n, 1, MAX_STEPS)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.source!r}, n={self.n})"

    @abstractmethod
    def encode_path(self, path: Array) -> bitarray:
        """The codeword of a path that is known to be possible."""

    @abstractmethod
    def decode_path(self, bits: bitarray) -> Array:
        """The possible path that these big-endian bits stand for, or CorruptError."""

    @abstractmethod
    def length_bound(self) -> LengthBound:
        """This code's own upper bound on `expected_length`."""

    def encode_paths(self, paths: list[Array]) -> list[bitarray]:
        return [self.encode_path(path) for path in paths]

    def decode_paths(self, words: list[bitarray]) -> list[Array]:
        return [self.decode_path(word) for word in words]

    def encode(self, trajectory: Any) -> bitarray:
        """The codeword of n states, actions and rewards. Raises ImpossibleStepError if p = 0."""
        path = to_path(self.source, trajectory)
        if len(path) != self.n:
            raise InputError(f"the trajectory has {len(path):,} steps; this code takes {self.n:,}")
        return self.encode_path(path)

    def decode(self, bits: bitarray) -> Steps:
        """The trajectory of a codeword. Raises CorruptError if the bits are not one."""
        if not isinstance(bits, bitarray):
            raise InputError(f"a codeword is a bitarray, not {type(bits).__name__}")
        return to_trajectory(self.source, self.decode_path(bitarray(bits, endian="big")))

    def expected_length(self) -> float:
        """The mean bits of a whole trajectory. Raises LimitError if it cannot be had exactly."""
        words, probability = self._codebook
        return float(probability @ np.array([len(word) for word in words]))

    def codewords(self) -> list[bitarray]:
        """Every codeword. Raises LimitError if they are too many to list."""
        return list(self._codebook[0])

    def kraft_sum(self) -> Fraction:
        """Σ 2^−length over all codewords. Raises LimitError if it cannot be had exactly."""
        return kraft_sum(map(len, self._codebook[0]))

    def kraft_check(self) -> KraftCheck:
        """Check as much as can be checked: all codewords, or else those of a sample."""
        try:
            words = self._codebook[0]
            compared = f"all {len(words):,} codewords were compared"
        except LimitError:
            words = self.encode_paths([*np.unique(self._sampled_paths(20), axis=0)])
            compared = f"only {len(words):,} sampled codewords were compared"
        try:
            total, summed = self.kraft_sum(), "the sum is exact"
        except LimitError:
            total, summed = None, "the codewords are too many to sum"
        return KraftCheck(total, is_prefix_free(words), f"{summed}; {compared}")

    @cached_property
    def _codebook(self) -> tuple[list[bitarray], Array]:
        """Every codeword, really written, and its probability."""
        paths = self._all_paths()
        return self.encode_paths([*paths.rows]), paths.probability

    def _all_paths(self) -> Paths:
        return all_paths(self.source, self.n)

    def _sampled_paths(self, count: int) -> Array:
        return Draws.of(self.source, self.n, count, 0).paths
