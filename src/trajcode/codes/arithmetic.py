"""The arithmetic code, trimmed to the bit."""

from bitarray import bitarray
from bitarray.util import int2ba

from trajcode.coders.arithmetic_walk import ArithmeticWalkCoder
from trajcode.coders.walks import PRECISION
from trajcode.codes.contract import LengthBound, not_a_codeword
from trajcode.codes.rounded import UNBROKEN, RoundedCode
from trajcode.columns import Array
from trajcode.mdp.source import Source


class ArithmeticCode(RoundedCode):
    """The fewest bits whose every continuation lies in the trajectory's interval.

    `source` is the model with its policy, and `n` is the number of steps in a trajectory.
    """

    def __init__(self, source: Source, n: int) -> None:
        super().__init__(source, n)
        self._coder = ArithmeticWalkCoder(self._graph)

    def encode_path(self, path: Array) -> bitarray:
        low, high, digits = self._coder.interval(self._walk(path))
        # The most last digits that can be left free: an aligned block that large must fit.
        free = (high - low + 1).bit_length() - 1
        if (-(-low >> free) + 1) << free > high + 1:
            free -= 1
        return int2ba(-(-low >> free), digits - free, "big") if digits else bitarray()

    def decode_path(self, bits: bitarray) -> Array:
        path = self._path(self._coder.decode_fraction(bits.tobytes(), self._walk_steps, UNBROKEN))
        # Nearly any bits decode to something, even a codeword cut short.
        codeword = self.encode_path(path)
        if bits[: len(codeword)] != codeword:
            raise not_a_codeword()
        return path

    def length_bound(self) -> LengthBound:
        return self._bound(overhead=2, least_quotient=1 << 32 - PRECISION)
