"""The code of Theorem 3.3: a flag, then an index into the typical set or the raw trajectory."""

from fractions import Fraction
from typing import Protocol

import numpy as np
from bitarray import bitarray
from bitarray.util import ba2int, int2ba

from trajcode.codes.contract import Code, LengthBound, not_a_codeword
from trajcode.codes.paths import to_path
from trajcode.columns import Array
from trajcode.errors import ImpossibleStepError, LimitError
from trajcode.mdp.labels import to_labels
from trajcode.mdp.source import Source
from trajcode.theory.bounds import flagged_bound
from trajcode.theory.entropy import entropy
from trajcode.theory.spectrum import Spectrum
from trajcode.theory.typical import checked_delta

MAX_CODE_WORK = 1e11


class _Ranking(Protocol):
    size: int

    @property
    def probability(self) -> float: ...

    def indices(self, paths: list[Array]) -> list[int | None]: ...

    def paths(self, indices: list[int]) -> list[Array | None]: ...


class TypicalSetCode(Code):
    """The code of Abel's Theorem 3.3, for the trajectories of a source.

    `n` is the number of steps in a trajectory, and `delta` is the typical set's width in bits a
    step. A typical trajectory is a 0 and then `index_bits` bits. Any other is a 1 and then
    `raw_bits` bits.

    The set that is indexed is A(δ) itself if `exact`, and otherwise most of it. Both ends must run
    on the same platform, because the set depends on the last digits of logarithms. `max_work`
    limits the multiplications in a pass over the tables; less of it indexes less of A(δ).
    """

    def __init__(
        self, source: Source, n: int, delta: float, *, max_work: float = MAX_CODE_WORK
    ) -> None:
        super().__init__(source, n)
        self.delta = checked_delta(delta)
        self._index: _Ranking
        try:
            self._index = exact = _ExactIndex(self.source, self.n, self.delta)
            self._raw_words = exact.others
        except LimitError:
            from trajcode.codes.typical_index import RoundedIndex

            self._index = RoundedIndex(self.source, self.n, self.delta, max_work)
            self._raw_words = self.source.alphabet_size**self.n
        self.exact = isinstance(self._index, _ExactIndex)
        #: The number of indices. Unless `exact`, it is a hair above the number of trajectories.
        self.size = self._index.size
        self.index_bits = max(self.size - 1, 0).bit_length()
        self.raw_bits = (self.source.alphabet_size**self.n - 1).bit_length()

    @property
    def probability(self) -> float:
        """Of the set that is indexed."""
        return self._index.probability

    def encode_path(self, path: Array) -> bitarray:
        return self.encode_paths([path])[0]

    def decode_path(self, bits: bitarray) -> Array:
        return self.decode_paths([bits])[0]

    def encode_paths(self, paths: list[Array]) -> list[bitarray]:
        """Many paths share one pass over the tables."""
        return [
            int2ba(1 << self.raw_bits | self._raw_number(path), 1 + self.raw_bits, "big")
            if index is None
            else int2ba(index, 1 + self.index_bits, "big")
            for path, index in zip(paths, self._index.indices(paths), strict=True)
        ]

    def decode_paths(self, words: list[bitarray]) -> list[Array]:
        fields = [self._fields(bits) for bits in words]
        indexed = iter(self._index.paths([number for raw, number in fields if not raw]))
        paths = [self._raw_path(number) if raw else next(indexed) for raw, number in fields]
        if any(path is None for path in paths):
            raise not_a_codeword()
        return [path for path in paths if path is not None]

    def length_bound(self) -> LengthBound:
        known = self.source, entropy(self.source, self.n), self.n, self.delta
        return LengthBound(
            flagged_bound(*known, 1 - self.probability), "H + nδ + n·Pr(raw)·log|𝒦| + 2"
        )

    def expected_length(self) -> float:
        return 1 + self.index_bits + (1 - self.probability) * (self.raw_bits - self.index_bits)

    def kraft_sum(self) -> Fraction:
        """Unless `exact`, the sum covers every index and raw word, used or not."""
        indexed = Fraction(self.size, 2 << self.index_bits)
        return indexed + Fraction(self._raw_words, 2 << self.raw_bits)

    def _fields(self, bits: bitarray) -> tuple[bool, int]:
        """The flag, and the number after it."""
        raw = bits[:1].any()
        width = self.raw_bits if raw else self.index_bits
        if len(bits) <= width:
            raise not_a_codeword()
        return raw, ba2int(bits[: 1 + width]) - (raw << width)

    @property
    def _shape(self) -> tuple[int, int, int]:
        mdp = self.source.mdp
        return mdp.n_states, mdp.n_actions, len(mdp.reward_values)

    def _raw_number(self, path: Array) -> int:
        """The steps as digits in base |𝒦|, the first being the most significant."""
        rows = self.source.graph().rows
        reward = np.searchsorted(self.source.mdp.reward_values, rows["reward"][path])
        digits = np.ravel_multi_index(
            (rows["state"][path], rows["action"][path], reward), self._shape
        )
        number, base = 0, self.source.alphabet_size
        for digit in digits.tolist():
            number = number * base + digit
        return number

    def _raw_path(self, number: int) -> Array | None:
        digits, mdp = np.empty(self.n, np.int64), self.source.mdp
        for step in reversed(range(self.n)):
            number, digits[step] = divmod(number, self.source.alphabet_size)
        state, action, reward = np.unravel_index(digits, self._shape)
        steps = {"state": state, "action": action, "reward": mdp.reward_values[reward]}
        try:
            return None if number else to_path(self.source, to_labels(mdp, steps))
        except ImpossibleStepError:
            return None


class _ExactIndex:
    """In order of falling probability, the typical trajectories are consecutive."""

    def __init__(self, source: Source, n: int, delta: float) -> None:
        self._spectrum = spectrum = Spectrum(source, n)
        groups = spectrum.within(entropy(source, n), delta)
        self._first = spectrum.ranks[groups.start]
        self.size = spectrum.ranks[groups.stop] - self._first
        self.others = spectrum.ranks[-1] - self.size
        self.probability = spectrum.probability(groups)

    def indices(self, paths: list[Array]) -> list[int | None]:
        indices = (self._spectrum.rank(path) - self._first for path in paths)
        return [index if 0 <= index < self.size else None for index in indices]

    def paths(self, indices: list[int]) -> list[Array | None]:
        unrank = self._spectrum.unrank
        return [unrank(self._first + index) if index < self.size else None for index in indices]
