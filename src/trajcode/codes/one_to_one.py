"""The shortest code that gives each trajectory its own word. It is not a prefix code."""

from fractions import Fraction
from itertools import pairwise

from bitarray import bitarray
from bitarray.util import ba2int, int2ba

from trajcode.codes.contract import Code, LengthBound, not_a_codeword
from trajcode.columns import Array
from trajcode.mdp.source import Source
from trajcode.theory.entropy import entropy
from trajcode.theory.spectrum import Spectrum


class OneToOneCode(Code):
    """The i-th likeliest trajectory is written as i in binary, without its leading 1.

    `source` is the model with its policy, and `n` is the number of steps in a trajectory.

    So the likeliest gets the empty word. A decoder must be given a codeword and nothing after it.
    """

    prefix_free = False

    def __init__(self, source: Source, n: int) -> None:
        super().__init__(source, n)
        self._spectrum = Spectrum(self.source, self.n)

    def encode_path(self, path: Array) -> bitarray:
        return int2ba(self._spectrum.rank(path) + 1, endian="big")[1:]

    def decode_path(self, bits: bitarray) -> Array:
        rank = ba2int(bitarray("1", endian="big") + bits) - 1
        if rank >= self._spectrum.ranks[-1]:
            raise not_a_codeword()
        return self._spectrum.unrank(rank)

    def length_bound(self) -> LengthBound:
        return LengthBound(entropy(self.source, self.n), "H")

    def expected_length(self, empty_word: bool = True) -> float:
        """With `empty_word=False`, that of the best code which may not use the empty word."""
        spectrum = self._spectrum
        totals = (_total_length(rank + (not empty_word)) for rank in spectrum.ranks)
        groups = zip(spectrum.masses.tolist(), spectrum.counts, pairwise(totals), strict=True)
        return sum(mass * ((after - before) / count) for mass, count, (before, after) in groups)

    def kraft_sum(self) -> Fraction:
        """Each length that is used up adds 1, which is how the code breaks Kraft's inequality."""
        count = self._spectrum.ranks[-1]
        longest = count.bit_length() - 1
        return longest - 1 + Fraction(count + 1, 1 << longest)


def _total_length(count: int) -> int:
    """The bits of the first `count` codewords together."""
    longest = count.bit_length() - 1
    return (count + 1) * longest - (2 << longest) + 2 if count else 0
